"""Which unit of the hardware runs an instruction, and which registers it really uses."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from enum import IntEnum

from pytest_kernels.emulator.isa import effects
from pytest_kernels.emulator.isa.syntax import Instruction


class Unit(IntEnum):
    """The first three are the queues of core/memory/scoreboard.h. FLAT joins either of two."""

    VMEM = 0
    LDS = 1
    SMEM = 2
    FLAT = 3
    SALU = 4
    VALU = 5
    MFMA = 6


_UNITS = {
    r"(global|scratch|t?buffer)_": Unit.VMEM,
    r"ds_": Unit.LDS,
    r"s_(load|store|buffer|scratch|atomic|dcache|mem)": Unit.SMEM,
    r"flat_": Unit.FLAT,
    r"v_s?mfma": Unit.MFMA,
    r"v_": Unit.VALU,
}
_GLOBAL_ACCESS = re.compile(r"(global|flat|t?buffer|s|s_buffer)_(load|store|atomic)")
_ONLY_MOVES_LANES = ("ds_swizzle", "ds_permute", "ds_bpermute")
_PACKED_WORDS = re.compile(r"v_pk_(\w+_f32|mov_b32)")


@dataclass(frozen=True, slots=True)
class Use:
    instruction: Instruction
    unit: Unit
    reads: frozenset[int]
    writes: frozenset[int]

    @property
    def is_memory(self) -> bool:
        return self.unit <= Unit.FLAT

    @property
    def reaches_lds(self) -> bool:
        """Whether it may, as an instruction that `lgkmcnt` counts."""
        moves_lanes = self.instruction.mnemonic.startswith(_ONLY_MOVES_LANES)
        return self.unit in (Unit.LDS, Unit.FLAT) and not moves_lanes

    @property
    def reaches_global(self) -> bool:
        return _global_verb(self.instruction.mnemonic) is not None

    @property
    def writes_global(self) -> bool:
        return _global_verb(self.instruction.mnemonic) in ("store", "atomic")


@functools.cache
def _global_verb(mnemonic: str) -> str | None:
    found = _GLOBAL_ACCESS.match(mnemonic)
    return found and found[2]


@functools.cache
def _unit(mnemonic: str) -> Unit:
    return next((unit for key, unit in _UNITS.items() if re.match(key, mnemonic)), Unit.SALU)


def selections(instruction: Instruction, modifier: str) -> list[int]:
    """The bits of a modifier such as `op_sel:[0,1]`, or none if it is absent."""
    return list(map(int, re.findall(r"\d", instruction.modifiers.get(modifier, ""))))


def _selected_words(instruction: Instruction) -> list[int]:
    """A packed fp32 operand names a pair of registers, of which it may select only one."""
    low = selections(instruction, "op_sel") or [0, 0, 0]
    high = selections(instruction, "op_sel_hi") or [1, 1, 1]
    choices = [low] if instruction.mnemonic == "v_pk_mov_b32" else [low, high]
    return [
        operand.registers[0] + choice[n]
        for n, operand in enumerate(instruction.operands[1:])
        for choice in choices
        if operand.registers
    ]


def use_of(instruction: Instruction) -> Use:
    is_packed = _PACKED_WORDS.fullmatch(instruction.mnemonic)
    reads = _selected_words(instruction) if is_packed else effects.reads(instruction)
    writes = effects.writes(instruction)
    return Use(instruction, _unit(instruction.mnemonic), frozenset(reads), frozenset(writes))
