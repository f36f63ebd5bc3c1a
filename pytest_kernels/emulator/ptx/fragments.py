"""How a warp holds a matrix in registers.

Lanes form eight groups of four. In a register of A or C, group g holds part of row g, and its lanes
hold consecutive pieces of that part. B is held transposed, in the same way.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_kernels.emulator.lower import values
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg
from pytest_kernels.emulator.ptx.step import Step

BITS = {
    **dict(f64=64, f32=32, tf32=32, s32=32, f16=16, bf16=16),
    **dict(e4m3=8, e5m2=8, s8=8, u8=8, s4=4, u4=4, b1=1),
}


class Shape(NamedTuple):
    m: int
    n: int
    k: int


def take_shape(step: Step) -> Shape:
    name = step.need(*(each for each in step.modifiers if re.fullmatch(r"m\d+n\d+k\d+", each)))
    return Shape(*map(int, re.findall(r"\d+", name)))


def take_whole_warp(step: Step) -> None:
    """Takes `.sync.aligned`, with which all 32 lanes must execute the instruction together."""
    step.need("sync")
    step.take("aligned")
    step.code.emit("converge")


def per_register(type_: str) -> int:
    """How many elements a lane holds in one register."""
    return max(32 // BITS[type_], 1)


def order(rows: int, steps: int, together: int = 2) -> list[tuple[int, int]]:
    """For each register of a factor, which eight rows it holds and which step along K.

    `together` is how many sets of eight rows an instruction takes at once.
    """
    sets = rows // 8
    together = min(together, sets)
    return [
        (first + n, step)
        for first in range(0, sets, together)
        for step in range(steps)
        for n in range(together)
    ]


def registers(step: Step, operand: int, type_: str) -> list[Reg]:
    return [step.get(item, _held_as(type_)) for item in step.items(operand)]


def set_registers(step: Step, operand: int, regs: Sequence[Reg], type_: str) -> None:
    if len(step.items(operand)) != len(regs):
        raise step.unsupported()
    for item, reg in zip(step.items(operand), regs, strict=True):
        step.set(item, reg, _held_as(type_))


def _held_as(type_: str) -> str:
    return "b64" if type_ == "f64" else "b32"


def elements(code: Code, regs: Sequence[Reg], type_: str) -> list[Reg]:
    bits = BITS[type_]
    if bits >= 32:
        return list(regs)
    return [values.bit_field(code, regs, at, bits) for at in range(0, 32 * len(regs), bits)]


def packed(code: Code, fields: Sequence[Reg], type_: str) -> list[Reg]:
    regs: list[Reg] = []
    for n, field in enumerate(fields):
        at = n % per_register(type_) * BITS[type_]
        regs.append(code.op("append", regs.pop(), field, imms=(at,)) if at else field)
    return regs


def from_lane(code: Code, reg: Reg, source: Callable[[int], int]) -> Reg:
    """Each lane reads a register of the lane `source(lane)`."""
    lanes = code.per_lane(source)
    words = [code.op("gather", word, lanes, ZERO, imms=(0,)) for word in values.split(code, reg)]
    return values.join(code, words)


def rearrange(
    code: Code,
    sources: Sequence[Reg],
    count: int,
    source: Callable[[int, int, int], tuple[int, int, int]],
) -> list[Reg]:
    """`source` maps the (register, lane, half) of a result's 16 bits to those of a source's."""

    def selector(result: int) -> Reg:
        def index(lane: int, half: int) -> int:
            register, from_lane, from_half = source(result, lane, half)
            return 64 * register + 2 * from_lane + from_half

        return code.per_lane(lambda lane: index(lane, 0) | index(lane, 1) << 16)

    outs = [code.register() for _ in range(count)]
    code.emit("rearrange", [*sources, *map(selector, range(count))], outs, removable=True)
    return outs
