"""What a kernel computes: its tensors, its reference and, for a shared suite, its cases."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Real
from typing import Any

from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.spec.dtypes import canonical, is_dtype_axis

# A dimension. A callable returns a size, an axis name, or None to omit the dimension.
Dim = str | int | Callable[..., int | str | None]


@dataclass(frozen=True, init=False)
class Tensor:
    """A row-major buffer.

    `dtype` is a dtype, which may be structured, the name of an axis that holds one, or a callable;
    the default is the axis `dtype`. `init` is a pattern's name, a dict for the fields of a struct,
    or a callable that returns values or either of those.
    `pad` is the number of unused elements after each innermost row.
    """

    dims: tuple[Dim, ...]
    dtype: object
    init: str | Mapping[str, Any] | Callable[..., Any] | None
    pad: Dim

    def __init__(
        self,
        *dims: Dim,
        dtype: object = "dtype",
        init: str | Mapping[str, Any] | Callable[..., Any] | None = None,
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
    """A workspace whose values are not compared. It starts poisoned unless it has an `init`."""


@dataclass(frozen=True)
class Feature:
    """A behaviour that a suite tests and that a kernel may lack."""

    default: bool
    description: str
    # Whether its cases may be too large for a GPU or too slow to emulate, and are then skipped.
    costly: bool = False


@dataclass(frozen=True)
class Tolerance:
    """An element may be off by `atol + rtol·|expected|` plus `ulps` units in its last place.

    An integer may be off only by `atol`, and only if that is a whole number.
    """

    ulps: float = 0
    rtol: float = 0
    atol: float = 0

    def validate(self) -> None:
        # Validating in the constructor would fail the import, and so every test in the file.
        for name, value in vars(self).items():
            if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
                raise SpecError(f"`{name}` must be a finite number, 0 or more, not {value!r}")


# One tolerance for all outputs, or one for each output or field that is named.
Tolerances = Tolerance | Mapping[str, Tolerance]


def enclosing_names(name: str) -> list[str]:
    """A field's name, then those of the structs around it: `q.scale`, `q`."""
    return [name.rsplit(".", count)[0] for count in range(name.count(".") + 1)]


def validate_tolerances(written: object, names: Collection[str]) -> None:
    """`names` are the outputs and fields that a dict may name."""
    for name in written if isinstance(written, Mapping) else ():
        if name not in names:
            hint = suggest(str(name), names)
            raise SpecError(f"`tolerance` names `{name}`, which is not an output{hint}")
    for each in written.values() if isinstance(written, Mapping) else [written]:
        if not isinstance(each, Tolerance):
            raise SpecError(f"`tolerance` must be a Tolerance(...), not {each!r}")
        each.validate()


@dataclass(frozen=True, eq=False)
class Op:
    """An operator. It needs `tensors`, and `reference` or `check`. The rest makes it a suite."""

    tensors: Mapping[str, Tensor]
    reference: Callable[..., Any] | None = None
    _: KW_ONLY
    # Judges outputs that have several right answers, by asserting or by returning booleans. An
    # output's name gives it the kernel's result. It can also receive `initial` and `expected`.
    check: Callable[..., Any] | None = None
    # The pytest mark that the op's cases get.
    name: str | None = None
    # Returns the absolute error allowed in each element before the final rounding, in the same form
    # as `reference`'s result. It can receive that result as `expected`.
    bound: Callable[..., Any] | None = None
    # Values for axes that a spec omits; a callable derives one from other axes. Ids omit them.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # Yields each case's further axes: sizes and hard inputs. It can receive axes, `tier`, `target`,
    # `given` (the spec's own axes, which override these) and `used` (the names in `args` or `run`).
    cases: Callable[..., Iterable[Mapping[str, Any]]] | None = None
    features: Mapping[str, Feature] = field(default_factory=dict)
    # Returns the names of the features that a case needs, given its axes.
    needs: Callable[..., Iterable[str]] | None = None
    # Returns a tile's extent along each size axis, so that a mismatch can name the wrong tiles.
    tiling: Callable[..., Mapping[str, int]] | None = None
    # Returns a case's floating-point operations, given its axes. They are used to report TFLOP/s.
    flops: Callable[..., float] | None = None

    def using(self, **defaults: Any) -> Op:
        """A copy with other defaults. Unlike axes, they stay out of ids and may be callables."""
        for axis, value in defaults.items():
            if axis not in self.defaults:
                raise SpecError(f"the op has no default for `{axis}`{suggest(axis, self.defaults)}")
            if is_dtype_axis(axis) and (isinstance(value, type) or not callable(value)):
                defaults[axis] = canonical(value)
        return replace(self, defaults={**self.defaults, **defaults})
