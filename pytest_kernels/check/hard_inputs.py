"""Hard inputs for any op: rows of zeros, ties, offsets and extremes, made from a case's own.

Each kind offers its values from the hardest to the mildest. The first that the reference can
take is used.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from pytest_kernels.check.formats import Array, DType, format_of, is_integer
from pytest_kernels.check.magnitudes import magnitude_quantile
from pytest_kernels.check.sparse_inputs import is_independent
from pytest_kernels.check.tensors import Tensors
from pytest_kernels.spec.call_by_name import parameters
from pytest_kernels.spec.op import In, InOut

Values = Mapping[str, Array]
# Gives every output of the reference with some inputs replaced, or None if it fails.
Rerun = Callable[[Values], Values | None]

_UNBOUNDED = ("random", "normal")
_BOUNDED = ("uniform", "positive", "integers")
# Fewer values than this say too little about an `init`, or about a reference.
_FEW = 16
_LEVELS = 5
# The first two cancel in a one-pass variance in fp64 and in fp32, and the third overflows exp.
_OFFSETS = (2.0**24, 2.0**11, 2.0**7, 2.0**4, 2.0**2)
# These overflow fp16, and its squares. They leave fp32 room for a product of six.
_HUGE_SCALES = (2.0**16, 2.0**9)
# An exponential magnifies its argument's rounding error, so other references get only these.
_LARGE_SCALES = (2.0**6, 2.0**3)
# The squares of the first are near a usual epsilon.
_SMALL_SCALES = (2.0**-10, 2.0**-5)
_CONSTANT = 1.5

DESCRIPTIONS = {
    "zero_rows": "rows of zeros",
    "ties": "many equal values",
    "offset": "values that lie close together, far up",
    "ignored_nan": "NaN in elements that the reference ignores",
    "large": "large values",
    "negative_offset": "values that lie close together, far down",
    "small": "small values",
    "zeros": "only zeros",
    "halves": "multiples of 0.5",
}


@dataclass(frozen=True)
class FreeInput:
    """An input whose elements may be changed one by one."""

    # As the reference receives them.
    values: Array
    dtype: DType
    # Whether the spec states a range. Such an input only gets values that it already has, or 0.
    is_bounded: bool
    may_be_zero: bool = True

    def sorted(self) -> Array:
        return np.sort(self.values, axis=None)


def free_inputs(source: Tensors, only: Collection[str] | None) -> dict[str, FreeInput]:
    """The inputs that may be changed. `only` names them for an op that is known to allow it."""
    found = {}
    for name, data in source.fields.items():
        init, pattern = data.tensor.init, source.patterns.get(name)
        if not (isinstance(data.tensor, In | InOut) and all(data.shape)):
            continue
        if only is not None:
            if name in only:
                found[name] = FreeInput(source.widened(name), data.dtype, False)
        elif callable(init) and parameters(init).keys() & source.data.keys():
            continue
        elif pattern in _UNBOUNDED or pattern in _BOUNDED:
            # Arithmetic on large integers overflows, which C++ leaves undefined.
            is_bounded = pattern in _BOUNDED or is_integer(data.dtype)
            values = source.widened(name)
            found[name] = FreeInput(values, data.dtype, is_bounded, pattern != "positive")
        elif pattern is None and callable(init) and _looks_random(values := source.widened(name)):
            low, high = values.min(), values.max()
            has_zero = low < 0 < high and np.abs(values).min() < min(-low, high) / _FEW
            found[name] = FreeInput(values, data.dtype, True, bool(has_zero))
    return found


def _looks_random(values: Array) -> bool:
    """Whether an `init` of the user's draws every element alike, and so states only a range."""
    if is_integer(values.dtype) or values.size < _FEW or not np.isfinite(values).all():
        return False
    if (values == np.rint(values)).all() or np.unique(values).size < _FEW // 2:
        # These are indices, counts or a mask.
        return False
    rows = values.reshape(-1, values.shape[-1])
    if rows.shape[1] == 1:
        rows = rows.reshape(1, -1)
    for axis in (0, 1):
        # The rows or columns may hold different quantities, such as a box's corners.
        spread = 6 * rows.std() / np.sqrt(rows.shape[axis])
        if rows.shape[axis] > 1 and np.abs(rows.mean(axis) - rows.mean()).max() > spread:
            return False
    is_square = values.ndim > 1 and values.shape[-1] == values.shape[-2]
    return not is_square and is_independent(rows.reshape(1, *rows.shape, 1), [2])


