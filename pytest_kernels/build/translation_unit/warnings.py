"""Assigns the compiler's warnings about uninitialised variables to instances."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from pytest_kernels.build.translation_unit.errors import TracedDiagnostic
from pytest_kernels.cxx.mangling import demangle

_FLAG = re.compile(r" \[-W(sometimes-)?uninitialized\]$")


def select(traced: Iterable[TracedDiagnostic]) -> list[TracedDiagnostic]:
    return [item for item in traced if _FLAG.search(item.diagnostic.text)]


def may_be_shared(warning: TracedDiagnostic) -> bool:
    """Whether the warning is in a helper template, which clang reports only for its first user."""
    return warning.entry is not None and len(warning.templates) > 1


def of_instance(
    warnings: Sequence[TracedDiagnostic], entries: Iterable[int], linkage_name: str
) -> list[tuple[str, int, str]]:
    """Returns the file, line and message of each warning that concerns one kernel.

    `entries` are the numbers of the entries that name this kernel.
    """
    numbers = set(entries)
    return [
        _use(warning)
        for warning in warnings
        if warning.entry in numbers
        or (warning.entry is None and not _of_other_instantiation(warning, linkage_name))
    ]


def _use(warning: TracedDiagnostic) -> tuple[str, int, str]:
    item = warning.diagnostic
    message = _FLAG.sub("", item.text)
    use = next((note for note in item.notes if "uninitialized use occurs" in note.text), item)
    if use.line != item.line:
        message += f" ({PurePath(item.file).name}:{item.line})"
    return use.file, use.line, message


def _of_other_instantiation(warning: TracedDiagnostic, linkage_name: str) -> bool:
    """Whether the warning is about this kernel's template, but with other template arguments."""
    if not warning.templates:
        return False
    kernel = _comparable(demangle(linkage_name))
    base = kernel.partition("<")[0] + "<"
    instantiations = [name for name in map(_comparable, warning.templates) if name.startswith(base)]
    return bool(instantiations) and not any(
        kernel.startswith(f"{name}(") for name in instantiations
    )


def _comparable(name: str) -> str:
    """Normalises a name, since clang and the demangler spell template arguments differently."""
    for pattern, replacement in (
        (r"\(anonymous namespace\)::", ""),
        (r"\b(\d+)[uUlL]+\b", r"\1"),
        (r"(?<=[<,]) ?\([\w: ]+\)(?=-?\d)", ""),
        (r"\b(\w+(?: \w+)?) const\b", r"const \1"),
        (r"\s", ""),
    ):
        name = re.sub(pattern, replacement, name)
    return name
