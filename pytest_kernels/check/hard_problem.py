"""A case on hard inputs: which ones its reference can take, and how its outputs are judged.

The kernel's author chose neither these inputs nor a tolerance for them. So they are used only
where the reference's own formula works in the kernel's precision, and only gross errors fail.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from pytest_kernels.check.default_bound import default_bound
from pytest_kernels.check.formats import FP32, FP64, Array, Format, format_of, is_integer
from pytest_kernels.check.hard_inputs import DESCRIPTIONS, HardInputs, Values, free_inputs
from pytest_kernels.check.ignored_elements import ignored_elements
from pytest_kernels.check.intervals import has_wrong
from pytest_kernels.check.magnitudes import finite_magnitude, is_round, sample
from pytest_kernels.check.mismatch import Comparison
from pytest_kernels.check.problem import Probe, Problem
from pytest_kernels.check.tensors import TensorData
from pytest_kernels.check.tolerances import tolerance_of
from pytest_kernels.findings import KernelFault, SpecError
from pytest_kernels.spec.exploration import HARD_INPUTS, ORDINARY
from pytest_kernels.spec.op import Tolerances

# An error of this share of an element's size plus a typical one's is never a failure. The second
# is for a case with bf16 or 8-bit floats.
_GROSS, _GROSS_IF_COARSE = 2.0**-7, 2.0**-5
# The inputs are moved by this many roundings of the working precision, in each of a few ways.
_ROUNDINGS = 64
_NUDGES = 3
# Outputs stay this factor below overflow, which leaves room for a kernel's partial results.
_HEADROOM = 16
_SCALING = ("offset", "negative_offset", "large", "small")


def with_hard_inputs(
    case: Problem,
    kinds: Sequence[str],
    tolerance: Tolerances | None,
    only: Collection[str] | None = None,
) -> Problem:
    """The case on the first of `kinds` that suits it. `only` is as for `free_inputs`."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        # The reference may complain of inputs that are then not used.
        warnings.simplefilter("ignore")
        chooser = _Chooser(case, tolerance, only)
        for kind in kinds:
            if found := case if kind == ORDINARY else chooser.problem(kind):
                return found
    raise SpecError(
        f"this case cannot have the {HARD_INPUTS} `{kinds[0]}`: its `init` rules them out, or its "
        "reference has no finite and stable result for them"
    )


class _Chooser:
    def __init__(
        self, case: Problem, tolerance: Tolerances | None, only: Collection[str] | None
    ) -> None:
        self._case, self._tolerance = case, tolerance
        # Without a reference for a float, nothing shows whether a result exists.
        unknown = [data for name, data in case._outputs.items() if name not in case.expected]
        is_known = all(is_integer(data.dtype) for data in unknown)
        self._free = free_inputs(case._source, only) if is_known else {}

    def problem(self, kind: str) -> HardProblem | None:
        if not self._free:
            return None
        case, free, floats = self._case, self._free, _floats(self._case)
        inputs = HardInputs(free, floats, case.expected, case.results, case._seed)
        # A `check` has its own tolerances, and may use elements that the reference does not.
        if case._op.check and (
            kind == "ignored_nan" or (kind in _SCALING and not inputs.only_compares)
        ):
            return None
        step = _step(case, self._tolerance)
        proposals = (
            self._ignored(floats)
            if kind == "ignored_nan"
            else inputs.proposals(kind, is_precise=step <= _ROUNDINGS * FP32.unit)
        )
        for values in proposals:
            if all(np.array_equal(each, free[name].values) for name, each in values.items()):
                continue
            try:
                problem = HardProblem(case, kind, values, self._tolerance, step)
                if problem.is_fair(has_arithmetic=not (kind in _SCALING and inputs.only_compares)):
                    return problem
            except Exception:
                # The reference, or another tensor's `init`, cannot use these values.
                continue
        return None

    def _ignored(self, floats: Values) -> Iterator[Values]:
        case, found = self._case, dict[str, Array]()
        rng = np.random.default_rng([case._seed, 0x6E616E])
        elements = sum(each.size for each in (*floats.values(), *case.expected.values()))

        def is_same(name: str, values: Array) -> bool:
            return _are_equal(case.results({**found, name: values}), case.expected)

        for name in (name for name in self._free if name in floats):
            mask = ignored_elements(floats[name], functools.partial(is_same, name), elements, rng)
            if mask.any():
                found[name] = np.where(mask, np.nan, floats[name])
        yield found


