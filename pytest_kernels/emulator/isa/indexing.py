"""Marks the instructions whose register is chosen by `m0`, as for an array that is in registers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_kernels.emulator.isa.syntax import FLAT_SCRATCH, VGPRS, Instruction

_MOVES = {"gpr_idx(SRC0)": "v_movrels_b32", "gpr_idx(DST)": "v_movreld_b32"}
# No rule has this mnemonic, so the instruction is not emulated.
_UNMODELLED = "indexed"


def mark(block: Sequence[Instruction], vgprs: int) -> Iterator[Instruction]:
    """Gives each indexed move the mnemonic that other generations have for it, and its range."""
    mode = ""
    for number, each in enumerate(block):
        if each.mnemonic == "s_set_gpr_idx_on":
            ends = any(later.mnemonic == "s_set_gpr_idx_off" for later in block[number:])
            mode = each.operands[1].text
            yield each if ends else replace(each, mnemonic=_UNMODELLED)
        elif mode and each.mnemonic.startswith("v_"):
            is_move = each.mnemonic == "v_mov_b32" and each.form == "e32" and mode in _MOVES
            yield _up_to(each, _MOVES[mode] if is_move else _UNMODELLED, VGPRS + vgprs)
        elif each.mnemonic.startswith("s_movrel"):
            yield _up_to(each, each.mnemonic, FLAT_SCRATCH)
        else:
            mode = "" if each.mnemonic == "s_set_gpr_idx_off" else mode
            yield each


def _up_to(instruction: Instruction, mnemonic: str, end: int) -> Instruction:
    operands = instruction.operands
    first = operands["movrels" in mnemonic].registers if "movrel" in mnemonic else ()
    if not first or first[0] >= end or (end > VGPRS > first[0]):
        return replace(instruction, mnemonic=_UNMODELLED)
    return replace(instruction, mnemonic=mnemonic, indexed=range(first[0], end))
