"""The instructions that one execution of a basic block adds to the counters.

IR instructions are counted instead of wave operations, so that changes to the lowering do not
affect a user's baseline.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from pytest_kernels.emulator.llvm.ir.syntax import Instruction

_MARKER = re.compile(r"llvm\.(pk|lifetime|invariant|assume|experimental\.noalias)")
_MATRIX = re.compile(r"llvm\.amdgcn\.(mfma|smfmac|wmma|swmmac)\.")


def counted(sited: Iterable[tuple[int, Instruction]]) -> Iterator[tuple[int, bool]]:
    """The site of each instruction that counts, and whether it is a matrix instruction."""
    for site, instruction in sited:
        callee = str(instruction.callee.payload) if instruction.callee else ""
        if instruction.opcode != "alloca" and not _MARKER.match(callee):
            yield site, bool(_MATRIX.match(callee))
