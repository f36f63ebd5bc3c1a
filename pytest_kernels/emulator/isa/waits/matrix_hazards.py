"""The wait states around MFMA, from "Dependency Resolution" in the CDNA guides' matrix chapters.

gfx908's are those of LLVM's hazard recogniser. Where LLVM inserts fewer than a guide lists, its
count stands: a later guide has the same correction.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from typing import NamedTuple

from pytest_kernels.emulator.isa.syntax import Instruction
from pytest_kernels.emulator.isa.waits.uses import Unit, Use

_SHAPE = re.compile(r"_(4|16|32)x\d+x\d+(_\d+b_)?")
_PASSES = {"4": 2, "16": 8, "32": 16}
# `cbsz` and `blgp` give the formats of an f8f6f4 instruction. Those below this have 8 bits.
_FIRST_NARROW_FORMAT = 2


class Timing(NamedTuple):
    """The wait states that an MFMA needs before each kind of instruction."""

    # An MFMA whose C is exactly the result, and an XDL or other MFMA whose C overlaps it.
    same_c: int
    xdl_c: int
    other_c: int
    a_or_b: int
    valu_read: int
    valu_write: int
    memory_read: int
    # A VALU instruction that overwrites this one's C.
    overwrites_c: int


_F64_4X4 = Timing(4, 0, 4, 6, 6, 6, 9, 0)
_F64_16X16 = Timing(0, 0, 9, 11, 11, 11, 18, 0)
_F64_16X16_CDNA4 = Timing(0, 0, 17, 19, 19, 11, 18, 0)


def _is_xdl(instruction: Instruction, cdna: int) -> bool:
    """Whether the matrix core runs it. From gfx940, that leaves out fp32 as well as fp64."""
    return not instruction.mnemonic.endswith(("f64", "_f32") if cdna >= 3 else "f64")


def _passes(instruction: Instruction, cdna: int) -> int:
    shape = _SHAPE.search(instruction.mnemonic)
    assert shape
    is_halved = cdna >= 3 and _is_xdl(instruction, cdna) and not shape[2]
    if instruction.mnemonic.endswith("f8f6f4"):
        formats = (int(instruction.modifiers.get(name, "0")) for name in ("cbsz", "blgp"))
        is_halved = min(formats) >= _FIRST_NARROW_FORMAT
    return _PASSES[shape[1]] >> is_halved


def timing(instruction: Instruction, cdna: int) -> Timing:
    if instruction.mnemonic.endswith("f64"):
        wide = _F64_16X16_CDNA4 if cdna == 4 else _F64_16X16
        return _F64_4X4 if "_4x4" in instruction.mnemonic else wide
    n = _passes(instruction, cdna)
    if cdna == 1:
        return Timing(0, 2, 2, 4, n + 2, n - 1, 0, max(n - 3, 0))
    if cdna == 2:
        return Timing(0, n, n + 1, n + 3, n + 3, n + 3, n + 3, n - 1)
    same = 2 if n == 2 else 0
    if not _is_xdl(instruction, cdna):
        return Timing(same, 0, n, n + 2, n + 2, n + 2, n + 2, 0)
    late = cdna == 4 and n > 2
    done = n + 3 + late
    return Timing(same, n + 1 + (cdna == 4), n + 1 + late, done, done, done, done, n - 1)


def accumulator(instruction: Instruction) -> range:
    """The registers of an MFMA's C. A sparse one adds to its result."""
    return instruction.operands[0 if "smfmac" in instruction.mnemonic else 3].registers


def factors(instruction: Instruction) -> set[int]:
    """The registers of an MFMA's A and B, with their indices or scales."""
    _, a, b, c, *scales = instruction.operands
    operands = [a, b, *scales, *[c] * ("smfmac" in instruction.mnemonic)]
    return {register for operand in operands for register in operand.registers}


def after_mfma(
    first: Use, second: Use, registers: Set[int], cdna: int
) -> Iterator[tuple[int, str]]:
    """`registers` are those of the first's result and C that nothing has overwritten since."""
    needs, result = timing(first.instruction, cdna), registers & first.writes
    early = "an MFMA's result is {} before it is ready"
    if second.unit == Unit.MFMA:
        if not result.isdisjoint(factors(second.instruction)):
            yield needs.a_or_b, early.format("used as A or B")
        c, is_xdl = accumulator(second.instruction), _is_xdl(second.instruction, cdna)
        if result.isdisjoint(c):
            return
        if c != first.instruction.operands[0].registers:
            yield needs.xdl_c if is_xdl else needs.other_c, early.format("used in part as C")
        elif _is_xdl(first.instruction, cdna) or not is_xdl:
            yield needs.same_c, early.format("used as C")
        return
    if not result.isdisjoint(second.reads):
        yield needs.memory_read if second.is_memory else needs.valu_read, early.format("read")
    if second.unit != Unit.VALU:
        return
    if not result.isdisjoint(second.writes):
        yield needs.valu_write, early.format("overwritten")
    if not (registers & second.writes).isdisjoint(accumulator(first.instruction)):
        yield needs.overwrites_c, "an MFMA's C is overwritten before it has been read"
