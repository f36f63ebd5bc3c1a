"""What programs are told about an emulated device, from the table of architectures."""

from __future__ import annotations

import re
from dataclasses import replace

from pytest_kernels.device.archs import Target
from pytest_kernels.device.launch import cdiv
from pytest_kernels.device.occupancy import SIMDS, occupancy
from pytest_kernels.emulator.machine.code import KernelCode
from pytest_kernels.findings import NotEmulated

# These match gfx90a and gfx10-3-generic, whose numbers are hexadecimal digits after the first.
_CHIP = re.compile(r"gfx(\d+)([\da-f])([\da-f])")
_CAPABILITY = re.compile(r"sm_(\d+)(\d)()a?")
_GENERIC = re.compile(r"gfx(\d+)(?:-(\d))?-generic()")
# The most that a block of a CUDA kernel may have without opting in.
_USUAL_SHARED_BYTES = 48 << 10


def device_properties(target: Target) -> dict[str, int | str]:
    """The items that `property` in library/devices.h gives."""
    row = target.architecture
    version = next(
        filter(None, (each.fullmatch(target.arch) for each in (_CHIP, _GENERIC, _CAPABILITY)))
    )
    assert row.compute_unit
    lanes = SIMDS * row.wave_size
    return {
        "name": f"Emulated {target.arch}",
        "vendor": row.vendor,
        "arch": target.arch,
        "major": int(version[1]),
        "minor": int(version[2] or "0", 16),
        "stepping": int(version[3] or "0", 16),
        "registers_per_unit": row.compute_unit.vgprs * lanes,
        "threads_per_unit": row.compute_unit.waves_per_simd * lanes,
        "blocks_per_unit": row.compute_unit.blocks,
        "shared_granule": row.compute_unit.lds_granule,
        "shared_bytes": _USUAL_SHARED_BYTES,
        "shared_bytes_per_unit": row.lds_bytes + row.compute_unit.reserved_bytes,
    }


def resident_blocks(target: Target, kernel: KernelCode, threads: int, lds_bytes: int) -> int:
    """How many blocks of a kernel one compute unit can hold."""
    target, used = replace(target, wave_size=kernel.wave_size), kernel.resources
    waves = occupancy(target, threads, used.vgprs, used.sgprs, lds_bytes)
    if waves is None:
        raise NotEmulated(f"not emulated: occupancy on {target.arch}")
    return round(waves * SIMDS) // cdiv(threads, target.wave_size)
