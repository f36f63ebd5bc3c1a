"""Lowers a compiled instance, or reads its cached program, and loads it into the core."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_kernels.code_digest import code_digest
from pytest_kernels.device import stored_ir
from pytest_kernels.device.archs import Target
from pytest_kernels.device.instance import Instance
from pytest_kernels.emulator.machine.native import core
from pytest_kernels.emulator.program import Program, Screening, Unsupported
from pytest_kernels.findings import NotEmulated, SetupError, SourceLine

if TYPE_CHECKING:
    from pytest_kernels.emulator.llvm.ir.module import Module

# Returns the bytes cached with an instance under a name. On a miss, the callback makes them.
Cached = Callable[[Instance, str, Callable[[], bytes]], bytes]


@functools.cache
def _lowering_version() -> str:
    """A digest of the lowering code, so that a change to it invalidates cached programs."""
    return code_digest("emulator", "cxx", "device")


@functools.lru_cache(maxsize=2)
def _text(ir: Path) -> bytes:
    """A stored file never changes, and the instances of a batch share it."""
    return stored_ir.load(ir)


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
        super().__init__(instance, self._lowered("program", instance.ir))

    @functools.cached_property
    def screening(self) -> Screening:
        ir = self.instance.checked_ir
        if ir is None or self.program.has_untracked_shuffles:
            return Screening(has_checks=ir is not None)
        return Screening.from_bytes(self._lowered("screen", ir))

    @functools.cached_property
    def screen(self) -> LoadedProgram | None:
        lowered = self.screening.screen
        return LoadedProgram(self.instance, lowered) if lowered else None

    @functools.cached_property
    def checked(self) -> LoadedProgram:
        return LoadedProgram(self.instance, self._lowered("checked", self.instance.checked_ir))

    def _lowered(self, form: str, ir: Path | None) -> bytes:
        kernel, target = self.instance.linkage_name, self.target

        def lower() -> bytes:
            # Imported late, because a run whose programs are all cached does not need it.
            from pytest_kernels.emulator.llvm.kernels import lower_screen, lower_whole

            how = lower_screen if form == "screen" else lower_whole
            try:
                return how(self._module(ir), kernel, target).to_bytes()
            except Unsupported as reason:  # inside a function, only the lanes that reach it fail
                entry = self.instance.request.entry
                raise NotEmulated(f"not emulated: {reason}, in `{entry}`") from None

        name = f"{form} {_lowering_version()} {target.wave_size} {kernel}"
        return self._cached(self.instance, name, lower)

    def _module(self, ir: Path | None) -> Module:
        from pytest_kernels.emulator.llvm.ir.module import parse_module

        if ir is None:
            raise SetupError("the emulator can only run kernels that were compiled with hipcc")
        if not stored_ir.is_bitcode(ir):
            return parse_module(_text(ir))
        return parse_module(
            self._cached(self.instance, "ir", lambda: stored_ir.disassemble(ir.read_bytes()))
        )
