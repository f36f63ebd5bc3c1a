"""Checking arguments against a kernel's C++ signature, and packing them."""

from __future__ import annotations

import difflib
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_kernels.backends.protocol import Layout
from pytest_kernels.device.archs import Target
from pytest_kernels.device.instance import CPointer, CScalar, CStruct, CType, CUntyped, Instance
from pytest_kernels.device.program import HostFunction
from pytest_kernels.findings import SpecError
from pytest_kernels.runtime.buffer import Buffer, Storage, locate
from pytest_kernels.runtime.elements import STORED_AS, check_elements, check_storable, dtype_name
from pytest_kernels.runtime.host_arguments import HostArray, HostMemory, Pointer, Stream
from pytest_kernels.runtime.scalars import as_number, decode_float, encode_number
from pytest_kernels.runtime.struct_layout import check_layout
from pytest_kernels.spec import structs

_POINTER_BYTES = struct.calcsize("<Q")
_VOID_POINTER = CPointer(None, const=False, spelling="void*")
_PYTHON_NUMBERS = {bool, int, float}
_NUMBER_BYTES = (1, 2, 4, 8)


@dataclass(frozen=True)
class Binding:
    """A pointer for the parameter `name`, to be written `at` bytes into the argument block."""

    at: int
    name: str
    storage: Storage
    offset: int


class Packer:
    """Builds a launch's argument block, and lists the pointers that must be written into it."""

    def __init__(self, size: int, target: Target, is_for_host: bool = False) -> None:
        self.block = bytearray(size)
        self.bindings: list[Binding] = []
        # Each numpy array gets one read-only copy on the device, however often it is passed.
        self.inputs: dict[object, Storage] = {}
        # Each float argument as it was given, and as rounded to its parameter's type.
        self.floats: list[tuple[float, float]] = []
        # Only a host function takes these. Each comes with its place in the block.
        self.host_arrays: list[tuple[int, str, HostArray]] = []
        self.streams: list[int] = []
        self.pointers: list[tuple[int, Pointer]] = []
        self._target, self._is_for_host = target, is_for_host

    def put(self, value: object, ctype: CType, at: int, name: str) -> None:
        if isinstance(ctype, CPointer):
            self._pointer(value, ctype, at, name)
        elif isinstance(ctype, CScalar):
            number = as_number(value)
            if number is None:
                raise SpecError(f"got {_kind(value)} where a number is expected")
            data = encode_number(number, ctype.dtype, self._target)
            self._write(at, data)
            if isinstance(value, float):
                self.floats.append((value, decode_float(data, ctype.dtype, self._target)))
        elif isinstance(ctype, CUntyped) and (implied := _implied_type(value, ctype.size)):
            self.put(value, implied, at, name)
        elif _is_raw(value, ctype):
            self._raw(value, ctype.size, at)
        else:
            self._struct(value, ctype, at, name)

    def _write(self, at: int, data: bytes) -> None:
        self.block[at : at + len(data)] = data

    def _pointer(self, value: object, ctype: CPointer, at: int, name: str) -> None:
        if value is None:
            return
        if isinstance(value, HostArray | Stream | Pointer) and not self._is_for_host:
            raise SpecError(f"got {_kind(value)}, which only a host function can take")
        if isinstance(value, Pointer):
            self.pointers.append((at, value))
            self._write(at, struct.pack("<Q", value.address))
            return
        if isinstance(value, Stream) and (ctype.is_stream or ctype.spelling == "void*"):
            self.streams.append(at)
            return
        if ctype.is_stream:
            raise SpecError(f"got {_kind(value)} where `stream`, `gpu.stream` or None is expected")
        if isinstance(value, str) and self._is_for_host and ctype.spelling == "const char*":
            value = HostArray(np.frombuffer(value.encode() + b"\0", np.uint8))
        if not isinstance(value, Buffer | np.ndarray | HostArray):
            raise SpecError(f"got {_kind(value)} where a buffer, a numpy array or None is expected")
        is_struct = structs.is_struct(value.dtype)
        if is_struct and ctype.struct:
            check_layout(value.dtype, ctype.struct, self._target)
        elif ctype.pointee and not (is_struct and ctype.pointee == "uint8"):
            check_elements(value.dtype, ctype.pointee, self._target)
        if isinstance(value, HostArray):
            self.host_arrays.append((at, name, value))
            return
        storage, offset = locate(value) if isinstance(value, Buffer) else (self._input(value), 0)
        if isinstance(storage.memory, HostMemory):
            raise SpecError("got a buffer that `gpu.host` has put in host memory")
        self.bindings.append(Binding(at, name, storage, offset))

    def _input(self, array: NDArray[Any]) -> Storage:
        check_storable(array.dtype)
        if not array.flags.c_contiguous:
            raise SpecError("got an array that is not contiguous; pass `np.ascontiguousarray(…)`")
        key = (array.ctypes.data, array.nbytes)
        if key not in self.inputs:
            layout = Layout("", array.shape, array.dtype, read_only=True)
            self.inputs[key] = Storage(layout, np.asarray(array))
        return self.inputs[key]

    def _raw(self, value: Any, size: int, at: int) -> None:
        data = value if isinstance(value, bytes) else value.tobytes()
        if len(data) != size:
            raise SpecError(f"got {len(data)} bytes for a struct of {size} bytes")
        self._write(at, data)

    def _struct(self, value: object, ctype: CStruct, at: int, name: str) -> None:
        if not (isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim)):
            raise SpecError(f"got {_kind(value)} where a tuple of the struct's members is expected")
        members = _natural_members(value, ctype.size) if ctype.members is None else ctype.members
        if len(value) != len(members):
            raise SpecError(f"got {len(value)} values for a struct of {len(members)} members")
        for position, (each, (offset, member)) in enumerate(zip(value, members, strict=True)):
            try:
                self.put(each, member, at + offset, f"{name}[{position}]")
            except SpecError as error:
                raise SpecError(f"in member {position}, {error}") from None


