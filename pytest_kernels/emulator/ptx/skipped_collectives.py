"""Finds the stores that a lane can reach by skipping a collective that may name it.

A collective waits for a named lane only until that lane exits, which allows for an early return.
But in `if (lane < 16) v = __shfl_sync(~0, v, 0); y[lane] = v;` the lanes have not returned, and the
mask is wrong. Lanes that leave a loop early are let off, because a return looks the same in PTX.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from pytest_kernels.emulator.lower.flow import Loop
from pytest_kernels.emulator.lower.function import FunctionBuilder
from pytest_kernels.emulator.lower.tables import Position
from pytest_kernels.emulator.ptx.blocks import Block
from pytest_kernels.emulator.ptx.syntax import Instruction

COLLECTIVES = ("shfl", "vote", "match", "redux", "elect")
Positions = tuple[Position, ...]


def _is_collective(instruction: Instruction) -> bool:
    is_syncwarp = instruction.opcode == "bar" and "warp" in instruction.modifiers
    return is_syncwarp or instruction.opcode in COLLECTIVES


def _is_store(instruction: Instruction) -> bool:
    is_private = any(each.startswith(("param", "local")) for each in instruction.modifiers)
    return instruction.opcode in ("st", "atom", "red") and not is_private


def _order_in_source(positions: Positions) -> list[tuple[int, int]]:
    return [(at.line, at.column) for at in reversed(positions)]


def _bypassed(
    builder: FunctionBuilder, calls: Mapping[str, set[Positions]]
) -> Iterator[tuple[str, set[Positions]]]:
    """For each block, the collectives that lie on some but not all forward paths to it."""
    on_some: dict[str, set[Positions]] = defaultdict(set)
    on_all: dict[str, set[Positions]] = {}
    for label in (node for node in builder.order if isinstance(node, str)):
        some, every = on_some.pop(label, set()), on_all.pop(label, set())
        yield label, some - every
        for successor in builder.graph[label]:
            if builder.numbers[successor] > builder.numbers[label]:
                passed = every | calls[label]
                on_some[successor] |= some | calls[label]
                on_all[successor] = on_all.get(successor, passed) & passed


def find(builder: FunctionBuilder, blocks: Mapping[str, Block]) -> dict[int, list[Positions]]:
    """The collectives that can be skipped on the way to each store, by the store's `id`."""
    calls = {
        label: {each.positions for each in block.instructions if _is_collective(each)}
        for label, block in blocks.items()
    }
    loops: dict[Positions, list[Loop]] = defaultdict(list)
    for loop in builder.loops.values():
        for call in set().union(*(calls[label] for label in loop.blocks)):
            loops[call].append(loop)
    found = {}
    for label, bypassed in _bypassed(builder, calls):
        skipped = [call for call in bypassed if all(label in loop.blocks for loop in loops[call])]
        for store in filter(_is_store, blocks[label].instructions if skipped else ()):
            order = _order_in_source(store.positions)
            found[id(store)] = [call for call in skipped if _order_in_source(call) < order]
    return found
