"""Conversions to and from the floats of 8 bits or fewer."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import floats, minifloats, values
from pytest_kernels.emulator.lower.code import Code, Reg
from pytest_kernels.emulator.lower.minifloats import Minifloat, minifloat
from pytest_kernels.emulator.lower.types import DOUBLE
from pytest_kernels.emulator.lower.values import Value

_SCALED = "llvm.amdgcn.cvt.scalef32."


def _names(*parts: str) -> str:
    return " ".join(map(".".join, itertools.product(*map(str.split, parts))))


def _format(step: Step, position: int) -> Minifloat:
    return minifloat(step.name.split(".")[position], step.context.target)


def _decoded(step: Step, source: int, slot: int, count: int) -> list[Reg]:
    return _format(step, -1).unpack(step.code, step.words(source), slot, count)


def _encoded(step: Step, doubles: Sequence[Reg], old: Sequence[Reg] = (), slot: int = 0) -> Value:
    """Encode and pack `doubles`. Given `old` words, replace only the fields at `slot` in them."""
    return Value(
        step.type, words=_format(step, -2).pack(step.code, doubles, old, slot, step.refuse)
    )


def _doubles(code: Code, operands: Sequence[Value]) -> list[Reg]:
    """The elements of the operands, interleaved and converted to doubles."""
    rows = zip(*(values.elements(code, operand) for operand in operands), strict=True)
    return [floats.convert(code, reg, operands[0].scalar, DOUBLE) for row in rows for reg in row]


@lowers("f32.fp8 f32.bf8 pk.f32.fp8 pk.f32.bf8", "llvm.amdgcn.cvt.")
def _widen(step: Step) -> Value:
    count = step.plain.count
    return Value(step.type, _decoded(step, 0, step.known(1), count))


@lowers("pk.fp8.f32 pk.bf8.f32", "llvm.amdgcn.cvt.")
def _narrow(step: Step) -> Value:
    return _encoded(step, _doubles(step.code, step.operands[:2]), step.words(2), step.known(3))


def _scaled_up(step: Step, source: int, slot: int, count: int) -> list[Reg]:
    scale, regs = step.reg(source + 1), _decoded(step, source, slot, count)
    return [minifloats.scaled_up(step.code, reg, scale, step.plain.element) for reg in regs]


@lowers(_names("f32", "fp8 bf8"), _SCALED)
@lowers(_names("pk", "f32 f16 bf16", "fp8 bf8 fp4"), _SCALED)
@lowers(_names("pk32", "f32 f16 bf16", "fp6 bf6"), _SCALED)
def _widen_scaled(step: Step) -> Value:
    count, slot = step.plain.count, 0 if ".pk32." in step.name else step.known(2)
    return Value(step.type, _scaled_up(step, 0, slot, count))


@lowers(_names("f16", "fp8 bf8"), _SCALED)
def _widen_scaled_into_half(step: Step) -> Value:
    halves = step.elements(0)
    (halves[step.known(4)],) = _scaled_up(step, 1, step.known(3), 1)
    return Value(step.type, halves)


def _scaled_down(step: Step, first: int, scale: int) -> list[Reg]:
    doubles = _doubles(step.code, step.operands[first:scale])
    return [minifloats.scaled_down(step.code, reg, step.reg(scale)) for reg in doubles]


@lowers(_names("pk", "fp8 bf8 fp4", "f32 f16 bf16"), _SCALED)
def _narrow_scaled_pair(step: Step) -> Value:
    return _encoded(step, _scaled_down(step, 1, -2), step.words(0), step.known(-1))


@lowers(_names("pk32", "fp6 bf6", "f16 bf16") + " " + _names("2xpk16", "fp6 bf6", "f32"), _SCALED)
def _narrow_scaled_block(step: Step) -> Value:
    return _encoded(step, _scaled_down(step, 0, -1))
