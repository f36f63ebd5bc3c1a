"""Converts what users' callables return into arrays, with a short error if that is impossible."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pytest_kernels.check import pytorch
from pytest_kernels.check.formats import Array, DType
from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.spec import structs


def numeric(value: Any, what: str) -> Array:
    """`value` as an array of real numbers. `what` names it in the error."""
    try:
        array = np.asarray(_without_tensors(value))
    except ValueError:
        raise SpecError(f"{what} is not an array: its rows differ in length") from None
    if np.can_cast(array.dtype, np.longdouble):
        return array
    if value is None:
        raise SpecError(f"{what} is None, not an array")
    if hasattr(value, "numpy"):
        raise SpecError(f"{what} is a {type(value).__name__}, not an array; call its `.numpy()`")
    kind = f"an array of {array.dtype}" if array.ndim else f"a {type(value).__name__}"
    raise SpecError(f"{what} is {kind}, not an array of real numbers")


def _without_tensors(value: Any) -> Any:
    if isinstance(value, list | tuple) and value and pytorch.is_tensor(value[0]):
        return [_without_tensors(each) for each in value]
    return pytorch.to_numpy(value) if pytorch.is_tensor(value) else value


def by_field(value: Any, name: str, dtype: DType, role: str) -> Iterator[tuple[str, Any]]:
    """Yield the full name and the value of each field that `value` gives of the tensor `name`.

    A struct is given as a structured array or a dict. Anything else stands for all of its fields.
    """
    if not structs.is_struct(dtype):
        yield name, value
        return
    members = {key: member.base for key, member, _ in structs.members(dtype)}
    if structs.is_struct(getattr(value, "dtype", None)):
        value = {key: value[key] for key, _, _ in structs.members(value.dtype)}
    for key, part in (
        value if isinstance(value, Mapping) else dict.fromkeys(members, value)
    ).items():
        if key not in members:
            hint = suggest(str(key), members)
            raise SpecError(f"`{role}` gives `{key}`, which is not a field of `{name}`{hint}")
        yield from by_field(part, f"{name}.{key}", members[key], role)


def broadcast(array: Array, shape: tuple[int, ...], what: str) -> Array:
    if array.shape == shape:
        return array
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise SpecError(f"{what} has shape {array.shape}, but the tensor has {shape}") from None
