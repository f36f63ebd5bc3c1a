"""The product of eight rows of A and eight columns of B, from which `mma` and `wmma` are built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pytest_kernels.emulator.lower import floats, integers, matrix, rounding
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg
from pytest_kernels.emulator.lower.minifloats import OCP
from pytest_kernels.emulator.lower.rounding import Rounding
from pytest_kernels.emulator.lower.types import BFLOAT, HALF
from pytest_kernels.emulator.ptx import fragments
from pytest_kernels.emulator.ptx.fragments import BITS, from_lane
from pytest_kernels.emulator.ptx.step import Step

_MINIFLOATS = {"e4m3": OCP["fp8"], "e5m2": OCP["bf8"]}
_LEAST_EXPONENTS = dict(tf32=-126, bf16=-126, f16=-14, e5m2=-14, e4m3=-6)


@dataclass(frozen=True)
class Arithmetic:
    """The types of D, A, B and C, and the modifiers that affect the sum."""

    d: str
    a: str
    b: str
    c: str
    saturates: bool = False
    rounding: Rounding = Rounding.NEAREST
    # For single bits, the operation that stands for the product.
    logic: str | None = None


class Factors(NamedTuple):
    """The registers of A's rows and of B's columns, in their order along K."""

    a: Sequence[Reg]
    b: Sequence[Reg]
    # If A is sparse, a list for each of its registers: each element's place among four of B's.
    picks: Sequence[Sequence[Reg]] = ()


def accumulators(code: Code, how: Arithmetic, regs: Sequence[Reg]) -> list[Reg]:
    """The elements of C, with fp16 widened."""
    return [widen(code, each, how.c) for each in fragments.elements(code, regs, how.c)]


def results(code: Code, how: Arithmetic, sums: Sequence[Reg]) -> list[Reg]:
    if how.d != "f16":
        return list(sums)
    return fragments.packed(code, [floats.round_to(code, HALF, each) for each in sums], "f16")


def widen(code: Code, field: Reg, type_: str) -> Reg:
    if type_ in _MINIFLOATS:
        return _MINIFLOATS[type_].decode(code, field)
    if type_ == "tf32":
        return code.op("and32", field, code.literal(0xFFFFE000))
    if type_ in ("s8", "s4"):
        return integers.sign_extend(code, field, BITS[type_])
    if type_ in ("f16", "bf16"):
        return floats.widen(code, HALF if type_ == "f16" else BFLOAT, field)
    return field


def multiply(step: Step, how: Arithmetic, factors: Factors, c: Sequence[Reg]) -> list[Reg]:
    """Adds the product to `c`, which holds the two columns of each lane."""
    code = step.code
    if how.logic:

        def count(a: Reg, b: Reg, total: Reg) -> Reg:
            return code.op("add32", total, code.op("ctpop32", code.op(f"{how.logic}32", a, b)))

        return _in_each_lane(code, factors, c, count)
    if how.rounding != Rounding.NEAREST:
        return _in_each_lane(
            code, factors, c, lambda *x: rounding.apply(code, "fma", *x, rounding=how.rounding)
        )
    if how.saturates:
        products = multiply(step, replace(how, saturates=False), factors, [ZERO, ZERO])
        return [integers.saturating(code, "sadd", 32, *x) for x in zip(c, products, strict=True)]
    if how.d in ("s32", "f64"):
        return _emit(code, "i32" if how.d == "s32" else "f64", _terms(code, how, factors), c)
    return _multiply_floats(step, how, factors, c)


def _in_each_lane(
    code: Code, factors: Factors, c: Sequence[Reg], add: Callable[[Reg, Reg, Reg], Reg]
) -> list[Reg]:
    def total(column: int) -> Reg:
        result = c[column]
        for a, b in zip(factors.a, factors.b, strict=True):
            for part in range(4):
                result = add(*fetch(a, b, part, column), result)
        return result

    def fetch(a: Reg, b: Reg, part: int, column: int) -> tuple[Reg, Reg]:
        return (
            from_lane(code, a, lambda lane: lane // 4 * 4 + part),
            from_lane(code, b, lambda lane: (lane % 4 * 2 + column) * 4 + part),
        )

    return [total(0), total(1)]


class _Terms(NamedTuple):
    a: matrix.Operand
    b: matrix.Operand
    picks: matrix.Operand


def _along_k(registers: Sequence[Sequence[Reg]], stride: int) -> matrix.Operand:
    return [term for elements in registers for term in matrix.distribute(elements, 4, stride)]


def _terms(code: Code, how: Arithmetic, factors: Factors) -> _Terms:
    def unpack(reg: Reg, type_: str) -> list[Reg]:
        return [widen(code, each, type_) for each in fragments.elements(code, [reg], type_)]

    # The core wants the columns of each accumulator in adjacent lanes.
    b = [from_lane(code, reg, lambda n: n % 4 * 8 + (n & 4) + n // 8) for reg in factors.b]
    terms = _Terms(
        _along_k([unpack(reg, how.a) for reg in factors.a], 1),
        _along_k([unpack(reg, how.b) for reg in b], 8),
        _along_k(factors.picks, 1),
    )
    if factors.picks and BITS[how.a] == 4:  # these are kept or dropped in pairs
        return _Terms(*(each[::2] + each[1::2] for each in terms))
    return terms


def _emit(
    code: Code,
    type_: str,
    terms: _Terms,
    c: Sequence[Reg],
    truncation: matrix.Truncation | None = None,
) -> list[Reg]:
    return matrix.multiply(
        code,
        type_,
        terms.a,
        terms.b,
        c,
        lambda column, lane: (lane, 4 * column),
        run=4,
        picks=terms.picks,
        truncation=truncation,
    )


def _multiply_floats(step: Step, how: Arithmetic, factors: Factors, c: Sequence[Reg]) -> list[Reg]:
    code, core = step.code, step.context.target.architecture.tensor_core
    terms, is_half = _terms(code, how, factors), how.c == how.d == "f16"
    truncation = matrix.Truncation(
        8 * core.block_bytes // BITS[how.a],
        core.fraction_bits,
        _LEAST_EXPONENTS[how.a],
        _LEAST_EXPONENTS[how.b],
        10 if is_half else 23,
    )
    if how.a not in _MINIFLOATS:
        return _emit(code, "f32", terms, c, truncation)
    if bits := core.fp8_fraction_bits:
        truncation = truncation._replace(fraction_bits=bits, result_bits=10 if is_half else bits)
        return _emit(code, "f32", terms, c, truncation)
    # The assembler makes two fp16 products, from the low and the high halves of the registers. It
    # adds C afterwards.
    least = _LEAST_EXPONENTS["f16"]
    truncation = truncation._replace(block=len(terms.a) // 2, least_a=least, least_b=least)
    sums = _emit(code, "f32", _low_halves_first(terms), [ZERO, ZERO], truncation)
    return [
        rounding.apply(code, "fadd", *pair, rounding=Rounding.NEAREST)
        for pair in zip(c, sums, strict=True)
    ]


def _low_halves_first(terms: _Terms) -> _Terms:
    def reorder(operand: matrix.Operand) -> matrix.Operand:
        width = 2 * len(operand) // len(terms.a)
        return [term for half in (0, 1) for k, term in enumerate(operand) if k // width % 2 == half]

    return _Terms(*map(reorder, terms))