def pack(instance: Instance | HostFunction, values: Sequence[object], target: Target) -> Packer:
    entry, parameters = instance.request.entry, instance.parameters
    if len(values) == 1 and isinstance(values[0], Mapping):
        values = _in_order(values[0], entry, [each.name for each in parameters])
    if len(values) != len(parameters):
        signature = ", ".join(f"{each.spelling} {each.name}".strip() for each in parameters)
        noun = "argument" if len(parameters) == 1 else "arguments"
        raise SpecError(
            f"`{entry}` takes {len(parameters)} {noun} ({signature}), but got {len(values)}"
        )
    size = max((each.offset + each.type.size for each in parameters), default=0)
    packer = Packer(size, target, isinstance(instance, HostFunction))
    for position, (value, each) in enumerate(zip(values, parameters, strict=True), 1):
        try:
            packer.put(value, each.type, each.offset, each.name or f"argument {position}")
        except SpecError as error:
            declared = f"{each.spelling} {each.name}".strip()
            raise SpecError(f"argument {position} of `{entry}` is `{declared}`: {error}") from None
    return packer


def _in_order(given: Mapping[str, object], entry: str, names: Sequence[str]) -> list[object]:
    """Spare names are ignored, so that one dict serves a family. A misspelt one is also missing."""
    if len(set(names)) < len(names):
        raise SpecError(f"two parameters of `{entry}` share a name, so pass its arguments in order")
    if missing := [name for name in names if name not in given]:
        listed = ", ".join(f"`{name}`" for name in missing)
        spare = [str(name) for name in given if name not in names]
        like = difflib.get_close_matches(missing[0], spare, 1)
        hint = f"; is `{like[0]}` misspelt?" if like else ""
        raise SpecError(f"the dict of arguments lacks {listed}, which `{entry}` takes{hint}")
    return [given[name] for name in names]


def _implied_type(value: object, size: int) -> CType | None:
    """The type that a value takes as a parameter of which only the size is known."""
    if size == _POINTER_BYTES and (value is None or isinstance(value, Buffer)):
        return _VOID_POINTER
    if type(value) in _PYTHON_NUMBERS:
        return _number_type(value, size)
    if isinstance(value, tuple | list) and {*map(type, value)} <= _PYTHON_NUMBERS:
        each, rest = divmod(size, len(value) or 1)
        if rest or not value or each not in _NUMBER_BYTES:
            raise SpecError(f"got {len(value)} numbers, which cannot share {size} bytes equally")
        return CStruct(tuple((n * each, _number_type(x, each)) for n, x in enumerate(value)), size)
    return None


def _number_type(value: Any, size: int) -> CScalar:
    kind = "fp" if isinstance(value, float) else "int" if value < 0 else "uint"
    if size not in _NUMBER_BYTES or (kind, size) == ("fp", 1):
        raise SpecError(f"got {value!r}; pass {size} bytes, or a tuple of numpy numbers")
    return CScalar(f"{kind}{8 * size}", size)


def _is_raw(value: object, ctype: CStruct) -> bool:
    """Whether the value can be copied as the struct's bytes, as a record or an fp16 number can."""
    if isinstance(value, np.generic | np.ndarray):
        wraps = value.ndim == 0 and dtype_name(value.dtype) in STORED_AS
        opaque = ctype.members is None or value.dtype.names is not None
        return not value.dtype.hasobject and (wraps or opaque)
    return isinstance(value, bytes)


def _natural_members(values: Any, size: int) -> tuple[tuple[int, CType], ...]:
    """Lays out typed values by C's rules, for a struct whose members the compiler cannot report."""
    ctype, _ = _natural_struct(values)
    if ctype.size != size:
        raise SpecError(f"got {ctype.size} bytes for a struct of {size} bytes")
    return ctype.members or ()


def _natural_struct(values: Any) -> tuple[CStruct, int]:
    members, end, widest = [], 0, 1
    for value in values:
        ctype, alignment = _natural_type(value)
        end += -end % alignment
        members.append((end, ctype))
        end, widest = end + ctype.size, max(widest, alignment)
    return CStruct(tuple(members), max(end + -end % widest, 1)), widest


def _natural_type(value: object) -> tuple[CType, int]:
    """The C type that matches a value, and its alignment."""
    if isinstance(value, tuple | list):
        return _natural_struct(value)
    if value is None or isinstance(value, Buffer | np.ndarray | HostArray | Stream | Pointer):
        return _VOID_POINTER, _POINTER_BYTES
    if isinstance(value, np.generic) and (name := dtype_name(value.dtype)):
        return CScalar(name, value.itemsize), value.itemsize
    raise SpecError(
        f"got {_kind(value)} for a struct whose members' types are unknown;"
        " give each number its type, as in `np.int32(7)`"
    )


def _kind(value: object) -> str:
    if isinstance(value, Buffer):
        return "a buffer"
    if isinstance(value, np.ndarray):
        return "an array"
    if isinstance(value, HostArray):
        return "host memory"
    return (
        repr(value)
        if value is None or as_number(value) is not None
        else f"a {type(value).__name__}"
    )
