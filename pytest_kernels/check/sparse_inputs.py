"""Inputs that make one lost term of a long sum visible.

One term of 4,096 is less than an fp16 result's rounding error, so no bound can reveal its loss. The
kernel is therefore run again on inputs in which only a few terms count. Those lie at the ends of
each row and at the edges of power-of-two tiles first, where terms are usually lost.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pytest_kernels.check.formats import Array, Format, is_integer
from pytest_kernels.check.magnitudes import finite_magnitude, magnitude_quantile, sample
from pytest_kernels.check.reference import Reference
from pytest_kernels.check.tensors import TensorData
from pytest_kernels.spec.call_by_name import parameters
from pytest_kernels.spec.op import In, InOut, Op

# A sum is probed if it has over this many times the terms that a probe keeps.
_LONG = 4
_FEWEST_TERMS, _MOST_TERMS = 4, 256
# A case gets one probe, and more while they are within both of these limits.
_MOST_PROBES = 16
_MOST_ELEMENTS = 1 << 18
# A case with a larger input is not probed, since that would double its time and memory.
_LARGEST = 1 << 24
_CHANGE = 1 + 2.0**-6
_RANDOM_PATTERNS = ("random", "normal", "uniform", "positive", "integers")


@dataclass(frozen=True)
class SparseInputs:
    values: Mapping[str, Array]
    # The number of terms in the sum, and how many of them count.
    terms: int
    kept: int
    # The share of the output that one kept term makes up.
    weight: float

    def put_into(self, op: Op) -> Op:
        """An op with these values, from which any inputs that depend on them are derived anew."""
        tensors = dict(op.tensors)
        for name, values in self.values.items():
            old = tensors[name]
            tensors[name] = type(old)(*old.dims, dtype=old.dtype, init=_given(values), pad=old.pad)
        return replace(op, tensors=tensors)

    def bound(self, expected: Array) -> Array:
        """An error that is half that of a lost term."""
        return self.weight / 2 * _size(expected)

    def describe(self) -> str:
        names = " and ".join(f"`{name}`" for name in self.values)
        return f"only {self.kept} of each sum's {self.terms} terms in {names} count"


def _size(expected: Array) -> Array:
    return np.asarray(np.maximum(finite_magnitude(expected), magnitude_quantile(expected, 0.75)))


def _given(values: Array) -> Callable[[], Array]:
    return lambda: values


def free_inputs(data: Mapping[str, TensorData]) -> dict[str, TensorData]:
    """The largest inputs, if they hold floats that are random and depend on no other tensor."""

    def is_free(each: TensorData) -> bool:
        init = each.tensor.init
        if callable(init):
            return not parameters(init).keys() & data.keys()
        return init is None or (isinstance(init, str) and init.strip().lower() in _RANDOM_PATTERNS)

    inputs = {name: each for name, each in data.items() if isinstance(each.tensor, In | InOut)}
    floats = {name: each for name, each in inputs.items() if _holds_floats(each)}
    shape = max((each.shape for each in floats.values()), key=math.prod, default=())
    return {name: each for name, each in floats.items() if each.shape == shape and is_free(each)}


def _holds_floats(data: TensorData) -> bool:
    return not is_integer(data.dtype) and not data.dtype.names


def sparse_inputs(
    make_reference: Callable[[], Reference], output: Format, free: Mapping[str, TensorData]
) -> Iterator[SparseInputs]:
    """The probes for one output, if it is a long sum over the `free` inputs."""
    keep = min(2**output.precision // 32, _MOST_TERMS)
    shape = next((each.shape for each in free.values()), ())
    size = math.prod(shape)
    if output.bits not in (16, 32) or not _LONG * keep < size <= _LARGEST:
        return
    reference = make_reference()
    with np.errstate(all="ignore"):
        axes, terms = _summed_axes(reference, [*free], _LONG * keep)
        free = {
            name: each
            for name, each in free.items()
            if axes
            and (not callable(each.tensor.init) or is_independent(reference.tensors[name], axes))
        }
        if not free:
            return
        # After a logarithm, a term must be a larger share of its sum to show.
        layouts = (_Layout(shape, axes, terms, each) for each in (keep, _FEWEST_TERMS))
        fillings = (_best_filling(reference, free, each, 1 / (3 * keep)) for each in layouts)
        filling = next(filter(None, fillings), None)
    if filling:
        layout, levels, weight = filling
        for number in range(min(layout.probes, _MOST_PROBES, max(_MOST_ELEMENTS // size, 1))):
            mask = layout.mask(layout.kept(number))
            yield SparseInputs(_filled(levels, mask), round(terms), layout.each_keeps, weight)


def _summed_axes(reference: Reference, names: Sequence[str], long: int) -> tuple[list[int], float]:
    """The dimensions that a long sum runs over, and its length, found by changing the inputs."""
    shape = reference.tensors[names[0]].shape
    # An element at the third quartile counts in a softmax or a rectified sum, but is no maximum.
    some = np.asarray(reference.tensors[names[0]].flat[:256], np.float64)
    point = np.unravel_index(np.argsort(some)[some.size * 3 // 4], shape)

    def moved(place: tuple[object, ...]) -> int:
        changed = {name: reference.widened(name) for name in names}
        for number, values in enumerate(changed.values()):
            # Each input gets its own factor, so that a ratio of two changes too.
            values[place] *= _CHANGE ** (number + 1)  # type: ignore[index]
        return int(np.count_nonzero(reference.movement(changed)))

    single = moved(point)
    if single * math.prod(shape) <= long * reference.expected.size:
        return [], 0
    # Along a dimension that is summed, a whole line moves hardly more outputs than one element.
    lengths = {
        axis: extent * single / max(moved((*point[:axis], slice(None), *point[axis + 1 :])), single)
        for axis, extent in enumerate(shape)
        if extent > 1
    }
    lengths = {axis: length for axis, length in lengths.items() if length > 1.5}
    terms = math.prod(lengths.values())
    return ([*lengths], terms) if terms > long else ([], 0)


def is_independent(values: Array, axes: Sequence[int]) -> bool:
    """Whether the elements look independent, so that the kernel cannot rely on their relations."""
    if values.ndim > 1 and values.shape[-1] == values.shape[-2]:
        # A square matrix may have to be symmetric, triangular or invertible.
        return False
    rows = _rows(values, axes).astype(np.float64)
    spread = rows.std()
    if not 0 < spread < np.inf:
        return False
    centred = (rows - rows.mean()) / spread
    chance = 4 / math.sqrt(rows.size)
    is_ordered = abs((centred[:, 1:] * centred[:, :-1]).mean()) > chance
    is_padded = (rows[:, -2:] == 0).all(axis=1).any()
    # Rows that sum to 0 or 1, or have a norm of 1, are probably meant to.
    totals = np.array([rows.sum(axis=1), (rows**2).sum(axis=1), (rows**2).mean(axis=1)])
    is_normalised = any((np.abs(totals - goal) < 2.0**-7).all(axis=1).any() for goal in (0, 1))
    return not (is_ordered or is_padded or is_normalised)


def _rows(values: Array, axes: Sequence[int]) -> Array:
    length = math.prod(values.shape[axis] for axis in axes)
    return np.moveaxis(values, axes, range(-len(axes), 0)).reshape(-1, length)


class _Layout:
    """Deals the terms out to the rows of successive probes, the likeliest to be lost first."""

    def __init__(self, shape: tuple[int, ...], axes: list[int], terms: float, keep: int) -> None:
        self._shape, self._axes, self.each_keeps = shape, axes, keep
        self._length = length = math.prod(shape[axis] for axis in axes)
        self._rows = math.prod(shape) // length
        # A row that holds several sums, such as a group norm's, keeps as many terms for each.
        self._keep = min(round(keep * length / terms), length) - 2
        self.probes = -(-length // (self._rows * self._keep))
        # The indices on both sides of each multiple of a large power of two come first.
        edge = np.arange(1, length + 1, dtype=np.int32) & ~1
        self._order = np.argsort(-np.where(edge, edge & -edge, length), kind="stable")

    def kept(self, number: int) -> Array:
        """Every row also keeps its first and last term, which may be lost in one row only."""
        count = self._rows * self._keep
        turns = (number * count + np.arange(count)) % self._length
        ends = np.broadcast_to([0, self._length - 1], (self._rows, 2))
        return np.hstack([self._order[turns].reshape(self._rows, -1), ends])

    def mask(self, kept: Array) -> Array:
        rows = np.zeros((self._rows, self._length), bool)
        np.put_along_axis(rows, kept, True, axis=1)
        others = [axis for axis in range(len(self._shape)) if axis not in self._axes]
        order = [*others, *self._axes]
        return rows.reshape([self._shape[axis] for axis in order]).transpose(np.argsort(order))


# For each input: the value of the terms that are kept, and that of the rest.
_Levels = Mapping[str, tuple[float, float]]


def _filled(levels: _Levels, mask: Array) -> dict[str, Array]:
    return {name: np.ascontiguousarray(np.where(mask, *pair)) for name, pair in levels.items()}


def _best_filling(
    reference: Reference, free: Mapping[str, TensorData], layout: _Layout, visible: float
) -> tuple[_Layout, _Levels, float] | None:
    """The first choice of values under which losing a term changes an output by `visible`."""
    kept = layout.kept(0)
    whole, short = layout.mask(kept), layout.mask(np.where(kept == kept.max(), 0, kept))
    for levels in _fillings(reference, free):
        before, after = (reference.rerun(_filled(levels, mask)) for mask in (whole, short))
        if before is None or after is None or not np.isfinite(before).all():
            continue
        # Outputs that are far larger than the case's own may overflow in the kernel.
        if np.abs(before).max() > 2**6 * reference.magnitude.max():
            continue
        change = finite_magnitude((after - before) / _size(before))
        change = np.sort(change[change > 0])[::-1]
        # In a softmax or a norm, each row's largest change is to the removed term's own output.
        weight = change[min(2 * len(kept), change.size // 2)] if change.size else 0
        if weight > visible:
            return layout, levels, min(float(weight), 1 / layout.each_keeps)
    return None


def _fillings(reference: Reference, free: Mapping[str, TensorData]) -> Iterator[_Levels]:
    """Values stay within each input's range: its top among zeros, or among its bottom for exp."""
    ranges = {}
    for name, data in free.items():
        values, init = sample(reference.tensors[name]), data.tensor.init
        low, high = float(values.min()), float(values.max())
        is_positive = isinstance(init, str) and init.strip().lower() == "positive"
        ranges[name] = low, 2.0**-14 if is_positive else min(max(low, 0), high), high
    far = {name: (max(low, high, key=abs), zero) for name, (low, zero, high) in ranges.items()}
    if len(far) > 1:
        # A distance between two inputs needs them to differ.
        yield far | {name: (zero, zero) for name, (_, zero) in list(far.items())[1:]}
    yield far
    yield {name: (high, low) for name, (low, _, high) in ranges.items()}
