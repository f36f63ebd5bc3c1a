"""Instructions that write back or invalidate a cache, which is what remains of a fence."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.isa.syntax import Instruction
from pytest_kernels.emulator.lower import memory

_WRITE = re.compile(r"(global|buffer|flat)_(store|atomic)")


def _reaches_write(instructions: Iterable[Instruction]) -> bool:
    """Whether a write to memory comes before any wait for `vmcnt`."""
    for each in instructions:
        if _WRITE.match(each.mnemonic):
            return True
        if each.mnemonic == "s_waitcnt" and "vmcnt" in each.line.text:
            break
    return False


def _is_overtaken(step: Step) -> bool:
    """Whether the write after a write-back may finish while the one before it is in flight.

    LLVM omits the wait after a write-back if no store is in flight, so that alone is no fault.
    """
    block = step.context.graph.blocks[step.registers.values.block].instructions
    at = block.index(step.instruction)
    return _reaches_write(block[at:]) and _reaches_write(block[at::-1])


@lowers("buffer_(inv|wbl2)")
def _with_scope(step: Step, name: str) -> None:
    """Before gfx940 there are no scope bits, and `buffer_wbl2` is for the whole system."""
    step.modifiers.clear()
    if name == "wbl2" and _is_overtaken(step):
        return
    if "sc1" in step.instruction.line.text or not step.context.architecture.has_scope_bits:
        memory.fence(step.code, memory.AGENT, acquires=name == "inv", releases=name == "wbl2")


@lowers("buffer_(?:wbinvl1(?:_vol)?|invl2)|s_dcache_inv(?:_vol)?")
def _invalidate(step: Step) -> None:
    memory.fence(step.code, memory.AGENT, acquires=True, releases=False)


@lowers("s_dcache_(?:wb(?:_vol)?|discard(?:_x2)?)|s_atc_probe(?:_buffer)?")
def _no_effect(step: Step) -> None:
    """Scalar stores reach memory at once."""
    step.setting("offset")
