"""Helpers and constants that all suites share."""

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

# The features of every suite. A case needs the feature that has the name of its `inputs`.
FEATURES = {
    "nan": Feature(True, "NaN in an input reaches the output"),
    "inf": Feature(True, "inputs may hold +Inf and -Inf"),
    "empty": Feature(True, "a size may be 0"),
}

OVERFLOW = Feature(True, "a sum past the range of an fp16 output gives Inf")
# A scale factor that no 16-bit float is close to, so a kernel that narrows it fails.
INEXACT = -1.1

# A sum of terms with random signs exceeds this many times their norm about once in 10⁹.
DEVIATIONS = 6
# A size that overflows a 16-bit index, and holds every code of a 16-bit type.
PAST_16_BITS = 2**16 + 7

_DEFAULT_BLOCK = 256


def cases(propose: Callable[..., Iterable[Case]]) -> Callable[..., Iterator[Case]]:
    """Make an op's `cases` from a function that proposes cases without regard to the spec.

    The axes that the spec gives are removed from each proposal, and duplicates are dropped.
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
    """Convert a `tile` or `block` to a tuple, which is empty unless it holds positive integers."""
    parts = value if isinstance(value, tuple) else (value,)
    for part in parts:
        if not (isinstance(part, (int, np.integer)) and part > 0):
            return ()
    return tuple(map(int, parts))


def size(axis: str, case: Case, scope: Mapping[str, Any]) -> Any:
    """The value that an axis will have in a proposed case, which the spec's own axes override."""
    return scope[axis] if axis in scope["given"] or axis not in case else case[axis]


def in_both_orders(least: Mapping[str, int]) -> Iterator[Case]:
    """Yield a case whose sizes rise from axis to axis and one whose sizes fall, none below `least`.

    A stride or bound that is taken from the wrong size may be harmless in one of the two orders.
    """
    for order in (list(least), list(least)[::-1]):
        sizes, last = {}, 0
        for axis in order:
            sizes[axis] = last = max(least[axis], last + 2)
        yield {axis: sizes[axis] for axis in least}


def span(tile: object = None, block: object = None) -> int:
    """The number of elements that a block of a one-dimensional kernel handles at a time."""
    return math.prod(extents(tile) or extents(block) or (_DEFAULT_BLOCK,))


def around(size: int) -> list[int]:
    """`size` - 1, `size` and `size` + 1, as far as they are positive."""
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
    """The numpy type of the dtype axis `axis`, for a callable that receives all the axes."""
    return stored(axes[axis], axes["target"])


def floats(op: str, dtype: object, target: Any) -> DType:
    """The numpy type of `dtype`. Raises `SpecError` if it is an integer type."""
    if is_integer(stored(dtype, target)):
        raise SpecError(f"ops.{op} needs a floating-point dtype, not {dtype}")
    return stored(dtype, target)


def working_format(dtype: DType) -> Format:
    """The format that a kernel is assumed to compute in, given the type of its data."""
    return FP64 if dtype == np.float64 else FP32


def subnormals(values: Array, format: Format) -> Array:
    """The magnitudes that are lost where hardware flushes `format`'s subnormals to zero."""
    magnitude = np.abs(values)
    return np.where(magnitude < format.tiny, magnitude, 0)


def summation_error(terms: int | Array, zero_mean: bool) -> Any:
    """Bound the error of a sum in any order, as a number of roundings of Σ|term|."""
    # Matrix cores truncate, so even the shortest sums need two extra roundings.
    return (np.minimum(terms, 2 * np.sqrt(terms)) if zero_mean else terms) + 2
