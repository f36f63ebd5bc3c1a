"""Writes axis values as C++, and fills in the templates in `entry`, `defines` and `flags`."""

from __future__ import annotations

import enum
import functools
import math
import re
import string
from collections.abc import Mapping
from typing import Any

import numpy as np

from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.spec import dtypes

# Matches a template's field, such as `tile`, `tile[0]` or `target.wave_size`.
_FIELD = r"[^\W\d]\w*(?:\[\d+\]|\.\w+)*"
_FORMATTER = string.Formatter()


def to_cpp(value: object) -> str:
    if isinstance(value, enum.Enum):
        return to_cpp(value.value)
    if isinstance(value, np.generic):
        return to_cpp(value.item())
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, tuple | list):
        return ", ".join(map(to_cpp, value))
    if isinstance(value, float) and not math.isfinite(value):
        return {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}[str(value)]
    if isinstance(value, str | int | float):
        return str(value)
    if value is None:
        return "nullptr"
    raise SpecError(f"a {type(value).__name__} cannot be written in C++")


def read_ctypes(written: Mapping[Any, str]) -> dict[str, str]:
    """The C++ type of each dtype, with a spec's overrides."""
    if not all(isinstance(ctype, str) for ctype in written.values()):
        raise SpecError('`ctypes` must map dtypes to C++ types, as in {"bf16": "my_bf16"}')
    overrides = {dtypes.canonical(dtype): ctype for dtype, ctype in written.items()}
    return {name: dtypes.ctype(name) for name in dtypes.NAMES} | overrides


def fields(template: str) -> set[str]:
    return {_root(field) for _, field, _ in _pieces(template) if field}


def fill(template: str, scope: Mapping[str, Any], ctypes: Mapping[str, str], role: str) -> str:
    return "".join(
        [
            text + (_field(field, form, scope, ctypes, role) if field else "")
            for text, field, form in _pieces(template)
        ]
    )


@functools.lru_cache(maxsize=4096)
def _pieces(template: str) -> tuple[tuple[str, str | None, str | None], ...]:
    """Split a template into (text, field, format) as `str.format` does.

    If C++ braces make it an invalid format string, only fields such as `{axis}` are special.
    """
    try:
        pieces = tuple(piece[:3] for piece in _FORMATTER.parse(template))
        if all(field is None or re.fullmatch(_FIELD, field) for _, field, _ in pieces):
            return pieces
    except ValueError:
        pass
    parts = [*re.split(rf"\{{({_FIELD})\}}", template), None]
    return tuple(
        (text or "", field, "") for text, field in zip(parts[::2], parts[1::2], strict=True)
    )


def _root(field: str) -> str:
    return re.split(r"[.\[]", field)[0]


def _field(
    field: str, form: str | None, scope: Mapping[str, Any], ctypes: Mapping[str, str], role: str
) -> str:
    name = field if field in scope else _root(field)
    if name not in scope:
        raise SpecError(f"`{role}` names `{name}`, which is not an axis{suggest(name, scope)}")
    if dtypes.is_dtype_axis(field) and scope[name] in ctypes:
        return ctypes[scope[name]]
    try:
        value = scope[name] if name == field else _FORMATTER.get_field(field, (), scope)[0]
        return format(value, form) if form else to_cpp(value)
    except (LookupError, AttributeError, TypeError, ValueError, SpecError) as error:
        raise SpecError(
            f"`{role}` cannot fill in `{{{field}}}` when `{name}` is {scope[name]!r}: {error}"
        ) from None
