"""The dependencies that the hardware does not check, and the wait states that each one needs.

They are those of "Manually Inserted Wait States" in AMD's CDNA guides. The row on naming VCC in
two ways is left out, since LLVM ignores it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from typing import NamedTuple

from pytest_kernels.emulator.isa import effects
from pytest_kernels.emulator.isa.syntax import AGPRS, EXEC, M0, VCC, VGPRS, Instruction, Operand
from pytest_kernels.emulator.isa.waits import matrix_hazards
from pytest_kernels.emulator.isa.waits.uses import Unit, Use, selections

_Found = Iterator[tuple[int, str]]

_TRANSCENDENTAL = re.compile(r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_")
_CARRIES_IN = re.compile(r"v_(addc|subb|subbrev)_co_|v_cndmask_")
_READS_M0_EARLY = re.compile(r"s_(sendmsg|movrel)|ds_\w+_addtid_")
_LANE_MOVES = "v_readlane_b32", "v_writelane_b32"
_ZERO_TESTS = "src_vccz", "src_execz"
_VECTOR_MEMORY = Unit.VMEM, Unit.FLAT
_HARDWARE_REGISTER_BITS = 63


class Hazard(NamedTuple):
    wait_states: int
    why: str


def _sources(instruction: Instruction) -> tuple[Operand, ...]:
    return instruction.operands[len(effects.results(instruction)) :]


def _names(registers: Set[int], *operands: Operand) -> bool:
    return any(not registers.isdisjoint(operand.registers) for operand in operands)


def _wide_data(use: Use) -> range:
    """The registers of a store's data, if it has more than 64 bits and reads them late."""
    instruction = use.instruction
    if use.unit not in _VECTOR_MEMORY or not re.search("_store_|_atomic_", instruction.mnemonic):
        return range(0)
    if "buffer_" in instruction.mnemonic:
        data = range(0) if instruction.operands[-1].registers else instruction.operands[0].registers
    else:
        data = _sources(instruction)[1].registers
    return data if len(data) > 2 and data[0] >= VGPRS else range(0)


def _shifts_result(instruction: Instruction) -> bool:
    if instruction.form == "sdwa":
        return instruction.modifiers.get("dst_sel", "")[-1:] in ("1", "2", "3")
    return any(selections(instruction, "op_sel")[len(instruction.operands) - 1 :])


