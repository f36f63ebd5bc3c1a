"""The tensors of one case: their shapes, types and initial values."""

from __future__ import annotations

import copy
import functools
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from pytest_kernels.check import pytorch
from pytest_kernels.check.arrays import broadcast, by_field, numeric
from pytest_kernels.check.formats import Array, DType, is_integer
from pytest_kernels.check.input_patterns import generate
from pytest_kernels.device.archs import Target
from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.spec import dtypes, structs
from pytest_kernels.spec.call_by_name import call, signature
from pytest_kernels.spec.op import Dim, In, InOut, Op, Out, Tensor

# The operations that turn NaN, or a division by zero, into an arbitrary integer.
_HIDE_NAN = ("cast", "floor_divide", "remainder", "divmod", "fmod")
# `int` comes first, because the test for an abstract class is slow.
_INTEGERS = (int, Integral)


@dataclass(frozen=True)
class TensorData:
    """One tensor of a case. `values` is None if it starts poisoned.

    `axis_names` and `tile` let `locations.describe` say where wrong elements lie.
    """

    tensor: Tensor
    shape: tuple[int, ...]
    dtype: DType
    pad: int
    axis_names: tuple[str | None, ...]
    tile: tuple[int | None, ...]
    values: Array | None = None

    @property
    def is_output(self) -> bool:
        return isinstance(self.tensor, Out | InOut)

    def fields(self, name: str) -> dict[str, TensorData]:
        """Each field as a tensor of numbers, by its full name, or else this tensor alone."""
        if not structs.is_struct(self.dtype):
            return {name: self}
        return {
            field.name(name): replace(
                self,
                shape=(*self.shape, *field.shape),
                dtype=field.dtype,
                axis_names=(*self.axis_names, *[None] * len(field.shape)),
                tile=(*self.tile, *[None] * len(field.shape)),
                values=None if self.values is None else field.of(self.values),
            )
            for field in structs.fields(self.dtype)
        }


