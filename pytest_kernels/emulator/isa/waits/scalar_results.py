"""Finds which words of a scalar load must be up to date."""

from __future__ import annotations

import re
from collections.abc import Mapping

from pytest_kernels.emulator.isa.blocks import Graph, label
from pytest_kernels.emulator.isa.waits.uses import Use

_COMPARES = re.compile(r"[sv]_(bit)?cmp")


def needed_words(graph: Graph, uses: Mapping[int, Use], block: str, load: Use) -> list[bool]:
    """A compiler may widen a load by words that nothing reads, and a poll may read an old value."""
    needed = []
    for register in load.instruction.operands[0].registers:
        readers, repeats = _readers(graph, uses, block, load, register)
        is_poll = (
            repeats and "glc" in load.instruction.line.text and all(map(_COMPARES.match, readers))
        )
        needed.append(bool(readers) and not is_poll)
    return needed


def _readers(
    graph: Graph, uses: Mapping[int, Use], block: str, load: Use, register: int
) -> tuple[set[str], bool]:
    """The mnemonics that may read the loaded register, and whether the load may replace it."""
    readers, repeats, seen = set[str](), False, set[int]()
    waiting = [(block, graph.blocks[block].instructions.index(load.instruction) + 1)]
    while waiting:
        name, start = waiting.pop()
        for instruction in graph.blocks[name].instructions[start:]:
            use = uses[instruction.address]
            if register in use.reads or register in instruction.indexed:
                readers.add(instruction.mnemonic)
            if register in use.writes and not instruction.indexed:
                repeats |= use is load
                break
        else:
            waiting += [(label(to), 0) for to in graph.blocks[name].successors if to not in seen]
            seen.update(graph.blocks[name].successors)
    return readers, repeats
