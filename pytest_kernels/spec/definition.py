"""Validates a `Kernel`'s keywords and normalizes them into a `Definition`."""

from __future__ import annotations

import dataclasses
import fnmatch
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeGuard

from pytest_kernels.cxx.find import is_machine_code
from pytest_kernels.device import archs
from pytest_kernels.device.launch import Launch
from pytest_kernels.findings import SpecError, Waiver, suggest
from pytest_kernels.spec.call_by_name import parameters
from pytest_kernels.spec.cpp import read_ctypes
from pytest_kernels.spec.error_origin import in_keyword, keyword_error
from pytest_kernels.spec.features import Support, check_declared, check_names, lacking, read_support
from pytest_kernels.spec.kernel import Kernel
from pytest_kernels.spec.keywords import read_defines, read_flags, read_waivers
from pytest_kernels.spec.metrics import check_budget
from pytest_kernels.spec.op import InOut, Op, Out, Tensor, Tolerance, validate_tolerances
from pytest_kernels.spec.program import Program

# The name under which `run` receives the kernel when `entry` is a single string, and the function
# when `host` is.
SOLE_ENTRY, SOLE_HOST = "kernel", "host"

_KEYWORDS = [field.name for field in dataclasses.fields(Kernel) if field.init]
_LAZY = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
# Any well-formed name is accepted, because a GPU may be newer than the table of architectures.
_ANY_ARCH = re.compile(r"(gfx|sm_)[0-9][0-9a-f*?\[\]!-]*")
# The types that each keyword accepts, and their description for error messages.
KEYWORD_TYPES: dict[str, tuple[Any, str]] = {
    "op": (Op, "an `Op`, such as `ops.relu`"),
    "source": (str | os.PathLike | list | tuple, "a path, or a list of paths"),
    "entry": (str | Mapping, "a string that names a kernel"),
    "host": (str | Mapping, "a string that names a host function"),
    "args": ((str, Callable), 'a string such as "x, y, n", or a callable'),
    "launch": ((Launch, Callable), "a callable that returns a `Launch`"),
    "run": (Callable, "a callable"),
    "where": (Callable, "a callable"),
    "key": (Callable, "a callable that returns a `KernelKey`"),
    "ctypes": (Mapping, 'a dict such as {"bf16": "my_bf16"}'),
    "archs": (str | list | tuple, 'a list such as ["gfx9*"]'),
    "tolerance": (Tolerance | Mapping, "a `Tolerance`, or a dict of them by output"),
    "budget": (Mapping, "a dict such as dict(spills=0)"),
}
_SOURCE_OR_GENERATOR = (
    (KEYWORD_TYPES["source"][0], Callable),
    "a path, a list of paths, or a callable",
)


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    kernel: Kernel
    op: Op
    folder: Path
    # The template of each entry, keyed by the name under which `run` receives the kernel.
    entries: Mapping[str, str]
    # The same for each host function.
    hosts: Mapping[str, str]
    # The names in `args` if it is a string; otherwise empty.
    arguments: tuple[str, ...]
    # The names that `args` or `run` mention.
    used: frozenset[str]
    takes_rng: bool
    flags: tuple[str, ...]
    defines: Mapping[str, str]
    ctypes: Mapping[str, str]
    archs: tuple[str, ...] | None
    # For each feature that is off, the reason given for skipping its cases.
    lacking: Mapping[str, str]
    waivers: Mapping[Waiver, str]

    @property
    def takes_stream(self) -> bool:
        """Whether `args` or `run` receive the test's stream, unless the name is the spec's own."""
        return "stream" in self.used and bool(self.hosts or self.kernel.run)

    def supports(self, arch: str) -> bool:
        return matches_arch(self.archs, arch)


def matches_arch(patterns: Sequence[str] | None, arch: str) -> bool:
    return patterns is None or any(fnmatch.fnmatchcase(arch, each) for each in patterns)


def wrong_arch(name: str, patterns: Sequence[str] | None, arch: str) -> str | None:
    """The reason to skip the spec's cases on `arch`, if there is one."""
    if matches_arch(patterns, arch):
        return None
    return f"`{name}` is for {', '.join(patterns or ())}, not {arch}"


