"""Reads the keywords that a spec and `gpu.kernel` share: `allow`, `flags` and `defines`."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping

from pytest_kernels.findings import SpecError, Waiver, read_waiver
from pytest_kernels.spec.cpp import to_cpp


def read_waivers(allow: object) -> dict[Waiver, str]:
    """Map each waiver in `allow` to its reason."""
    if not isinstance(allow, Mapping):
        raise SpecError('`allow` must map findings to reasons, as in {"race": "why"}')
    return {_waiver(str(key), reason): reason for key, reason in allow.items()}


def read_flags(flags: object) -> tuple[str, ...]:
    """Read a list of flags, or split a string as a shell would."""
    if isinstance(flags, str):
        try:
            return tuple(shlex.split(flags))
        except ValueError as error:
            raise SpecError(f"`flags` cannot be split into arguments: {error}") from None
    if isinstance(flags, list | tuple) and all(isinstance(f, str | os.PathLike) for f in flags):
        return tuple(map(os.fspath, flags))
    raise SpecError('`flags` must be a list of strings, as in ["-I", "../common"]')


def read_defines(defines: object) -> dict[str, str]:
    """Write each macro's value as C++. None becomes 1, as with a bare `-D`."""
    if not (isinstance(defines, Mapping) and all(isinstance(name, str) for name in defines)):
        raise SpecError('`defines` must map macros to values, as in {"BLOCK": "{block}"}')
    return {name: "1" if value is None else to_cpp(value) for name, value in defines.items()}


def _waiver(key: str, reason: object) -> Waiver:
    waiver = read_waiver(key, "`allow`")
    if not (isinstance(reason, str) and reason.strip()):
        raise SpecError(f"`allow` must give the reason for `{key}`")
    return waiver
