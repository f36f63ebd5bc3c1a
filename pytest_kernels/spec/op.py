"""What a kernel computes: its tensors, its reference and, for a shared suite, its cases."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

Dim = str | int | Callable[..., int]


@dataclass(frozen=True, init=False)
class Tensor:
    """A row-major buffer.

    `dtype` is a dtype, the name of an axis that holds one, or a callable; the default is the axis
    `dtype`. `init` is a pattern's name or a callable. `pad` elements follow each innermost row.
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
    """An output, poisoned until the kernel writes it."""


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


@dataclass(frozen=True, eq=False)
class Op:
    """An operator. `tensors` and `reference` suffice; the other fields make it a shared suite."""

    tensors: Mapping[str, Tensor]
    reference: Callable[..., Any]
    _: KW_ONLY
    # Marks its cases.
    name: str | None = None
    # The absolute error allowed in each element before the result is rounded to its type.
    bound: Callable[..., Any] | None = None
    # Axes that a spec need not give; a callable derives one from others. Ids leave them out.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # Given `tier`, `target`, `given` (the axes that the spec itself gives) and any axis, yields
    # the further axes of each case: sizes and hard inputs. It leaves `given` axes alone.
    cases: Callable[..., Iterable[Mapping[str, Any]]] | None = None
    features: Mapping[str, Feature] = field(default_factory=dict)
    # Given a case's axes, names the features that it needs.
    needs: Callable[..., Iterable[str]] | None = None
