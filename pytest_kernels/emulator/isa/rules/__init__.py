"""The rules that lower machine instructions. Importing this package registers them all."""

from __future__ import annotations

from pytest_kernels.emulator.isa.rules import (  # noqa: F401
    caches,
    control,
    hardware_registers,
    indexed,
    lds,
    matrix,
    scalar,
    scalar_memory,
    services,
    vector_bits,
    vector_conversions,
    vector_floats,
    vector_integers,
    vector_lanes,
    vector_memory,
    vector_minifloats,
    vector_packed,
)
from pytest_kernels.emulator.isa.step import Step, rule_for


def lower(step: Step) -> None:
    if (found := rule_for(step.mnemonic)) is None:
        raise step.unsupported()
    found[0](step, *found[1])
    if step.modifiers:
        raise step.unsupported(f", for its `{next(iter(step.modifiers))}`")
