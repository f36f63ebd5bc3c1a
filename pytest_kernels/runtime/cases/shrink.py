"""Reducing a failing case to the smallest sizes that fail in the same way."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_kernels.findings import KernelFault
from pytest_kernels.runtime.cases.runner import Runner
from pytest_kernels.runtime.state import GpuState, SharedDevice
from pytest_kernels.spec.labels import spell
from pytest_kernels.spec.outline import Outline, outline
from pytest_kernels.spec.space import Case, Ledger
from pytest_kernels.spec.tiers import axis_names

_MOST_SECONDS = 60

Overrides = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Shrunk:
    case: Case
    fault: KernelFault
    # The `--kernel-set` values that reproduce this case, including its inputs.
    overrides: Overrides
    is_finished: bool = True


class Shrinker:
    """Reduces sizes: the integer axes that make the tensors smaller and need no new build."""

    def __init__(
        self, runner: Runner, spec: Outline, device: SharedDevice, overrides: Overrides
    ) -> None:
        self._runner, self._spec, self._device, self._overrides = runner, spec, device, overrides

    def shrink(self, case: Case, fault: KernelFault) -> Shrunk:
        best, deadline = Shrunk(case, fault, {}), time.monotonic() + _MOST_SECONDS
        axes = [
            axis
            for axis in case.listed
            if type(case.axes[axis]) is int and axis not in self._runner.compile_time_axes(case)
        ]
        # Reducing one size may allow another to be reduced, so repeat until nothing changes.
        while True:
            before = best
            for axis in axes:
                best = self._least(best, axis, deadline)
            if time.monotonic() > deadline:
                return Shrunk(best.case, best.fault, best.overrides, is_finished=False)
            if best is before:
                return best

    def _least(self, best: Shrunk, axis: str, deadline: float) -> Shrunk:
        """Tries sizes near powers of two before bisecting, as failure is seldom monotonic."""
        size, passes = best.case.axes[axis], 0
        powers = (2**bit + step for bit in range(size.bit_length()) for step in (-1, 0, 1))
        candidates = sorted({value for value in powers if 0 < value < size}, reverse=True)
        while size - passes > 1 and time.monotonic() < deadline:
            value = candidates.pop() if candidates else (passes + size) // 2
            if smaller := self._attempt(best, axis, value):
                best, size, candidates = smaller, value, []
            else:
                passes = value
        return best

    def _attempt(self, best: Shrunk, axis: str, value: int) -> Shrunk | None:
        try:
            case, overrides = self._resized(best, axis, value)
            if self._elements(case) < self._elements(best.case):
                with contextlib.closing(GpuState(self._device)) as state:
                    self._runner.run(case, state)
        except KernelFault as fault:
            if (fault.kind, fault.lines) == (best.fault.kind, best.fault.lines):
                return Shrunk(case, fault, overrides)
        except Exception:
            # The spec's callables may raise for a size that the spec does not list.
            return None
        return None

    def _resized(self, best: Shrunk, axis: str, value: int) -> tuple[Case, Overrides]:
        """The case at a new size. Raises StopIteration if `where` or a feature excludes it."""
        old = best.case
        wanted = {name: old.axes[name] for name in old.listed} | {axis: value}
        from_suite = wanted.keys() - set(axis_names(self._spec.space.tiers))
        changed = [name for name in wanted if name in {axis, *from_suite, *best.overrides}]
        overrides = {name: [str(spell(wanted[name]))] for name in changed}
        spec = outline(self._spec.definition, [old.target], {**self._overrides, **overrides})
        cases = spec.space.extend(old.tier, wanted, old.target, Ledger())
        same = (case for case in cases if set(case.listed) == set(wanted))
        return next(case for case in same if not spec.skip_reason(case)), overrides

    def _elements(self, case: Case) -> int:
        return sum(math.prod(data.shape) for data in self._runner.problem(case).tensors.values())
