"""What hiprtc adds to a compilation: its options, its built-in header and its name expressions.

The rules are those of `hipamd/src/hiprtc` in ROCm/clr.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_kernels.build.binary.elf import Elf
from pytest_kernels.build.binary.sections import section
from pytest_kernels.build.toolchain import Installation
from pytest_kernels.findings import NotEmulated

_ARCH_OPTIONS = ("--offload-arch=", "--gpu-architecture=")
_NO_HEADER = "--hiprtc-no-builtin-header"
_HEADER_SECTION = ".hipRTC_header"
_LIBRARIES = ("lib/libhiprtc-builtins.so*", "lib64/libhiprtc-builtins.so*")
_MULTIARCH_LIBRARIES = "lib/*-linux-gnu/libhiprtc-builtins.so*"
# HIP 5's header names the files that it was made from, which findings would take for the user's.
_LINE_MARKER = re.compile(rb'^# \d+ ".*\n', re.MULTILINE)
# The built-in header replaces clang's and HIP's own.
BUILTIN_FLAGS = ("-D__HIPCC_RTC__", "-nogpuinc")
# The ordinary headers with the same contents, for an installation that has no built-in header.
ORDINARY_HEADERS = "".join(
    f"#if __has_include(<hip/hip_{name}.h>)\n#include <hip/hip_{name}.h>\n#endif\n"
    for name in "runtime fp16 bfloat16 complex math_constants cooperative_groups".split()
).encode()


class Options(NamedTuple):
    arch: str
    flags: tuple[str, ...]
    wants_header: bool


def read_options(options: Sequence[str], default_arch: str) -> Options:
    if "-fgpu-rdc" in options:
        raise NotEmulated("hiprtc's option -fgpu-rdc is not emulated")
    archs = [each.partition("=")[2] for each in options if each.startswith(_ARCH_OPTIONS)]
    flags = [
        each
        for each in options
        if each not in ("", "-hip-pch", _NO_HEADER) and not each.startswith(_ARCH_OPTIONS)
    ]
    arch = archs[0].partition(":")[0] if archs else default_arch
    # Before HIP 7, hiprtc compiles C++14, which still has `register`.
    return Options(arch, ("-Wno-register", *flags), _NO_HEADER not in options)


def builtin_header(tools: Installation) -> bytes | None:
    """The header that hiprtc includes. It has no standard library, so sources define their own."""
    for library in _builtin_libraries(tools):
        if header := section(library.read_bytes(), _HEADER_SECTION):
            # The header is followed by its size.
            text = header[:-4].rstrip(b"\0")
            return b"#pragma clang system_header\n" + _LINE_MARKER.sub(b"", text)
    return None


def _builtin_libraries(tools: Installation) -> Iterator[Path]:
    for directory in map(Path, tools.system_dirs):
        if (directory / "hip/hip_runtime.h").exists():
            for pattern in (*_LIBRARIES, _MULTIARCH_LIBRARIES):
                yield from sorted(filter(Path.is_file, directory.resolve().parent.glob(pattern)))
            return


def name_variables(expressions: Sequence[str]) -> str:
    """Source that instantiates each expression, and stores its address for `lowered_names`."""
    return "".join(
        f'\nextern "C" __attribute__((device, used)) const void* const {_variable(number)} ='
        f" (const void*)&{expression.strip().removeprefix('&')};"
        for number, expression in enumerate(expressions)
    )


def lowered_names(code_object: bytes, count: int) -> list[str]:
    """The linkage name of each expression, which is empty if it names no kernel or variable."""
    elf = Elf(code_object)
    places = (elf.address(_variable(number)) for number in range(count))
    return [next(iter(elf.names(elf.word(place)) if place else ()), "") for place in places]


def _variable(number: int) -> str:
    return f"__pk_name_expression_{number}"
