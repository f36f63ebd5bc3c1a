"""Assigns registers to slots, and encodes a function in the form that the core reads.

Registers used in only one block share slots, so that an unrolled kernel fits in the CPU's cache.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pytest_kernels.emulator.lower.code import TRUE, ZERO, Code, Reg, WaveOp


def _block_local(code: Code, lasting: set[Reg]) -> dict[Reg, WaveOp]:
    """Map each register that is used in only one block to the last operation that uses it."""
    first_blocks: dict[Reg, int] = {}
    last: dict[Reg, WaveOp] = {}
    for index, block in enumerate(code.blocks):
        for op in block:
            for reg in (*op.ins, *op.outs):
                if first_blocks.setdefault(reg, index) != index or reg not in code.definitions:
                    lasting.add(reg)
                last[reg] = op
    return {reg: op for reg, op in last.items() if reg not in lasting}


class _Slots:
    def __init__(self, code: Code) -> None:
        self._code = code
        self._free: dict[bool, list[int]] = {False: [], True: []}
        self.of: dict[Reg, int] = {}
        self.wide: list[int] = []

    def take(self, reg: Reg, is_local: bool = False) -> int:
        if reg not in self.of:
            is_wide = self._code.wide[reg]
            if is_local and self._free[is_wide]:
                self.of[reg] = self._free[is_wide].pop()
            else:
                self.of[reg] = len(self.wide)
                self.wide += [1, 1] if is_wide else [0]
        return self.of[reg]

    def release(self, reg: Reg) -> None:
        self._free[self._code.wide[reg]].append(self.of[reg])


def assemble(code: Code, parameters: Sequence[Reg], results: Sequence[Reg]) -> dict[str, Any]:
    local = _block_local(code, set(code.read_across))
    slots = _Slots(code)
    slots.take(ZERO)
    slots.take(TRUE)
    encoded: list[tuple[object, ...]] = []
    block_starts = []
    for block in code.blocks:
        block_starts.append(len(encoded))
        for op in block:
            # Results get their slots first, so that none overlaps an operand.
            outs = [slots.take(reg, reg in local) for reg in op.outs]
            ins = list(map(slots.take, op.ins))
            is_scratch = bool(outs) and op.outs[0] in local
            imms = op.imms and list(map(int, op.imms))
            encoded.append((op.name, op.site, is_scratch, outs, ins, imms))
            for reg in op.ins + op.outs:
                if local.get(reg) is op:
                    slots.release(reg)
                    del local[reg]
    return {
        "code": encoded,
        "block_starts": block_starts,
        "parameters": [slots.take(reg) for reg in parameters],
        "results": [slots.take(reg) for reg in results],
        "read_across": [
            slots.of[reg] for reg in code.read_across if reg in slots.of and reg in code.definitions
        ],
        "constants": [
            (slots.of[reg], int(kind), payload)
            for (kind, payload, _), reg in code.constants.items()
            if reg in slots.of
        ],
        "wide": slots.wide,
    }
