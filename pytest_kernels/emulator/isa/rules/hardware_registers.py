"""`s_getreg_b32` and `s_setreg_b32`."""

from __future__ import annotations

from pytest_kernels.emulator.isa.mode import MODE, Field
from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.lower.code import ZERO
from pytest_kernels.emulator.program import LDS_APERTURE, PRIVATE_APERTURE

# It holds the top 16 bits of the two apertures.
_SH_MEM_BASES = 15
# These bits of MODE turn on traps, register indexing, or the skipping of vector instructions.
_UNMODELLED = 0xFF7FFC00


@lowers("s_getreg_b32")
def _get(step: Step) -> None:
    field = Field.of(step.instruction)
    value = step.mode.read(field)
    if field.register == _SH_MEM_BASES:
        value = ((LDS_APERTURE & 0xFFFF0000 | PRIVATE_APERTURE >> 16) & field.mask) >> field.offset
    if value is None:
        raise step.unsupported()
    step.set(0, step.code.literal(value))


@lowers("s_setreg_(?:imm32_)?b32")
def _set(step: Step) -> None:
    """isa/mode.py has already followed the new value."""
    code, field = step.code, Field.of(step.instruction)
    if field.register != MODE:
        raise step.unsupported()
    if unmodelled := (field.mask & _UNMODELLED) >> field.offset:
        is_set = code.op("ne32", code.op("and32", step.get(1), code.literal(unmodelled)), ZERO)
        step.fail("not-emulated", "a bit of MODE that does not control floats", is_set)


@lowers("v_clrexcp")
def _clear_exceptions(step: Step) -> None:
    """No exception is recorded."""
