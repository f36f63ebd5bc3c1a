"""Making only the cases that the command line can select."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_kernels.plugin.names import TIERS
from pytest_kernels.plugin.session.marks import mark_value
from pytest_kernels.plugin.session.prefilter import Facts
from pytest_kernels.plugin.session.run import Run
from pytest_kernels.spec import dtypes
from pytest_kernels.spec.space import Case, Ledger, Space
from pytest_kernels.spec.tiers import Grid, length, size

# Every worker holds every item, and this many cost it about 300 MB.
MOST_CASES = 100_000
# `where` is far cheaper than an item.
MOST_COMBINATIONS = 500_000


class _TooMany(Exception):
    """Holds the count, in words."""


@dataclass(frozen=True)
class Expansion:
    run: Run
    name: str
    space: Space
    # The marks that all of its cases have.
    marks: Collection[str]
    # The ids that the command line asks for, or None.
    ids: Collection[str] | None

    def cases(self) -> list[Case]:
        """Past the limit there are none, and the run is refused."""
        cases: list[Case] = []
        dropped = 0
        for tier in self.space.tiers if self.ids is None or self.ids else ():
            try:
                dropped += self._add_tier(tier, cases)
            except _TooMany as count:
                # A conftest may add marks later, but no one relies on that for a tier this size.
                if self.run.prefilter.may_match(self._facts(tier, {}, others=False)):
                    self.run.tally.refusals.add(_refusal(self.name, tier, str(count)))
        self.run.cases += len(cases)
        self.run.tally.dropped[self.name] = dropped
        self.run.axes.update(*{tuple(case.axes) for case in cases})
        return cases

    def _add_tier(self, tier: str, cases: list[Case]) -> int:
        """Returns how many combinations `where` dropped."""
        # pytest must find a test that is named, even if `-m` then deselects it.
        if self.ids is None and not self.run.prefilter.may_match(self._facts(tier, {})):
            return 0
        room = MOST_CASES - self.run.cases - len(cases)
        grids = self._narrowed(tier, tier, room)
        lower = self._narrowed("smoke", tier, MOST_CASES) if tier != "smoke" else []
        made, dropped = [], 0
        for target in self.run.targets:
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
        """The grids of `listed`, less the values with which no case of `tier` is selected."""
        grids: list[Grid] = [
            {axis: self._values(tier, axis, values) for axis, values in grid.items()}
            for grid in self.space.tiers[listed]
        ]
        count = sum(map(size, grids)) * len(self.run.targets)
        if count > (MOST_COMBINATIONS if self.space.where else room):
            raise _TooMany(f"{count:,} combinations")
        return grids

    def _values(self, tier: str, axis: str, values: Sequence[Any]) -> Sequence[Any]:
        prefilter = self.run.prefilter
        if self.ids is not None:
            text = " ".join(self.ids)
            # A key's identifier shows a `split_k` of 1, or no D tensor, by saying nothing.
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
        """Of a case whose `axes` alone are known. `others` answers for marks not ours."""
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
