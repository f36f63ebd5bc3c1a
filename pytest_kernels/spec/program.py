"""`Program`, the spec of a whole program: its sources or its executable, and its cases."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_kernels.spec.kernel import Origin, Tier, defer_errors


@defer_errors
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Program:
    """A spec. Each GoogleTest case of the program is one test, and so is any other program."""

    source: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None
    executable: str | os.PathLike[str] | None = None
    flags: str | Sequence[str] = ()
    defines: Mapping[str, object] = field(default_factory=dict)
    libraries: str | Sequence[str] = ()
    args: str | Sequence[object] = ()
    smoke: Tier | None = None
    extended: Tier | None = None
    where: Callable[..., object] | None = None
    ctypes: Mapping[Any, str] = field(default_factory=dict)
    archs: str | Sequence[str] | None = None
    allow: Mapping[str, str] = field(default_factory=dict)
    budget: Mapping[str, float | Callable[..., float | None] | None] | None = None
    timeout: float | None = None
    marks: Any = ()

    origin: Origin = field(init=False)
    unknown: tuple[str, ...] = field(init=False)
    positional: bool = field(init=False)

    def __repr__(self) -> str:
        return f"<Program at {self.origin.path.name}:{self.origin.line}>"
