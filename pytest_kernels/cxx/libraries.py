"""Tells the headers of the toolchain and of installed libraries from the user's code."""

from __future__ import annotations

import functools
import re

# A project may have a `cuda/include` of its own, so that name alone does not make a toolkit.
_CUDA = (
    r"(/targets/[\w-]+-linux|/nvidia/cu\d+(/bin/\.\.)?|/cuda[-/\d.]*/bin/\.\."
    r"|^/(usr/local|usr/lib|opt)/cuda[-\d.]*)/+include/"
)
# Debian puts the toolkit's headers among all others.
_DEBIAN_CUDA = r"^/usr/include/(cuda[_/]|crt/|sm_\d|device_|cooperative_groups)"
# An installed header has an absolute path unless it is under the rootdir, so a checkout of rocPRIM
# there counts as the user's code.
_TOOLCHAIN_FILE = re.compile(
    r"^(?=/).*/(lib/clang|include/c\+\+)/|/hip/(amd|hcc)_detail/|/include/pytest_kernels/"
    r"|/hip/hip_bfloat16\.h$|/pytest_kernels/include/"
    rf"|{_DEBIAN_CUDA}|{_CUDA}(?!(cccl/)?(cub|thrust)/)"
)
_LIBRARY_FILE = re.compile(
    r"^(?=/).*/(usr/include|include/rocprim)/|(^|/)rocm(-[\d.]+)?/include/|" + _CUDA
)


# Lowering asks these about every instruction.
@functools.cache
def is_toolchain_file(path: str) -> bool:
    return bool(_TOOLCHAIN_FILE.search(path))


@functools.cache
def is_library_file(path: str) -> bool:
    return bool(_LIBRARY_FILE.search(path))