class HardProblem(Problem):
    """`case` with some inputs replaced. `step` is the relative error that its kernel may make."""

    def __init__(
        self, case: Problem, kind: str, values: Values, tolerance: Tolerances | None, step: float
    ) -> None:
        super().__init__(case._op, case._axes, case._target, case._seed, values)
        self.hard_inputs, self._changed = kind, list(values)
        self._ordinary, self._tolerance, self._step = case.expected, tolerance, step

    def probes(self, tolerance: Tolerances | None) -> Iterator[Probe]:
        return iter(())

    def receive(self, axes: Mapping[str, float]) -> None:
        super().receive(axes)
        if "expected" not in vars(self):
            vars(self).pop("_reach", None)

    def explain(self, fault: KernelFault) -> str:
        lines = [line for line in str(fault).splitlines() if not line.startswith("  would pass")]
        names = " and ".join(f"`{name}`" for name in self._changed)
        verb = "holds" if len(self._changed) == 1 else "hold"
        return "\n".join([*lines, f"  here {names} {verb} {DESCRIPTIONS[self.hard_inputs]}"])

    def is_fair(self, has_arithmetic: bool) -> bool:
        """Whether every right kernel can pass on these inputs, and a wrong one can fail."""
        if self.hard_inputs == "ignored_nan":
            return _are_equal(self.expected, self._ordinary)
        expected, floats = self.expected, _floats(self)
        if self._source.is_undefined or not self._is_finite(expected):
            return False
        if not all(np.isfinite(floats[name]).all() for name in self._changed if name in floats):
            return False
        for name, values in expected.items():
            dtype, room = self._outputs[name].dtype, _HEADROOM if has_arithmetic else 1
            if not is_integer(dtype):
                usual = finite_magnitude(self._ordinary[name]).max(initial=0)
                most = max(format_of(dtype).max / room, 2 * usual if self._is_in_range else 0)
                if finite_magnitude(values).max(initial=0) > min(most, format_of(dtype).max):
                    return False
        if has_arithmetic and not self._is_in_range and not self._has_headroom(floats):
            return False
        if self._op.check and len(expected) == len(self._outputs):
            stored = {name: expected[name].astype(d.dtype) for name, d in self._outputs.items()}
            if self._rejection(stored):
                return False
        return all(map(self._is_decisive, self.compared)) and self._has_rule_for_ties(floats)

    @property
    def _is_in_range(self) -> bool:
        return self.hard_inputs not in _SCALING

    def _is_finite(self, results: Values) -> bool:
        return all(
            (np.isfinite(values) | ~np.isfinite(self._ordinary[name])).all()
            for name, values in results.items()
            if not is_integer(values.dtype)
        )

    def _has_headroom(self, floats: Values) -> bool:
        """Whether half as much again neither overflows the kernel's type nor wraps an integer."""
        more = {**floats, **{name: 1.5 * floats[name] for name in self._changed if name in floats}}
        results = self.results(self._narrowed(more)) or self.results(more)
        if results is None or not self._is_finite(results):
            return False
        return not any(
            (np.abs(results[name].astype(float) - values) > 256**values.itemsize / 2).any()
            for name, values in self.expected.items()
            if is_integer(values.dtype) and values.dtype.kind != "b"
        )

    def _narrowed(self, floats: Values) -> Values:
        dtype = np.float64 if _working(self) is FP64 else np.float32
        return {name: values.astype(dtype) for name, values in floats.items()}

    def _is_decisive(self, name: str) -> bool:
        """Whether most of the output is known well enough to tell it from zeros."""
        expected, (low, high) = self.expected[name], self._reach[name]
        if is_integer(expected.dtype):
            return bool(2 * np.count_nonzero(low == high) >= expected.size)
        magnitude, allowed = finite_magnitude(expected), self._allowed(name)
        if not np.isfinite(allowed).all():
            return False
        if self.hard_inputs != "small" and magnitude.max(initial=0) <= self._noise(name):
            # The right answer is about zero, and anything of the ordinary size would fail.
            usual = _root_mean_square(self._ordinary[name])
            return not usual or bool((allowed <= usual / 4).all())
        magnitude /= magnitude.max(initial=0) or 1
        known = allowed < finite_magnitude(expected) / 2
        return bool(2 * magnitude[known].sum() >= magnitude.sum())

    def _has_rule_for_ties(self, floats: Values) -> bool:
        """False if the reference orders equal values arbitrarily, as an unstable sort does."""

        def with_ties_broken(start: float, stop: float) -> Values:
            moved = dict(floats)
            for name in floats.keys() & set(self._changed):
                ramp = np.linspace(start, stop, floats[name].size).reshape(floats[name].shape)
                moved[name] = floats[name] + ramp * (2.0**-30 * np.abs(floats[name]) + 2.0**-60)
            return self.results(moved) or self.expected

        rising, falling = with_ties_broken(0.5, 1), with_ties_broken(1, 0.5)
        for name in self.compared:
            is_index = is_integer(self.expected[name].dtype)
            slack = 0 if is_index else self._allowed(name) + 2.0**-40
            first, last, own = (r[name].astype(float) for r in (rising, falling, self.expected))
            pairs = (first - last, first - own, last - own)
            arbitrary = np.logical_and.reduce([np.abs(each) > slack for each in pairs])
            if not arbitrary.any():
                continue
            # A reference that has a special case for equal values is not arbitrary.
            if is_index:
                arbitrary &= with_ties_broken(1, 1)[name] == own
            else:
                arbitrary &= np.allclose(np.sort(first, None), np.sort(own, None))
            if arbitrary.any():
                return False
        return True

    @functools.cached_property
    def _reach(self) -> dict[str, tuple[Array, Array]]:
        """The lowest and highest value of each element that the kernel's roundings can give."""
        floats, expected = _floats(self), self.expected
        inexact = {k: v for k, v in floats.items() if k in self._changed or not is_round(v)}
        rng = np.random.default_rng(0)
        reach = {name: (values, values) for name, values in expected.items()}

        def widen(results: Values | None, names: Collection[str]) -> None:
            for name in names if results else ():
                assert results
                moved = np.where(np.isfinite(expected[name]), results[name], expected[name])
                reach[name] = np.minimum(reach[name][0], moved), np.maximum(reach[name][1], moved)

        # An index is chosen by exact comparisons, whatever the precision of the arithmetic.
        exact = min(self._step, _ROUNDINGS * FP32.unit)
        steps = {k: exact if is_integer(v.dtype) else self._step for k, v in expected.items()}
        for _ in range(_NUDGES):
            key = np.uint64(int(rng.integers(2**62)) * 4 + 1)
            shares = {name: _share(values, key) for name, values in inexact.items()}
            for step in {sign * each for each in steps.values() for sign in (1, -1)}:
                moved = {name: each * (1 + step * shares[name]) for name, each in inexact.items()}
                widen(self.results(moved), [name for name in steps if steps[name] == abs(step)])
        if self.hard_inputs == "halves":
            for name, mask in self._exactly_on_a_step(inexact):
                low, high = (np.where(mask, expected[name], each) for each in reach[name])
                reach[name] = low, high
        widen(self.results(self._narrowed(floats)), expected)
        return reach

    def _exactly_on_a_step(self, inputs: Values) -> Iterator[tuple[str, Array]]:
        """Masks the elements that jump in the same way however little all the inputs are scaled."""
        sides = [
            [
                self.results({name: each * (1 + sign * step) for name, each in inputs.items()})
                or self.expected
                for step in (2.0**-28, 1.1 * 2.0**-33, 1.3 * 2.0**-38)
            ]
            for sign in (1, -1)
        ]
        for name in self.expected:
            up, down = (np.array([each[name] for each in side], float) for side in sides)
            jump = np.abs(up - down).min(axis=0)
            is_steady = np.ptp(up, axis=0) + np.ptp(down, axis=0) < jump / 2**10
            yield name, is_steady

    def _allowed(self, name: str) -> Array:
        expected, (low, high) = self.expected[name], self._reach[name]
        formats = _formats(self)
        gross = _GROSS_IF_COARSE if min(each.precision for each in formats) <= 8 else _GROSS
        typical, usual = _root_mean_square(expected), _root_mean_square(self._ordinary[name])
        size = finite_magnitude(expected) + typical
        spread = np.where(np.isfinite(expected), np.maximum(high - expected, expected - low), 0)
        allowed = gross * size + 2 * spread + self._noise(name)
        # An `atol` was chosen for outputs of the ordinary size.
        growth = max(typical / usual, 1) if usual else 1
        return np.asarray(allowed + _stated_error(self, name, self._tolerance, size, growth))

    def _noise(self, name: str) -> float:
        """The absolute error on ordinary inputs, which a formula such as 1 + erf(x) keeps."""
        unit = min(max(each.unit for each in _formats(self)), 2.0**-8)
        return 8 * unit * _root_mean_square(self._ordinary[name])

    def _compare(self, name: str, actual: Array, written: Tolerances | None) -> Comparison:
        data, expected = self._outputs[name], self.expected[name]
        with np.errstate(all="ignore"):
            if is_integer(data.dtype):
                low, high = self._reach[name]
                settled = np.where((low <= actual) & (actual <= high), expected, actual)
                return super()._compare(name, settled, written)
            allowed = self._allowed(name)
            allowed = np.where(np.isfinite(allowed), allowed, 0)
            if has_wrong(actual, expected, allowed):
                reference = self._reference_of(name)
                allowed += default_bound(actual, reference, 2.0**20, on_average=False).allowed
        return Comparison(name, actual, expected, allowed, data.axis_names, data.tile)


