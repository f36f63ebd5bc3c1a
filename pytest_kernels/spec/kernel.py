"""`Kernel`, the spec that users write: one kernel, what it computes, and its cases."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from pytest_kernels.device.launch import Launch
from pytest_kernels.spec.key import KernelKey
from pytest_kernels.spec.op import Op, Tolerances

Tier = Mapping[str, Any] | Sequence[Mapping[str, Any]]
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
T = TypeVar("T", bound=type)

# The name of the module global that lists the specs created while the module was imported.
MADE = "__kernels__"


@dataclass(frozen=True)
class Origin:
    """The module-level statement that created a spec, directly or through a helper."""

    path: Path
    line: int


def defer_errors(cls: T) -> T:
    """Record where each spec is created, and save bad arguments for `define` to report.

    Raising here would stop the import, and so fail the file's other specs too.
    """
    initialize = vars(cls)["__init__"]
    known = {each.name for each in fields(cls) if each.init}

    @functools.wraps(initialize)
    def __init__(self: Any, *positional: object, **keywords: object) -> None:
        initialize(self, **{name: keywords[name] for name in keywords.keys() & known})
        frame = sys._getframe(1)
        while frame.f_code.co_name != "<module>" and frame.f_back:
            frame = frame.f_back
        path = Path(frame.f_globals.get("__file__", frame.f_code.co_filename)).absolute()
        vars(self).update(
            origin=Origin(path, frame.f_lineno),
            unknown=tuple(name for name in keywords if name not in known),
            positional=bool(positional),
        )
        frame.f_globals.setdefault(MADE, []).append(self)

    setattr(cls, "__init__", __init__)  # noqa: B010
    return cls


@defer_errors
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Kernel:
    """A spec. Assign it to a variable in a `*_kernelspec.py` file to get one test per case."""

    op: Op | None = None
    source: Paths | Callable[..., Paths | bytes] | None = None
    entry: str | Mapping[str, str] | None = None
    host: str | Mapping[str, str] | None = None
    args: str | Callable[..., Any] | None = None
    launch: Launch | Callable[..., Launch] | None = None
    run: Callable[..., object] | None = None
    smoke: Tier | None = None
    extended: Tier | None = None
    explore: Tier | None = None
    examples: Tier | None = None
    where: Callable[..., object] | None = None
    key: Callable[..., KernelKey] | None = None
    flags: str | Sequence[str] = ()
    defines: Mapping[str, object] = field(default_factory=dict)
    ctypes: Mapping[Any, str] = field(default_factory=dict)
    archs: str | Sequence[str] | None = None
    supported: str | Sequence[str] = ()
    unsupported: Mapping[str, str] = field(default_factory=dict)
    allow: Mapping[str, str] = field(default_factory=dict)
    tolerance: Tolerances | None = None
    budget: Mapping[str, float | Callable[..., float | None] | None] | None = None
    marks: Any = ()

    origin: Origin = field(init=False)
    unknown: tuple[str, ...] = field(init=False)
    positional: bool = field(init=False)

    def __repr__(self) -> str:
        return f"<Kernel at {self.origin.path.name}:{self.origin.line}>"
