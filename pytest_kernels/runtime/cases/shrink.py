"""Reducing a failing case to the smallest sizes that fail in the same way."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from pytest_kernels.check.mismatch import unwatched
from pytest_kernels.findings import KernelFault
from pytest_kernels.runtime.cases.runner import Runner
from pytest_kernels.runtime.state import GpuState, SharedDevice
from pytest_kernels.spec.labels import spell
from pytest_kernels.spec.outline import Outline, outline
from pytest_kernels.spec.space import Case, Ledger
from pytest_kernels.spec.tiers import Overrides, axis_names


@dataclass(frozen=True)
class Shrunk:
    case: Case
    fault: KernelFault
    is_finished: bool = True


class Reductions(Protocol):
    """The ways in which a case can be reduced without a new build."""

    def sizes(self, case: Case) -> Sequence[str]: ...

    def smaller(self, case: Case, axis: str, size: int) -> Case | None: ...

    def simpler(self, case: Case) -> Iterable[Case]: ...


class ListedSizes:
    """Reduces a listed case along the integer axes that make its tensors smaller."""

    def __init__(self, runner: Runner, spec: Outline, first: Case, overrides: Overrides) -> None:
        self._runner, self._spec, self._first, self._overrides = runner, spec, first, overrides

    def sizes(self, case: Case) -> list[str]:
        fixed = self._runner.compile_time_axes(case)
        return [axis for axis in case.listed if type(case.axes[axis]) is int and axis not in fixed]

    def smaller(self, case: Case, axis: str, size: int) -> Case | None:
        wanted = {name: case.axes[name] for name in case.listed} | {axis: size}
        overrides = {**self._overrides, **self.overrides(replace(case, axes=wanted))}
        spec = outline(self._spec.definition, [case.target], overrides)
        for each in spec.space.extend(case.tier, wanted, case.target, Ledger()):
            if set(each.listed) == set(wanted) and not spec.skip_reason(each):
                return each if self._elements(each) < self._elements(case) else None
        return None

    def simpler(self, case: Case) -> Iterable[Case]:
        return ()

    def overrides(self, case: Case) -> Overrides:
        """The `--kernel-set` values that reproduce a reduced case, including its inputs."""
        given = axis_names(self._spec.space.tiers)
        resized = [axis for axis in self.sizes(case) if case.axes[axis] != self._first.axes[axis]]
        changed = [axis for axis in case.listed if axis in resized or axis not in given]
        return {axis: [str(spell(case.axes[axis]))] for axis in changed}

    def _elements(self, case: Case) -> int:
        return sum(math.prod(data.shape) for data in self._runner.problem(case).tensors.values())


class Shrinker:
    def __init__(
        self, runner: Runner, device: SharedDevice, reductions: Reductions, seconds: float
    ) -> None:
        self._runner, self._device, self._reductions = runner, device, reductions
        self._deadline = time.monotonic() + seconds

    def shrink(self, case: Case, fault: KernelFault) -> Shrunk:
        best = Shrunk(case, fault)
        # Reducing one size may allow another to be reduced, so repeat until nothing changes.
        while True:
            before = best
            best = next(self._simpler(best), best)
            for axis in self._reductions.sizes(best.case):
                best = self._least(best, axis)
            if self._is_late():
                return replace(best, is_finished=False)
            if best is before:
                return best

    def _is_late(self) -> bool:
        return time.monotonic() >= self._deadline

    def _simpler(self, best: Shrunk) -> Iterator[Shrunk]:
        for case in self._reductions.simpler(best.case):
            if not self._is_late() and (found := self._attempt(case, best.fault)):
                yield found

    def _least(self, best: Shrunk, axis: str) -> Shrunk:
        """Tries sizes near powers of two before bisecting, as failure is seldom monotonic."""
        size, passes = best.case.axes[axis], 0
        powers = (2**bit + step for bit in range(size.bit_length()) for step in (-1, 0, 1))
        candidates = sorted({value for value in powers if 0 < value < size}, reverse=True)
        while size - passes > 1 and not self._is_late():
            value = candidates.pop() if candidates else (passes + size) // 2
            case = None
            # The spec's callables may raise for a size that the spec does not list.
            with contextlib.suppress(Exception):
                case = self._reductions.smaller(best.case, axis, value)
            if smaller := case and self._attempt(case, best.fault):
                best, size, candidates = smaller, smaller.case.axes[axis], []
            else:
                passes = value
        return best

    def _attempt(self, case: Case, wanted: KernelFault) -> Shrunk | None:
        try:
            with unwatched(), contextlib.closing(GpuState(self._device)) as state:
                self._runner.run(case, state)
        except KernelFault as fault:
            if (fault.kind, fault.lines) == (wanted.kind, wanted.lines):
                return Shrunk(case, fault)
        except Exception:
            # As above, and hard inputs may not suit the smaller case.
            return None
        return None
