"""The instruction counts that one execution of a basic block adds to the counters.

IR instructions are counted instead of wave operations, so that changes to the lowering do not
affect a user's baseline.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from pytest_kernels.emulator.llvm.ir.syntax import Instruction

_MARKER = re.compile(r"llvm\.(pk|lifetime|invariant|assume|experimental\.noalias)")
_MATRIX = re.compile(r"llvm\.amdgcn\.(mfma|smfmac|wmma|swmmac)\.")

# Each entry is (site, instructions, how many of those are matrix instructions).
Work = list[tuple[int, int, int]]


def work_of(sited: Iterable[tuple[int, Instruction]]) -> Work:
    instructions: Counter[int] = Counter()
    matrix: Counter[int] = Counter()
    for site, instruction in sited:
        callee = str(instruction.callee.payload) if instruction.callee else ""
        if instruction.opcode != "alloca" and not _MARKER.match(callee):
            instructions[site] += 1
            matrix[site] += bool(_MATRIX.match(callee))
    return [(site, count, matrix[site]) for site, count in instructions.items()]
