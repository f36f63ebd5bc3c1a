"""Creates the pytest marks of specs and cases."""

from __future__ import annotations

import functools
from typing import Any

import pytest

from pytest_kernels.plugin.names import TIERS, Abbreviation
from pytest_kernels.spec import dtypes
from pytest_kernels.spec.error_origin import keyword_error
from pytest_kernels.spec.labels import Labels, spell, unabridged
from pytest_kernels.spec.space import Case


class _Integer(int):
    """An axis value that matches both `kernel(block=256)` and `kernel(block='256')` in `-m`."""

    def __eq__(self, other: object) -> bool:
        return str(int(self)) == other if isinstance(other, str) else int(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__


class _Spelling(str):
    """An axis value that `-m` matches by text or by value: `'True'` or `True`, `'2.0'` or `2`."""

    value: object

    def __eq__(self, other: object) -> bool:
        return str(self) == other if isinstance(other, str) else self.value == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


_integer = functools.lru_cache(maxsize=4096)(_Integer)


def mark_value(labels: Labels, axis: str, value: object) -> object:
    """Returns the value to store in the `kernel` mark, which equals the value's text in ids.

    Numbers, True, False and None also equal themselves, so `-m` can give them unquoted.
    """
    if value is None or isinstance(value, bool | float):
        spelling = _Spelling(labels.label(axis, value))
        spelling.value = value
        return spelling
    if type(value) is int:
        return _integer(value)
    label, whole = labels.label(axis, value), unabridged(value)
    return Abbreviation(label, whole) if whole else label


class Marks:
    """Creates marks, and registers them with pytest so that the user does not have to."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._named = {name: getattr(pytest.mark, name) for name in (*TIERS, "kernel")}
        for name in dtypes.NAMES:
            self.named(name, f"kernel cases in {name}")

    def named(self, name: str, description: str = "kernel cases") -> pytest.MarkDecorator:
        if name not in self._named:
            self._config.addinivalue_line("markers", f"{name}: {description}")
            self._named[name] = getattr(pytest.mark, name)
        mark: pytest.MarkDecorator = self._named[name]
        return mark

    def of_spec(self, written: Any, op: str | None) -> list[pytest.MarkDecorator]:
        several = isinstance(written, list | tuple | set | frozenset)
        marks = [*(written if several else [written] if written else []), *([op] if op else [])]
        return [self._spec_mark(mark) for mark in marks]

    def of_case(self, case: Case, labels: Labels) -> list[pytest.MarkDecorator]:
        axes, listed = case.axes, case.listed
        values = {
            axis: mark_value(labels, axis, value)
            for axis, value in axes.items()
            if axis in listed or spell(value) is not None
        }
        # Use the listed dtypes, so that a default fp32 accumulator does not mark a case `fp32`.
        names = [axes[axis] for axis in listed if dtypes.is_dtype_axis(axis)] or [axes.get("dtype")]
        return [
            self._named[case.tier],
            *(self._named[name] for name in dict.fromkeys(names) if name is not None),
            self._named["kernel"].with_args(**values),
        ]

    def _spec_mark(self, mark: object) -> pytest.MarkDecorator:
        name = mark.name if isinstance(mark, pytest.MarkDecorator) else mark
        if not (isinstance(name, str) and name.replace("-", "_").isidentifier() and name[0] != "_"):
            raise keyword_error("marks", f"`marks` takes names and pytest marks, not {mark!r}")
        if name in TIERS:
            raise keyword_error(
                "marks",
                f"`marks` cannot contain the tier `{name}`; a case belongs to the tier that"
                " lists it",
            )
        if name in ("parametrize", "usefixtures"):
            raise keyword_error(
                "marks", f"`marks` contains `{name}`, which a spec's cases would ignore"
            )
        return mark if isinstance(mark, pytest.MarkDecorator) else self.named(name)
