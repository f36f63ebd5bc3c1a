"""`--kernel-explore`: makes further cases for one instance, from the ones that its spec lists."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from pytest_kernels.ops import strides
from pytest_kernels.ops.exploration import FreeAxes, free_axes, zeroed_inputs
from pytest_kernels.runtime.cases import extents
from pytest_kernels.runtime.cases.instances import Instances
from pytest_kernels.runtime.cases.runner import Runner
from pytest_kernels.spec import size_kinds
from pytest_kernels.spec.exploration import HARD_INPUTS, INPUT_SEED, KINDS, ORDINARY
from pytest_kernels.spec.outline import Outline
from pytest_kernels.spec.size_kinds import Dimension
from pytest_kernels.spec.space import Case, Ledger
from pytest_kernels.spec.tiers import Grid, axis_names

# The word in the id of each explored case, which is also their mark.
EXPLORED = "explored"

# A case may cost this much, by `extents.work`, or else a few times the costliest listed one.
_USUAL_WORK, _MORE_WORK = 1 << 17, 2
# Listed cases that cost more than this are used only if there are no others.
_MOST_WORK = 1 << 22
_ATTEMPTS = 24
_ALIGNMENTS = (2, 4, 8, 16, 32, 64, 128, 256)
_PADDINGS = (16, 32, 48, 64, 112)
_SEEDS = 10_000
# A kind of inputs is left out if the spec lacks a feature with its name, or with one of these.
_FEATURES = {
    "zero_rows": ("zeros", "zero", "small", "ties"),
    "zeros": ("zero", "small", "ties"),
    "offset": ("large",),
    "negative_offset": ("offset", "large", "negative"),
    "large": ("wide", "overflow"),
    "ignored_nan": ("nan",),
    "halves": ("ties",),
}

Axes = dict[str, Any]


class Explorer:
    """`listed` are cases of the instance. The axes in `fixed` keep their values."""

    def __init__(
        self,
        runner: Runner,
        spec: Outline,
        instances: Instances,
        listed: Sequence[Case],
        fixed: Collection[str],
    ) -> None:
        self._runner, self._spec, self._instances = runner, spec, instances
        self._op, self._first = runner.spec.op, listed[0]
        self._name = instances.name(self._first)
        self._fixed = {*fixed, *instances.axes, *runner.compile_time_axes(self._first), HARD_INPUTS}
        self._given = set(axis_names(spec.space.tiers))
        self._work = {case.id: extents.work(self._op, case) for case in listed}
        self._listed = sorted(listed, key=lambda case: self._work[case.id])
        least = self._work[self._listed[0].id]
        affordable = [each for each in self._work.values() if each <= _MOST_WORK]
        self._most_work = max(_USUAL_WORK, _MORE_WORK * max(affordable, default=least))
        self._size_axes = set().union(*(extents.size_axes(self._op, case) for case in listed))
        self._tiles = functools.cache(
            functools.partial(extents.tiles, runner, spec.space, self._listed[-1])
        )
        # The values that each explored case's axes were drawn from.
        self._drawn_from: dict[str, Mapping[str, Dimension]] = {}
        # Whether some case was to get new sizes, and whether any did.
        self._sought_sizes = self._found_sizes = False

    def cases(self, count: int, seed: int) -> Iterator[Case]:
        """The first cases are the same for any `count`."""
        rng = Random(f"{seed}/{self._runner.spec.name}/{self._name}")
        seen = {self._sizes_of(case) for case in self._listed}
        for number, (grid, base, kinds) in zip(range(count), self._turns(rng), strict=False):
            dimensions = self._dimensions(base, grid)
            case = self._varied(base, grid, dimensions, number, rng, seen) or base
            seen.add(self._sizes_of(case))
            own = self._spec.space.labels.id(self._own(case)) if case.key is None else case.id
            name = "-".join(filter(None, [own, f"{EXPLORED}{number + 1}"]))
            self._drawn_from[name] = dimensions
            axes = {**case.axes, INPUT_SEED: rng.randrange(_SEEDS)}
            yield replace(case, id=name, axes=axes, explored=kinds)

    def shortfalls(self) -> Iterator[str]:
        """Says what `cases` could not vary, though the spec offers it."""
        for axis in axis_names({"": self._spec.explore}):
            if axis in self._instances.axes:
                yield f"not explored along `{axis}`, because each value needs its own build"
        if self._sought_sizes and not self._found_sizes:
            yield "explored only at listed sizes, because no other was found that it allows"

    def _turns(self, rng: Random) -> Iterator[tuple[Grid, Case, tuple[str, ...]]]:
        """Endlessly yields a dict of `explore`, a listed case, and the kinds of inputs to try."""
        zeroed = zeroed_inputs(self._op)
        is_suite = zeroed is not None
        groups = self._groups(rng)
        usual = [each for each in groups if not is_suite or _is_random(each[0])]
        # A suite's own hard inputs come with the features and the bounds that they need.
        hard = _in_turn([each for each in groups if each not in usual], rng)
        plain, altered = _in_turn(usual or groups, rng), _in_turn(usual, rng)
        grids, hard_turns = self._spec.explore or [{}], itertools.count()
        for number in itertools.count():
            grid = grids[number % len(grids)]
            kinds = self._kinds(grid, is_suite) if usual and zeroed != [] else []
            varies = bool(grid.keys() - self._fixed or free_axes(self._op))
            if (varies or is_suite) and number % (2 if is_suite else 3) == int(not varies):
                yield grid, next(plain), (ORDINARY,)
                continue
            turn = next(hard_turns)
            if len(usual) < len(groups) and (not kinds or turn % 6):
                yield grid, next(hard), (ORDINARY,)
            elif kinds:
                at = turn % len(kinds)
                others = rng.sample(kinds[:at] + kinds[at + 1 :], len(kinds) - 1)
                yield grid, next(altered), (kinds[at], *others, ORDINARY)
            else:
                yield grid, next(plain), (ORDINARY,)

    def _groups(self, rng: Random) -> list[list[Case]]:
        """The cases to start from, grouped by all but their sizes, with the larger ones first."""
        groups: dict[object, list[Case]] = {}
        for case in self._listed:
            ignored = {*self._size_axes, *self._leading_dimensions(case)}
            others = {a: v for a, v in self._own(case).items() if a not in ignored}
            groups.setdefault(self._spec.space.labels.identity(others), []).append(case)
        chosen = []
        for cases in groups.values():
            cheap = [each for each in cases if self._work[each.id] <= self._most_work] or cases[:1]
            # Hard inputs show little in a few elements.
            least = min(self._work[cheap[-1].id], max(self._work[cheap[-1].id] // 64, 64))
            chosen.append([each for each in cheap[::-1] if self._work[each.id] >= least])
        chosen = [each for each in chosen if self._work[each[0].id]] or chosen
        return rng.sample(chosen, len(chosen))

    def _kinds(self, grid: Grid, is_suite: bool) -> list[str]:
        lacking = self._runner.spec.lacking
        return [
            kind
            for kind in (KINDS[:1] if is_suite else KINDS)
            if kind in grid.get(HARD_INPUTS, KINDS)
            and not lacking.keys() & {kind, *_FEATURES.get(kind, ())}
        ]

    def _free(self, case: Case) -> FreeAxes:
        free = free_axes(self._op)
        scope = {"given": self._given, "used": self._runner.spec.used, "listed": case.listed}
        return free({**case.axes, **scope, "defaults": self._op.defaults}) if free else FreeAxes([])

    def _leading_dimensions(self, case: Case) -> dict[str, str]:
        """Each stride that the suite chooses, and the axis that gives the length of its rows."""
        taken = strides.taken(self._free(case).shapes, {"used": self._runner.spec.used})
        stated = {*self._given, *self._fixed, *axis_names({"": self._spec.explore})}
        return {f"ld{t}": shape[-1] for t, shape in taken.items() if f"ld{t}" not in stated}

    def _dimensions(self, base: Case, grid: Grid) -> dict[str, Dimension]:
        """The integer axes that may vary, with their values."""
        offered: dict[str, Sequence[int]] = {}
        sizes = [a for a in self._free(base).sizes if a not in self._given | self._fixed]
        for axis in sizes:
            # A kernel may have a limit that the suite's own sizes respect, such as its LDS.
            listed = max(case.axes.get(axis, 0) for case in self._listed)
            if not _is_random(base):
                # Far more of these values could overflow a sum, which is a feature of its own.
                listed = min(listed, 2 * base.axes[axis])
            offered[axis] = range(1, max(listed, *(4 * self._tiles(a)[0] + 3 for a in sizes)) + 1)
        for axis, values in grid.items():
            is_whole = isinstance(values, range) or all(type(each) is int for each in values)
            if is_whole and axis not in self._fixed:
                offered[axis] = size_kinds.ascending(values, self._most_work)
        return {axis: Dimension(values, self._tiles(axis)) for axis, values in offered.items()}

    def _varied(
        self,
        base: Case,
        grid: Grid,
        dimensions: Mapping[str, Dimension],
        number: int,
        rng: Random,
        seen: Collection[object],
    ) -> Case | None:
        """A case with the sizes whose turn it is. It is one that was not `seen`, if possible."""
        if not (dimensions or grid.keys() - self._fixed):
            return None
        self._sought_sizes, repeated = True, None
        least = {axis: each.at_least(1) for axis, each in dimensions.items()}
        most_work = max(self._most_work, _MORE_WORK * self._cost(base, least))
        for attempt in range(_ATTEMPTS):
            others = self._others(base, grid, dimensions, rng)
            sizes = self._sizes(dimensions, number, rng, attempt)
            pads = self._pads(base, rng) if number % 3 and attempt < _ATTEMPTS // 2 else {}
            if self._cost(base, {**others, **sizes}) > most_work:
                continue
            for adjusted in self._adjusted(base, sizes, dimensions):
                case = self._case(base, {**others, **adjusted}, pads)
                if case is None or self._cost(base, {**others, **adjusted}) > most_work:
                    continue
                if self._sizes_of(case) not in seen:
                    self._found_sizes = True
                    return case
                repeated = repeated or case
                break
        return repeated

    def _others(self, base: Case, grid: Grid, drawn: Collection[str], rng: Random) -> Axes:
        chosen = rng.choice(self._free(base).others) if _is_random(base) else {}
        kept = self._given | self._fixed
        offered = [axis for axis in grid if axis not in drawn and axis not in self._fixed]
        return {axis: value for axis, value in chosen.items() if axis not in kept} | {
            axis: rng.choice(grid[axis]) for axis in offered
        }

    def _sizes(
        self, dimensions: Mapping[str, Dimension], number: int, rng: Random, attempt: int
    ) -> dict[str, int]:
        kinds = size_kinds.KINDS
        # A filter that refuses one kind several times probably refuses all of its sizes.
        is_stuck = attempt >= _ATTEMPTS // 3 and kinds[number % len(kinds)] != "large"
        kind = "any" if is_stuck else kinds[number % len(kinds)]
        shaping = [axis for axis in dimensions if axis in self._size_axes]
        orders = list(itertools.islice(itertools.permutations(shaping), 24))
        # Each order is followed by its reverse. Every round pairs them with other inputs.
        orders = list(dict.fromkeys(each for order in orders for each in (order, order[::-1])))
        order = orders[(number + number // len(orders)) % len(orders)]
        if attempt >= _ATTEMPTS // 2:
            order = tuple(rng.sample(order, len(order)))
        sizes = size_kinds.draw(kind, {axis: dimensions[axis] for axis in order}, rng, attempt)
        for axis in (axis for axis in dimensions if axis not in shaping):
            own = rng.choice((kind, "any"))
            sizes |= size_kinds.draw(own, {axis: dimensions[axis]}, rng, attempt)
        return {axis: sizes[axis] for axis in dimensions}

    def _adjusted(
        self, base: Case, sizes: dict[str, int], dimensions: Mapping[str, Dimension]
    ) -> Iterator[dict[str, int]]:
        """Yields the sizes, and then near ones of the forms that `where` usually demands."""
        yield sizes
        if not (self._spec.space.where or self._spec.space.keying):
            return
        for alignment in (*_ALIGNMENTS, None):
            aligned = {}
            for axis, size in sizes.items():
                period = alignment or math.gcd(*(c.axes.get(axis) or 0 for c in self._listed))
                aligned[axis] = dimensions[axis].at_least(size_kinds.multiple(period or 1, size))
                yield {**sizes, axis: aligned[axis]}
            yield from [aligned] if len(sizes) > 1 else ()
        for axis, size in sizes.items() if len(sizes) > 1 else ():
            yield {each: dimensions[each].at_least(size) for each in sizes}
            yield {axis: size}

    def _pads(self, base: Case, rng: Random) -> dict[str, int]:
        """Paddings that all differ, so that swapped strides fail. One may be missing."""
        axes = self._leading_dimensions(base)
        pads = rng.sample((*_PADDINGS, 0) if len(axes) > 1 else _PADDINGS, len(axes))
        return {axis: pad for axis, pad in zip(axes, pads, strict=True) if pad}

    def _cost(self, base: Case, changes: Axes) -> int:
        return extents.work(self._op, extents.resized(self._spec.space, base, changes))

    def _case(self, base: Case, changes: Axes, pads: Mapping[str, int]) -> Case | None:
        """The case with these changes, or None if the spec rules it out or it needs a build."""
        spec, lengths = self._spec, self._leading_dimensions(base)
        own = {a: v for a, v in self._own(base).items() if a not in lengths} | changes
        if pads:
            axes = spec.space.with_defaults(own, base.target, strict=False)
            own |= {axis: axes[lengths[axis]] + pad for axis, pad in pads.items()}
        case = next(spec.space.extend(base.tier, own, base.target, Ledger(), alone=True), None)
        if case is None or case.rejection or spec.skip_reason(case) or spec.costly_features(case):
            return None
        shapes = self._free(case).shapes
        if any(case.axes[f"ld{tensor}"] < case.axes[shapes[tensor][-1]] for tensor in shapes):
            return None
        return case if self._instances.name(case) == self._name else None

    def _own(self, case: Case) -> Axes:
        return {axis: case.axes[axis] for axis in case.listed}

    def _sizes_of(self, case: Case) -> object:
        varied = {*self._size_axes, *axis_names({"": self._spec.explore})}
        return self._spec.space.labels.identity({axis: case.axes.get(axis) for axis in varied})

    def sizes(self, case: Case) -> list[str]:
        """The axes of an explored case that `smaller` can reduce."""
        drawn = [axis for axis in self._drawn_from[case.id] if axis in case.listed]
        counts = {axis for each in self._free(case).others for axis in each}
        kept = {*self._given, *self._fixed, *drawn}
        return [*drawn, *(axis for axis in case.listed if axis in counts and axis not in kept)]

    def smaller(self, case: Case, axis: str, size: int) -> Case | None:
        """The explored case with the largest allowed size up to `size`, and the same padding."""
        if dimension := self._drawn_from[case.id].get(axis):
            size = dimension.at_most(size)
        elif size not in {each.get(axis) for each in self._free(case).others}:
            return None
        lengths = self._leading_dimensions(case)
        pads = {a: case.axes[a] - case.axes[lengths[a]] for a in lengths if a in case.listed}
        is_smaller = size < case.axes[axis]
        return self._like(case, self._case(case, {axis: size}, pads) if is_smaller else None)

    def simpler(self, case: Case) -> Iterator[Case]:
        """Yields the explored case on ordinary inputs, without padding, or at listed sizes."""
        if case.explored != (ORDINARY,):
            yield replace(case, explored=(ORDINARY,))
        found = []
        if self._leading_dimensions(case).keys() & set(case.listed):
            found.append(self._case(case, {}, {}))
        if not self._drawn_from[case.id]:
            work = extents.work(self._op, case)
            found += [each for each in self._listed if 0 < self._work[each.id] < work]
        yield from filter(None, (self._like(case, each) for each in found))

    def _like(self, explored: Case, other: Case | None) -> Case | None:
        """`other`, with the inputs and the id of an explored case."""
        if other is None:
            return None
        axes = {**other.axes, INPUT_SEED: explored.axes[INPUT_SEED]}
        return replace(other, id=explored.id, axes=axes, explored=explored.explored)


def _is_random(case: Case) -> bool:
    return isinstance(inputs := case.axes.get("inputs", "random"), str) and inputs == "random"


def _in_turn(groups: Sequence[Sequence[Case]], rng: Random) -> Iterator[Case]:
    """Endlessly yields a case of each group: the first, and later any."""
    yield from (cases[0] for cases in groups)
    while groups:
        yield from (rng.choice(cases) for cases in rng.sample(groups, len(groups)))
