"""What decides whether a loop goes on, and which iteration it is in."""

from __future__ import annotations

from functools import cached_property

from pytest_kernels.emulator.lower.analysis import Sources, operations
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Code, Reg, WaveOp

_STEPS = ("add", "sub", "shl", "lshr", "ashr")


class LoopBody:
    """`blocks` runs from the loop's header to its latch. `data` may leave out conditions."""

    def __init__(self, code: Code, sources: Sources, data: Sources, blocks: range) -> None:
        self._code, self._sources, self._data, self._blocks = code, sources, data, blocks
        self._is_machine_code = data is not sources
        self.ops = [op for block in blocks for op in code.blocks[block]]
        branches = {n: [op for op in code.blocks[n] if op.name == "branch"] for n in blocks}
        self._exiting = [n for n in blocks if any(op.imms[0] not in blocks for op in branches[n])]
        # The branches that decide whether a lane stays.
        self.exits = [op for n in self._exiting for op in branches[n]]
        self._back_edges = [
            (n, op) for n in blocks for op in branches[n] if op.imms[0] == blocks[-1]
        ]

    @cached_property
    def deciding(self) -> set[Reg]:
        """The registers that the exits depend on."""
        return self._sources.of(op.ins[0] for op in self.exits)

    @cached_property
    def _next_values(self) -> dict[Reg, list[Reg]]:
        """The value that each back edge gives to a phi, for the phis that all of them assign."""
        moves = [dict(zip(op.outs, op.ins[1:], strict=True)) for _, op in self._back_edges]
        phis = (phi for phi in (moves[0] if moves else ()) if all(phi in move for move in moves))
        return {phi: [move[phi] for move in moves] for phi in phis}

    @cached_property
    def _steps(self) -> dict[Reg, list[Reg]]:
        """The operands of the steps, for the phis that every back edge adds to or shifts."""
        steps = {}
        for phi, values in self._next_values.items():
            makers = [*filter(None, map(self._code.definitions.get, values))]
            if len(makers) == len(values) and all(op.name.startswith(_STEPS) for op in makers):
                steps[phi] = [reg for op in makers for reg in op.ins]
        return steps

    @cached_property
    def _reads_in_steps(self) -> dict[Reg, set[Reg]]:
        read = {reg for op in self.ops if op.name.startswith(("load", "atomic")) for reg in op.outs}
        return {phi: read & self._data.of(operands) for phi, operands in self._steps.items()}

    def moves_on(self, read: WaveOp, address: set[Reg]) -> bool:
        """Whether each iteration steps a register of `address`, whatever value `read` gave."""
        stepped = (phi for phi in self._steps if phi in address)
        return any(self._reads_in_steps[phi].isdisjoint(read.outs) for phi in stepped)

    def follows_links(self, read: WaveOp, address: set[Reg]) -> bool:
        """Whether each iteration replaces a register of `address` by what `read` gave."""
        if address.isdisjoint(read.outs):
            return False
        if self._is_machine_code:  # the search is slow there, and a poll is allowed as much
            return False
        reach = self._data.reach
        for phi in address & {*self._next_values}:
            if all(
                not reach(reg, [phi]) and reach(reg, read.outs) for reg in self._next_values[phi]
            ):
                return True
        return False

    def number_barriers(self) -> None:
        """Gives each `__syncthreads` the loop's iteration, in which all waves must agree.

        The optimiser may merge an inner spin into a loop, which then steps nothing in some
        iterations. Such a loop is not counted.
        """
        barriers = [op for op in self.ops if op.name in ("barrier", "named_barrier") and op.imms[0]]
        if not barriers or not self._steps:
            return
        code, header, latch = self._code, self._blocks[0], self._code.blocks[self._blocks[-1]]
        iteration, following = code.register(), code.register()
        latch.insert(-1, WaveOp("add32", [following], [iteration, TRUE], [], latch[-1].site, True))
        for op in operations(code):
            if op.name == "branch" and op.imms[0] == header:
                op.outs.append(iteration)
                op.ins.append(following if op is latch[-1] else ZERO)
        for op in barriers:
            op.ins.append(iteration)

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
