"""The data that the HIP runtime passes beside a kernel's arguments; see LLVM's AMDGPUUsage."""

from __future__ import annotations

import math
import struct

from pytest_kernels.device.launch import Dim3

IMPLICIT_BYTES = 256
# Offsets of the hostcall, grid-info and printf pointers in the implicit arguments. The key is
# whether the code object is v5 or later. Before that, a printf buffer replaces the hostcalls' one.
_POINTER_OFFSETS = {False: (24, 48, 24), True: (80, 88, 72)}
_DYNAMIC_LDS_OFFSET = 120


def dispatch_packet(grid: Dim3, block: Dim3, lds_bytes: int) -> bytes:
    threads = (blocks * size for blocks, size in zip(grid, block, strict=True))
    return struct.pack("<6H5I", 0, 3, *block, 0, *threads, 0, lds_bytes).ljust(64, b"\0")


def implicit_arguments(
    version: int, grid: Dim3, block: Dim3, shared: int, pointers: tuple[int, int, int]
) -> bytes:
    """`pointers` are to the hostcall buffer, the grid info and the printf buffer, or 0."""
    data = bytearray(IMPLICIT_BYTES)
    if version >= 5:
        struct.pack_into("<3I3H", data, 0, *grid, *block)
        struct.pack_into("<H", data, 64, 3)
        struct.pack_into("<I", data, _DYNAMIC_LDS_OFFSET, shared)
    for offset, address in zip(_POINTER_OFFSETS[version >= 5], pointers, strict=True):
        if address:
            struct.pack_into("<Q", data, offset, address)
    return bytes(data)


# The offset of the emulator's own barrier counter, which follows the device library's `mg_info`.
GRID_BARRIER_OFFSET = 64


def grid_info(grid: Dim3, block: Dim3) -> bytes:
    """The `mg_info` of a cooperative launch: grid 0 of 1, its barrier words and block count."""
    blocks = math.prod(grid)
    info = struct.pack("<Q2I2Q3I", 0, 0, 1, 0, blocks * math.prod(block), 0, 0, blocks)
    return info.ljust(GRID_BARRIER_OFFSET + 4, b"\0")
