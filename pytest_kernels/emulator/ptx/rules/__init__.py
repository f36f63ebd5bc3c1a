"""The rules that lower PTX instructions. Importing this package registers them all."""

from __future__ import annotations

from pytest_kernels.emulator.ptx.rules import (
    access,
    approximations,
    async_copies,
    barriers,
    bits,
    calls,
    comparisons,
    control,
    conversions,
    floats,
    integers,
    lanes,
    matrix_moves,
    mma,
    moves,
    video,
    wmma,
)
from pytest_kernels.emulator.ptx.step import Step

__all__ = [
    "CARRY",
    "access",
    "approximations",
    "async_copies",
    "barriers",
    "bits",
    "calls",
    "comparisons",
    "control",
    "conversions",
    "floats",
    "integers",
    "lanes",
    "matrix_moves",
    "mma",
    "moves",
    "unknown",
    "video",
    "wmma",
]

# The register that holds the carry flag of `add.cc` and its kin.
CARRY = integers.CARRY


def unknown(step: Step) -> None:
    raise step.unsupported()