class HardInputs:
    """Proposes values for the `free` inputs of a case whose reference gives `expected`."""

    def __init__(
        self,
        free: Mapping[str, FreeInput],
        floats: Values,
        expected: Values,
        rerun: Rerun,
        seed: int,
    ) -> None:
        self._free, self._floats, self._expected, self._rerun = free, floats, expected, rerun
        self._rng = np.random.default_rng([seed, 0x68617264])
        rank = max((each.values.ndim for each in free.values()), default=0)
        size = max((each.values.size for each in free.values()), default=0)
        self._largest = [name for name, each in free.items() if each.values.size == size]
        # A bias or a scale is left alone, since it could hide what happens to the data.
        self._main = [
            name for name, each in free.items() if each.values.ndim == rank or name in self._largest
        ]

    def proposals(self, kind: str, is_precise: bool) -> Iterator[Values]:
        """`is_precise` says that the kernel computes in fp32 or fp64 throughout."""
        if kind == "zero_rows":
            for with_column in (True, False):
                yield from self._zeroed(functools.partial(self._zero_rows, with_column))
        elif kind == "zeros":
            yield from self._zeroed(np.zeros_like)
        elif kind == "ties":
            yield from self._ties()
        elif kind == "halves":
            unbounded = [name for name in self._main if not self._free[name].is_bounded]
            yield {name: np.rint(2 * self._free[name].values) / 2 for name in unbounded}
        elif kind == "small":
            for scale in _SMALL_SCALES:
                yield {name: self._small(self._free[name], scale) for name in self._largest}
        elif kind == "large":
            yield from self._large(is_precise)
        else:
            yield from self._offset(1 if kind == "offset" else -1)

    @functools.cached_property
    def only_compares(self) -> bool:
        """Whether the reference only compares and moves its floats, so that none can overflow."""

        def stretched(values: Array) -> Array:
            return values if is_integer(values.dtype) else values + values * values * values

        moved = self._rerun({name: stretched(values) for name, values in self._floats.items()})
        return (
            moved is not None
            and sum(each.size for each in self._floats.values()) >= _FEW
            and all(np.array_equal(moved[k], stretched(v)) for k, v in self._expected.items())
        )

    def _zeroed(self, change: Callable[[Array], Array]) -> Iterator[Values]:
        names = [name for name in self._main if self._free[name].may_be_zero]
        changed = {name: change(self._free[name].values) for name in names}
        yield changed
        # One of the inputs may be a divisor.
        yield from ({name: changed[name]} for name in names if len(names) > 1)

    def _zero_rows(self, with_column: bool, values: Array) -> Array:
        values = values.copy()
        if values.ndim < 2:
            # A run of this length holds whole blocks, for a kernel that scales each block.
            flat = values.reshape(-1)
            flat[: 2 ** ((flat.size * 3 // 4 or 1).bit_length() - 1)] = 0
            return values
        rows = values.reshape(-1, values.shape[-1])
        chosen = self._rng.random(len(rows)) < 1 / 3
        chosen[-1], chosen[0] = False, True
        rows[chosen] = 0
        if len(values) > 1:
            values[0] = 0
        if with_column and rows.shape[1] > 2:
            rows[:, self._rng.integers(rows.shape[1] - 1)] = 0
        return values

    def _ties(self) -> Iterator[Values]:
        tied, shared = {}, None
        for name in self._main:
            free = self._free[name]
            levels = np.sort(self._rng.choice(free.values.reshape(-1), _LEVELS))
            if not free.is_bounded:
                # Inputs then also tie with each other.
                levels = shared = levels if shared is None else shared
            picks = self._rng.integers(_LEVELS, size=free.values.shape)
            # An extreme that comes first would win under most wrong rules for ties too.
            picks.reshape(-1)[:: max(picks.shape[-1:], default=1)] = _LEVELS // 2
            tied[name] = np.asarray(levels[picks])
        flat = {name: values.copy() for name, values in tied.items()}
        for name, values in flat.items():
            if values.ndim > 1 and len(values) > 1 and not self._free[name].is_bounded:
                values[0] = _CONSTANT
        yield from (flat, tied)

    def _small(self, free: FreeInput, scale: float) -> Array:
        if not free.is_bounded:
            return free.values * scale
        flat = free.values.reshape(-1)
        return self._among(free, flat[np.argsort(np.abs(flat.astype(float)))[: _eighth(flat)]])

    def _large(self, is_precise: bool) -> Iterator[Values]:
        name = self._one_of_the_largest()
        free = self._free[name]
        if free.is_bounded:
            yield {name: self._among(free, free.sorted()[[0, -1]])}
            return
        most = format_of(free.dtype).max / 8
        scales = [*_LARGE_SCALES]
        if self._responds(name, lambda values: 2 * values, factors=(1, 2, 4)):
            scales[:0] = _HUGE_SCALES[not is_precise :]
        scales[:0] = [most] if self.only_compares else []
        yield from ({name: free.values * scale} for scale in scales if scale <= most)

    def _offset(self, sign: int) -> Iterator[Values]:
        name = self._one_of_the_largest()
        free = self._free[name]
        if free.is_bounded:
            yield {name: self._among(free, free.sorted()[::-sign][: _eighth(free.values)])}
            return
        format = format_of(free.dtype)
        if self.only_compares:
            yield {name: sign * format.max / 2 * (1 + free.values / 16)}
        # Two offset inputs would be multiplied with each other, unless only their distance counts.
        names = [each for each in self._main if not self._free[each].is_bounded]
        if len(names) == 1 or not self._responds(names, lambda values: values + 1, factors=(1,)):
            names = [name]
        most = 2.0 ** (format.precision - 1 if format.bits <= 16 else format.precision // 2)
        for offset in (each for each in _OFFSETS if each <= most):
            yield {each: self._free[each].values + sign * offset for each in names}

    def _responds(
        self, names: str | list[str], change: Callable[[Array], Array], factors: tuple[int, ...]
    ) -> bool:
        """Whether the change only multiplies each output by one of the `factors`."""
        names = [names] if isinstance(names, str) else names
        moved = self._rerun({name: change(self._free[name].values) for name in names})
        return moved is not None and all(
            any(
                np.allclose(
                    moved[key], factor * values.astype(float), 2**-7, 2**-7 * _typical(values)
                )
                for factor in factors
            )
            for key, values in self._expected.items()
        )

    def _one_of_the_largest(self) -> str:
        return self._largest[self._rng.integers(len(self._largest))]

    def _among(self, free: FreeInput, pool: Array) -> Array:
        return np.asarray(self._rng.choice(pool, free.values.shape))


def _eighth(values: Array) -> int:
    return max(values.size // 8, 1)


def _typical(values: Array) -> float:
    return magnitude_quantile(values, 0.75)
