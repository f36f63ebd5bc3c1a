"""Coverage probes, which both front ends for compiled sources lower alike."""

from __future__ import annotations

from pytest_kernels.emulator.lower.code import TRUE, Code, Reg
from pytest_kernels.emulator.program import Program


def probe(code: Code, program: Program, number: int, condition: Reg) -> None:
    """Marks the probe `number` if the condition holds, and the next one if it does not."""
    if (known := code.literals.get(condition)) is not None:
        number, condition = number + (not known), TRUE
    program.probes += [number] if condition == TRUE else [number, number + 1]
    code.emit("probe", [condition], imms=[number])