def _floats(problem: Problem) -> dict[str, Array]:
    names = (name for name, values in problem._inputs().items() if not is_integer(values.dtype))
    return {name: problem._source.widened(name) for name in names}


def _formats(problem: Problem) -> list[Format]:
    """The formats of the inputs and outputs."""
    arrays: list[Array | TensorData] = [*problem._inputs().values(), *problem._outputs.values()]
    dtypes = [each.dtype for each in arrays if all(each.shape) and not is_integer(each.dtype)]
    return [*map(format_of, dtypes)] or [FP32]


def _working(problem: Problem) -> Format:
    return FP64 if all(each.bits == 64 for each in _formats(problem)) else FP32


def _step(case: Problem, tolerance: Tolerances | None) -> float:
    """The relative error of the kernel's arithmetic, going by its types and by what it states."""
    steps = [_ROUNDINGS * _working(case).unit]
    formats = _formats(case)
    if all(each.bits <= 16 for each in formats):
        steps.append(max(each.unit for each in formats))
    for name in (name for name in case.compared if not is_integer(case.expected[name].dtype)):
        if typical := _root_mean_square(case.expected[name]):
            stated = _stated_error(case, name, tolerance, np.array(typical))
            steps.append(float(np.median(stated)) / typical)
    return min(max(steps), 2.0**-8)


