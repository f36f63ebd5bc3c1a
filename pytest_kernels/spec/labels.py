"""How axis values are spelt in ids and marks: briefly, and alike on every machine."""

from __future__ import annotations

import enum
import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

_LONGEST = 32
_UNSAFE = re.compile(r"[^\w.+-]+", re.ASCII)


def spell(value: object) -> str | None:
    """None where the value has no spelling that lasts from one process to the next."""
    if type(value) is int:
        return str(value)
    if isinstance(value, enum.Enum):
        text = value.name
    elif isinstance(value, tuple | list):
        parts = [spell(part) for part in value]
        if None in parts:
            return None
        text = "x".join(map(str, parts))
    elif value is None or isinstance(value, str | int | float | np.number | np.bool_):
        text = str(value)
    else:
        text = getattr(value, "__name__", "")
        if not (isinstance(text, str) and text.isidentifier()):
            return None
    word = safe(text)
    if len(word) > _LONGEST:
        return f"{word[: _LONGEST - 8]}.{hashlib.sha256(ascii(text).encode()).hexdigest()[:7]}"
    return word or None


def safe(text: str) -> str:
    return _UNSAFE.sub("_", text)


class Labels:
    """Spells the cases of one spec. A case's id does not depend on which cases are selected."""

    def __init__(self, grids: Sequence[Mapping[str, Sequence[Any]]]) -> None:
        self._order = list({axis: None for grid in grids for axis in grid})
        # A bare word would not tell `dict(a="x")` from `dict(b="x")`.
        self._partial = {axis for axis in self._order if any(axis not in grid for grid in grids)}
        self._labels: dict[str, dict[object, str]] = {}
        self._taken: dict[str, set[str]] = {}
        for grid in grids:
            for axis, values in grid.items():
                for value in () if isinstance(values, range) else values:
                    self.label(axis, value)

    def label(self, axis: str, value: object) -> str:
        """A value with no spelling, or with that of another value, is told by its position."""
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
        """The value's part of an id. Words and shapes speak for themselves; numbers do not."""
        label = self.label(axis, value)
        is_shape = isinstance(value, tuple) and len(value) > 1 and label[0].isdigit()
        is_word = label[0].isalpha() and not isinstance(value, bool | float | None)
        if (is_shape or is_word) and axis not in self._partial:
            return label
        joined = label[0].isalpha() or axis[-1].isdigit()
        return f"{safe(axis)}{'_' if joined else ''}{label}"

    def ordered(self, axes: Iterable[str]) -> list[str]:
        """The spec's axes as it lists them, then the suite's."""
        rest = dict.fromkeys(axes)
        first = [axis for axis in self._order if axis in rest]
        return first + [axis for axis in rest if axis not in first]

    def id(self, axes: Mapping[str, Any], key: str = "", shown: Collection[str] = ()) -> str:
        """`key` takes the place of the first axis of `shown`, or else leads; the others go."""
        order = self.ordered(axes)
        tokens = [self.token(axis, axes[axis]) for axis in order if axis not in shown]
        if key:
            tokens.insert(next((at for at, axis in enumerate(order) if axis in shown), 0), key)
        return "-".join(tokens)

    def identity(self, axes: Mapping[str, Any]) -> frozenset[object]:
        return frozenset([(axis, _identity(value)) for axis, value in axes.items()])


class _Same:
    """Holds an unhashable value, and equals only a holder of that very object."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


def _identity(value: object) -> object:
    """A key that, unlike `==`, tells 1 from 1.0 and True, and 0.0 from -0.0, and NaN from none."""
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
