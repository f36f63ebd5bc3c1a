"""Gives each instruction the site that a finding cites."""

from __future__ import annotations

import bisect
from collections import defaultdict

from pytest_kernels.cxx.mangling import base_name
from pytest_kernels.emulator.isa.blocks import CALLS
from pytest_kernels.emulator.isa.context import Context
from pytest_kernels.emulator.isa.syntax import Instruction


class Sites:
    """An instruction that has no line of the user's takes that of its nearest neighbour.

    If its whole function has none, as in a library, it takes the lines that call the function. The
    last resort is its offset and its text.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        disassembly = context.disassembly
        kernels = {entry.address: name for name, entry in disassembly.kernels.items()}
        self._names = {0: ".text", **disassembly.functions, **kernels}
        self._starts = sorted(self._names)
        self._by_place: dict[int, int] = {}
        self._by_callers: dict[int, int] = {}
        # For each function: its instructions that have a site, in order, and those that call it.
        self._cited: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._calls: dict[int, list[Instruction]] = defaultdict(list)
        for each in sorted(context.graph.instructions(), key=lambda each: each.address):
            if site := self._own(each):
                self._cited[self._function(each)].append((each.address, site))
        for block in context.graph.blocks.values():
            for last in block.instructions[-1:]:
                # A return has edges to functions too, but a tail call has only the one.
                if last.mnemonic in CALLS or len(block.successors) == 1:
                    for callee in self._names.keys() & block.successors:
                        self._calls[callee].append(last)

    def of(self, instruction: Instruction) -> int:
        if site := self._near(instruction):
            return site
        function = self._function(instruction)
        if function not in self._by_callers:
            self._by_callers[function] = self._of_callers(function)
        offset = f"{base_name(self._names[function])}+{instruction.address - function:#x}"
        return self._by_callers[function] or self._context.site_in_code(
            offset, instruction.line.text
        )

    def _function(self, instruction: Instruction) -> int:
        return self._starts[bisect.bisect_right(self._starts, instruction.address) - 1]

    def _own(self, instruction: Instruction) -> int:
        place = instruction.line.place
        if place not in self._by_place:
            self._by_place[place] = self._context.site_of(self._context.positions(place))
        return self._by_place[place]

    def _near(self, instruction: Instruction) -> int:
        if site := self._own(instruction):
            return site
        cited = self._cited[self._function(instruction)]
        return cited[max(bisect.bisect(cited, (instruction.address,)) - 1, 0)][1] if cited else 0

    def _of_callers(self, function: int) -> int:
        sites, functions = dict[int, None](), [function]
        for callee in functions:
            for call in self._calls[callee]:
                if site := self._near(call):
                    sites[site] = None
                elif self._function(call) not in functions:
                    functions.append(self._function(call))
        if len(sites) < 2:
            return next(iter(sites), 0)
        # A wave has no call stack here, so every line that may be the caller is cited.
        callers = sorted({self._context.program.sites[site][0] for site in sites})
        return self._context.site_in_code(base_name(self._names[function]), "", callers)
