"""Expands tiers into cases, leaving out those that the command line cannot select."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_kernels.device.archs import Target
from pytest_kernels.plugin.names import TIERS
from pytest_kernels.plugin.session.marks import mark_value
from pytest_kernels.plugin.session.prefilter import Facts
from pytest_kernels.plugin.session.run import Run
from pytest_kernels.runtime.cases.explorer import EXPLORED, Explorer
from pytest_kernels.runtime.cases.instances import Instances
from pytest_kernels.runtime.cases.runner import Runner
from pytest_kernels.spec import dtypes
from pytest_kernels.spec.outline import Outline
from pytest_kernels.spec.space import Case, Ledger, Space
from pytest_kernels.spec.tiers import Grid, length, size

# Every xdist worker holds every item, and this many items take about 300 MB.
MOST_CASES = 100_000
# A spec with `where` has a higher limit, since calling `where` costs far less than making an item.
MOST_COMBINATIONS = 500_000


class _TooMany(Exception):
    """A tier exceeds a limit. The message gives its size, such as "600,000 combinations"."""


@dataclass(frozen=True)
class Expansion:
    run: Run
    name: str
    space: Space
    # The marks that every case of the spec or test has.
    marks: Collection[str]
    # The case ids that the command line names, or None if it does not select by id.
    ids: Collection[str] | None
    targets: Sequence[Target]

    def cases(self) -> list[Case]:
        """Returns the cases. A tier over the limit gives none, and fails the run if selected."""
        cases: list[Case] = []
        dropped = 0
        for tier in self.space.tiers if self.ids is None or self.ids else ():
            try:
                dropped += self._add_tier(tier, cases)
            except _TooMany as count:
                # Assume that no conftest adds marks later to select from a tier of this size.
                if self.run.prefilter.may_match(self._facts(tier, {}, others=False)):
                    self.run.tally.refusals.add(_refusal(self.name, tier, str(count)))
        self.run.cases += len(cases)
        self.run.tally.dropped[self.name] = dropped
        self.run.axes.update(*{tuple(case.axes) for case in cases})
        return cases

    def explored(self, runner: Runner, spec: Outline) -> Iterator[tuple[Explorer, Case]]:
        """Yields the cases of `--kernel-explore`. They take the first tier of their instance."""
        settings, instances = self.run.settings, Instances(runner, spec)
        if self.ids is not None and not any(EXPLORED in each for each in self.ids):
            return
        for tier, target in itertools.product(self.space.tiers, self.targets):
            if self.ids is None and not self.run.prefilter.may_match(self._facts(tier, {})):
                continue
            try:
                grids = self._of_instances(tier, tier, instances)
                smoke = self._of_instances("smoke", tier, instances) if tier != "smoke" else []
                for listed in instances.of_tier(tier, grids, smoke, target):
                    if self.run.cases + settings.explore > MOST_CASES:
                        raise _TooMany(f"{settings.explore:,} explored cases for each instance")
                    self.run.cases += settings.explore
                    explorer = Explorer(runner, spec, instances, listed, settings.overrides)
                    for case in explorer.cases(settings.explore, settings.seed):
                        yield explorer, case
            except _TooMany as count:
                if self.run.prefilter.may_match(self._facts(tier, {}, others=False)):
                    self.run.tally.refusals.add(_refusal(self.name, tier, str(count)))

    def _of_instances(self, listed: str, tier: str, instances: Instances) -> list[Grid]:
        """Like `_narrowed`, but every selected instance keeps all of its cases."""
        grids = self.space.tiers[listed]
        narrowed = [
            {axis: self._values(tier, axis, grid[axis]) for axis in grid if axis in instances.axes}
            for grid in grids
        ]
        if (count := sum(map(size, narrowed))) > MOST_COMBINATIONS:
            raise _TooMany(f"{count:,} combinations")
        return [{**grid, **some} for grid, some in zip(grids, narrowed, strict=True)]

    def _add_tier(self, tier: str, cases: list[Case]) -> int:
        """Adds the tier's cases to `cases`. Returns how many combinations `where` dropped."""
        # pytest must find a test that is named by its id, even if `-m` then deselects it.
        if self.ids is None and not self.run.prefilter.may_match(self._facts(tier, {})):
            return 0
        room = MOST_CASES - self.run.cases - len(cases)
        grids = self._narrowed(tier, tier, room)
        lower = self._narrowed("smoke", tier, MOST_CASES) if tier != "smoke" else []
        made, dropped = [], 0
        for target in self.targets:
            ledger = Ledger()
            for _ in self.space.cases("smoke", lower, target, ledger):
                pass
            ledger.dropped = 0
            for case in self.space.cases(tier, grids, target, ledger):
                made.append(case)
                if len(made) > room:
                    raise _TooMany(f"more than {room:,} cases")
            dropped += ledger.dropped
        cases += made
        return dropped

    def _narrowed(self, listed: str, tier: str, room: int) -> list[Grid]:
        """Returns the grids of the tier `listed`, without values that no selected case uses.

        Whether a case is selected is decided as if it belonged to `tier`.
        """
        grids: list[Grid] = [
            {axis: self._values(tier, axis, values) for axis, values in grid.items()}
            for grid in self.space.tiers[listed]
        ]
        count = sum(map(size, grids)) * len(self.targets)
        if count > (MOST_COMBINATIONS if self.space.where else room):
            raise _TooMany(f"{count:,} combinations")
        return grids

    def _values(self, tier: str, axis: str, values: Sequence[Any]) -> Sequence[Any]:
        prefilter = self.run.prefilter
        if self.ids is not None:
            text = " ".join(self.ids)
            # Always try 0 and 1: a key's identifier omits `split_k=1` and `num_d_tensors=0`.
            pool = _mentioned(values, f"{text} 0 1") if isinstance(values, range) else values
            return [value for value in pool if self.space.may_name(axis, value, text)]
        if not (prefilter.text and (axis in prefilter.axes() or dtypes.is_dtype_axis(axis))):
            return values
        if isinstance(values, range) and length(values) > MOST_CASES:
            mentioned = _mentioned(values, prefilter.text)
            # `-m` treats all the values that it does not mention alike.
            other = next(value for value in values if value not in mentioned)
            if prefilter.may_match(self._facts(tier, {axis: other})):
                return values
            values = mentioned
        return [value for value in values if prefilter.may_match(self._facts(tier, {axis: value}))]

    def _facts(self, tier: str, axes: Mapping[str, Any], others: bool | None = None) -> Facts:
        """Returns what is known about the marks of a case of `tier` that has these `axes`.

        `others` is the answer for marks that the plugin does not add itself.
        """
        labels = self.space.labels
        known = {axis: mark_value(labels, axis, value) for axis, value in axes.items()}
        present = {tier, *self.marks, *(v for a, v in axes.items() if dtypes.is_dtype_axis(a))}
        only_dtype = self.space.dtype_axes == {*axes} != set()

        def facts(name: str, keywords: Mapping[str, object]) -> bool | None:
            if name == "kernel":
                if any(known[axis] != keywords[axis] for axis in keywords.keys() & known):
                    return False
                return True if keywords.keys() <= known.keys() else None
            if name in present:
                return None if keywords else True
            if name in dtypes.NAMES:
                return False if only_dtype else None
            return False if name in TIERS else others

        return facts


def _mentioned(values: range, text: str) -> list[int]:
    numbers = {int(digits) * sign for digits in re.findall("[0-9]+", text) for sign in (1, -1)}
    return sorted((number for number in numbers if number in values), key=values.index)


def _refusal(name: str, tier: str, count: str) -> str:
    return (
        f"the {tier} tier of {name} has {count}, and a run takes at most {MOST_CASES:,} cases; "
        'narrow it with -m smoke, -m "kernel(axis=value)", --kernel-set=axis=value or a node id'
    )
