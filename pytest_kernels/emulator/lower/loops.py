"""What decides whether a loop goes on."""

from __future__ import annotations

from pytest_kernels.emulator.lower.analysis import Sources
from pytest_kernels.emulator.lower.code import Code, Reg, WaveOp


class LoopBody:
    """`blocks` runs from the loop's header to its latch."""

    def __init__(self, code: Code, sources: Sources, blocks: range) -> None:
        self._code, self._sources, self._blocks = code, sources, blocks
        self.ops = [op for block in blocks for op in code.blocks[block]]
        branches = {n: [op for op in code.blocks[n] if op.name == "branch"] for n in blocks}
        self._exiting = [n for n in blocks if any(op.imms[0] not in blocks for op in branches[n])]
        # The branches that decide whether a lane stays, and the registers that they depend on.
        self.exits = [op for n in self._exiting for op in branches[n]]
        self.deciding = sources.of(op.ins[0] for op in self.exits)
        self._back_edges = [
            (n, op) for n in blocks for op in branches[n] if op.imms[0] == blocks[-1]
        ]

    def moves_on(self, read: WaveOp, address: set[Reg]) -> bool:
        """Whether each iteration steps a register of `address`, whatever value `read` gave."""
        moves = [dict(zip(op.outs, op.ins[1:], strict=True)) for _, op in self._back_edges]

        def is_step(reg: Reg | None) -> bool:
            maker = None if reg is None else self._code.definitions.get(reg)
            if maker is None or not maker.name.startswith(("add", "sub")):
                return False
            return self._sources.of(maker.ins).isdisjoint(read.outs)

        phis = address.intersection(moves[0] if moves else ())
        return any(all(is_step(move.get(phi)) for move in moves) for phi in phis)

    def counters(self) -> list[Reg] | None:
        """The header's phis that alone decide when the loop ends, or None if memory has a say."""
        if len(self._back_edges) != 1:
            return None
        ((last_block, back_edge),) = self._back_edges
        if not {*self._exiting} <= {self._blocks[0], last_block}:
            return None
        others = (op for op in self.ops if not op.removable and op is not back_edge)
        if any(not self.deciding.isdisjoint(op.outs) for op in others):
            return None
        return [phi for phi in back_edge.outs if phi in self.deciding]
