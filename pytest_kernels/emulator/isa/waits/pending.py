"""Finds the registers and accesses that may still be in flight on some path through a kernel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from pytest_kernels.emulator.isa import effects
from pytest_kernels.emulator.isa.blocks import ENTRY, Graph
from pytest_kernels.emulator.isa.waits.uses import Unit, Use
from pytest_kernels.emulator.lower import waits

# A wave stalls before vmcnt or lgkmcnt overflows. An `s_waitcnt` with these counts does nothing.
_MOST_IN_FLIGHT = 63, 15
_QUEUES = Unit.VMEM, Unit.LDS, Unit.SMEM

# For each queue, the fewest later instructions that it has counted since each pending key. A key is
# a register, or the complement of the address of an instruction whose bytes matter to a later one.
_State = list[dict[int, int]]


class _Queue:
    def __init__(self, later: Mapping[int, int]) -> None:
        self._issued = 0
        self.tickets = {key: -count for key, count in later.items()}

    def issue(self, keys: Iterable[int], counts: bool) -> None:
        self._issued += counts
        self.tickets.update(dict.fromkeys(keys, self._issued))

    def complete_all_but(self, left: int) -> None:
        self.tickets = {k: at for k, at in self.tickets.items() if self._issued - at < left}

    def later(self) -> dict[int, int]:
        return {key: self._issued - ticket for key, ticket in self.tickets.items()}


class Pending:
    """`is_shared` says whether other waves depend on an instruction's being complete."""

    def __init__(
        self, graph: Graph, uses: Mapping[int, Use], is_shared: Callable[[Use], bool]
    ) -> None:
        # By the address of an instruction, the registers that it may use too early.
        self.early: dict[int, set[int]] = defaultdict(set)
        # The addresses of the accesses that may be in flight at a barrier.
        self.at_barriers: set[int] = set()
        # Those of the LDS accesses that may be in flight when a load straight to LDS starts.
        self.at_loads_to_lds: set[int] = set()
        # By the address of a global access, those of the other unit, scalar or vector, that may be
        # in flight and conflict with it.
        self.overtaken: dict[int, set[int]] = defaultdict(set)
        self._uses, self._is_shared = uses, is_shared
        self._has_scalar_writes = any(
            use.unit == Unit.SMEM and use.writes_global for use in uses.values()
        )
        # A load may serve only to fill a cache, and then nothing depends on its register.
        self._read = {register for use in uses.values() for register in use.reads}
        self._read.update(each for use in uses.values() for each in use.instruction.indexed)
        self._solve(graph, uses)

    def _solve(self, graph: Graph, uses: Mapping[int, Use]) -> None:
        at_start: dict[str, _State] = {ENTRY: [{} for _ in _QUEUES]}
        successors, changed = graph.successors(), {ENTRY}
        while changed:
            for label, block in graph.blocks.items():
                if label not in changed:
                    continue
                changed.remove(label)
                queues = [_Queue(later) for later in at_start[label]]
                for instruction in block.instructions:
                    self._run(uses[instruction.address], queues)
                at_end = [queue.later() for queue in queues]
                for successor in successors[label]:
                    merged = _merge(at_end, at_start.get(successor, at_end))
                    if merged != at_start.get(successor):
                        at_start[successor] = merged
                        changed.add(successor)

    def _run(self, use: Use, queues: list[_Queue]) -> None:
        instruction = use.instruction
        for unit, queue in zip(_QUEUES, queues, strict=True):
            if pending := queue.tickets.keys():
                is_in_order = unit == use.unit != Unit.SMEM
                used = (
                    use.reads if is_in_order else use.reads.union(use.writes, instruction.indexed)
                )
                if early := pending & used:
                    self.early[instruction.address] |= early
        if instruction.mnemonic == "s_waitcnt":
            vm, lgkm = waits.gfx9_counts(instruction.immediate)
            # Scalar loads return in any order, so none counts as later than another.
            for queue, left in zip(queues, (vm, lgkm, lgkm), strict=True):
                queue.complete_all_but(left)
        elif instruction.mnemonic == "s_barrier":
            self.at_barriers.update(self._in_flight(queues, self._is_shared))
        elif use.is_memory:
            self._note_overtaken(use, queues)
            self._issue(use, queues)

    def _in_flight(self, queues: Iterable[_Queue], matters: Callable[[Use], bool]) -> set[int]:
        keys = (key for queue in queues for key in queue.tickets)
        return {~key for key in keys if key < 0 and matters(self._uses[~key])}

    def _note_overtaken(self, use: Use, queues: list[_Queue]) -> None:
        def conflicts(other: Use) -> bool:
            return other.writes_global or (use.writes_global and other.reaches_global)

        if use.unit == Unit.VMEM and effects.loads_to_lds(use.instruction):
            self.at_loads_to_lds |= self._in_flight([queues[Unit.LDS]], self._is_shared)
        if use.reaches_global and (use.unit == Unit.SMEM or self._has_scalar_writes):
            other = queues[Unit.VMEM if use.unit == Unit.SMEM else Unit.SMEM]
            if earlier := self._in_flight([other], conflicts):
                self.overtaken[use.instruction.address] |= earlier

    def _may_be_overtaken(self, use: Use) -> bool:
        """A scalar load is left out, since hipcc lets a vector store follow one without a wait."""
        is_vector_read = use.reaches_global and use.unit != Unit.SMEM
        return use.writes_global or (self._has_scalar_writes and is_vector_read)

    def _issue(self, use: Use, queues: list[_Queue]) -> None:
        matters = self._is_shared(use) or self._may_be_overtaken(use)
        keys = [*(use.writes & self._read), *[~use.instruction.address] * matters]
        if use.unit == Unit.FLAT:  # it is not known to be in either queue
            for unit in (Unit.VMEM, Unit.LDS):
                queues[unit].issue(keys, counts=False)
            return
        queue = queues[use.unit]
        queue.issue(keys, counts=use.unit != Unit.SMEM)
        queue.complete_all_but(_MOST_IN_FLIGHT[use.unit != Unit.VMEM])


def _merge(first: _State, second: _State) -> _State:
    return [
        {**b, **{key: min(later, b.get(key, later)) for key, later in a.items()}}
        for a, b in zip(first, second, strict=True)
    ]
