"""How each instruction and intrinsic is lowered. Importing a file registers its rules."""

from pytest_kernels.emulator.llvm.rules import (  # noqa: F401
    access,
    aggregates,
    arithmetic,
    assembly,
    bit_intrinsics,
    buffers,
    checks,
    control,
    dots,
    float_intrinsics,
    heap,
    lanes,
    mfma,
    minifloats,
    packing,
    waits,
    wide,
    wmma,
)
