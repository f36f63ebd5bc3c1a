"""Generates a translation unit: a head, the user's unedited source, and the entries.

The source should mean what it would under `hipcc -D...`, with two differences: our types are
declared, and HIP's headers do not see `defines`. Each such header is included through a shim: a
generated header of the same name that undefines those macros, and restores them afterwards.
"""

from __future__ import annotations

import difflib
import functools
import os
import re
import shutil
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_kernels.build.digests import stamp
from pytest_kernels.build.toolchain import INCLUDE, CompileJob, TranslationUnit
from pytest_kernels.cxx.cuda import is_cuda_header
from pytest_kernels.cxx.scan import Scan, scan
from pytest_kernels.device.instance import Request
from pytest_kernels.findings import BuildError

PRELUDE = INCLUDE / "pytest_kernels/detail/prelude.h"
HOST_SUPPORT = INCLUDE / "pytest_kernels/detail/host_support.h"
HOST_LOADER = INCLUDE / "pytest_kernels/detail/host_loader.h"
# The file names under which the compiler reports on generated lines.
DEFINES_FILE = "<defines>"
ENTRY_FILE = re.compile(r"<entry (\d+)(?: symbol (\d+))?>")

# The macros that make signature.h describe less, in the order in which to try them.
OPAQUE = ("PYTEST_KERNELS_OPAQUE_POINTEES", "PYTEST_KERNELS_OPAQUE_STRUCTS")

_RUNTIME = "hip/hip_runtime.h"
_HALF = "hip/hip_fp16.h"
_SIGNATURE = "pytest_kernels/detail/signature.h"
_HOST_CALL = "pytest_kernels/detail/host_call.h"
# These headers are slow to parse, so each is included only if one of its types is named.
_ON_DEMAND = {
    "pytest_kernels/detail/bf16.h": {"bf16"},
    "pytest_kernels/detail/fp8.h": {"fp8", "bf8"},
}
# For plain CUDA: the header of each type that a dtype stands for, and our name for that type.
_CUDA_TYPES = {
    "__half": ("cuda_fp16.h", ""),
    "bf16": ("cuda_bf16.h", "__nv_bfloat16"),
    "fp8": ("cuda_fp8.h", "__nv_fp8_e4m3"),
    "bf8": ("cuda_fp8.h", "__nv_fp8_e5m2"),
}
_LIBRARIES = ("hip/", "hipcub/", "rocprim/", "rocwmma/", "thrust/", "pytest_kernels/")
# These get shims wherever they lie, because a project often has its own copy.
_TEST_LIBRARIES = ("gtest/", "gmock/")
# Macros that configure HIP or the standard library, and that must reach their headers.
_CONFIG_MACRO = re.compile(
    r"(?!.*_(H|HPP|CUH|INCLUDED)_*$)"
    r"(NDEBUG|USE_PEER_NON_UNIFIED|(_|HIP|ROCM|ROCPRIM|ROCWMMA|THRUST|AMD|OCML|CUDA|CUB_|CCCL_|GTEST_|GMOCK_)\w*)"
)
# A source defines these macros only for compilers that lack them. The standard library needs them,
# so they are never hidden.
_COMPILERS_MACROS = ("__has_", "__is_")
# This header gets no shim: recent clangs include it before our head, and it holds only macros.
_VERSION = "hip/hip_version.h"
_MACRO_NAME = re.compile(r"([^\W\d]\w*)(\([\w\s,.]*\))?")
_EXPORTED = 'extern "C" __attribute__((__visibility__("default")))'
_KEPT = 'extern "C" __device__ __attribute__((__used__))'


@dataclass(frozen=True)
class Head:
    """The generated text that comes before the source, and the name and text of each shim."""

    text: str
    shims: tuple[tuple[str, str], ...]
    starts_with_prelude: bool
    is_cuda: bool = False
    early_macros: tuple[str, ...] = ()


def entry_variable(number: int, symbol: int | None = None) -> str:
    """Names the generated variable that points to an entry's kernel, or to one of its symbols.

    A second variable, with the suffix `_type`, describes the C++ type.
    """
    return f"pytest_kernels_{number}" + ("" if symbol is None else f"_{symbol}")


