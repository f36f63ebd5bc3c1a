"""How many waves a SIMD can hold, given a kernel's registers and LDS."""

from __future__ import annotations

from pytest_kernels.device.archs import Target, architecture
from pytest_kernels.device.launch import cdiv

# The SIMDs in a compute unit, an RDNA workgroup processor or an NVIDIA multiprocessor.
SIMDS = 4


def occupancy(
    target: Target, threads: int, vgprs: int, sgprs: int, lds_bytes: int, rounds_lds: bool = True
) -> float | None:
    """Returns the waves per SIMD, or None if the architecture's limits are not known.

    Only whole blocks are resident, so the average over the SIMDs may be a fraction.
    """
    row = architecture(target.arch)
    if row is None or (unit := row.compute_unit) is None:
        return None
    # On RDNA, each register of a wave of 64 takes the room of two.
    vgprs = max(vgprs, 1) * target.wave_size // row.wave_size
    allocated = cdiv(vgprs, unit.vgpr_granule) * unit.vgpr_granule
    waves = min(unit.waves_per_simd, unit.vgprs // allocated)
    if unit.sgpr_steps:
        waves = min(waves, 10 - sum(sgprs > step for step in unit.sgpr_steps))
    waves_a_block = cdiv(threads, target.wave_size)
    blocks = waves * SIMDS // waves_a_block
    if row.vendor == "nvidia" or waves_a_block > 1:
        blocks = min(blocks, unit.blocks)
    granule = unit.lds_granule if rounds_lds else 1
    if taken := cdiv(lds_bytes + unit.reserved_bytes, granule) * granule:
        blocks = min(blocks, (unit.lds_shares * target.lds_bytes + unit.reserved_bytes) // taken)
    return blocks * waves_a_block / SIMDS
