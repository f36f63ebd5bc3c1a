"""Finds a tier's instances, each with a sample of its cases that no selection can change."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import Any

from pytest_kernels.device.archs import Target
from pytest_kernels.runtime.cases.extents import with_sources
from pytest_kernels.runtime.cases.runner import Runner
from pytest_kernels.spec.definition import takes_everything
from pytest_kernels.spec.dtypes import is_dtype_axis
from pytest_kernels.spec.outline import Outline
from pytest_kernels.spec.space import Case, Ledger
from pytest_kernels.spec.tiers import Grid, axis_names, combinations, length, size

# An instance is known by this many of its combinations, of at most so many that `where` is asked.
_SAMPLE, _MOST_TRIES = 64, 20_000


class Instances:
    def __init__(self, runner: Runner, spec: Outline) -> None:
        self._runner, self._spec = runner, spec
        given = axis_names(spec.space.tiers)
        offered = [axis for grid in spec.explore for axis in grid]
        # The axes that the build depends on. `run` may build for a dtype that no template names.
        self.axes = with_sources(runner.spec.op, runner.compile_time, given)
        self.axes.update(filter(is_dtype_axis, [*given, *offered]))
        if takes_everything([runner.spec.kernel.source]):
            self.axes.update(given, offered)

    def name(self, case: Case) -> str:
        """Text that differs between instances, and is the same on every machine."""
        labels = self._spec.space.labels
        axes = {*self._runner.compile_time_axes(case), *filter(is_dtype_axis, case.axes)}
        return " ".join(labels.token(axis, case.axes.get(axis)) for axis in sorted(axes))

    def of_tier(
        self, tier: str, grids: Sequence[Grid], smoke: Sequence[Grid], target: Target
    ) -> Iterator[list[Case]]:
        """Yields the cases of each instance of `grids` that the grids `smoke` do not have."""
        lower = self._grouped(smoke)
        for key, group in self._grouped(grids).items():
            known = {self.name(case) for case in self._sample("smoke", lower.get(key, []), target)}
            found: dict[str, list[Case]] = {}
            for case in self._sample(tier, group, target):
                found.setdefault(self.name(case), []).append(case)
            yield from (cases for name, cases in found.items() if name not in known)

    def _grouped(self, grids: Sequence[Grid]) -> dict[object, list[Grid]]:
        """Splits the grids into ones that have a single value of each axis in `axes`."""
        groups: dict[object, list[Grid]] = {}
        for grid in filter(size, grids):
            for fixed in combinations({axis: grid[axis] for axis in grid if axis in self.axes}):
                part = {**grid, **{axis: [value] for axis, value in fixed.items()}}
                groups.setdefault(self._spec.space.labels.identity(fixed), []).append(part)
        return groups

    def _sample(self, tier: str, grids: Sequence[Grid], target: Target) -> list[Case]:
        spec, ledger = self._spec, Ledger()

        def usable(given: dict[str, Any]) -> list[Case]:
            return [
                case
                for case in spec.space.extend(tier, given, target, ledger)
                if not (case.rejection or spec.skip_reason(case) or spec.costly_features(case))
            ]

        batches = filter(None, map(usable, _spread(grids)))
        return [case for batch in itertools.islice(batches, _SAMPLE) for case in batch]


def _spread(grids: Sequence[Grid]) -> Iterable[dict[str, Any]]:
    """Combinations from all over the grids, in an order that never changes."""
    rng = Random(0)
    if sum(map(size, grids)) <= 4 * _SAMPLE:
        every = [given for grid in grids for given in combinations(grid)]
        return rng.sample(every, len(every))
    chosen = (rng.choice(grids) for _ in range(_MOST_TRIES))
    return (
        # Small indices come up often, so that a huge range still gives cheap cases.
        {
            axis: values[int(min(length(values) + 1, 2**62) ** rng.random()) - 1]
            for axis, values in grid.items()
        }
        for grid in chosen
    )
