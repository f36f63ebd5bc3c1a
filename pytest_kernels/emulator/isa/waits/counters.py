"""Emits the checks of `vmcnt` and `lgkmcnt`. `expcnt` counts only GDS, which is not emulated."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from pytest_kernels.emulator.isa import effects
from pytest_kernels.emulator.isa.context import Context
from pytest_kernels.emulator.isa.step import Step
from pytest_kernels.emulator.isa.syntax import M0
from pytest_kernels.emulator.isa.waits.pending import Pending
from pytest_kernels.emulator.isa.waits.scalar_results import needed_words
from pytest_kernels.emulator.isa.waits.uses import Unit, Use
from pytest_kernels.emulator.lower import memory, waits
from pytest_kernels.emulator.lower.code import ZERO, Code, WaveOp

# These are in the order of core/ops/scoreboard.cpp and core/memory/scoreboard.h.
_ENABLED_LANES, _ALL_LANES, _ONE_LANE = range(3)
_READ, _WRITE, _UPDATE, _LOAD_TO_LDS = range(4)
_LDS, _SPLIT, _VECTOR, _SCALAR = range(4)
_WRITTEN, _INDEXED = 1 << 16, 1 << 17

_ACCESS = re.compile("(load|store|atomic)_(lds|flat)")
# The displacement and the size of some bytes.
_Extent = tuple[int, int]


class CounterChecks:
    def __init__(self, context: Context, uses: Mapping[int, Use]) -> None:
        self._uses = uses
        # Waves on one compute unit share a cache that keeps their vector accesses in order.
        self._watches_global = context.descriptor.splits_blocks
        pending = Pending(context.graph, uses, self._is_shared)
        self._early = pending.early
        self._registers = set[int]().union(*pending.early.values())
        self._loads_to_lds = {
            address
            for address, use in uses.items()
            if use.unit == Unit.VMEM and effects.loads_to_lds(use.instruction)
        }
        self._recorded = pending.at_barriers | pending.at_loads_to_lds | self._loads_to_lds
        self._overtaking = pending.overtaken
        self._overtaken = set[int]().union(*pending.overtaken.values())
        # The operations that keep the counts, and by address those that only compare scalar
        # accesses with vector ones.
        self._counting: list[WaveOp] = []
        self._comparing: dict[int, list[WaveOp]] = defaultdict(list)

    def _is_shared(self, use: Use) -> bool:
        if self._watches_global and use.unit == Unit.VMEM:
            return not use.instruction.mnemonic.startswith("scratch_")
        return use.reaches_lds

    def before(self, step: Step, use: Use) -> None:
        if not (self._registers or self._recorded or self._overtaken):
            return
        emit = step.code.emit
        if early := self._early.get(step.instruction.address):
            _require_registers(step, use, early)
        if use.is_memory:
            self._counting.append(self._enqueue(step, use))
        elif step.mnemonic == "s_waitcnt":
            counts = waits.gfx9_counts(step.instruction.immediate)
            self._counting.append(emit("await_counts", imms=counts))
        elif step.mnemonic == "s_barrier" and (self._recorded or self._overtaken):
            self._counting.append(emit("expose_accesses", imms=[False]))

    def _enqueue(self, step: Step, use: Use) -> WaveOp:
        results, high = effects.results(step.instruction), ZERO
        if use.unit == Unit.FLAT:
            high = step.words(len(results))[-1]
        loaded = [0, 0, 0]
        if not self._registers.isdisjoint(use.writes):
            name, registers = results[0].text, results[0].registers
            loaded = [registers[0], len(registers), step.context.note("missing-wait", name)]
        return step.code.emit("enqueue", [high], imms=[use.unit, *loaded])

    def after(self, step: Step, use: Use, emitted: Sequence[WaveOp]) -> None:
        """Follows each access that the instruction's rule has made."""
        address = step.instruction.address
        is_compared = address in self._overtaking or address in self._overtaken
        if not (use.is_memory and (self._recorded or is_compared)):
            return
        accesses = [op for op in emitted if _ACCESS.fullmatch(op.name)]
        if use.unit != Unit.SMEM and self._recorded:
            self._track_shared(step, use, accesses)
        if is_compared:
            self._compare(step, use, [op for op in accesses if op.name.endswith("_flat")])

    def _track_shared(self, step: Step, use: Use, accesses: Sequence[WaveOp]) -> None:
        address, signals = step.instruction.address, False
        for op in accesses:
            kind, is_flat = _kind(op, use), op.name.endswith("_flat")
            if address in self._loads_to_lds and not is_flat:
                kind = _LOAD_TO_LDS
            elif kind != _READ:
                signals |= op.imms[memory.SCOPE] != memory.PLAIN
            route = _SPLIT if self._watches_global and is_flat else _LDS
            if route == _SPLIT or not is_flat or use.unit == Unit.FLAT:
                _track(step, op, _extent(op), kind, route, address in self._recorded)
        if signals and self._loads_to_lds:
            step.code.emit("expose_accesses", imms=[True])

    def _compare(self, step: Step, use: Use, accesses: Sequence[WaveOp]) -> None:
        """Tracks a global access, since scalar and vector ones complete in either order."""
        address = step.instruction.address
        route = _SCALAR if use.unit == Unit.SMEM else _VECTOR
        parts = [(op, _extent(op)) for op in accesses]
        if parts and route == _SCALAR and not use.writes_global:
            block = step.registers.values.block
            parts = _only_words(parts, needed_words(step.context.graph, self._uses, block, use))
        for op, extent in parts:
            check = _track(step, op, extent, _kind(op, use), route, address in self._overtaken)
            self._comparing[address].append(check)

    def drop_needless_checks(self, code: Code) -> None:
        """Only lowering shows that a scalar load reads an argument, as most do, and no memory."""
        needed = set()
        for address in self._overtaking.keys() & self._comparing.keys():
            if earlier := self._overtaking[address] & self._comparing.keys():
                needed |= {address, *earlier}
        needless = {op for at, ops in self._comparing.items() if at not in needed for op in ops}
        if not (needed or self._registers or self._recorded):
            needless.update(self._counting)
        for block in code.blocks if needless else ():
            block[:] = [op for op in block if op not in needless]


