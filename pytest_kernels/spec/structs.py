"""Structured dtypes, which describe tensors of C++ structs.

A struct is filled and compared field by field. A field of raw bytes, such as "V3", is padding.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Field:
    """The numbers that one path of names selects. A dtype that is no struct has one, with no path.

    `shape` joins the shapes of the arrays along the path.
    """

    path: tuple[str, ...]
    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()

    def name(self, tensor: str) -> str:
        return ".".join([tensor, *self.path])

    def of(self, array: NDArray[Any]) -> NDArray[Any]:
        """A view of this field in an array of the struct."""
        for name in self.path:
            array = array[name]
        return array


def is_struct(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.names is not None


def is_padding(member: np.dtype[Any]) -> bool:
    return member.base.type is np.void and member.base.names is None


def members(dtype: np.dtype[Any]) -> Iterator[tuple[str, np.dtype[Any], int]]:
    """The name, type and offset of each of a struct's own members, without padding."""
    layout: Mapping[str, Any] = dtype.fields or {}
    for name in dtype.names or ():
        if not is_padding(dtype[name]):
            yield name, dtype[name], layout[name][1]


def fields(dtype: np.dtype[Any]) -> list[Field]:
    if not is_struct(dtype):
        return [Field((), dtype)]
    return [
        Field((name, *inner.path), inner.dtype, (*member.shape, *inner.shape))
        for name, member, _ in members(dtype)
        for inner in fields(member.base)
    ]


def split(name: str, array: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Views of an array's fields, under names such as `blocks.scale`."""
    return {field.name(name): field.of(array) for field in fields(array.dtype)}


def join(
    name: str, dtype: np.dtype[Any], shape: tuple[int, ...], parts: Mapping[str, NDArray[Any]]
) -> NDArray[Any]:
    """The inverse of `split`. Each field takes the type of its part, and padding is left out."""
    if not is_struct(dtype):
        return parts[name]
    joined = np.empty(shape, _retyped(name, dtype, parts))
    for field, view in split(name, joined).items():
        view[...] = parts[field]
    return joined


def _retyped(name: str, dtype: np.dtype[Any], parts: Mapping[str, NDArray[Any]]) -> np.dtype[Any]:
    if not is_struct(dtype):
        return parts[name].dtype
    retyped = [
        (key, _retyped(f"{name}.{key}", member.base, parts), member.shape)
        for key, member, _ in members(dtype)
    ]
    return np.dtype(retyped, align=True)
