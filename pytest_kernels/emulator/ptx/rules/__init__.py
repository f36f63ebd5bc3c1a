"""The rules that lower PTX instructions. Importing this package registers them all."""

from __future__ import annotations

from pytest_kernels.emulator.ptx.rules import (
    access,
    approximations,
    barriers,
    bits,
    calls,
    comparisons,
    control,
    conversions,
    floats,
    integers,
    lanes,
    moves,
    video,
)
from pytest_kernels.emulator.ptx.step import Step

__all__ = [
    "CARRY",
    "access",
    "approximations",
    "barriers",
    "bits",
    "calls",
    "comparisons",
    "control",
    "conversions",
    "floats",
    "integers",
    "lanes",
    "moves",
    "unknown",
    "video",
]

# The register that holds the carry flag of `add.cc` and its kin.
CARRY = integers.CARRY


def unknown(step: Step) -> None:
    raise step.unsupported()
