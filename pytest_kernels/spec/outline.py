"""Checks a spec for mistakes that affect every case, without generating all of its cases."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_kernels.device.archs import Target
from pytest_kernels.spec.definition import Definition, wrong_arch
from pytest_kernels.spec.error_origin import in_keyword, keyword_error
from pytest_kernels.spec.exploration import (
    HARD_INPUTS,
    INPUT_SEED,
    check_kinds,
    is_overridden,
    read_examples,
    read_explore,
)
from pytest_kernels.spec.features import costly, needed
from pytest_kernels.spec.name_checks import check_given, check_references, idle_axes, wanted_axes
from pytest_kernels.spec.space import Case, Ledger, Space
from pytest_kernels.spec.tiers import Grid, Overrides, axis_names, combinations, read_tiers, size

# The most combinations to try when searching for one that `where` keeps.
_MOST_TRIES = 100_000


@dataclass(frozen=True)
class Outline:
    definition: Definition
    space: Space
    targets: Sequence[Target]
    # All the axes known from the tiers, the op's defaults and the first cases.
    axes: frozenset[str]
    # The spec's own axes that nothing uses.
    idle: Sequence[str]
    # The tiers that the spec gives but that are known to have no case.
    empty_tiers: Sequence[str]
    explore: Sequence[Grid]
    examples: Sequence[dict[str, Any]]

    def skip_reason(self, case: Case) -> str | None:
        spec = self.definition
        if reason := wrong_arch(spec.name, spec.archs, case.target.arch):
            return reason
        # A rejected case replaces all of its instance's cases, so their features do not apply.
        return None if case.rejection else self._lacking(case)

    def sample(self, count: int) -> list[Case]:
        """Up to `count` cases, spread over the start of the first tier that has usable cases."""
        for tier in self.space.tiers:
            pool = itertools.islice(self._accepted(tier), 10 * count)
            if cases := [case for case in pool if not self._lacking(case)]:
                return (
                    [cases[at * len(cases) // count] for at in range(count)]
                    if len(cases) > count
                    else cases
                )
        return []

    def runnable(self, tier: str, target: Target, with_smoke: bool) -> Iterator[Case]:
        """Yield the tier's cases that are not skipped, after smoke's if `with_smoke`."""
        in_smoke = set()
        for each in dict.fromkeys(("smoke", tier)):
            for case in itertools.chain.from_iterable(_batches(self.space, each, [target])):
                if each == "smoke":
                    in_smoke.add(case.id)
                is_wanted = (each == tier or with_smoke) and (
                    each == "smoke" or case.id not in in_smoke
                )
                if is_wanted and not (case.rejection or self._lacking(case)):
                    yield case

    def example_cases(self, targets: Sequence[Target], others: Sequence[Case]) -> list[Case]:
        """The cases of `examples`, which are smoke cases, less those that are among `others`."""
        taken = {(case.target, case.id) for case in others} if self.examples else ()
        found: list[Case] = []
        for target in targets:
            ledger = Ledger()
            for example in self.examples:
                with in_keyword("examples"):
                    found += self.space.extend("smoke", example, target, ledger, alone=True)
        return [case for case in found if (case.target, case.id) not in taken]

    def features(self, case: Case) -> list[str]:
        """The features that a case needs."""
        return list(needed(self.definition.op, case.axes, case.target))

    def costly_features(self, case: Case) -> list[str]:
        return costly(self.definition.op, case.axes, case.target)

    def _accepted(self, tier: str) -> Iterator[Case]:
        """Yield the tier's cases that `key` accepts. Raises `SpecError` if it rejects them all."""
        rejected, accepted = None, False
        for case in itertools.chain.from_iterable(_batches(self.space, tier, self.targets)):
            if case.rejection:
                rejected = rejected or case
            else:
                accepted = True
                yield case
        if rejected and not accepted and self.definition.supports(rejected.target.arch):
            why = f"such as `{rejected.id}`: {rejected.rejection}"
            raise keyword_error("key", f"`key` rejects every {tier} case, {why}")

    def _lacking(self, case: Case) -> str | None:
        lacking = self.definition.lacking
        return next((lacking[name] for name in self.features(case) if name in lacking), None)


