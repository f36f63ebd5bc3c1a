"""Instructions that write back or invalidate a cache, which is what remains of a fence."""

from __future__ import annotations

from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.lower import memory


@lowers("buffer_(inv|wbl2)")
def _with_scope(step: Step, name: str) -> None:
    """Before gfx940 there are no scope bits, and `buffer_wbl2` is for the whole system."""
    step.modifiers.clear()
    if "sc1" in step.instruction.line.text or not step.context.architecture.has_scope_bits:
        memory.fence(step.code, memory.AGENT, acquires=name == "inv", releases=name == "wbl2")


@lowers("buffer_(?:wbinvl1(?:_vol)?|invl2)|s_dcache_inv(?:_vol)?")
def _invalidate(step: Step) -> None:
    memory.fence(step.code, memory.AGENT, acquires=True, releases=False)


@lowers("s_dcache_(?:wb(?:_vol)?|discard(?:_x2)?)|s_atc_probe(?:_buffer)?")
def _no_effect(step: Step) -> None:
    """Scalar stores reach memory at once."""
    step.setting("offset")
