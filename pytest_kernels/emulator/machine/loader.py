"""Lowers a kernel, or reads its cached programs, and describes it for the core."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_kernels import garbage_collection
from pytest_kernels.code_digest import code_digest
from pytest_kernels.device import levels
from pytest_kernels.device.archs import CDNA_NAMES, Target
from pytest_kernels.emulator import front_ends
from pytest_kernels.emulator.machine import meter, native
from pytest_kernels.emulator.machine.code import KernelCode
from pytest_kernels.emulator.program import Program, Screening, Unsupported, pack
from pytest_kernels.findings import NotEmulated, SetupError, SourceLine

if TYPE_CHECKING:
    from pytest_kernels.emulator import _core

_ids = itertools.count()
_FRONT_ENDS: dict[str, Callable[[bytes, str, Target], Program | Screening]] = {
    "screen": front_ends.lower_screen,
    "isa": front_ends.lower_machine_code,
}


@functools.cache
def lowering_version() -> str:
    """A digest of the lowering code, so that a change to it invalidates cached programs."""
    return code_digest("emulator", "coverage", "cxx", "device")


class LoadedProgram:
    def __init__(self, lowered: bytes, code: KernelCode) -> None:
        self.lowered, self.code = lowered, code

    @functools.cached_property
    def program(self) -> Program:
        """The tables that messages and counters need."""
        return Program.tables_from_bytes(self.lowered)

    def lines(self, site: int) -> list[SourceLine]:
        return [self._line(file, line) for file, line in self.program.sites[site]]

    def _line(self, file: str, line: int) -> SourceLine:
        code = self.code
        if not line and "\n" in file:
            return SourceLine(str(code.source or code.folder / code.origin), 0, *file.split("\n"))
        path = Path(os.path.normpath(code.folder / file))
        # A generated source moves with the build directory.
        has_moved = code.source and path.name == code.source.name and not path.exists()
        return SourceLine(str(code.source if has_moved else path), line)


class LoadedKernel(LoadedProgram):
    """A kernel's real program, and its other programs, which are loaded when first needed."""

    def __init__(self, code: KernelCode, target: Target, level: str = levels.IR) -> None:
        self.id, self.code = next(_ids), code
        self.target = replace(target, wave_size=code.wave_size)
        # Whether a launch may go on to machine code after the real program, which is then IR.
        self._has_two_levels = bool(
            level == levels.AUTO and code.ir and code.disassembly and target.architecture.cdna
        )
        # Why the real program is machine code although there is IR, if `auto` chose so.
        self.ir_problem = ""
        if code.ir is None or (level == levels.ISA and code.disassembly):
            lowered = self._as_machine_code()
        else:
            lowered = self._as_ir(code.ir)
        super().__init__(lowered, self.code)
        self._forms: dict[int, LoadedProgram] = {native.REAL: self}

    def _as_ir(self, ir: Callable[[], bytes]) -> bytes:
        try:
            return self._lowered("program", ir)
        except NotEmulated as error:
            if not self._has_two_levels:
                raise
            self._has_two_levels, self.ir_problem = False, str(error)
        try:
            return self._as_machine_code()
        except (NotEmulated, SetupError) as error:
            raise NotEmulated(levels.both_failed(self.ir_problem, str(error))) from None

    def _as_machine_code(self) -> bytes:
        """The checked kernel is left out, since it is another compilation of the source."""
        self.code = replace(self.code, checked_ir=None, checks_problem="")
        return self._machine_code()

    def _machine_code(self) -> bytes:
        if not self.target.architecture.cdna:
            raise NotEmulated(
                f"not emulated: the machine code of {self.target.arch}, in `{self.code.name}`;"
                f" the emulator runs that of {', '.join(CDNA_NAMES)}"
                + (", so use --kernel-level=auto" if self.code.ir else "")
            )
        assert self.code.disassembly
        return self._lowered("isa", self.code.disassembly)

    @functools.cached_property
    def second_level(self) -> LoadedProgram | NotEmulated | SetupError:
        """The machine code that may follow the real program, or why it cannot be had."""
        try:
            return LoadedProgram(self._machine_code(), self.code)
        except (NotEmulated, SetupError) as error:
            return error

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
            "has_two_levels": self._has_two_levels,
            "has_own_waits": self._has_two_levels and self.program.has_own_waits,
            "is_metered": meter.is_on(),
            "is_probed": code.probed is not None and not meter.is_on(),
            **vars(screening),
        }

    @functools.cached_property
    def native(self) -> _core.Kernel:
        return native.core.Kernel(pack(self.description()))

    def wants_probes(self) -> bool:
        """Whether running the program with probes may add to the coverage."""
        probed = self.code.probed
        assert probed
        if not probed.probes.can_add():
            return False
        if native.PROBED not in self._forms:
            try:
                # Two builds may differ only in their probes, so the name includes the build's.
                lowered = self._lowered(f"probed {probed.file.parent.name}", probed.ir)
            except NotEmulated as reason:
                self.note_missed_probes(reason)
                return False
            self._forms[native.PROBED] = LoadedProgram(lowered, self.code)
        return probed.probes.can_add(self._forms[native.PROBED].program.probes)

    def note_missed_probes(self, error: Exception) -> None:
        assert self.code.probed
        reason = str(error).partition("\n")[0]
        self.code.probed.probes.note(f"`{self.code.name}` may cover more than is shown: {reason}")

    def form(self, trial: int) -> LoadedProgram:
        if trial == native.SECOND_LEVEL:
            assert isinstance(self.second_level, LoadedProgram)
            return self.second_level
        if trial not in self._forms:
            ir = self.code.checked_ir
            assert ir
            is_screen = trial == native.SCREEN
            lowered = self._screening.screen if is_screen else self._lowered("checked", ir)
            assert lowered
            self._forms[trial] = LoadedProgram(lowered, self.code)
        return self._forms[trial]

    @functools.cached_property
    def _screening(self) -> Screening:
        if self.code.checked_ir is None:
            return Screening(has_checks=False)
        return Screening.from_bytes(self._lowered("screen", self.code.checked_ir))

    def _lowered(self, form: str, ir: Callable[[], bytes]) -> bytes:
        kernel, target = self.code.linkage_name, self.target

        @garbage_collection.paused()
        def lower() -> bytes:
            if form == "screen" and self.program.has_untracked_shuffles:
                return Screening(has_checks=True).to_bytes()
            how = _FRONT_ENDS.get(form, front_ends.lower_kernel)
            try:
                return how(ir(), kernel, target).to_bytes()
            except Unsupported as reason:  # inside a function, only the lanes that reach it fail
                raise NotEmulated(f"not emulated: {reason}, in `{self.code.name}`") from None

        return self.code.cached(f"{form} {lowering_version()} {target.wave_size} {kernel}", lower)