def outline(spec: Definition, targets: Sequence[Target], overrides: Overrides) -> Outline:
    """Check the spec and apply `--kernel-set`. Raises for a mistake that affects every case."""
    kernel = spec.kernel
    tiers = read_tiers(kernel.smoke, kernel.extended, {})
    for tier, grids in tiers.items():
        check_given(spec, axis_names({tier: grids}), tier)
    given = axis_names(tiers)
    supported = [target for target in targets if spec.supports(target.arch)]
    targets = supported or targets
    axes = {*given, *spec.op.defaults}
    if spec.op.cases and overrides.keys() - axes:
        batch = first_batch(Space(tiers, spec.op, kernel.where, spec.used), targets)
        axes.update(*(case.axes for case in batch or ()))
    if applied := {axis: overrides[axis] for axis in overrides if axis in axes}:
        tiers = read_tiers(kernel.smoke, kernel.extended, applied)
    # No smoke case tests a costly feature, so a spec without `extended` gets that tier for them.
    only_costly = kernel.extended is None and any(f.costly for f in spec.op.features.values())
    implied = {"extended": tiers["smoke"]} if only_costly else {}
    space = Space(tiers | implied, spec.op, kernel.where, spec.used, kernel.key, only_costly)
    first = first_batch(space, targets)
    if first == [] and supported:
        raise no_case(spec.name, kernel.where, tiers, applied)
    axes = axes.union(*(case.axes for case in first or ()))
    for case in (first or [])[:1]:
        check_references(spec, case.axes)
    empty = [
        tier
        for tier, grids in tiers.items()
        if grids
        and (not any(map(size, grids)) or (tier == "smoke" and first and first[0].tier != tier))
    ]
    known = axes | wanted_axes(spec)
    explore, examples = _beyond_tiers(spec, space, known, first[0].axes if first else {})
    examples = [each for each in examples if not is_overridden(each, overrides, space.labels)]
    idle = idle_axes(spec, given)
    if HARD_INPUTS in idle:
        for tier, grids in tiers.items():
            with in_keyword(tier):
                check_kinds([kind for grid in grids for kind in grid.get(HARD_INPUTS, ())])
    idle = [axis for axis in idle if axis not in (HARD_INPUTS, INPUT_SEED)]
    return Outline(spec, space, targets, frozenset(axes), idle, empty, explore, examples)


def _beyond_tiers(
    spec: Definition, space: Space, known: set[str], typical: Mapping[str, Any]
) -> tuple[list[Grid], list[dict[str, Any]]]:
    """Read `explore` and `examples`."""
    dims = {dim for each in spec.op.tensors.values() for dim in each.dims if isinstance(dim, str)}
    with in_keyword("explore"):
        explore = read_explore(spec.kernel.explore, known, dims, typical)
    grids = [*itertools.chain(*space.tiers.values()), *explore]
    # Values are labelled now, so that their ids do not depend on which cases are made.
    space.labels.add(explore)
    with in_keyword("examples"):
        return explore, read_examples(spec.kernel.examples, known, grids, space.labels)


def _batches(space: Space, tier: str, targets: Sequence[Target]) -> Iterator[list[Case]]:
    """Yield the cases of each combination of axes, for up to `_MOST_TRIES` combinations."""
    for target in targets:
        ledger = Ledger()
        every = itertools.chain.from_iterable(map(combinations, space.tiers[tier]))
        for given in itertools.islice(every, _MOST_TRIES):
            yield list(space.extend(tier, given, target, ledger))


def first_batch(space: Space, targets: Sequence[Target]) -> list[Case] | None:
    """The cases of the first combination that has any, or None if the search hit its limit."""
    for tier in space.tiers:
        if batch := next(filter(None, _batches(space, tier, targets)), None):
            return batch
    exhausted = all(sum(map(size, grids)) <= _MOST_TRIES for grids in space.tiers.values())
    return [] if exhausted else None


def no_case(
    name: str, where: object, tiers: Mapping[str, Sequence[Grid]], applied: Overrides
) -> Exception:
    for tier, grids in tiers.items():
        for axis in (axis for grid in grids for axis, values in grid.items() if not values):
            return keyword_error(tier, f"`{name}` has no case: its axis `{axis}` has no values")
    if where and any(tiers.values()):
        cause = f" with --kernel-set for {', '.join(applied)}" if applied else ""
        return keyword_error(
            "where", f"`{name}` has no case: `where` drops every combination{cause}"
        )
    return keyword_error("smoke", f"`{name}` has no case")
