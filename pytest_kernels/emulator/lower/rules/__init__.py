"""How each instruction and intrinsic is lowered. Importing a file registers its rules."""

from pytest_kernels.emulator.lower.rules import (  # noqa: F401
    access,
    arithmetic,
    assembly,
    bit_intrinsics,
    buffers,
    float_intrinsics,
    lanes,
    machine,
    mfma,
    minifloats,
    shapes,
    wide,
    wmma,
)
