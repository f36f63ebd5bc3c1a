"""How each instruction and intrinsic is lowered. Importing a file registers its rules."""

from pytest_kernels.emulator.lower.rules import (  # noqa: F401
    access,
    arithmetic,
    assembly,
    bit_intrinsics,
    buffers,
    dots,
    float_intrinsics,
    lanes,
    machine,
    mfma,
    minifloats,
    packing,
    shapes,
    wide,
    wmma,
)
