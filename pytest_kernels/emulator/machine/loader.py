"""Lowers a compiled instance, or reads its cached program, and loads it into the core."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_kernels.code_digest import code_digest
from pytest_kernels.device.archs import Target
from pytest_kernels.device.instance import Instance
from pytest_kernels.emulator.machine.native import core
from pytest_kernels.emulator.program import Program, Screening
from pytest_kernels.findings import SetupError, SourceLine

if TYPE_CHECKING:
    from pytest_kernels.emulator.llvm.ir.module import Module

# Returns the bytes cached with an instance under a name. On a miss, the callback makes them.
Cached = Callable[[Instance, str, Callable[[], bytes]], bytes]


@functools.cache
def _lowering_version() -> str:
    """A digest of the lowering code, so that a change to it invalidates cached programs."""
    return code_digest("emulator", "cxx", "device")


class LoadedProgram:
    def __init__(self, instance: Instance, lowered: bytes) -> None:
        self.instance = instance
        program = self.program = Program.from_bytes(lowered)
        self.native = core.Program(
            program.functions,
            [int(bool(lines)) for lines in program.sites],
            program.narrowest_global_store.bit_length() - 1,
            program.narrowest_lds_store.bit_length() - 1,
        )
        program.functions = []

    def _path(self, file: str) -> str:
        return os.path.normpath(self.instance.request.folder / file)

    def lines(self, site: int) -> list[SourceLine]:
        return [SourceLine(self._path(file), line) for file, line in self.program.sites[site]]


class LoadedKernel(LoadedProgram):
    """An instance's real program, and its checked programs, which are loaded when first needed."""

    def __init__(self, instance: Instance, target: Target, cached: Cached) -> None:
        self.instance, self._cached = instance, cached
        self.target = replace(target, wave_size=instance.wave_size)
        super().__init__(instance, self._lowered("program", instance.bitcode))

    @functools.cached_property
    def screening(self) -> Screening:
        bitcode = self.instance.checked_bitcode
        if bitcode is None or self.program.has_untracked_shuffles:
            return Screening(has_checks=bitcode is not None)
        return Screening.from_bytes(self._lowered("screen", bitcode))

    @functools.cached_property
    def screen(self) -> LoadedProgram | None:
        lowered = self.screening.screen
        return LoadedProgram(self.instance, lowered) if lowered else None

    @functools.cached_property
    def checked(self) -> LoadedProgram:
        return LoadedProgram(self.instance, self._lowered("checked", self.instance.checked_bitcode))

    def _lowered(self, form: str, bitcode: Path | None) -> bytes:
        kernel, target = self.instance.linkage_name, self.target

        def lower() -> bytes:
            # Imported late, because a run whose programs are all cached does not need it.
            from pytest_kernels.emulator.llvm.kernels import lower_screen, lower_whole

            how = lower_screen if form == "screen" else lower_whole
            return how(self._module(bitcode), kernel, target).to_bytes()

        name = f"{form} {_lowering_version()} {target.wave_size} {kernel}"
        return self._cached(self.instance, name, lower)

    def _module(self, bitcode: Path | None) -> Module:
        from pytest_kernels.emulator.llvm.ir.module import disassemble, parse_module

        if bitcode is None:
            raise SetupError("the emulator can only run kernels that were compiled with hipcc")
        name = f"ir {_lowering_version()} {bitcode.name}"
        return parse_module(
            self._cached(self.instance, name, lambda: disassemble(bitcode.read_bytes()).encode())
        )