def head(job: CompileJob, requests: Sequence[Request], user: Scan, opaque: Sequence[str]) -> Head:
    defines = requests[0].defines
    config_macros = [(name, value) for name, value in defines if _CONFIG_MACRO.fullmatch(name)]
    others = [(name, value) for name, value in defines if not _CONFIG_MACRO.fullmatch(name)]
    hidden = {_macro_name(name) for name, _ in others}
    libraries = {name for name in user.includes if _is_library_header(job, name)}
    types = _type_headers(requests, user)
    own_halves = () if _includes_half(user) else sorted(user.declared_halves)

    lines = _define(config_macros)
    lines += [f"#define {macro}" for macro in opaque]
    test_libraries = {name for name in user.includes if _is_test_header(job, name)}
    if libraries and any(map(_CONFIG_MACRO.fullmatch, user.macros)):
        # The source configures HIP with macros, so our headers must follow its own includes.
        half = [] if _includes_half(user) else _renamed(own_halves, _include([_HALF]))
        own = [name for name in user.macros if not name.startswith(_COMPILERS_MACROS)]
        macros = {name.rstrip("(") for name in own if not _CONFIG_MACRO.fullmatch(name)}
        ours = _hiding(macros, [*_include([_RUNTIME, "stdint.h"]), *half, *_include(types)])
        shims = {name: _shim(name, hidden, ours) for name in libraries | {_RUNTIME}}
        lines += _include([_SIGNATURE])
        standard = False
    else:
        shims = {name: _shim(name, hidden, []) for name in libraries if hidden}
        standard = not lines and not own_halves
        lines += _renamed(own_halves, _include([str(PRELUDE.relative_to(INCLUDE)), *types]))
    shims |= {name: _shim(name, hidden, []) for name in test_libraries if hidden}
    if requests[0].linked:
        lines += _include([_HOST_CALL])
    text = "\n".join(["#pragma GCC system_header", *lines, *_define(others), ""])
    return Head(text, tuple(sorted(shims.items())), standard)


def cuda_head(
    job: CompileJob, requests: Sequence[Request], user: Scan, opaque: Sequence[str]
) -> Head:
    """A CUDA source gets only its defines, and the types that they and the entries name."""
    defines = requests[0].defines
    config_macros = [(name, value) for name, value in defines if _CONFIG_MACRO.fullmatch(name)]
    hidden = {_macro_name(name) for name, _ in defines if not _CONFIG_MACRO.fullmatch(name)}
    lines = [f"#define {macro}" for macro in opaque]
    words = _named_words(requests, user)
    if any(re.fullmatch(r"u?int\d+_t", word) for word in words):
        lines += _include(["stdint.h"])
    for word, (header, type_) in _CUDA_TYPES.items():
        if word in words and ("pk" in words or not type_):
            # A source that includes the header itself may first configure it with macros.
            lines += [] if header in user.includes else _include([header])
            if type_:
                lines.append(f"struct {type_}; namespace pk {{ using {word} = {type_}; }}")
    if requests[0].entry:
        lines += _include([_HOST_CALL if requests[0].linked else _SIGNATURE])
    names = [n for n in user.includes if _is_library_header(job, n) or _is_test_header(job, n)]
    shims = sorted((name, _shim(name, hidden, [])) for name in names if hidden)
    text = "\n".join(["#pragma GCC system_header", *lines, *_define(defines), ""])
    early = tuple(f"{name}={_one_line(value)}" for name, value in config_macros)
    return Head(text, tuple(shims), False, is_cuda=True, early_macros=early)


