"""The blocks, edges and loops of a function that a front end lowers, and the passes that end it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pytest_kernels.emulator.lower import (
    access_roles,
    accumulators,
    analysis,
    flow,
    memory,
    plain_polls,
    store_sources,
    waits,
)
from pytest_kernels.emulator.lower.allocate import assemble
from pytest_kernels.emulator.lower.code import TRUE, Code, Reg, WaveOp
from pytest_kernels.emulator.lower.flow import Loop
from pytest_kernels.emulator.lower.loops import LoopBody
from pytest_kernels.emulator.program import Program


class FunctionBuilder:
    """`graph` gives the successors of each block, and its first key is the entry."""

    def __init__(self, code: Code, graph: flow.Graph, with_barriers: Collection[str]) -> None:
        self.code, self.graph = code, graph
        self.order = flow.schedule(graph, next(iter(graph)), with_barriers)
        self.numbers = {node: number for number, node in enumerate(self.order)}
        self.loops = {node.header: node for node in self.order if isinstance(node, Loop)}
        self._latches: dict[Loop, WaveOp] = {}
        self._back_edge_sites: dict[Loop, int] = {}
        self._work: dict[tuple[str, WaveOp | None], list[tuple[int, int, int]]] = {}

    def blocks(self) -> Iterator[str]:
        """Starts each reachable block in turn, for the caller to fill."""
        code = self.code
        for node in self.order:
            code.start_block()
            if isinstance(node, str):
                yield node
                continue
            code.site = self._back_edge_sites.get(node, code.site)
            self._latches[node] = code.emit("loop")
            code.emit("branch", [TRUE], imms=[self.numbers[node.header]])

    def branch(self, source: str, target: str, condition: Reg) -> WaveOp:
        node: str | Loop = target
        if target in self.loops and source in self.loops[target].blocks:
            node = self.loops[target]
            self._back_edge_sites[self.loops[target]] = self.code.site
        return self.code.emit("branch", [condition], imms=[self.numbers[node]])

    def assign_phis(self, source: str, branch: WaveOp, values: Mapping[Reg, Reg]) -> None:
        """Gives the phis of a branch's target their values on that edge."""
        code, block = self.code, self.code.blocks[self.numbers[source]]
        moves = {phi: value for phi, value in values.items() if phi != value}
        for phi, value in moves.items():
            # All phis are assigned simultaneously, so one that is another's source is copied first.
            if value in moves:
                copy = WaveOp(
                    "move", [code.register(code.wide[value])], [value], [], branch.site, True
                )
                block.insert(block.index(branch), copy)
                (value,) = copy.outs
                code.definitions[value] = copy
            branch.outs.append(phi)
            branch.ins.append(value)

    def count(
        self, label: str, instructions: Iterable[tuple[int, bool]], after: WaveOp | None = None
    ) -> None:
        """Takes each counted instruction's site, and whether it is a matrix instruction.

        They count for the lanes that start the block, or that are enabled `after` an operation.
        """
        work: dict[int, tuple[int, int, int]] = {}
        for site, is_matrix in instructions:
            _, total, matrix = work.get(site, (site, 0, 0))
            work[site] = site, total + 1, matrix + is_matrix
        self._work[label, after] = list(work.values())

    def finish(
        self,
        program: Program,
        parameters: Sequence[Reg],
        results: Sequence[Reg],
        phis_of: Callable[[str], Sequence[Reg]],
    ) -> None:
        """Adds the function to `program`, in which the first one is the kernel."""
        code = self.code
        sources = analysis.Sources(code)
        live = analysis.remove_unused(code, sources, results)
        data = sources.without_conditions() if program.sets_exec else sources
        loops = {
            loop: LoopBody(code, sources, data, self._loop_blocks(loop)) for loop in self._latches
        }
        if program.sets_exec:
            plain_polls.mark(code, data, [*loops.values()])
        access_roles.assign(code, data, live, [*loops.values()], not program.functions)
        program.has_polls |= program.sets_exec and access_roles.uses_atomic_result(code)
        store_sources.assign(code, sources, parameters)
        self._note_loop_states(sources, phis_of)
        for loop, latch in self._latches.items():
            if (counters := loops[loop].counters()) is not None:
                latch.ins[:0], latch.imms = counters, [len(counters)]
            loops[loop].number_barriers()
        self._note_narrowest_stores(program)
        waits.add_checks(code)
        accumulators.coalesce(code, [*parameters, *results])
        function: dict[str, Any] = assemble(code, parameters, results)
        function["work"] = [
            (self._index(function["block_starts"], *at), each) for at, each in self._work.items()
        ]
        program.functions.append(function)

    def _index(self, starts: Sequence[int], label: str, after: WaveOp | None) -> int:
        number = self.numbers[label]
        return starts[number] + (self.code.blocks[number].index(after) + 1 if after else 0)

    def _loop_blocks(self, loop: Loop) -> range:
        return range(self.numbers[loop.header], self.numbers[loop] + 1)

    def _note_loop_states(
        self, sources: analysis.Sources, phis_of: Callable[[str], Sequence[Reg]]
    ) -> None:
        """Give each latch the loop-carried registers that the core compares to detect a hang.

        A register that affects no branch or side effect, such as a retry counter, is left out: it
        changes even when the loop makes no progress.
        """
        relevant: dict[Loop, set[Reg]] = {}
        for loop, latch in self._latches.items():
            nest = [loop]
            while nest[-1].outer:
                nest.append(nest[-1].outer)
            if nest[-1] not in relevant:
                blocks = (self.code.blocks[self.numbers[label]] for label in nest[-1].blocks)
                needed = (reg for block in blocks for op in block for reg in analysis.needs(op))
                relevant[nest[-1]] = sources.of(needed)
            carried = (reg for outer in nest for reg in phis_of(outer.header))
            latch.ins = [reg for reg in carried if reg in relevant[nest[-1]]]

    def _note_narrowest_stores(self, program: Program) -> None:
        for op in analysis.operations(self.code):
            verb, _, space = op.name.partition("_")
            if verb in ("store", "atomic") and space != "private":
                size = op.imms[memory.SIZE]
                # Machine code promises no alignment, but usually has it.
                grain = min(size & -size, size if program.sets_exec else op.imms[memory.ALIGN])
                program.narrowest_lds_store = min(program.narrowest_lds_store, grain)
                if space == "flat":
                    program.narrowest_global_store = min(program.narrowest_global_store, grain)
