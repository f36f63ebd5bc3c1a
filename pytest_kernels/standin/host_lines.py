"""Finds the source lines of addresses in a program's host code."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pytest_kernels.build.compilers import llvm_tools
from pytest_kernels.build.digests import Stamp, stamp
from pytest_kernels.cxx.libraries import is_library_file, is_toolchain_file
from pytest_kernels.cxx.mangling import base_name, demangle
from pytest_kernels.findings import SourceLine

_SECONDS = 120
_SYSTEM_LIBRARY = re.compile(r"(lib(c|pthread|dl|stdc\+\+|c\+\+|gcc_s|gomp|omp)\.so|ld-linux).*")
# HIP's own headers, and the lines that we generate to call a host function.
_NOT_THE_USERS = re.compile(r"/include/hip/[^/]+$|<entry \d+>$")
_ATOMIC_HEADER = re.compile(r"/c\+\+/(.*/)?_*atomic")
_ATOMIC_FUNCTION = re.compile(r"std::(__\w+::)?_*atomic")
_ATOMIC_CALL = re.compile(rb"(?<![a-z\d])atomic_(load|store)\w*\s*\(")
# The function that a lambda converts to. It repeats the line of the lambda.
_LAMBDA_THUNK = "8__invokeE"
_STUB = re.compile(r"__device_stub__|__wrapper__device_stub_|__cudaLaunchKernel_helper")
_STUB_FILE = ".cudafe1.stub.c"
_ADDRESS = re.compile(r"^0x[\da-f]+\n", re.MULTILINE)
_PLACE = re.compile(r"(.*?):(\d+)")


class _Call(NamedTuple):
    """One function at an address, which may be inlined. What is not known is empty or 0."""

    function: str
    file: str = ""
    line: int = 0


_known: dict[tuple[str, Stamp | None], dict[int, list[_Call]]] = {}


def host_lines(frames: Sequence[tuple[str, int]], folder: Path = Path()) -> list[SourceLine]:
    """The user's lines in a call stack, innermost first, with the callers of inlined functions.

    Each frame is an ELF file and an instruction's address in it. Frames that lack line tables, and
    lie inside the first line that is known, are given by their functions' names. Relative file
    names, as in our own builds, are relative to `folder`.
    """
    frames = [frame for frame in frames if not _is_system(frame[0])]
    calls = {
        path: _calls(path, {address for each, address in frames if each == path})
        for path in {path for path, _ in frames}
    }
    lines: list[SourceLine] = []
    callee = ""
    for path, address in frames:
        is_in_stub = False
        for function, file, line in calls[path][address]:
            inner, callee = callee, function
            # binutils misnames an inlined stub, so its file identifies it. Only another stub or the
            # kernel's host function can have inlined it.
            has_inlined_stub, is_in_stub = is_in_stub, file.endswith(_STUB_FILE)
            if is_in_stub or has_inlined_stub:
                continue
            if _STUB.search(function) or function == "_start" or _is_kernel_of(function, inner):
                continue
            if _LAMBDA_THUNK in function and lines and lines[-1].line == line:
                continue
            if not file and not any(each.line for each in lines):
                lines.append(SourceLine(path, 0, demangle(function) or f"{address:#x}"))
            elif line and not _is_installed(file):
                lines.append(SourceLine(os.path.normpath(folder.absolute() / file), line))
    return lines


def is_atomic(frames: Sequence[tuple[str, int]], folder: Path = Path()) -> bool:
    """Whether the innermost instruction is an atomic load or store, which on x86 is a plain one."""
    for path, address in [frame for frame in frames if not _is_system(frame[0])][:1]:
        function, file, line = _calls(path, {address})[address][0]
        if _ATOMIC_FUNCTION.match(demangle(function)) or _ATOMIC_HEADER.search(file):
            return True
        # A compiler's built-in function leaves no trace in the line tables.
        with contextlib.suppress(OSError, IndexError):
            text = (folder / file).read_bytes().splitlines()[line - 1]
            return bool(line and _ATOMIC_CALL.search(text))
    return False


def _is_kernel_of(function: str, stub: str) -> bool:
    """nvcc gives a kernel a host function, at the kernel's own line, which calls a stub."""
    if "__device_stub__Z" not in stub and "__wrapper__device_stub_" not in stub:
        return False
    name = base_name(function)
    return f"{len(name)}{name}" in stub or base_name(stub) == f"__wrapper__device_stub_{name}"


def _is_system(path: str) -> bool:
    return bool(_SYSTEM_LIBRARY.fullmatch(Path(path).name))


def _is_installed(file: str) -> bool:
    return is_toolchain_file(file) or is_library_file(file) or bool(_NOT_THE_USERS.search(file))


def _calls(path: str, addresses: set[int]) -> dict[int, list[_Call]]:
    known = _known.setdefault((path, stamp(path)), {})
    if missing := sorted(addresses - known.keys()):
        answers = (found for tool in _tools() if (found := _ask(tool, path, missing)))
        calls = next(answers, []) or _from_symbols(path, missing)
        known.update(zip(missing, calls, strict=True))
    return known


def _tools() -> Iterator[str]:
    """LLVM's comes first, because binutils 2.40 can take one file of DWARF 5 for another."""
    return filter(None, [*llvm_tools.installed("llvm-addr2line"), shutil.which("addr2line")])


def _ask(tool: str, path: str, addresses: Sequence[int]) -> list[list[_Call]] | None:
    command = [tool, "-a", "-f", "-i", "-e", path, *map(hex, addresses)]
    # With this variable, either tool would ask a server for debug information.
    environment = {name: value for name, value in os.environ.items() if name != "DEBUGINFOD_URLS"}
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            stdin=subprocess.DEVNULL,
            env=environment,
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    answers = _ADDRESS.split(os.fsdecode(done.stdout))[1:]
    if done.returncode or len(answers) != len(addresses):
        return None
    return [list(_parse(answer.splitlines())) for answer in answers]


def _parse(lines: Sequence[str]) -> Iterator[_Call]:
    for function, place in zip(lines[::2], lines[1::2], strict=False):
        name = function.removeprefix("??")
        found = _PLACE.fullmatch(place.partition(" (discriminator")[0])
        # Without line tables, a tool gives `??`, or the bare name that the symbol table has.
        if found and (int(found[2]) or os.sep in found[1]):
            yield _Call(name, os.path.normpath(found[1]), int(found[2]))
        else:
            yield _Call(name)


def _from_symbols(path: str, addresses: Sequence[int]) -> list[list[_Call]]:
    functions = _functions(path, stamp(path))
    return [
        [_Call(next((name for name, span in functions if address in span), ""))]
        for address in addresses
    ]


@functools.lru_cache(maxsize=8)
def _functions(path: str, version: Stamp | None) -> list[tuple[str, range]]:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with Path(path).open("rb") as stream:
            file: Any = ELFFile(stream)
            return [
                (symbol.name, range(symbol["st_value"], symbol["st_value"] + symbol["st_size"]))
                for table in filter(None, map(file.get_section_by_name, (".symtab", ".dynsym")))
                for symbol in table.iter_symbols()
                if symbol["st_info"]["type"] == "STT_FUNC"
            ]
    except (OSError, ELFError):
        return []
