"""Floating-point arithmetic."""

from __future__ import annotations

from pytest_kernels.emulator.lower import floats, types
from pytest_kernels.emulator.ptx.step import Step, lowers

FLOATS = {"f32": types.FLOAT, "f64": types.DOUBLE}


def is_float(step: Step) -> bool:
    return not FLOATS.keys().isdisjoint(step.modifiers)


def binary(step: Step) -> None:
    # Without a rounding modifier, ptxas may fuse a product into a sum.
    may_fuse, type_ = not step.take("rn"), step.need(*FLOATS)
    name, operands = f"f{step.instruction.opcode}", (step.get(1, type_), step.get(2, type_))
    step.set(0, floats.binary(step.code, name, FLOATS[type_], *operands, may_fuse), type_)


@lowers("fma", pure=True)
def _fuse(step: Step) -> None:
    step.need("rn")
    type_ = step.need(*FLOATS)
    operands = (step.get(index, type_) for index in (1, 2, 3))
    step.set(0, floats.apply(step.code, "fma", FLOATS[type_], *operands), type_)