def _stated_error(
    problem: Problem, name: str, written: Tolerances | None, size: Array, growth: float = 1
) -> Array:
    """What the spec's `tolerance` allows for elements of this size, or else the op's `bound`."""
    dtypes = {key: each.dtype for key, each in problem._outputs.items()}
    if stated := tolerance_of(name, written, dtypes):
        ulps = stated.ulps * format_of(dtypes[name]).ulp(size)
        return np.asarray(growth * stated.atol + stated.rtol * size + ulps)
    return problem._stated_bounds[name] if problem._op.bound else np.zeros(())


def _share(values: Array, key: np.uint64) -> Array:
    """A number from -1 to 1 that is a hash of each magnitude, so that equal values stay equal."""
    bits = np.abs(values).view(np.uint64)
    return np.asarray(((bits ^ bits >> np.uint64(32)) * key).view(np.int64) / 2.0**63)


def _root_mean_square(values: Array) -> float:
    some = finite_magnitude(sample(values))
    top = some.max(initial=0)
    return float(top * np.sqrt(np.mean((some[some > 0] / top) ** 2))) if top else 0.0


def _are_equal(results: Values | None, expected: Values) -> bool:
    return results is not None and all(
        np.array_equal(results[name], values, equal_nan=not is_integer(values.dtype))
        for name, values in expected.items()
    )
