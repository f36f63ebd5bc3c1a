"""Emits the checks of wait states. Each instruction is one, and `s_nop N` is N + 1."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from pytest_kernels.emulator.isa.context import Context
from pytest_kernels.emulator.isa.step import Step
from pytest_kernels.emulator.isa.waits.hazards import Hazard, Hazards
from pytest_kernels.emulator.isa.waits.uses import Unit, Use

# Compilers look for hazards only within a function, so nothing is required across a call or return.
_CALLS_AND_RETURNS = ("s_swappc_b64", "s_setpc_b64", "s_call_b64")
_PRODUCTS = ("v_mul_lo_u32", "v_mul_hi_u32", "v_mul_hi_i32")


def _length(use: Use) -> int:
    return 1 + (use.instruction.immediate & 15 if use.instruction.mnemonic == "s_nop" else 0)


class WaitStateChecks:
    def __init__(self, context: Context, uses: Mapping[int, Use]) -> None:
        self._uses, self._cdna = uses, context.architecture.cdna
        self._hazards = Hazards(self._cdna)
        # The addresses that may follow the last instruction of each block.
        self._after_block = {
            last.address: [] if last.mnemonic in _CALLS_AND_RETURNS else block.successors
            for block in context.graph.blocks.values()
            for last in block.instructions[-1:]
        }
        self._marks: dict[int, int] = {}
        # For each instruction, the wait states that it may lack, why, and after which mark.
        self._required: dict[int, list[tuple[int, Hazard, int]]] = defaultdict(list)
        self._uncounted = 0
        for address, use in uses.items():
            for second, lacking, hazard in self._too_soon_after(use):
                mark = self._marks.setdefault(address, len(self._marks))
                self._required[second].append((lacking, hazard, mark))

    def _too_soon_after(self, first: Use) -> Iterator[tuple[int, int, Hazard]]:
        """The instructions that some path reaches with too few wait states."""
        reach, registers = self._hazards.reach(first)
        seen: dict[int, int] = {}
        paths = [(first, 0, registers)] if reach else []
        while paths:
            last, passed, registers = paths.pop()
            instruction = last.instruction
            for address in self._after_block.get(instruction.address, (instruction.next,)):
                if (second := self._uses.get(address)) is None or seen.get(
                    address, reach
                ) <= passed:
                    continue
                seen[address] = passed
                hazard = self._hazards.between(first, second, registers)
                # An MFMA that follows another waits for its passes, which are at least two.
                is_held = first.unit != last.unit == second.unit == Unit.MFMA
                if hazard and passed + is_held < hazard.wait_states:
                    yield address, hazard.wait_states - passed, hazard
                # What follows depends on the latest writer of a register.
                paths.append(
                    (second, passed + self._lasts(first, second), registers - second.writes)
                )

    def _lasts(self, first: Use, between: Use) -> int:
        """An MFMA needs only time, and before gfx940 a 32-bit product has a quarter of the rate."""
        is_slow = self._cdna < 3 and between.instruction.mnemonic in _PRODUCTS
        return 4 if is_slow and first.unit == Unit.MFMA else _length(between)

    def before(self, step: Step, use: Use) -> None:
        if not self._marks:
            return
        address = step.instruction.address
        if address in self._required or address in self._marks:
            self._count(step)
        for _, hazard, mark in sorted(self._required.get(address, ()), reverse=True):
            note = step.context.note("missing-wait", hazard.why)
            step.code.emit("require_wait_states", imms=(mark, hazard.wait_states, note))
        if address in self._marks:
            step.code.emit("mark_instruction", imms=[self._marks[address]])
        self._uncounted += _length(use)
        if address in self._after_block:
            self._count(step)

    def _count(self, step: Step) -> None:
        if self._uncounted:
            step.code.emit("pass_wait_states", imms=[self._uncounted])
        self._uncounted = 0
