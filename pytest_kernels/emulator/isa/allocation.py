"""Finds registers that an instruction names, but that the kernel descriptor does not allocate.

The assembler accepts them. The hardware drops a write to one, and reads another in its place.
"""

from __future__ import annotations

from pytest_kernels.emulator.isa.step import Step
from pytest_kernels.emulator.isa.syntax import AGPRS, FLAT_SCRATCH, VGPRS, register_name


def check(step: Step) -> None:
    descriptor = step.context.descriptor
    for last in (each.registers[-1] for each in step.operands if each.registers):
        if last >= AGPRS:
            first, count, directive = AGPRS, descriptor.agprs, "next_free_vgpr"
        elif last >= VGPRS:
            is_shared = step.context.architecture.cdna >= 2
            directive = (
                "next_free_vgpr` and `.amdhsa_accum_offset" if is_shared else "next_free_vgpr"
            )
            first, count = VGPRS, descriptor.vgprs
        else:
            first, count, directive = 0, descriptor.allocated_sgprs, "next_free_sgpr"
        if last - first >= count and not FLAT_SCRATCH <= last < VGPRS:
            step.fail(
                "out-of-bounds",
                f"register `{register_name(last)}`\nthe kernel descriptor allocates {count} of "
                f"that kind; raise `.amdhsa_{directive}`",
            )
