"""Lowers a kernel, or reads its cached programs, and describes it for the core."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_kernels.code_digest import code_digest
from pytest_kernels.device import levels
from pytest_kernels.device.archs import Target
from pytest_kernels.emulator import front_ends
from pytest_kernels.emulator.machine import meter, native
from pytest_kernels.emulator.machine.code import KernelCode
from pytest_kernels.emulator.program import Program, Screening, Unsupported, pack
from pytest_kernels.findings import NotEmulated, SourceLine

if TYPE_CHECKING:
    from pytest_kernels.emulator import _core

_ids = itertools.count()
_FRONT_ENDS = {"screen": front_ends.lower_screen, "isa": front_ends.lower_machine_code}


@functools.cache
def lowering_version() -> str:
    """A digest of the lowering code, so that a change to it invalidates cached programs."""
    return code_digest("emulator", "cxx", "device")


class LoadedProgram:
    def __init__(self, lowered: bytes, folder: Path) -> None:
        self.lowered, self._folder = lowered, folder

    @functools.cached_property
    def program(self) -> Program:
        """The tables that messages and counters need. Only the core reads the functions."""
        return replace(Program.from_bytes(self.lowered), functions=[])

    def lines(self, site: int) -> list[SourceLine]:
        return [
            SourceLine(os.path.normpath(self._folder / file), line)
            for file, line in self.program.sites[site]
        ]


class LoadedKernel(LoadedProgram):
    """A kernel's real program, and its checked programs, which are loaded when first needed."""

    def __init__(self, code: KernelCode, target: Target, level: str = levels.IR) -> None:
        self.id, self.level = next(_ids), level if code.ir else levels.ISA
        is_machine_code = self.level == levels.ISA and code.disassembly
        self.code = replace(code, checked_ir=None, checks_problem="") if is_machine_code else code
        self.target = replace(target, wave_size=code.wave_size)
        form, read = ("isa", code.disassembly) if is_machine_code else ("program", code.ir)
        assert read
        super().__init__(self._lowered(form, read), code.folder)
        self._forms: dict[int, LoadedProgram] = {native.REAL: self}

    def description(self) -> dict[str, Any]:
        """What core/machine/kernel.cpp reads."""
        code, screening = self.code, self._screening
        return {
            "id": self.id,
            "wave_size": code.wave_size,
            "lds_bytes": code.resources.lds_bytes,
            "max_block": code.resources.max_block,
            "parameters": code.parameters,
            "real": self.lowered,
            "lacks_checks": bool(code.checks_problem),
            "is_metered": meter.is_on(),
            **vars(screening),
        }

    @functools.cached_property
    def native(self) -> _core.Kernel:
        return native.core.Kernel(pack(self.description()))

    def form(self, trial: int) -> LoadedProgram:
        if trial not in self._forms:
            ir = self.code.checked_ir
            assert ir
            is_screen = trial == native.SCREEN
            lowered = self._screening.screen if is_screen else self._lowered("checked", ir)
            assert lowered
            self._forms[trial] = LoadedProgram(lowered, self.code.folder)
        return self._forms[trial]

    @functools.cached_property
    def _screening(self) -> Screening:
        if self.code.checked_ir is None:
            return Screening(has_checks=False)
        return Screening.from_bytes(self._lowered("screen", self.code.checked_ir))

    def _lowered(self, form: str, ir: Callable[[], bytes]) -> bytes:
        kernel, target = self.code.linkage_name, self.target

        def lower() -> bytes:
            if form == "screen" and self.program.has_untracked_shuffles:
                return Screening(has_checks=True).to_bytes()
            how = _FRONT_ENDS.get(form, front_ends.lower_kernel)
            try:
                return how(ir(), kernel, target).to_bytes()
            except Unsupported as reason:  # inside a function, only the lanes that reach it fail
                raise NotEmulated(f"not emulated: {reason}, in `{self.code.name}`") from None

        return self.code.cached(f"{form} {lowering_version()} {target.wave_size} {kernel}", lower)
