"""How many waves a SIMD can hold, given a kernel's registers and LDS."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_kernels.device.archs import KIB, Target
from pytest_kernels.device.launch import cdiv

# Of a compute unit, an RDNA workgroup processor or an NVIDIA multiprocessor.
_SIMDS = 4


@dataclass(frozen=True)
class _ComputeUnit:
    # Of one SIMD: its waves, and the registers that it has for each lane.
    waves: int
    vgprs: int
    granule: int
    # The most blocks, of more than one wave each.
    blocks: int
    # In blocks of the largest size.
    lds_shares: int = 1
    # The most SGPRs with which 10, 9 and 8 waves fit.
    sgpr_steps: tuple[int, ...] = ()
    # Shared memory that the system takes for each block.
    reserved: int = 0


_GFX9_SGPRS = (80, 88, 100)
_UNITS = {
    "gfx900 gfx906 gfx908": _ComputeUnit(10, 256, 4, 16, sgpr_steps=_GFX9_SGPRS),
    "gfx90a gfx940 gfx941 gfx942 gfx950": _ComputeUnit(8, 512, 8, 16, sgpr_steps=_GFX9_SGPRS),
    "gfx1010": _ComputeUnit(20, 1024, 8, 32, lds_shares=2),
    "gfx1030 gfx1031 gfx1032 gfx1102 gfx1103 gfx1150": _ComputeUnit(16, 1024, 16, 32, lds_shares=2),
    "gfx1100 gfx1101 gfx1151 gfx1200 gfx1201": _ComputeUnit(16, 1536, 24, 32, lds_shares=2),
    "sm_75": _ComputeUnit(8, 512, 8, 16),
    "sm_80 sm_90 sm_100 sm_103": _ComputeUnit(16, 512, 8, 32, reserved=KIB),
    "sm_86 sm_87": _ComputeUnit(12, 512, 8, 16, reserved=KIB),
    "sm_89": _ComputeUnit(12, 512, 8, 24, reserved=KIB),
}
_BY_ARCH = {arch: unit for archs, unit in _UNITS.items() for arch in archs.split()}


def occupancy(target: Target, threads: int, vgprs: int, sgprs: int, lds_bytes: int) -> float | None:
    """In whole blocks, so it may be a fraction. None for an architecture that the table lacks."""
    is_nvidia = target.arch.startswith("sm_")
    unit = _BY_ARCH.get(target.arch.rstrip("af") if is_nvidia else target.arch)
    if unit is None:
        return None
    waves = min(unit.waves, unit.vgprs // (cdiv(max(vgprs, 1), unit.granule) * unit.granule))
    if unit.sgpr_steps:
        waves = min(waves, 10 - sum(sgprs > step for step in unit.sgpr_steps))
    waves_a_block = cdiv(threads, target.wave_size)
    blocks = waves * _SIMDS // waves_a_block
    if is_nvidia or waves_a_block > 1:
        blocks = min(blocks, unit.blocks)
    if taken := lds_bytes + unit.reserved:
        blocks = min(blocks, (unit.lds_shares * target.lds_bytes + unit.reserved) // taken)
    return blocks * waves_a_block / _SIMDS