def define(name: str, kernel: Kernel, inherited: Callable[[Op], Support]) -> Definition:
    """Validate a `Kernel`, and raise `SpecError` for the first keyword that is wrong.

    `inherited` returns the feature overrides from the `conftest.py` files above the spec.
    """
    _check_keywords(kernel)
    op = kernel.op
    assert op is not None
    _check_op(op)
    support = read_support(kernel.supported or (), kernel.unsupported or {})
    check_names(support, op)
    with in_keyword("tolerance"):
        _check_tolerance(kernel.tolerance or {}, op)
    with in_keyword("budget"):
        check_budget(kernel.budget or {})
    with in_keyword("flags"):
        flags = read_flags(kernel.flags or ())
    with in_keyword("defines"):
        defines = read_defines(kernel.defines or {})
    with in_keyword("ctypes"):
        ctypes = read_ctypes(kernel.ctypes or {})
    with in_keyword("allow"):
        waivers = read_waivers(kernel.allow or {})
    folder = kernel.origin.path.parent
    arguments = _argument_names(kernel.args)
    is_amds = isinstance(kernel.source, str | os.PathLike) and is_machine_code(Path(kernel.source))
    return Definition(
        name=name,
        kernel=kernel,
        op=op,
        folder=folder,
        entries=_entries(kernel, "entry"),
        hosts=_entries(kernel, "host"),
        arguments=arguments,
        used=frozenset([*arguments, *names_in([kernel.args, kernel.run])]),
        takes_rng=_takes_rng([kernel.args, kernel.launch, kernel.run]),
        flags=flags,
        defines=defines,
        ctypes=ctypes,
        archs=arch_patterns(kernel.archs) or (("gfx*",) if is_amds else None),
        lacking=lacking(op, {**inherited(op), **support}),
        waivers=waivers,
    )


def names_in(values: Iterable[object]) -> set[str]:
    """The parameter names of the callables among `values`."""
    return {name for value in values if takes_names(value) for name in parameters(value)}


def takes_names(value: Any) -> TypeGuard[Callable[..., object]]:
    try:
        return callable(value) and not isinstance(value, type) and parameters(value) is not None
    except (TypeError, SpecError):
        return False


def takes_everything(values: Iterable[object]) -> bool:
    """Whether a callable among `values` has `**keywords`."""
    return any(
        each.kind is each.VAR_KEYWORD
        for value in filter(takes_names, values)
        for each in parameters(value).values()
    )


def _takes_rng(values: Sequence[object]) -> bool:
    return "rng" in names_in(values) or takes_everything(values)


def check_spelling(spec: Kernel | Program, keywords: Sequence[str], example: str) -> None:
    kind = example.partition("(")[0]
    if spec.positional:
        raise keyword_error("", f"`{kind}` takes keywords only, as in `{example}`")
    for name in spec.unknown:
        raise keyword_error(name, f"`{kind}` has no keyword `{name}`{suggest(name, keywords)}")


def check_types(spec: Kernel | Program, accepted: Mapping[str, tuple[Any, str]]) -> None:
    for name, (types, description) in accepted.items():
        value = getattr(spec, name)
        if value is not None and not isinstance(value, types):
            raise keyword_error(name, f"`{name}` must be {description}, not {value!r}")


def _check_keywords(kernel: Kernel) -> None:
    check_spelling(kernel, _KEYWORDS, "Kernel(op=…, source=…)")
    has_host = kernel.host is not None
    for name in ("entry", "launch") if has_host and not kernel.run else ():
        if getattr(kernel, name) is not None:
            raise keyword_error(
                name, f"`host` replaces `{name}`, since the function makes its own launches"
            )
    needed = ("op", "source", *(("args",) if has_host else ("entry", "args", "launch")))
    for name in ("op",) if kernel.run else needed:
        if getattr(kernel, name) is None:
            raise keyword_error(name, f"`Kernel` needs `{name}=`: {KEYWORD_TYPES[name][1]}")
    for name in ("args", "launch") if kernel.run else ():
        if getattr(kernel, name) is not None:
            raise keyword_error("run", f"`run` replaces `{name}`, so give only one of them")
    check_types(kernel, {**KEYWORD_TYPES, "source": _SOURCE_OR_GENERATOR})
    if any(is_lazy(kernel.run) for is_lazy in _LAZY):
        raise keyword_error(
            "run", "`run` must be a plain function; with `yield` or `async`, its body never runs"
        )


