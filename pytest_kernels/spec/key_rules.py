"""Applies a spec's `key=`: names each case by its key, and rejects instances that cannot work."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pytest_kernels.device.archs import Target
from pytest_kernels.findings import SpecError
from pytest_kernels.spec import dtypes
from pytest_kernels.spec.call_by_name import call, parameters
from pytest_kernels.spec.error_origin import in_keyword
from pytest_kernels.spec.key import KernelKey
from pytest_kernels.spec.labels import Labels, safe, spell

_MOST_THREADS = 1024
# Axes whose value appears in the identifier, each with a function that reads it from the key.
_SHOWN: dict[str, Callable[[KernelKey], object]] = {
    "persistent": lambda key: key.algorithm.persistent,
    "preshuffle": lambda key: key.algorithm.preshuffle,
    "split_k": lambda key: key.signature.split_k,
    "num_d_tensors": lambda key: key.signature.num_d_tensors,
    "sparse": lambda key: key.signature.structured_sparsity,
    "structured_sparsity": lambda key: key.signature.structured_sparsity,
}


@dataclass(frozen=True)
class Keyed:
    key: KernelKey
    # Why the instance cannot work on the target, or None if it can.
    rejection: str | None
    # The identifier as spelt in test ids, and the axes that it replaces there.
    token: str
    shown: frozenset[str]


class Keying:
    """Calls a spec's `key` once for each combination of the axes that it asks for."""

    def __init__(self, function: Callable[..., object], labels: Labels) -> None:
        self._function = function
        self._labels = labels
        with in_keyword("key"):
            self._named = parameters(function)
        self._takes_all = any(each.kind is each.VAR_KEYWORD for each in self._named.values())
        self._made: dict[object, Keyed] = {}

    def reads(self, axis: str) -> bool:
        return self._takes_all or axis in self._named

    def of(self, axes: Mapping[str, Any], target: Target) -> Keyed:
        read = {axis: value for axis, value in axes.items() if self.reads(axis)}
        identity = (self._labels.identity(read), target)
        if identity not in self._made:
            with in_keyword("key"):
                key = call(self._function, {**axes, "target": target}, "key")
                if not isinstance(key, KernelKey):
                    raise SpecError(f"`key` must return a `KernelKey`, not {key!r}")
            shown = frozenset(axis for axis, value in read.items() if _shows(key, axis, value))
            token = safe(key.encode_identifier())
            self._made[identity] = Keyed(key, rejection(key, target), token, shown)
        return self._made[identity]

    def may_show(self, axis: str, value: object, ids: str) -> bool:
        """Whether `ids` may hold a key's identifier that replaces this value of the axis."""
        if not self.reads(axis):
            return False
        if isinstance(value, str):
            return value.lower() == "passthrough" or safe(value).lower() in ids.lower()
        return axis in _SHOWN or (isinstance(value, tuple) and str(spell(value)) in ids)


def _shows(key: KernelKey, axis: str, value: object) -> bool:
    how = key.algorithm
    if isinstance(value, tuple):
        return value in (how.tile_shape, how.wave_shape, how.warp_tile_shape)
    if isinstance(value, str):
        return value.lower() == key.signature.elementwise_op.lower()
    return axis in _SHOWN and value == _SHOWN[axis](key)


def rejection(key: KernelKey, target: Target) -> str | None:
    how = key.algorithm
    if key.gfx_arch != target.arch:
        return f"the key is for {key.gfx_arch}, not {target.arch}"
    sizes = zip("mnk", how.tile_shape, how.wave_shape, how.warp_tile_shape, strict=True)
    for dimension, tile, waves, warp_tile in sizes:
        if tile % (waves * warp_tile):
            return (
                f"the tile's {dimension} of {tile} is not divisible by waves times warp tile, "
                f"{waves} * {warp_tile} = {waves * warp_tile}"
            )
    waves = math.prod(how.wave_shape)
    threads = waves * target.wave_size
    block = how.block_size or threads
    if block < threads or block % target.wave_size:
        return (
            f"block_size is {block}, but it must be a whole number of waves, and "
            f"{waves} waves of {target.wave_size} need at least {threads} threads"
        )
    if block > _MOST_THREADS:
        return f"a block of {block} threads is over the limit of {_MOST_THREADS}"
    if (needed := _least_lds_bytes(key)) > target.lds_bytes:
        return f"its tiles need {needed:,} bytes of LDS, but {target.arch} has {target.lds_bytes:,}"
    return None


def _least_lds_bytes(key: KernelKey) -> int:
    """A lower bound on the LDS use. It omits padding, so no instance that fits is rejected."""
    what, how = key.signature, key.algorithm
    m, n, k = how.tile_shape
    a = m * k * _bits(what.dtype_a) // (2 if what.structured_sparsity else 1)
    # A preshuffled B goes straight to registers.
    b = 0 if how.preshuffle else n * k * _bits(what.dtype_b)
    return (a + b) // 8 * (2 if how.double_buffer else 1)


def _bits(dtype: str) -> int:
    return 4 if dtype == "int4" else 8 * dtypes.numpy_dtype(dtype, fnuz=False).itemsize
