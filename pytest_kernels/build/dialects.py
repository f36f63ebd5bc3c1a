"""Reads a source as hipcc or nvcc would, to tell HIP from CUDA. No compiler runs here."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_kernels.build.compilers.command_files import with_option_files
from pytest_kernels.build.compilers.nvidia import flags
from pytest_kernels.build.toolchain import search_path
from pytest_kernels.cxx import cuda
from pytest_kernels.cxx.conditions import Certainty, Macro
from pytest_kernels.cxx.preprocess import Preprocessed
from pytest_kernels.device.archs import vendor_of
from pytest_kernels.device.instance import Request

_OF_HIPCC = "__HIPCC__ __HIP__ __HIP_PLATFORM_AMD__ __clang__"
_OF_NVCC = "__CUDACC__ __NVCC__"
_OF_NEITHER = (
    "__HIP_PLATFORM_NVIDIA__ __HIP_PLATFORM_NVCC__ __CUDA__ __CUDACC_RTC__ _WIN32 _MSC_VER"
)


def _macros(defined: str, undefined: str) -> dict[str, Macro]:
    absent = dict.fromkeys(f"{undefined} {_OF_NEITHER}".split(), Macro(None))
    return absent | dict.fromkeys(defined.split(), Macro("1"))


_HIPCC = _macros(_OF_HIPCC, f"{_OF_NVCC} __CUDA_ARCH__ __CUDACC_VER_MAJOR__")
_NVCC = _macros(_OF_NVCC, f"{_OF_HIPCC} __HIP_DEVICE_COMPILE__ __HIP_PLATFORM_HCC__")


def as_hipcc_reads(source: Path, request: Request) -> Preprocessed:
    words = [*request.flags, *os.environ.get("HIPCC_COMPILE_FLAGS_APPEND", "").split()]
    return _read(source, request, words, _HIPCC)


def cuda_headers(read: Preprocessed) -> dict[str, Certainty]:
    """Thrust counts only outside HIP sources, because ROCm has its own."""
    has_hip = has_hip_header(read)
    return {
        name: certainty
        for name, certainty in read.headers.items()
        if cuda.is_cuda_header(name) and not (has_hip and name.startswith("thrust/"))
    }


def has_hip_header(read: Preprocessed) -> bool:
    return any(map(cuda.is_hip_header, read.headers))


def dialects(request: Request) -> tuple[bool, ...]:
    """The ways to try compiling the request: True as plain CUDA, and False as HIP.

    A HIP source need not include a header, so one that shows neither language may need both tries.
    """
    if vendor_of(request.arch) != "nvidia":
        return (False,)
    sources = request.linked or (request.source,)
    read = [_read(source, request, request.flags, _NVCC) for source in sources]
    suffixes = {source.suffix.lower() for source in sources}
    certainty = max((each for one in read for each in cuda_headers(one).values()), default=0)
    hip = (how for one in read for name, how in one.headers.items() if cuda.is_hip_header(name))
    if max(hip, default=0) >= (Certainty.LIKELY if certainty else Certainty.MAYBE):
        return (False,)
    if ".hip" in suffixes:
        return (False, True) if certainty else (False,)
    if suffixes.isdisjoint(cuda.SUFFIXES):
        return (True, False) if certainty else (False,)
    return (True,) if certainty >= Certainty.LIKELY else (True, False)


def _read(
    source: Path, request: Request, words: Sequence[str], predefined: Mapping[str, Macro]
) -> Preprocessed:
    given = flags.sort(with_option_files(words, request.folder))
    search = [request.folder / name for name in (*given.search_dirs, *search_path())]
    macros = dict(predefined)
    for option, value in given.preprocessor:
        if option in ("-D", "-U"):
            name, equals, text = value.partition("=")
            macros[name.partition("(")[0]] = Macro(
                None if option == "-U" else text if equals else "1"
            )
    macros |= {name.partition("(")[0]: Macro(text) for name, text in request.defines}
    read = Preprocessed(search, macros, _is_library)
    for option, value in given.preprocessor:
        if option in ("-include", "-imacros"):
            read.include(value, request.folder, Certainty.CERTAIN)
    read.read(source)
    return read


def _is_library(name: str, path: Path) -> bool:
    if cuda.is_cuda_header(name):
        return cuda.is_toolkit(path.parents[name.count("/")])
    # A project may have a `hip` folder of its own, but HIP's runtime is not in it.
    return cuda.is_hip_header(name) and path.with_name("hip_runtime.h").is_file()
