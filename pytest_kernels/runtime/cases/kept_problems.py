"""Keeps the inputs and references of cases, for a process that runs each case many times."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from pytest_kernels.check.problem import Problem
from pytest_kernels.spec.space import Case

P = TypeVar("P", bound=Problem)

_MOST_BYTES = 512 << 20
# An element is held in its own type, in fp64 for the reference, and perhaps with a bound.
_ELEMENT_BYTES = 24


class KeptProblems:
    """Drops those that were least recently used when they take too much memory."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, tuple[list[Problem], int, Case]] = OrderedDict()
        self._bytes = 0

    def get(self, case: Case, what: str, make: Callable[[], Iterable[P]]) -> list[P]:
        # An entry holds its case, so that no other gets that `id`.
        key = id(case), what
        if key not in self._kept:
            made: list[Problem] = list(make())
            shapes = (data.shape for each in made for data in each.tensors.values())
            size = _ELEMENT_BYTES * sum(map(math.prod, shapes))
            self._kept[key] = made, size, case
            self._bytes += size
        self._kept.move_to_end(key)
        problems = self._kept[key][0]
        while self._bytes > _MOST_BYTES:
            self._bytes -= self._kept.popitem(last=False)[1][1]
        return problems  # type: ignore[return-value]