class Tensors:
    """Builds an op's tensors, and hands copies of them to the callables that ask for them.

    `replaced` gives some tensors or fields other values. Those that are derived from them follow.
    """

    def __init__(
        self,
        op: Op,
        axes: Mapping[str, Any],
        target: Target,
        seed: int,
        replaced: Mapping[str, Array] | None = None,
    ) -> None:
        self._replaced = dict(replaced or {})
        # The pattern of each tensor or field that has one.
        self.patterns: dict[str, str] = {}
        # Whether a callable did what C++ leaves undefined, though numpy gives a finite result.
        self.is_undefined = False
        self._scope = {**axes, "target": target}
        self._seed = seed % 2**64
        self._tiling = call(op.tiling, self._scope, "tiling") if op.tiling else None
        self._tensors = op.tensors
        self.data: dict[str, TensorData] = {}
        # The stack of tensors being built, which detects circular dependencies.
        self._making: list[str] = []
        self.data = {name: self._made(name) for name in op.tensors}
        # The same tensors, with each struct replaced by its fields. These hold only numbers.
        self.fields = {
            key: field
            for name, data in self.data.items()
            for key, field in data.fields(name).items()
        }

    def call(self, function: Callable[..., Any], role: str, /, **extra: Any) -> Any:
        """Call `function` with what it names of the axes, tensors, `extra`, `target` and `rng`.

        `extra` can replace a tensor, or one of its fields.
        """
        with np.errstate(all="ignore", invalid="log", divide="log", call=self):
            if role == "reference" and pytorch.is_torchs_own(function):
                inputs = [
                    key for key, each in self._tensors.items() if isinstance(each, In | InOut)
                ]
                return pytorch.call_on_tensors(function, *(self.widened(k, extra) for k in inputs))
            scope = functools.partial(self._scope_of, function, role, extra)
            return pytorch.call_either_way(function, scope, role)

    def piece(self, part: slice) -> Tensors:
        """The same elements of each tensor, as vectors. All must have one shape, and no fields."""
        piece = copy.copy(self)
        piece.data = piece.fields = {
            name: replace(
                data,
                shape=(part.stop - part.start,),
                axis_names=(None,),
                tile=(None,),
                values=None if data.values is None else data.values.reshape(-1)[part],
            )
            for name, data in self.data.items()
        }
        return piece

    def write(self, message: str, /) -> None:
        """Receives numpy's warnings about invalid values and division by zero."""
        self.is_undefined |= any(each in message for each in _HIDE_NAN)

    def is_taken(self, name: str) -> bool:
        return name in self._scope or name in self._tensors

    def _scope_of(
        self, function: Callable[..., Any], role: str, extra: Mapping[str, Any]
    ) -> dict[str, Any]:
        named, _, _, _, takes_rest = signature(function)
        # An `init` gets only the tensors that it names, since the others may not exist yet.
        names = self._tensors.keys()
        wanted = names if takes_rest and not self._making else names & named
        # A check may sort an output in place, and then be called again with tensors.
        scope = {**self._scope, **(copy.deepcopy(extra) if role == "check" else extra)}
        for name in sorted(wanted - extra.keys()):
            if self._made(name).values is not None:
                scope[name] = self.widened(name, extra)
            elif name in named and named[name].default is named[name].empty:
                raise SpecError(f"`{role}` asks for `{name}`, which has no initial values")
        if not takes_rest:
            # These placeholders are never passed. They let an error suggest a tensor's name.
            scope = dict.fromkeys(names - wanted) | scope
        if takes_rest or "rng" in named:
            scope.setdefault("rng", self._rng(role))
        return scope

    def widened(self, name: str, replaced: Mapping[str, Any] | None = None) -> Array:
        """A copy of the initial values of a tensor or a field, as `widen` gives them."""
        values = (self.data.get(name) or self.fields[name]).values
        assert values is not None
        return self.widen(name, values, replaced or {})

    def widen(self, name: str, values: Array, replaced: Mapping[str, Any]) -> Array:
        """A copy in types that a reference can safely compute in, but for `replaced` fields."""
        if not (structs.is_struct(values.dtype) or name in replaced):
            return self._widened_numbers(values)
        parts = {
            key: replaced[key] if key in replaced else self._widened_numbers(part)
            for key, part in structs.split(name, values).items()
        }
        return structs.join(name, values.dtype, values.shape, parts)

    def _widened_numbers(self, values: Array) -> Array:
        if not is_integer(values.dtype):
            with np.errstate(invalid="ignore"):
                return values.astype(np.float64)
        # As in C++, narrow integers are promoted to int, and 32-bit integers wrap. If an output is
        # a 64-bit integer, they are all widened to 64 bits instead.
        wide = np.dtype(np.int32) if values.dtype.itemsize < 4 else values.dtype
        outputs = {
            key: each for key, each in self._tensors.items() if isinstance(each, Out | InOut)
        }
        stored = map(self._dtype, outputs, outputs.values())
        for dtype in (field.dtype for each in stored for field in structs.fields(each)):
            if is_integer(dtype) and dtype.itemsize == 8:
                unsigned = dtype.kind == values.dtype.kind == "u"
                wide = np.dtype(np.uint64 if unsigned else np.int64)
        return values.astype(values.dtype if values.dtype in (np.bool_, np.uint64) else wide)

    def _rng(self, role: str) -> np.random.Generator:
        # Each role has its own stream, so that adding a tensor does not change the others' values.
        return np.random.default_rng([self._seed, zlib.crc32(role.encode())])

    def _made(self, name: str) -> TensorData:
        if name in self._making:
            cycle = " needs ".join(f"`{each}`" for each in (*self._making, name))
            raise SpecError(f"a tensor cannot depend on itself: {cycle}")
        if name not in self.data:
            self._making.append(name)
            self.data[name] = self._filled(name, self._lay_out(name, self._tensors[name]))
            self._making.pop()
        return self.data[name]

    def _lay_out(self, name: str, tensor: Tensor) -> TensorData:
        tiling = self._tiling
        if not isinstance(tensor, Tensor):
            raise SpecError(f"tensor `{name}` must be an In, Out, InOut or Scratch, not {tensor!r}")
        role = f"a dimension of `{name}`"
        dims = [dim for each in tensor.dims if (dim := self._resolve(each, name)) is not None]
        shape = tuple(self._size(dim, role) for dim in dims)
        pad = self._size(self._resolve(tensor.pad, name), f"the `pad` of `{name}`")
        names = tuple(dim if isinstance(dim, str) else None for dim in dims)
        tile = self._tile(len(dims)) if tiling is None else [tiling.get(n or "") for n in names]
        return TensorData(tensor, shape, self._dtype(name, tensor), pad, names, tuple(tile))

    def _resolve(self, dim: Dim, name: str) -> Any:
        return self.call(dim, f"{name}.shape") if callable(dim) else dim

    def _size(self, dim: object, role: str) -> int:
        if isinstance(dim, str) and dim not in self._scope:
            hint = "; to compute a size, use a callable"
            if dim.isidentifier():
                hint = suggest(dim, self._scope)
            raise SpecError(f"{role} is `{dim}`, which is not an axis{hint}")
        size = self._scope[dim] if isinstance(dim, str) else dim
        if not isinstance(size, _INTEGERS) or int(size) < 0:
            hint = ""
            if isinstance(size, tuple | set | np.ndarray):
                hint = (
                    "; pass each dimension as its own argument, "
                    "and use a list or a range to give an axis several values"
                )
            raise SpecError(f"{role} must be an integer, 0 or more, not {size!r}{hint}")
        return int(size)

    def _tile(self, ndim: int) -> list[int | None]:
        """Guess the tile's extents from the axis `tile` or `block`, for an op without `tiling`."""
        tile = self._scope.get("tile", self._scope.get("block") if ndim == 1 else None)
        if isinstance(tile, int):
            return [tile] * ndim
        # A tuple is not used for a vector, because it is unknown which of its numbers applies.
        extents = list(tile[:ndim]) if isinstance(tile, tuple) and ndim > 1 else []
        usable = len(extents) == ndim and all(isinstance(each, int) for each in extents)
        return extents if usable else [None] * ndim

    def _dtype(self, name: str, tensor: Tensor) -> DType:
        dtype = tensor.dtype
        if callable(dtype) and not isinstance(dtype, type):
            dtype = call(dtype, self._scope, f"{name}.dtype")
        if isinstance(dtype, str) and dtype in self._scope:
            dtype = self._scope[dtype]
        elif isinstance(dtype, str) and dtypes.is_dtype_axis(dtype):
            if dtype != "dtype":
                hint = suggest(dtype, self._scope)
                raise SpecError(f"the dtype of `{name}` is `{dtype}`, which is not an axis{hint}")
            dtype = "fp32"
        if isinstance(dtype, np.dtype) and structs.is_struct(dtype):
            _check_struct(name, dtype)
            return dtype
        return dtypes.numpy_dtype(dtypes.canonical(dtype), self._scope["target"].fnuz)

    def _filled(self, name: str, data: TensorData) -> TensorData:
        role = f"{name}.init"
        init: Any = data.tensor.init
        if callable(init):
            init = self.call(init, role, shape=self._scope.get("shape", data.shape))
        elif init is None and isinstance(data.tensor, In | InOut):
            init = "random"
        if init is None and not isinstance(data.tensor, In | InOut):
            return data
        if not structs.is_struct(data.dtype):
            values = self._values(name, init, data)
            values.flags.writeable = False
            return replace(data, values=values)
        given = dict(by_field(init, name, data.dtype, "init"))
        values, fields = np.zeros(data.shape, data.dtype), data.fields(name)
        for key, view in structs.split(name, values).items():
            view[...] = self._values(key, given.get(key, "random"), fields[key])
        return replace(data, values=values)

    def _values(self, name: str, init: Any, data: TensorData) -> Array:
        init = self._replaced.pop(name, init)
        if isinstance(init, str):
            self.patterns[name] = init.strip().lower()
            return generate(init, self._rng(f"{name}.init"), data.shape, data.dtype)
        what = f"the `init` of `{name}`"
        with np.errstate(all="ignore"):
            return broadcast(numeric(init, what), data.shape, what).astype(data.dtype, "C")


def _check_struct(name: str, dtype: DType) -> None:
    if not structs.fields(dtype):
        raise SpecError(f"the dtype of `{name}` has no fields that hold numbers")
    for field in structs.fields(dtype):
        try:
            dtypes.canonical(field.dtype)
        except SpecError as error:
            raise SpecError(f"in the field `{field.name(name)}`, {error}") from None
