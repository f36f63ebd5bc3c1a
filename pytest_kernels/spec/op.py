"""What a kernel computes: its tensors, its reference and, for a shared suite, its cases."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Real
from typing import Any

from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.spec.dtypes import canonical, is_dtype_axis

# A callable gives a size, an axis name, or None to leave the dimension out.
Dim = str | int | Callable[..., int | str | None]


@dataclass(frozen=True, init=False)
class Tensor:
    """A row-major buffer.

    `dtype` is a dtype, the name of an axis that holds one, or a callable; the default is the axis
    `dtype`. `init` is a pattern's name, or a callable that gives values or such a name. `pad`
    elements follow each innermost row.
    """

    dims: tuple[Dim, ...]
    dtype: object
    init: str | Callable[..., Any] | None
    pad: Dim

    def __init__(
        self,
        *dims: Dim,
        dtype: object = "dtype",
        init: str | Callable[..., Any] | None = None,
        pad: Dim = 0,
    ) -> None:
        vars(self).update(dims=dims, dtype=dtype, init=init, pad=pad)


class In(Tensor):
    """An input, which the kernel must not change."""


class Out(Tensor):
    """An output, poisoned until the kernel writes it unless `init` gives it values."""


class InOut(Tensor):
    """An input that the kernel updates."""


class Scratch(Tensor):
    """A workspace, never checked. It is poisoned unless it has an `init`."""


@dataclass(frozen=True)
class Feature:
    """Something that a suite tests and that an implementation may lack."""

    default: bool
    description: str


@dataclass(frozen=True)
class Tolerance:
    """An element may be off by `atol + rtol·|expected|` plus `ulps` units in its last place."""

    ulps: float = 0
    rtol: float = 0
    atol: float = 0

    def validate(self) -> None:
        # Not done on construction, so that a bad value fails only the tests that use it.
        for name, value in vars(self).items():
            if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
                raise SpecError(f"`{name}` must be a finite number, 0 or more, not {value!r}")


@dataclass(frozen=True, eq=False)
class Op:
    """An operator. `tensors` and `reference` suffice; the other fields make it a shared suite."""

    tensors: Mapping[str, Tensor]
    reference: Callable[..., Any]
    _: KW_ONLY
    # Marks its cases.
    name: str | None = None
    # The absolute error allowed in each element before the result is rounded to its type. It may
    # ask for `expected`, the reference's result, and has the same form.
    bound: Callable[..., Any] | None = None
    # Axes that a spec need not give; a callable derives one from others. Ids leave them out.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # Given `tier`, `target`, `given` (the axes that the spec itself gives), `used` (the names that
    # the kernel's arguments take) and any axis, yields the further axes of each case: sizes and
    # hard inputs. It leaves `given` axes alone.
    cases: Callable[..., Iterable[Mapping[str, Any]]] | None = None
    features: Mapping[str, Feature] = field(default_factory=dict)
    # Given a case's axes, names the features that it needs.
    needs: Callable[..., Iterable[str]] | None = None
    # Gives a tile's extent along each size axis, so that a mismatch can be placed among the tiles.
    tiling: Callable[..., Mapping[str, int]] | None = None
    # Given a case's axes, its floating-point operations, from which a time gives TFLOP/s.
    flops: Callable[..., float] | None = None

    def using(self, **defaults: Any) -> Op:
        """This op with other defaults. Unlike axes they stay out of ids, and may be callables."""
        for axis, value in defaults.items():
            if axis not in self.defaults:
                raise SpecError(f"the op has no default for `{axis}`{suggest(axis, self.defaults)}")
            if is_dtype_axis(axis) and (isinstance(value, type) or not callable(value)):
                defaults[axis] = canonical(value)
        return replace(self, defaults={**self.defaults, **defaults})
