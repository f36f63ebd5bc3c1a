"""Turns the emulator's states of a buffer's bytes into what a test learns about its elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_kernels.backends.protocol import Contents
from pytest_kernels.emulator.machine import native
from pytest_kernels.emulator.machine.messages import FindingMessage
from pytest_kernels.findings import KernelFault
from pytest_kernels.spec import structs


def contents_of(values: NDArray[Any], states: NDArray[np.uint8] | None) -> Contents:
    """`states` has a last axis for an element's bytes. It may be None if all are defined."""
    if states is None or _are_defined(states):
        return Contents(values)
    flaws = (native.UNWRITTEN, native.UNDEFINED)
    masks = [np.asarray(((states == f) & _data_bytes(values.dtype)).any(-1)) for f in flaws]
    return Contents(values, *(mask if mask.any() else None for mask in masks))


def _are_defined(states: NDArray[np.uint8]) -> bool:
    # A comparison would need an array as large as the buffer.
    return bool(states.min(initial=native.DEFINED) == states.max(initial=native.DEFINED))


def explained(message: FindingMessage, name: str, index: tuple[int, ...]) -> KernelFault:
    fault = message.error(f"`{name}`[{', '.join(map(str, index))}]")
    assert isinstance(fault, KernelFault)
    return fault


def _data_bytes(dtype: np.dtype[Any]) -> NDArray[np.bool_]:
    """A mask of an element's bytes, without struct padding, which a kernel need not write."""
    if dtype.subdtype:
        return np.tile(_data_bytes(dtype.base), math.prod(dtype.shape))
    held = np.full(dtype.itemsize, not dtype.fields)
    for _, member, offset in structs.members(dtype):
        held[offset : offset + member.itemsize] |= _data_bytes(member)
    return held
