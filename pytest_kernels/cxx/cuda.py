"""The headers, names and assembly by which a source shows that it is written in CUDA."""

from __future__ import annotations

import os
import re
from pathlib import Path

from pytest_kernels.cxx.scan import Scan

SUFFIXES = (".cu", ".cuh")
# Every header of the runtime includes this one.
TOOLKIT_HEADER = "crt/host_defines.h"
# The libraries that NVIDIA ships apart from the compiler and the runtime.
LIBRARY_HEADER = re.compile(
    r"(cu(blas|rand|fft|sparse|solver|dnn)|nvrtc|nvml|nvtx|nvToolsExt)[\w/]*\.h(pp)?"
)
_HEADER = re.compile(
    r"(cuda|cub|thrust|nv|crt|cooperative_groups)/.*"
    r"|(cuda(_(runtime|fp\d|bf16|tf32|device_runtime|pipeline|awbarrier|profiler|occupancy)\w*)?"
    r"|cooperative_groups|mma|cuComplex|sm_\d+_\w+|math_(constants|functions)"
    r"|device_(launch_parameters|atomic_functions)|(builtin|device|driver|vector)_(types|functions)"
    r")\.h"
)
_NAME = re.compile(
    r"\b(?:cuda[A-Z]\w+|CUDART_\w+|nvcuda|__nv_\w+|__\w+_sync|__syncwarp|__activemask|__nanosleep"
    r"|__dp[24]a\w*|__v[a-z]+[24]|__cvta_\w+|__is(?:Global|Shared|Constant|Local)|__grid_constant__"
    r"|__ld(?:c[agsv]|lu)|__st(?:c[gs]|w[bt])|__maxnreg__|__trap|__brkpt|__[fd][a-z]+_r[duz]"
    r"|atomic[A-Z]\w+_block)\b"
)
_ASSEMBLY = re.compile(r'\b(?:__)?asm(?:__)?\b[\w\s]*\(\s*((?:"(?:[^"\\]|\\.)*"\s*)+)')
# A PTX instruction has dotted modifiers, as in `mov.u32`. AMD's have underscores.
_PTX = re.compile(
    r"\b[a-z]\w*(?:\.\w+)*\.(?:[bsuf](?:16|32|64)|f16x2|pred|sync|async|gl|cta|gpu|sys)\b"
)


def is_cuda_header(name: str) -> bool:
    return bool(_HEADER.fullmatch(name) or LIBRARY_HEADER.fullmatch(name))


def is_hip_header(name: str) -> bool:
    return name.startswith(("hip/", "hipcub/", "rocprim/", "rocwmma/"))


def is_toolkit(folder: Path) -> bool:
    """Whether a directory holds NVIDIA's own headers, and not a project's imitations of them."""
    return os.path.isfile((folder.parent if folder.name == "cccl" else folder) / TOOLKIT_HEADER)  # noqa: PTH113


def is_host_only(source: Path, user: Scan) -> bool:
    """Whether a source of a CUDA program is plain C++. Some projects compile `.cpp` as CUDA."""
    has_kernels = any(name.startswith(("cub/", "thrust/")) for name in user.includes)
    has_kernels |= not user.words.isdisjoint({"__global__", "__device__", "__constant__"})
    return source.suffix.lower() not in SUFFIXES and not has_kernels


def names_in(code: str) -> set[str]:
    """The words that look like CUDA's. A project, or a recent HIP, may declare some of them."""
    return set(_NAME.findall(code))


def has_ptx(code: str) -> bool:
    return "asm" in code and any(map(_PTX.search, _ASSEMBLY.findall(code)))
