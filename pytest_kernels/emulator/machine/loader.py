"""Lowers a compiled instance, or reads its cached program, and loads it into the core."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from pytest_kernels.code_digest import code_digest
from pytest_kernels.cxx.lexer import tokens
from pytest_kernels.cxx.lines import source_lines, source_text
from pytest_kernels.device.archs import Target
from pytest_kernels.device.instance import Instance, UninitializedUse
from pytest_kernels.emulator.machine.native import core
from pytest_kernels.emulator.program import Program
from pytest_kernels.findings import SetupError, SourceLine

# Returns the bytes cached with an instance under a name. On a miss, the callback makes them.
Cached = Callable[[Instance, str, Callable[[], bytes]], bytes]


@functools.cache
def _lowering_version() -> str:
    """A digest of the lowering code, so that a change to it invalidates cached programs."""
    return code_digest("emulator", "cxx", "device")


def _lower(instance: Instance, target: Target, cached: Cached) -> bytes:
    # These are imported late, because a run whose programs are all cached does not need them.
    from pytest_kernels.emulator.llvm.function import lower_kernel
    from pytest_kernels.emulator.llvm.ir.module import disassemble, parse_module

    if not (bitcode := instance.bitcode):
        raise SetupError("the emulator can only run kernels that were compiled with hipcc")
    name = f"ir {_lowering_version()}"
    text = cached(instance, name, lambda: disassemble(bitcode.read_bytes()).encode())
    return lower_kernel(parse_module(text), instance.linkage_name, target).to_bytes()


def _last_line(path: str, first_line: int) -> int:
    """The last line of the function whose body opens on `first_line`."""
    depth = 0
    for token, line in tokens("\n".join(source_lines(path)[first_line - 1 :])):
        depth += (token == "{") - (token == "}")
        if token == "}" and not depth:
            return first_line + line - 1
    return len(source_lines(path))


def _is_shuffled(use: UninitializedUse) -> bool:
    """Whether the variable is passed to a shuffle, where only the source lane needs to set it."""
    variable = re.escape(use.message.partition("'")[2].partition("'")[0])
    call = rf"(shfl|readlane|readfirstlane)\w*\s*\(([^,]+,)?\s*{variable}\s*[,)]"
    return "whenever" in use.message and bool(re.search(call, source_text(use.at)))


class LoadedKernel:
    def __init__(self, instance: Instance, target: Target, cached: Cached) -> None:
        self.instance = instance
        target = self.target = replace(target, wave_size=instance.wave_size)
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