def write(
    job: CompileJob,
    start: Head,
    source: Path,
    requests: Sequence[Request],
    precompiled: Path | None,
    managed: Collection[str],
) -> TranslationUnit:
    """`managed` are the symbols that get no pointer, since their addresses are not constants."""
    shims = job.scratch / "shims"
    shutil.rmtree(shims, ignore_errors=True)
    shims.mkdir()
    for name, text in start.shims:
        (shims / name).parent.mkdir(parents=True, exist_ok=True)
        (shims / name).write_bytes(os.fsencode(text))
    (job.scratch / "head.h").write_bytes(os.fsencode(start.text))
    includes = [str(job.scratch / "head.h"), relative(source, job.settings.folder)]
    lines = ['#pragma clang diagnostic ignored "-Weverything"']
    # Clang puts the path of an `-include` between quotes, and cannot escape a quote within it.
    if any('"' in name for name in includes):
        lines[:0] = _include([includes[0], str(source)])
        includes = []
    for number, request in enumerate(requests):
        lines += _wrapper(number, request) if request.linked else _entry(number, request, managed)
    main = job.scratch / "unit.hip"
    main.write_bytes(os.fsencode("\n".join([*lines, ""])))
    return TranslationUnit(
        tuple(includes), main, shims, precompiled, start.is_cuda, start.early_macros
    )


def write_c(
    job: CompileJob, source: Path, defines: Iterable[tuple[str, str]], is_cuda: bool = False
) -> TranslationUnit:
    """A C source gets only the defines."""
    head_file, main = job.scratch / "head.h", job.scratch / "unit.c"
    head_file.write_bytes(os.fsencode("\n".join([*_define(defines), ""])))
    main.write_text("typedef int pytest_kernels_not_empty;\n")
    name = str(source) if source.is_relative_to(INCLUDE) else relative(source, job.settings.folder)
    return TranslationUnit((str(head_file), name), main, job.scratch / "shims", None, is_cuda)


def idle_defines(request: Request, files: Sequence[Path]) -> list[tuple[str, str | None]]:
    """Returns each define that nothing mentions, with the most similar word, if there is one.

    A misspelt macro would leave the source's default in force for every value of the axis.
    """
    names = [_macro_name(name) for name, _ in request.defines if not _CONFIG_MACRO.fullmatch(name)]
    if not names:
        return []
    texts = [request.entry, *request.flags, *(value for _, value in request.defines)]
    words = _words(tuple((file, stamp(file)) for file in files))
    words |= {word for text in texts for word in re.findall(r"\w+", text.removeprefix("-D"))}
    return [
        (name, next(iter(difflib.get_close_matches(name, sorted(words), n=1)), None))
        for name in names
        if name not in words
    ]


@functools.lru_cache(maxsize=1)
def _words(stamped: tuple[tuple[Path, object], ...]) -> frozenset[str]:
    return scan(file for file, _ in stamped).words


def relative(source: Path, folder: Path) -> str:
    """The name that a source has in keys and line tables, wherever its checkout lies."""
    return os.path.relpath(source.parent.resolve() / source.name, folder.resolve())


def _entry(number: int, request: Request, managed: Collection[str]) -> list[str]:
    def pointer(name: str, file: str, address: str) -> list[str]:
        described = f"pytest_kernels_describe<decltype(+{name}_address)>()"
        return [
            f'#line 1 "{file}"',
            # Clang picks a kernel from an overload set only in host code, hence this variable.
            f"static constexpr auto {name}_address = +{address};",
            f"{_KEPT} void* const {name} = (void*){name}_address;",
            f"{_KEPT} const auto {name}_type = {described};",
        ]

    lines = pointer(entry_variable(number), f"<entry {number}>", f"({_one_line(request.entry)})")
    for index, symbol in enumerate(request.symbols):
        name, address = entry_variable(number, index), f"&({_one_line(symbol)})"
        file = f"<entry {number} symbol {index}>"
        if symbol in managed:
            described = f"pytest_kernels_describe<decltype(+{address})>()"
            lines += [f'#line 1 "{file}"', f"{_KEPT} const auto {name}_type = {described};"]
        else:
            lines += pointer(name, file, address)
        # The compiler folds a static variable to its initial value unless host code names it.
        lines.append(f"void* {name}_host() {{ return (void*){address}; }}")
    return lines


