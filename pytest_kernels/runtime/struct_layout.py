"""Checking a structured dtype against the C++ struct that a pointer points to."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pytest_kernels.device.archs import Target
from pytest_kernels.device.instance import CLayout
from pytest_kernels.findings import SpecError
from pytest_kernels.runtime.elements import check_elements
from pytest_kernels.spec import structs

_BYTES = (np.dtype(np.int8), np.dtype(np.uint8))


@functools.lru_cache(maxsize=256)
def check_layout(dtype: np.dtype[Any], struct: CLayout, target: Target) -> None:
    """Raise unless the sizes agree, and each C++ member has a field of its type at its offset."""
    if struct.is_vector and dtype.itemsize % struct.size == 0:
        # A kernel may move structs as vectors such as `uint4`.
        return
    if dtype.itemsize != struct.size:
        raise SpecError(
            f"got structs of {dtype.itemsize} bytes, but `{struct.spelling}` has {struct.size}"
            f"{_padding_hint(dtype, struct)}"
        )
    fields = {offset: (name, each) for offset, name, each in _numbers(dtype, 0, "")}
    padding = {
        offset + byte
        for offset, (_, each) in fields.items()
        if structs.is_padding(each)
        for byte in range(each.itemsize)
    }
    for offset, member in _members(struct, 0):
        if member.dtype is None or padding.issuperset(range(offset, offset + member.size)):
            continue
        place = f"`{struct.spelling}` has a `{member.spelling}` at byte {offset}"
        if offset not in fields:
            raise SpecError(f"{place}, where no field of the dtype starts")
        name, held = fields[offset]
        try:
            if not (member.spelling == "char" and held in _BYTES):
                check_elements(held, member.dtype, target)
        except SpecError:
            raise SpecError(f"{place}, but the dtype has `{name}`, of {held}") from None


def _padding_hint(dtype: np.dtype[Any], struct: CLayout) -> str:
    if dtype.itemsize > struct.size:
        return "; leave out `align=True` if it is packed" if dtype.isalignedstruct else ""
    if not dtype.isalignedstruct:
        return "; `np.dtype([…], align=True)` pads as C++ does"
    return f'; if that is padding, as for `alignas`, add ("", "V{struct.size - dtype.itemsize}")'


def _numbers(dtype: np.dtype[Any], at: int, name: str) -> Iterator[tuple[int, str, np.dtype[Any]]]:
    """The offset, field and type of each number or run of padding in an element."""
    if dtype.subdtype:
        for index in range(math.prod(dtype.shape)):
            yield from _numbers(dtype.base, at + index * dtype.base.itemsize, name)
    elif dtype.fields:
        for key, (member, offset, *_) in dtype.fields.items():
            yield from _numbers(member, at + offset, f"{name}.{key}".removeprefix("."))
    else:
        yield at, name, dtype


def _members(layout: CLayout, at: int) -> Iterator[tuple[int, CLayout]]:
    """The offset and type of each number in a struct, and of each part that is not described."""
    if not layout.parts:
        yield at, layout
    for offset, count, part in layout.parts:
        for index in range(count):
            yield from _members(part, at + offset + index * part.size)
