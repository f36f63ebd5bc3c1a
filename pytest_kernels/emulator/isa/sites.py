"""Gives each instruction the site that a finding cites."""

from __future__ import annotations

from pytest_kernels.emulator.isa.context import Context
from pytest_kernels.emulator.isa.syntax import Instruction


class Sites:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._by_place: dict[int, int] = {}
        self._last = 0

    def of(self, instruction: Instruction) -> int:
        """An instruction that the compiler gave no line takes that of the one before it."""
        place = instruction.line.place
        if place not in self._by_place:
            self._by_place[place] = self._context.site_of(self._context.positions(place))
        self._last = self._by_place[place] or self._last
        return self._last
