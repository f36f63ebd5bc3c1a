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
    # With these as `--kernel-set`, the spec has this very case, and so its inputs.
    overrides: Overrides
    is_finished: bool = True


class Shrinker:
    """A size is an integer axis that needs no build, and with which the tensors shrink."""

    def __init__(
        self, runner: Runner, spec: Outline, device: SharedDevice, overrides: Overrides
    ) -> None:
        self._runner, self._spec, self._device, self._overrides = runner, spec, device, overrides

    def shrink(self, case: Case, fault: KernelFault) -> Shrunk:
        best, deadline = Shrunk(case, fault, {}), time.monotonic() + _MOST_SECONDS
        axes = [
            axis
            for axis in case.listed
            if type(case.axes[axis]) is int and axis not in self._runner.compile_time
        ]
        # One size may be able to fall only once another has.
        while True:
            before = best
            for axis in axes:
                best = self._least(best, axis, deadline)
            if time.monotonic() > deadline:
                return Shrunk(best.case, best.fault, best.overrides, is_finished=False)
            if best is before:
                return best

    def _least(self, best: Shrunk, axis: str, deadline: float) -> Shrunk:
        """Failure is seldom monotonic in a size, so the usual suspects come before a bisection."""
        size, passes = best.case.axes[axis], 0
        powers = (2**bit + step for bit in range(size.bit_length()) for step in (-1, 0, 1))
        suspects = sorted({value for value in powers if 0 < value < size}, reverse=True)
        while size - passes > 1 and time.monotonic() < deadline:
            value = suspects.pop() if suspects else (passes + size) // 2
            if smaller := self._attempt(best, axis, value):
                best, size, suspects = smaller, value, []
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
            # The spec's own code need not cope with sizes that it does not list.
            return None
        return None

    def _resized(self, best: Shrunk, axis: str, value: int) -> tuple[Case, Overrides]:
        """Raises StopIteration if `where`, or a feature that the kernel lacks, rules it out."""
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
