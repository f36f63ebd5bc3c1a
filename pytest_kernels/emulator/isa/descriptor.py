"""Reads the kernel descriptor, which says how the hardware sets up a wave."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_kernels.device.archs import Architecture

# The user SGPRs that a kernel may ask for, in order, and their sizes.
_USER_SGPRS = {
    "scratch_descriptor": 4,
    "dispatch": 2,
    "queue": 2,
    "arguments": 2,
    "dispatch_id": 2,
    "flat_scratch": 2,
    "scratch_bytes": 1,
}
_SYSTEM_SGPRS = {"block_x": 7, "block_y": 8, "block_z": 9, "block_info": 10, "scratch_offset": 0}


@dataclass(frozen=True)
class Descriptor:
    """The fields are those of "Kernel Descriptor" in LLVM's AMDGPUUsage."""

    lds_bytes: int
    scratch_bytes: int
    has_dynamic_stack: bool
    # The first register of each value that the hardware puts in SGPRs.
    sgprs: dict[str, int]
    # The first dword of the arguments that is preloaded, and the SGPRs that they go to.
    preload_offset: int
    preloaded: range
    thread_id_dimensions: int
    # How many registers of each kind the wave is given.
    allocated_sgprs: int
    vgprs: int
    agprs: int
    # Whether the waves of a block may run on different compute units.
    splits_blocks: bool
    # The MODE register.
    mode: int

    @staticmethod
    def read(data: bytes, architecture: Architecture) -> Descriptor:
        def field(byte: int, first: int = 0, bits: int = 32) -> int:
            return int.from_bytes(data[byte : byte + 4], "little") >> first & (1 << bits) - 1

        sgprs, number = {}, 0
        for bit, (name, count) in enumerate(_USER_SGPRS.items()):
            if field(56, bit, 1):
                sgprs[name], number = number, number + count
        preloaded = range(number, number + field(58, 0, 7))
        wanted = [name for name, bit in _SYSTEM_SGPRS.items() if field(52, bit, 1)]
        for number, name in enumerate(wanted, field(52, 1, 5)):
            if name != "scratch_offset" or architecture.cdna < 3:
                sgprs[name] = number
        vgprs = agprs = 4 * (field(48, 0, 6) + 1)
        if architecture.cdna >= 2:  # one file, whose upper part is the accumulators
            total, vgprs = 2 * vgprs, 4 * (field(44, 0, 6) + 1)
            agprs = total - vgprs
        return Descriptor(
            lds_bytes=field(0),
            scratch_bytes=field(4),
            has_dynamic_stack=bool(field(56, 11, 1)),
            sgprs=sgprs,
            preload_offset=field(58, 7, 9),
            preloaded=preloaded,
            thread_id_dimensions=field(52, 11, 2) + 1,
            allocated_sgprs=16 * (field(48, 6, 4) // 2 + 1),
            vgprs=vgprs,
            agprs=agprs,
            splits_blocks=bool(field(44, 16, 1)),
            mode=field(48, 12, 8)
            | field(48, 21, 1) << 8
            | field(48, 23, 1) << 9
            | field(48, 26, 1) << 23,
        )