class Hazards:
    def __init__(self, cdna: int) -> None:
        self._cdna = cdna

    def reach(self, first: Use) -> tuple[int, frozenset[int]]:
        """The most wait states that an instruction may need after it, and for which registers."""
        instruction = first.instruction
        if first.unit == Unit.MFMA:
            needs = matrix_hazards.timing(instruction, self._cdna)
            return max(needs), first.writes.union(matrix_hazards.accumulator(instruction))
        if first.unit == Unit.VALU:
            is_slow = instruction.mnemonic.startswith(("v_dot", "v_accvgpr"))
            return 5 if min(first.writes, default=VGPRS) < VGPRS else 2 + is_slow, first.writes
        if first.unit == Unit.SALU:
            return 2 if instruction.mnemonic.startswith(
                "s_setreg"
            ) else M0 in first.writes, first.writes
        data = _wide_data(first)
        return 2 * bool(data), frozenset(data)

    def between(self, first: Use, second: Use, registers: Set[int]) -> Hazard | None:
        """`registers` are those of `reach` that nothing has overwritten since."""
        found: _Found
        if first.unit == Unit.SALU:
            found = _after_scalar(first, second.instruction)
        elif registers.isdisjoint(second.reads) and registers.isdisjoint(second.writes):
            if VCC not in registers:  # a test of it for zero is not listed as a read
                return None
            found = self._after_mask(second, registers)
        elif first.unit == Unit.MFMA:
            found = matrix_hazards.after_mfma(first, second, registers, self._cdna)
        elif first.unit == Unit.VALU:
            found = self._after_valu(first.instruction, second, registers)
        else:
            found = self._after_store(second, registers)
        return max(map(Hazard._make, found), default=None)

    def _after_store(self, second: Use, data: Set[int]) -> _Found:
        if second.unit in (Unit.VALU, Unit.MFMA) and not data.isdisjoint(second.writes):
            yield (
                1 + (self._cdna >= 3),
                "a wide store's data is overwritten before it has been read",
            )

    def _after_valu(self, first: Instruction, second: Use, written: Set[int]) -> _Found:
        vectors = {each for each in written if each >= VGPRS}
        if scalars := written - vectors:
            yield from self._after_mask(second, scalars)
        if first.mnemonic.startswith("v_dot") and self._cdna >= 2:
            yield from _after_dot(first, second, vectors)
        elif second.unit == Unit.MFMA and self._cdna >= 2 and not vectors.isdisjoint(second.reads):
            yield 2, "an MFMA reads a VGPR too soon after a VALU instruction writes it"
        if self._cdna == 1 and not vectors.isdisjoint(second.reads):
            yield from _after_gfx908_valu(first, second, vectors)
        if second.unit == Unit.VALU and not vectors.isdisjoint(second.reads):
            yield from self._forwarding(first, second.instruction, vectors)

    def _after_mask(self, second: Use, scalars: Set[int]) -> _Found:
        """After a VALU instruction has written SGPRs, VCC or `exec`."""
        instruction, why = second.instruction, "{} too soon after a VALU instruction writes it"
        mnemonic, sources = instruction.mnemonic, _sources(instruction)
        if second.unit in _VECTOR_MEMORY and _names(scalars, *sources):
            yield 5, why.format("a memory instruction reads an SGPR")
        if second.unit not in (Unit.VALU, Unit.MFMA):
            return
        if mnemonic in _LANE_MOVES and _names(scalars, sources[-1]):
            yield 4, why.format("an SGPR selects a lane")
        if mnemonic.startswith("v_div_fmas") and VCC in scalars:
            yield 4, why.format("`v_div_fmas` reads `vcc`")
        if not scalars.isdisjoint((VCC, EXEC)) and any(
            each.text in _ZERO_TESTS for each in sources
        ):
            yield 5, why.format("a mask is tested for zero")
        if self._cdna >= 3 and _names(
            scalars, *sources[: -1 if _CARRIES_IN.match(mnemonic) else None]
        ):
            yield 2, why.format("an SGPR is read")
        if EXEC not in scalars:
            return
        if instruction.form == "dpp":
            yield 5, why.format("DPP uses `exec`")
        moves_lanes = mnemonic.startswith((*_LANE_MOVES, "v_readfirstlane", "v_permlane"))
        is_matrix = second.unit == Unit.MFMA or (self._cdna == 1 and "accvgpr_write" in mnemonic)
        if is_matrix or (moves_lanes and self._cdna >= 3):
            yield 4, why.format(f"`{mnemonic}` uses `exec`")

    def _forwarding(self, first: Instruction, second: Instruction, vectors: Set[int]) -> _Found:
        """From one VALU instruction to another that reads its result."""
        mnemonic, why = (
            second.mnemonic,
            "{} reads a VGPR too soon after a VALU instruction writes it",
        )
        is_source = _names(vectors, *_sources(second))
        if second.form == "dpp" and is_source:
            yield 2, why.format("DPP")
        if self._cdna < 3:
            return
        if mnemonic == "v_readlane_b32" or mnemonic.startswith("v_permlane"):
            yield 1 if mnemonic == "v_readlane_b32" else 2, why.format(f"`{mnemonic}`")
        # An instruction that only keeps the rest of its result does not consume it.
        if not is_source and not re.search("mac_|dot", mnemonic):
            return
        if _TRANSCENDENTAL.match(first.mnemonic) and not _TRANSCENDENTAL.match(mnemonic):
            yield 1, f"the result of `{first.mnemonic}` is read before it is ready"
        if _shifts_result(first):
            yield 1, "a result that is placed in a high part of its register is read too soon"


def _after_scalar(first: Use, second: Instruction) -> _Found:
    # The guides do not list a buffer load to LDS, and Tensile's follow at once.
    uses_lds = effects.loads_to_lds(second) and not second.mnemonic.startswith("buffer_load")
    if M0 in first.writes and (uses_lds or _READS_M0_EARLY.match(second.mnemonic)):
        yield 1, f"`{second.mnemonic}` reads `m0` too soon after it is written"
    is_pair = first.instruction.mnemonic.startswith("s_setreg") and second.mnemonic.startswith(
        ("s_setreg", "s_getreg")
    )
    if is_pair and not (first.instruction.immediate ^ second.immediate) & _HARDWARE_REGISTER_BITS:
        yield 2, "a hardware register is accessed too soon after `s_setreg` writes it"


def _after_dot(first: Instruction, second: Use, result: Set[int]) -> _Found:
    # LLVM lets an MFMA follow at once.
    if second.unit == Unit.MFMA:
        return
    if second.instruction.mnemonic == first.mnemonic:  # it may add to the result at once
        is_used = _names(result, *second.instruction.operands[1:3])
    else:
        is_used = not result.isdisjoint(
            second.reads if second.is_memory else second.reads | second.writes
        )
    if is_used:
        yield 3, "a dot product's result is used before it is ready"


def _after_gfx908_valu(first: Instruction, second: Use, vectors: Set[int]) -> _Found:
    """On gfx908 the accumulators are a register file of their own, in the matrix unit."""
    instruction, why = second.instruction, f"the result of `{first.mnemonic}` is read too soon"
    if min(vectors) >= AGPRS:
        is_only_c = second.unit == Unit.MFMA and vectors.isdisjoint(
            matrix_hazards.factors(instruction)
        )
        yield 1 if is_only_c else 3, why
    elif (
        second.unit == Unit.MFMA
        or "accvgpr_write" in instruction.mnemonic
        or (second.is_memory and "accvgpr_read" in first.mnemonic)
    ):
        yield 2, why
