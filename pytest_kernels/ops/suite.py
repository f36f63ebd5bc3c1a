"""The pieces that suites are made of."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from pytest_kernels.check.formats import (
    FP32,
    FP64,
    Array,
    DType,
    Format,
    format_of,
    is_integer,
)
from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.spec import dtypes
from pytest_kernels.spec.call_by_name import call, parameters
from pytest_kernels.spec.op import Feature

T = TypeVar("T")
Case = dict[str, Any]

# A case needs the feature that is named like its `inputs`.
FEATURES = {
    "nan": Feature(True, "NaN in an input reaches the output"),
    "inf": Feature(True, "inputs may hold +Inf and -Inf"),
    "empty": Feature(True, "a size may be 0"),
}

OVERFLOW = Feature(True, "a sum past the range of an fp16 output gives Inf")
# For a scale. It lies well off the 16-bit floats, so that a narrow copy of it shows.
INEXACT = -1.1

# A sum of terms with random signs passes this many times their norm about once in 10⁹.
DEVIATIONS = 6
# More than a 16-bit index reaches, and room for every code of a 16-bit type.
PAST_16_BITS = 2**16 + 7

_DEFAULT_BLOCK = 256


def cases(propose: Callable[..., Iterable[Case]]) -> Callable[..., Iterator[Case]]:
    """Make an op's `cases` from a function that proposes them without regard to the spec.

    The axes that the spec gives are taken out of each proposal, and repeats are dropped.
    """

    def select(**scope: Any) -> Iterator[Case]:
        seen = []
        for proposal in call(propose, scope, "cases"):
            case = {axis: value for axis, value in proposal.items() if axis not in scope["given"]}
            if case not in seen:
                seen.append(case)
                yield case

    # The signature tells which axes the suite reads, so that a misspelt one can be reported.
    named = [each for each in parameters(propose).values() if each.kind is not each.VAR_KEYWORD]
    rest = inspect.Parameter("scope", inspect.Parameter.VAR_KEYWORD)
    vars(select)["__signature__"] = inspect.Signature([*named, rest])
    return select


def needs(features: Collection[str], *sizes: str) -> Callable[..., Iterator[str]]:
    """Make an op's `needs`: the feature named like `inputs`, and `empty` if a size is 0."""

    def needed(**axes: Any) -> Iterator[str]:
        if axes.get("inputs") in features:
            yield axes["inputs"]
        if any(axes.get(size) == 0 for size in sizes):
            yield "empty"

    return needed


def choose(table: Mapping[str, T], axis: str, value: object) -> T:
    if not isinstance(value, str) or value not in table:
        raise SpecError(f"the suite has no {axis} `{value}`{suggest(str(value), table)}")
    return table[value]


def extents(value: object) -> tuple[int, ...]:
    """A `tile` or `block` as a tuple of sizes. It is empty if the value is no such thing."""
    parts = value if isinstance(value, tuple) else (value,)
    sizes = [int(part) for part in parts if isinstance(part, int | np.integer) and part > 0]
    return tuple(sizes) if len(sizes) == len(parts) else ()


def span(tile: object = None, block: object = None) -> int:
    """How many elements a block of a one-dimensional kernel takes at a time."""
    return math.prod(extents(tile) or extents(block) or (_DEFAULT_BLOCK,))


def around(size: int) -> list[int]:
    """One under, at and one over `size`."""
    return [each for each in (size - 1, size, size + 1) if each > 0]


def specials(*types: DType) -> list[str]:
    """Which of the inputs `nan` and `inf` all of these types can hold."""
    if any(map(is_integer, types)):
        return []
    return ["nan", "inf"] if all(format_of(each).has_inf for each in types) else ["nan"]


@functools.cache
def stored(dtype: object, target: Any) -> DType:
    """The numpy type of a dtype axis on this target."""
    return dtypes.numpy_dtype(dtypes.canonical(dtype), target.fnuz)


def type_of(axes: Mapping[str, Any], axis: str = "dtype") -> DType:
    """`stored`, for a callable that takes all the axes."""
    return stored(axes[axis], axes["target"])


def floats(op: str, dtype: object, target: Any) -> DType:
    """`stored`, for a suite that takes no integers."""
    if is_integer(stored(dtype, target)):
        raise SpecError(f"ops.{op} needs a floating-point dtype, not {dtype}")
    return stored(dtype, target)


def working_format(dtype: DType) -> Format:
    """What a kernel computes in, given the type of its data."""
    return FP64 if dtype == np.float64 else FP32


def subnormals(values: Array, format: Format) -> Array:
    """The magnitudes that are lost where hardware flushes `format`'s subnormals to zero."""
    magnitude = np.abs(values)
    return np.where(magnitude < format.tiny, magnitude, 0)


def summation_error(terms: int | Array, zero_mean: bool) -> Any:
    """The error of a sum in any order, in roundings of the sum of its terms' magnitudes."""
    # Matrix cores truncate, which costs the shortest sums two roundings more.
    return (np.minimum(terms, 2 * np.sqrt(terms)) if zero_mean else terms) + 2
