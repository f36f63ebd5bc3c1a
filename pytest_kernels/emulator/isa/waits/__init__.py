"""Finds the waits that machine code lacks: an `s_waitcnt`, or wait states such as an `s_nop`'s.

An analysis of the graph finds where some path might lack one. Only there does the wave program get
checks, which core/ops/scoreboard.cpp decides for the path that runs. Most code needs none.
"""

from __future__ import annotations

from pytest_kernels.emulator.isa.context import Context
from pytest_kernels.emulator.isa.step import Step
from pytest_kernels.emulator.isa.waits.counters import CounterChecks
from pytest_kernels.emulator.isa.waits.uses import use_of
from pytest_kernels.emulator.isa.waits.wait_states import WaitStateChecks
from pytest_kernels.emulator.lower.code import Code


class WaitChecks:
    """Is called before and after each instruction's rule."""

    def __init__(self, context: Context) -> None:
        self._uses = {each.address: use_of(each) for each in context.graph.instructions()}
        self._counters = CounterChecks(context, self._uses)
        self._wait_states = WaitStateChecks(context, self._uses)
        self._first_op = 0

    def before(self, step: Step) -> None:
        use = self._uses[step.instruction.address]
        self._counters.before(step, use)
        self._wait_states.before(step, use)
        self._first_op = len(step.code.blocks[-1])

    def after(self, step: Step) -> None:
        emitted = step.code.blocks[-1][self._first_op :]
        self._counters.after(step, self._uses[step.instruction.address], emitted)

    def finish(self, code: Code) -> None:
        self._counters.drop_needless_checks(code)