def _check_op(op: Op) -> None:
    tensors: object = op.tensors
    if not (isinstance(tensors, Mapping) and all(isinstance(t, Tensor) for t in tensors.values())):
        raise keyword_error(
            "op", '`tensors` must map names to tensors, as in {"x": In("n"), "y": Out("n")}'
        )
    if op.check is not None and not callable(op.check):
        raise keyword_error("op", "`check` must be a callable")
    if not (callable(op.reference) or (op.reference is None and op.check)):
        hint = ", unless the op has a `check`" if op.reference is None else ""
        raise keyword_error("op", f"`reference` must be a callable{hint}")
    with in_keyword("op"):
        check_declared(op.features)


def _check_tolerance(written: object, op: Op) -> None:
    outputs = {name for name, each in op.tensors.items() if isinstance(each, Out | InOut)}
    keys = written if isinstance(written, Mapping) else ()
    # A struct's fields may depend on the case, so their names are checked when it runs.
    fields = {key for key in keys if str(key).partition(".")[0] in outputs}
    validate_tolerances(written, outputs | fields)


def _entries(kernel: Kernel, keyword: str) -> Mapping[str, str]:
    """Reads `entry` or `host`."""
    entry = getattr(kernel, keyword)
    if entry is None:
        return {}
    is_host = keyword == "host"
    if kernel.source is None:
        article = "a" if is_host else "an"
        raise keyword_error("source", f"`Kernel` needs `source=` when it has {article} `{keyword}`")
    if not (kernel.run or isinstance(entry, str)):
        several = "call several functions" if is_host else "launch several kernels"
        raise keyword_error(keyword, f"`{keyword}` must be a string; only `run` can {several}")
    sole = SOLE_HOST if is_host else SOLE_ENTRY
    entries: Mapping[str, str] = {sole: entry} if isinstance(entry, str) else entry
    for name, template in entries.items():
        if not isinstance(template, str) or (is_host and not template.strip()):
            noun = "function" if is_host else "kernel"
            raise keyword_error(
                keyword, f"each {noun} in `{keyword}` must be a string, not {template!r}"
            )
        if kernel.run and not (name in names_in([kernel.run]) or takes_everything([kernel.run])):
            raise keyword_error(
                keyword, f"`{keyword}` is unused, because `run` has no parameter `{name}`"
            )
        if is_host and name in _entries(kernel, "entry"):
            raise keyword_error(keyword, f"`entry` and `host` both give `run` a `{name}`")
    return entries


def _argument_names(args: object) -> tuple[str, ...]:
    names = tuple(re.findall(r"[^\s,]+", args)) if isinstance(args, str) else ()
    for name in names:
        if not name.isidentifier():
            raise keyword_error(
                "args",
                f"`args` contains `{name}`, which is not a name; "
                "to compute an argument, make `args` a callable",
            )
    return names


def arch_patterns(written: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """Read `archs`, which is spelt like `--kernel-arch`.

    A pattern that can never match is an error, because it would silently skip every case.
    """
    if written is None:
        return None
    text = written if isinstance(written, str) else " ".join(map(str, written))
    patterns = tuple(word.partition(":")[0] for word in text.lower().replace(",", " ").split())
    if not patterns:
        raise keyword_error("archs", "`archs` is empty, so every case would be skipped")
    for pattern in patterns:
        if not (_ANY_ARCH.fullmatch(pattern) or fnmatch.filter(archs.NAMES, pattern)):
            hint = suggest(pattern, [*archs.NAMES, "gfx9*", "gfx10*", "gfx11*", "gfx12*", "sm_*"])
            raise keyword_error(
                "archs", f"`archs` contains `{pattern}`, which matches no architecture{hint}"
            )
    return patterns
