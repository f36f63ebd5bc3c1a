"""Follows an address from one variable into the next, where the code may have meant that one.

The compiler folds the `- 1` of `table[i - 1]` into the address of `table`, which then lies in the
variable before it. Other overruns are still reported, since only such addresses are followed.
"""

from __future__ import annotations

from dataclasses import replace

from pytest_kernels.emulator.isa.step import Step
from pytest_kernels.emulator.lower.memory import Place


def follow(step: Step, place: Place) -> Place:
    code, variables = step.code, step.context.variables
    for before, after in step.context.doubtful_pairs:
        start, other = (step.uniform("variable", variables.index(each)) for each in (before, after))
        distance = code.literal(after.address - before.address, wide=True)
        offset = code.sized("sub", place.address, code.sized("add", start, distance))
        first_byte = code.sized("add", offset, code.like(offset, place.displacement))
        is_next = code.op("ult64", first_byte, code.like(offset, after.size))
        moved = code.sized("add", other, offset)
        place = replace(place, address=code.select(is_next, moved, place.address))
    return place
