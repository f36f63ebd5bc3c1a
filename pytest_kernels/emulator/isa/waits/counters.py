"""Emits the checks of `vmcnt` and `lgkmcnt`. `expcnt` counts only GDS, which is not emulated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pytest_kernels.emulator.isa import effects
from pytest_kernels.emulator.isa.context import Context
from pytest_kernels.emulator.isa.step import Step
from pytest_kernels.emulator.isa.syntax import M0
from pytest_kernels.emulator.isa.waits.pending import Pending
from pytest_kernels.emulator.isa.waits.uses import Unit, Use
from pytest_kernels.emulator.lower import memory, waits
from pytest_kernels.emulator.lower.code import ZERO, WaveOp

# These are in the order of core/ops/scoreboard.cpp and core/memory/scoreboard.h.
_ENABLED_LANES, _ALL_LANES, _ONE_LANE = range(3)
_READ, _WRITE, _UPDATE, _LOAD_TO_LDS = range(4)
_WRITTEN, _INDEXED = 1 << 16, 1 << 17

_ONLY_MOVES_LANES = ("ds_swizzle", "ds_permute", "ds_bpermute")


class CounterChecks:
    def __init__(self, context: Context, uses: Mapping[int, Use]) -> None:
        # Waves on one compute unit share a cache that keeps their global accesses in order.
        self._watches_global = context.descriptor.splits_blocks
        pending = Pending(context.graph, uses, self._is_shared)
        self._early = pending.early
        self._registers = set[int]().union(*pending.early.values())
        self._loads_to_lds = {
            address
            for address, use in uses.items()
            if use.unit == Unit.VMEM and effects.loads_to_lds(use.instruction)
        }
        self._recorded = pending.at_barriers | self._loads_to_lds

    def _is_shared(self, use: Use) -> bool:
        mnemonic = use.instruction.mnemonic
        if self._watches_global and use.unit == Unit.VMEM:
            return not mnemonic.startswith("scratch_")
        return use.unit in (Unit.LDS, Unit.FLAT) and not mnemonic.startswith(_ONLY_MOVES_LANES)

    def before(self, step: Step, use: Use) -> None:
        if not self._registers and not self._recorded:
            return
        if early := self._early.get(step.instruction.address):
            _require_registers(step, use, early)
        if use.is_memory:
            self._enqueue(step, use)
        elif step.mnemonic == "s_waitcnt":
            step.code.emit("await_counts", imms=waits.gfx9_counts(step.instruction.immediate))
        elif step.mnemonic == "s_barrier" and self._recorded:
            step.code.emit("expose_accesses", imms=[False])

    def _enqueue(self, step: Step, use: Use) -> None:
        results, high = effects.results(step.instruction), ZERO
        if use.unit == Unit.FLAT:
            high = step.words(len(results))[-1]
        loaded = [0, 0, 0]
        if not self._registers.isdisjoint(use.writes):
            name, registers = results[0].text, results[0].registers
            loaded = [registers[0], len(registers), step.context.note("missing-wait", name)]
        step.code.emit("enqueue", [high], imms=[use.unit, *loaded])

    def after(self, step: Step, use: Use, emitted: Sequence[WaveOp]) -> None:
        """Follows each access that the instruction's rule has made."""
        if not self._recorded or not use.is_memory or use.unit == Unit.SMEM:
            return
        address, signals = step.instruction.address, False
        for op in emitted:
            verb, _, space = op.name.partition("_")
            if verb not in ("load", "store", "atomic") or space not in ("lds", "flat"):
                continue
            kind = _READ if verb == "load" else _WRITE if verb == "store" or use.writes else _UPDATE
            is_global = self._watches_global and space == "flat"
            if address in self._loads_to_lds and space == "lds":
                kind = _LOAD_TO_LDS
            elif verb != "load":
                signals |= op.imms[memory.SCOPE] != memory.PLAIN
            if is_global or space == "lds" or use.unit == Unit.FLAT:
                size = op.imms[memory.DISPLACEMENT], op.imms[memory.SIZE]
                imms = *size, kind, is_global, address in self._recorded
                step.code.emit("track_access", op.ins[:2], imms=imms)
        if signals and self._loads_to_lds:
            step.code.emit("expose_accesses", imms=[True])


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
