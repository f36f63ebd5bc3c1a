"""Spells axis values in test ids and marks, briefly and identically on every machine."""

from __future__ import annotations

import enum
import functools
import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

_LONGEST = 32
_UNSAFE = re.compile(r"[^\w.+-]+", re.ASCII)


def spell(value: object) -> str | None:
    """A short spelling of the value, or None if it has none that is the same in every process."""
    if type(value) is int:
        return str(value)
    if (text := _text(value, spell)) is None:
        return None
    word = safe(text)
    if len(word) > _LONGEST:
        return f"{word[: _LONGEST - 8]}.{hashlib.sha256(ascii(text).encode()).hexdigest()[:7]}"
    return word or None


def unabridged(value: object) -> str | None:
    """The whole text of a value that `spell` shortens, or None if it does not shorten it."""
    text = _whole(value)
    return text if text and len(text) > _LONGEST and len(safe(text)) > _LONGEST else None


def _whole(value: object) -> str | None:
    return _text(value, _whole)


def _text(value: object, spell_part: Callable[[object], str | None]) -> str | None:
    if type(value) is str:
        return value
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, tuple | list):
        parts = [spell_part(part) for part in value]
        return None if None in parts else "x".join(map(str, parts))
    if value is None or isinstance(value, str | int | float | np.number | np.bool_):
        return str(value)
    name = getattr(value, "__name__", "")
    return name if isinstance(name, str) and name.isidentifier() else None


@functools.lru_cache(maxsize=1024)
def safe(text: str) -> str:
    return _UNSAFE.sub("_", text)


class Labels:
    """Spells the cases of one spec. A case's id does not depend on which cases are selected."""

    def __init__(self, grids: Sequence[Mapping[str, Sequence[Any]]]) -> None:
        self._order = list({axis: None for grid in grids for axis in grid})
        # Axes that some grids omit keep their name in ids, so that `dict(a="x")` and `dict(b="x")`
        # get different ids.
        self._partial = {axis for axis in self._order if any(axis not in grid for grid in grids)}
        self._labels: dict[str, dict[object, str]] = {}
        self._taken: dict[str, set[str]] = {}
        self.add(grids)

    def add(self, grids: Sequence[Mapping[str, Sequence[Any]]]) -> None:
        for grid in grids:
            for axis, values in grid.items():
                for value in () if isinstance(values, range) else values:
                    self.label(axis, value)

    def label(self, axis: str, value: object) -> str:
        """Spell a value uniquely in its axis, using its position if its spelling is not enough."""
        if type(value) is int:
            return str(value)
        labels = self._labels.setdefault(axis, {})
        key = _identity(value)
        if key not in labels:
            taken = self._taken.setdefault(axis, set())
            label = spell(value) or str(len(labels))
            while label in taken:
                label = f"{label}_{len(labels)}"
            labels[key] = label
            taken.add(label)
        return labels[key]

    def token(self, axis: str, value: object) -> str:
        """The value's part of a test id. Numbers get the axis name; most words and shapes don't."""
        label = self.label(axis, value)
        is_shape = isinstance(value, tuple) and len(value) > 1 and label[0].isdigit()
        is_word = label[0].isalpha() and not isinstance(value, bool | float | None)
        if (is_shape or is_word) and axis not in self._partial:
            return label
        joined = label[0].isalpha() or axis[-1].isdigit()
        return f"{safe(axis)}{'_' if joined else ''}{label}"

    def ordered(self, axes: Iterable[str]) -> list[str]:
        """Sort `axes`: first the spec's, in the order that it lists them, then the suite's."""
        rest = dict.fromkeys(axes)
        first = [axis for axis in self._order if axis in rest]
        return first + [axis for axis in rest if axis not in first]

    def id(self, axes: Mapping[str, Any], key: str = "", shown: Collection[str] = ()) -> str:
        """A case's id. `key` replaces the axes in `shown`, or comes first if there are none."""
        order = self.ordered(axes)
        tokens = [self.token(axis, axes[axis]) for axis in order if axis not in shown]
        if key:
            tokens.insert(next((at for at, axis in enumerate(order) if axis in shown), 0), key)
        return "-".join(tokens)

    def identity(self, axes: Mapping[str, Any]) -> frozenset[object]:
        return frozenset([(axis, _identity(value)) for axis, value in axes.items()])


class _Same:
    """Wraps an unhashable value so that it is hashed and compared by identity."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


def _identity(value: object) -> object:
    """A hashable key under which 1, 1.0 and True differ, 0.0 and -0.0 differ, and NaN is NaN."""
    if type(value) in (int, str):
        return value
    if isinstance(value, tuple | list):
        return type(value), *map(_identity, value)
    if isinstance(value, float | np.number):
        return type(value), repr(value)
    try:
        hash(value)
    except TypeError:
        return _Same(value)
    return type(value), value