def _kind(access: WaveOp, use: Use) -> int:
    if access.name.startswith("load"):
        return _READ
    return _WRITE if access.name.startswith("store") or use.writes else _UPDATE


def _extent(access: WaveOp) -> _Extent:
    return access.imms[memory.DISPLACEMENT], access.imms[memory.SIZE]


def _only_words(
    loads: Sequence[tuple[WaveOp, _Extent]], wanted: Sequence[bool]
) -> list[tuple[WaveOp, _Extent]]:
    words = [(op, at) for op, (start, size) in loads for at in range(start, start + size, 4)]
    parts: list[tuple[WaveOp, _Extent]] = []
    for op, at in itertools.compress(words, wanted):
        is_next = parts and parts[-1][0] is op and sum(parts[-1][1]) == at
        start = parts.pop()[1][0] if is_next else at
        parts.append((op, (start, at + 4 - start)))
    return parts


def _track(
    step: Step, access: WaveOp, extent: _Extent, kind: int, route: int, is_recorded: bool
) -> WaveOp:
    return step.code.emit("track_access", access.ins[:2], imms=[*extent, kind, route, is_recorded])


def _require_registers(step: Step, use: Use, early: set[int]) -> None:
    """Checks all but the result of a load, which is checked when its queue is known."""
    reads, writes = use.reads, frozenset() if use.is_memory else use.writes
    lanes, lane, index, chosen = _ENABLED_LANES, ZERO, ZERO, []
    if step.mnemonic in ("v_readlane_b32", "v_writelane_b32"):
        lanes, lane = _ONE_LANE, step.get(2)
    elif use.unit in (Unit.SALU, Unit.SMEM, Unit.MFMA):
        lanes = _ALL_LANES
    if step.instruction.indexed:
        is_written = "movreld" in step.mnemonic
        named = step.operands[not is_written].registers
        chosen = [each | _INDEXED | _WRITTEN * is_written for each in named]
        index = step.registers.read(M0)
        if is_written:
            writes = writes.difference(named)
        else:
            reads = reads.difference(named)
    used = [*sorted(reads & early), *(each | _WRITTEN for each in sorted(writes & early)), *chosen]
    if used:
        step.code.emit("require_registers", [lane, index], imms=[lanes, *used])
