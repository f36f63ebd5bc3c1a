"""Values for `__constant__` and `__device__` variables."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pytest_kernels.device.archs import Target
from pytest_kernels.device.instance import Symbol
from pytest_kernels.findings import SpecError
from pytest_kernels.runtime.buffer import Buffer
from pytest_kernels.runtime.elements import check_elements, check_storable
from pytest_kernels.runtime.scalars import as_number, encode_number


def read_symbols(symbols: object) -> dict[str, object]:
    """Validates a `symbols=` argument, and replaces each buffer with a copy of its elements."""
    if not (isinstance(symbols, Mapping) and all(isinstance(name, str) for name in symbols)):
        raise SpecError('`symbols` must map names to values, as in {"d_mask": mask}')
    return {
        name: value.numpy() if isinstance(value, Buffer) else value
        for name, value in symbols.items()
    }


def encode_symbol(name: str, value: object, symbol: Symbol, target: Target) -> bytes:
    """Encodes a value for a symbol. A value shorter than the symbol sets only its first bytes."""
    try:
        data = _encode(value, symbol.element, target)
        if len(data) > symbol.size:
            raise SpecError(f"got {len(data)} bytes")
    except SpecError as error:
        held = f" of {symbol.element}" if symbol.element else ""
        raise SpecError(f"the symbol `{name}` holds {symbol.size} bytes{held}: {error}") from None
    return data


def _encode(value: object, element: str | None, target: Target) -> bytes:
    if element and (number := as_number(value)) is not None:
        return encode_number(number, element, target)
    if element and isinstance(value, tuple | list):
        return b"".join(_encode(each, element, target) for each in value)
    if isinstance(value, np.ndarray | np.generic):
        check_storable(value.dtype)
        if element:
            check_elements(value.dtype, element, target)
        return value.tobytes()
    if isinstance(value, bytes):
        return value
    raise SpecError(f"got a {type(value).__name__}; pass a numpy array or record")
