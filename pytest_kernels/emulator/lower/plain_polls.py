"""Finds the plain loads of machine code that must be polls, and makes them atomic.

The core allows for any plain load being a flag's, but only in its slow passes. These are the common
cases, which are then as quick as in the IR.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_kernels.emulator.lower import memory
from pytest_kernels.emulator.lower.access_roles import Role
from pytest_kernels.emulator.lower.analysis import Sources, operations
from pytest_kernels.emulator.lower.code import Code, Reg, WaveOp
from pytest_kernels.emulator.lower.loops import LoopBody

_LOADS = ("load_flat", "load_lds")
_COPIES = ("branch", "select32", "select64", "move", "pair", "low", "high")
_NOT_IN_A_SPIN = ("barrier", "store_flat", "store_lds")
_SWAP = memory.OPERATIONS.index("cmpxchg")


def mark(code: Code, sources: Sources, loops: Sequence[LoopBody]) -> None:
    spins = (load for loop in loops for load in _spins(loop, sources))
    for scope, loads in ((memory.BLOCK, spins), (memory.AGENT, _first_guesses(code, sources))):
        for load in loads:
            load.imms[memory.SCOPE] = max(load.imms[memory.SCOPE], scope)
            load.imms[memory.ROLES] |= Role.POLL


def _spins(loop: LoopBody, sources: Sources) -> Iterator[WaveOp]:
    """A loop that stores nothing has no other reason to read one address again."""
    if any(op.name in _NOT_IN_A_SPIN for op in loop.ops):
        return
    makers = {reg: op for op in loop.ops if op.name not in _COPIES for reg in op.outs}

    def changes(address: set[Reg]) -> bool:
        made = address & makers.keys()
        return any(not makers[reg].removable for reg in made) or any(
            sources.reach(operand, [reg]) for reg in made for operand in makers[reg].ins
        )

    for op in loop.ops:
        decides = op.name in _LOADS and not loop.deciding.isdisjoint(op.outs)
        if decides and not changes(sources.of_address(op)):
            yield op


def _first_guesses(code: Code, sources: Sources) -> Iterator[WaveOp]:
    """The loads that start a compare-and-swap loop, in which a stale value only costs a retry."""
    expected = {
        swap: sources.of(swap.ins[2 + len(swap.outs) :])
        for swap in operations(code)
        if swap.name.startswith("atomic") and swap.imms[memory.OPERATION] == _SWAP
    }
    retried = {
        reg for swap, regs in expected.items() if not regs.isdisjoint(swap.outs) for reg in regs
    }
    # The first attempt may be made before the loop, which then starts from its result.
    for swap, regs in expected.items():
        if not retried.isdisjoint(swap.outs):
            loads = [*filter(None, (code.made_by(reg, *_LOADS) for reg in regs))]
            if _is_rounded_down(code, sources, swap.ins[0]):
                for op in (swap, *loads):
                    op.imms[memory.ROLES] |= Role.WIDENED
            yield from loads


def _is_rounded_down(code: Code, sources: Sources, address: Reg) -> bool:
    """The compiler makes an atomic of 1 or 2 bytes from a swap of the word around it."""
    masks = filter(None, (code.made_by(reg, "and32") for reg in sources.of([address])))
    return any(code.literal(~3) in mask.ins for mask in masks)