def _wrapper(number: int, request: Request) -> list[str]:
    """Exports a function that calls a host function, and a description of that one's type."""
    name, function = entry_variable(number), f"({_one_line(request.entry)})"
    pointer, result, types = f"decltype(+{name}_address)", f"{name}_R", f"{name}_A"
    described = f"pytest_kernels_describe<pytest_kernels_described<{pointer}>>()"
    return [
        f'#line 1 "<entry {number}>"',
        f"static constexpr auto {name}_address = +{function};",
        # The call is by name, because the compiler then refuses a kernel or a device function.
        f"struct {name}_caller {{ template <class {result}, class... {types}>",
        f"static {result} pytest_kernels_call({types}&&... {name}_a) {{",
        f"return {function}(static_cast<{types}&&>({name}_a)...); }} }};",
        f"{_EXPORTED} void {name}(void** {name}_in, void* {name}_out) noexcept {{",
        f"pytest_kernels_call<{pointer}, {name}_caller>({name}_in, {name}_out); }}",
        "#if !defined(__HIP_DEVICE_COMPILE__) && !defined(__CUDA_ARCH__)",
        f"{_EXPORTED} const auto {name}_type = {described};",
        "#endif",
    ]


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _macro_name(name: str) -> str:
    match = _MACRO_NAME.fullmatch(name)
    if match is None:
        raise BuildError(f"`{name}` in `defines` is not the name of a macro")
    return match[1]


def _define(defines: Iterable[tuple[str, str]]) -> list[str]:
    lines = []
    for name, value in defines:
        # The empty line ends the macro even if its value ends in a backslash.
        lines += [f"#undef {_macro_name(name)}", f'#line 1 "{DEFINES_FILE}"']
        lines += [f"#define {name} {_one_line(value)}", ""]
    return lines


def _include(names: Iterable[str]) -> list[str]:
    return [f"#include <{name}>" for name in names]


def _hiding(names: Iterable[str], lines: Sequence[str]) -> list[str]:
    names = sorted(names)
    hide = [line for name in names for line in (f'#pragma push_macro("{name}")', f"#undef {name}")]
    return [*hide, *lines, *(f'#pragma pop_macro("{name}")' for name in names)]


def _renamed(names: Sequence[str], lines: Sequence[str]) -> list[str]:
    return _hiding(names, [*(f"#define {name} pytest_kernels{name}" for name in names), *lines])


def _shim(name: str, hidden: Iterable[str], afterwards: Sequence[str]) -> str:
    real = f"#include_next <{name}>"
    lines = [
        "#pragma GCC system_header",
        *("#ifdef PYTEST_KERNELS_IN_SHIM", real, "#else", "#define PYTEST_KERNELS_IN_SHIM"),
        *_hiding(hidden, [real, *afterwards]),
        *("#undef PYTEST_KERNELS_IN_SHIM", "#endif", ""),
    ]
    return "\n".join(lines)


def _is_library_header(job: CompileJob, name: str) -> bool:
    # Only installed headers get a shim. One for a missing header would make `__has_include` true,
    # and the user's own `hip/...` headers must see the defines.
    dirs = (str(INCLUDE), *job.installation.system_dirs)
    return (
        (name.startswith(_LIBRARIES) or is_cuda_header(name))
        and name != _VERSION
        and ".." not in name
        and any((job.settings.folder / directory / name).is_file() for directory in dirs)
    )


def _is_test_header(job: CompileJob, name: str) -> bool:
    dirs = (*job.installation.user_dirs, *job.installation.system_dirs)
    return (
        name.startswith(_TEST_LIBRARIES)
        and ".." not in name
        and any((job.settings.folder / directory / name).is_file() for directory in dirs)
    )


def _includes_half(user: Scan) -> bool:
    """Whether the source includes HIP's `half` itself, directly or through a library."""
    others = (_HALF, "hip/hip_fp8.h", *_LIBRARIES[1:])
    return any(name.startswith(others) for name in user.includes)


def _named_words(requests: Sequence[Request], user: Scan) -> set[str]:
    """The words that may name one of our types."""
    texts = [request.entry for request in requests] + [value for _, value in requests[0].defines]
    words = set(re.findall(r"\w+", " ".join([*texts, *requests[0].flags])))
    return words | (user.words if "pk" in user.words else set())


def _type_headers(requests: Sequence[Request], user: Scan) -> list[str]:
    words = _named_words(requests, user)
    return [header for header, names in _ON_DEMAND.items() if "pk" in words and names & words]
