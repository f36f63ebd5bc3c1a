"""An instance, made ready for the core."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterator

from pytest_kernels.code_digest import code_digest
from pytest_kernels.cxx.lexer import tokens
from pytest_kernels.cxx.lines import source_lines, source_text
from pytest_kernels.device.archs import Target
from pytest_kernels.device.instance import Instance, UninitializedUse
from pytest_kernels.emulator.machine.native import core
from pytest_kernels.emulator.program import Program
from pytest_kernels.findings import SetupError, SourceLine

# Gives the bytes stored with an instance under a name, and makes them first if they are absent.
Cached = Callable[[Instance, str, Callable[[], bytes]], bytes]


@functools.cache
def _lowering_version() -> str:
    """Cached programs are good for the code that lowered them, and no other."""
    return code_digest("emulator", "cxx", "device")


def _lower(instance: Instance, target: Target, cached: Cached) -> bytes:
    # Imported here, as a warm run lowers nothing.
    from pytest_kernels.emulator.llvm.function import lower_kernel
    from pytest_kernels.emulator.llvm.ir.module import disassemble, parse_module

    if not (bitcode := instance.bitcode):
        raise SetupError("the emulator needs an instance that hipcc built")
    name = f"ir {_lowering_version()}"
    text = cached(instance, name, lambda: disassemble(bitcode.read_bytes()).encode())
    return lower_kernel(parse_module(text), instance.linkage_name, target).to_bytes()


def _last_line(path: str, first_line: int) -> int:
    """Of the function whose body opens on `first_line`."""
    depth = 0
    for token, line in tokens("\n".join(source_lines(path)[first_line - 1 :])):
        depth += (token == "{") - (token == "}")
        if token == "}" and not depth:
            return first_line + line - 1
    return len(source_lines(path))


def _is_shuffled(use: UninitializedUse) -> bool:
    """A broadcast passes a variable that only its source lane has set."""
    variable = re.escape(use.message.partition("'")[2].partition("'")[0])
    call = rf"(shfl|readlane|readfirstlane)\w*\s*\(([^,]+,)?\s*{variable}\s*[,)]"
    return "whenever" in use.message and bool(re.search(call, source_text(use.at)))


class LoadedKernel:
    def __init__(self, instance: Instance, target: Target, cached: Cached) -> None:
        self.instance = instance
        name = f"program {_lowering_version()} {target.wave_size} {instance.linkage_name}"
        program = self.program = Program.from_bytes(
            cached(instance, name, lambda: _lower(instance, target, cached))
        )
        self.native = core.Program(
            program.functions,
            [int(bool(lines)) for lines in program.sites],
            program.narrowest_global_store.bit_length() - 1,
            program.narrowest_lds_store.bit_length() - 1,
        )
        program.functions = []
        self.warnings = tuple(self._reached_warnings())

    def _path(self, file: str) -> str:
        return os.path.normpath(self.instance.request.folder / file)

    def lines(self, site: int) -> list[SourceLine]:
        return [SourceLine(self._path(file), line) for file, line in self.program.sites[site]]

    def _reached_warnings(self) -> Iterator[UninitializedUse]:
        for warning in self.instance.warnings:
            path, line = os.path.normpath(warning.at.path), warning.at.line
            if not _is_shuffled(warning) and any(
                self._path(file) == path and 0 < first <= line <= _last_line(path, first)
                for file, first in self.program.user_functions
            ):
                yield warning
