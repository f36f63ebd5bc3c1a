"""Integer arithmetic."""

from __future__ import annotations

from pytest_kernels.emulator.lower import bitwise, integers, values, wide_integers
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Code, Reg, signed
from pytest_kernels.emulator.ptx.declarations import TYPE_BITS
from pytest_kernels.emulator.ptx.rules.overloads import each, lowers_for, sources
from pytest_kernels.emulator.ptx.step import Step, lowers

CARRY = "#carry"
INTEGERS = [f"{kind}{bits}" for kind in "su" for bits in (16, 32, 64)]
_PACKED = ["s16x2", "u16x2"]
_WIDENED = {"sext": "add_scaled_signed", "zext": "add_scaled_unsigned"}


def _element_bits(type_: str) -> int:
    return TYPE_BITS[type_.removesuffix("x2")]


def _scaled(code: Code, reg: Reg) -> tuple[Reg, int] | None:
    """The index and the constant that `reg` is the product of."""
    if shifted := code.made_by(reg, "shl_by32", "shl_by64"):
        return shifted.ins[0], 1 << shifted.imms[0]
    if (product := code.made_by(reg, "mul32", "mul64")) and product.ins[1] in code.literals:
        return product.ins[0], code.literals[product.ins[1]]
    return (reg, 1) if code.made_by(reg, *_WIDENED) else None


def _add(code: Code, bits: int, a: Reg, b: Reg) -> Reg:
    """PTX widens, scales and adds an index in separate instructions, which become one here."""
    if a in code.literals:
        a, b = b, a
    if bits >= 32 and b not in code.literals:
        for base, term in ((a, b), (b, a)):
            if scaled := _scaled(code, term):
                (index, scale), name = scaled, f"add_scaled{bits}"
                if widening := code.made_by(index, *_WIDENED):
                    index, name = widening.ins[0], _WIDENED[widening.name]
                return code.op(name, base, index, imms=(signed(scale, 64),), wide=bits > 32)
    return integers.binary(code, "add", bits, a, b)


def _low_product(code: Code, bits: int, a: Reg, b: Reg) -> Reg:
    if a in code.literals:
        a, b = b, a
    # nvcc packs fields by multiplying, and a shift keeps their undefined bits apart.
    if (factor := code.literals.get(b, 0)).bit_count() == 1:
        return integers.binary(code, "shl", bits, a, code.like(a, factor.bit_length() - 1))
    return integers.binary(code, "mul", bits, a, b)


def _product(code: Code, part: str, type_: str, a: Reg, b: Reg) -> Reg:
    bits, is_signed = TYPE_BITS[type_], type_[0] == "s"
    if part == "lo":
        return _low_product(code, bits, a, b)
    if bits == 64:
        x, y = (
            wide_integers.resize(code, values.split(code, n), 64, 128, is_signed) for n in (a, b)
        )
        return values.join(code, wide_integers.binary(code, "mul", 128, x, y)[2:])
    a, b = (integers.resize(code, reg, bits, 2 * bits, is_signed) for reg in (a, b))
    whole = _low_product(code, 2 * bits, a, b)
    if part == "wide":
        return whole
    return code.op("high", whole) if bits == 32 else integers.shift(code, "lshr", whole, 16)


def _sum(step: Step, type_: str, a: Reg, b: Reg, subtracts: bool = False) -> Reg:
    """The last step of an addition, with the saturation or the carries that it asks for."""
    code, bits, name = step.code, TYPE_BITS[type_], "sub" if subtracts else "add"
    if type_ == "s32" and step.take("sat"):
        return integers.saturating(code, f"s{name}", bits, a, b)
    takes_carry, gives_carry = step.instruction.opcode.endswith("c"), step.take("cc")
    if not (takes_carry or gives_carry):
        return integers.binary(code, name, bits, a, b) if subtracts else _add(code, bits, a, b)
    # The hardware subtracts by adding the complement, so its flag is set if nothing is borrowed.
    b = bitwise.invert(code, bits, b) if subtracts else b
    carry = step.frame.registers.read(CARRY, 1) if takes_carry else TRUE if subtracts else ZERO
    partial = integers.binary(code, "add", bits, a, b)
    total = integers.binary(code, "add", bits, partial, integers.resize(code, carry, 1, bits))
    if gives_carry:
        wraps = (
            integers.compare(code, "ult", bits, *two) for two in ((partial, a), (total, partial))
        )
        step.assign(CARRY, 1, integers.wrap(code, code.op("or32", *wraps), 1))
    return total


@lowers_for(INTEGERS, "add sub addc subc")
def _add_or_subtract(step: Step, type_: str) -> None:
    a, b = sources(step, type_, 2)
    step.set(0, _sum(step, type_, a, b, step.instruction.opcode.startswith("sub")), type_)


@lowers_for(_PACKED, "add")
def _add_halves(step: Step, type_: str) -> None:
    code, operands = step.code, sources(step, type_, 2)
    step.set(0, each(code, type_, lambda a, b: _add(code, 16, a, b), operands), type_)


@lowers_for(INTEGERS, "mul mad madc")
def _multiply(step: Step, type_: str) -> None:
    part = step.need("lo", "hi", "wide")
    result = f"{type_[0]}{TYPE_BITS[type_] << (part == 'wide')}"
    value = _product(step.code, part, type_, step.get(1, type_), step.get(2, type_))
    if step.instruction.opcode != "mul":
        value = _sum(step, result, step.get(3, result), value)
    step.set(0, value, result)


@lowers_for(("s32", "u32"), "mul24 mad24")
def _multiply_24(step: Step, type_: str) -> None:
    code, start = step.code, 16 if step.need("lo", "hi") == "hi" else 0
    whole = integers.product_of_24_bits(
        code, step.get(1, type_), step.get(2, type_), type_ == "s32"
    )
    value = code.op("low", integers.shift(code, "lshr", whole, start))
    if step.instruction.opcode == "mad24":
        value = _sum(step, type_, value, step.get(3, type_))
    step.set(0, value, type_)


@lowers_for(INTEGERS, "div rem")
@lowers_for(INTEGERS + _PACKED, "min max")
def _by_sign(step: Step, type_: str) -> None:
    code, bits, name = step.code, _element_bits(type_), type_[0] + step.instruction.opcode
    is_relu = step.take("relu")

    def compute(a: Reg, b: Reg) -> Reg:
        result = integers.binary(code, name, bits, a, b)
        if is_relu:
            return integers.binary(code, "smax", bits, result, ZERO)
        # The mask keeps an undefined result's bits out of a neighbour that it is packed with.
        return integers.wrap(code, result, bits) if type_[0] == "u" else result

    step.set(0, each(code, type_, compute, sources(step, type_, 2)), type_)


@lowers_for(INTEGERS, "abs")
def _absolute(step: Step, type_: str) -> None:
    step.set(0, integers.absolute(step.code, TYPE_BITS[type_], step.get(1, type_)), type_)


@lowers_for(INTEGERS, "neg")
def _negate(step: Step, type_: str) -> None:
    code, value = step.code, step.get(1, type_)
    step.set(0, integers.binary(code, "sub", TYPE_BITS[type_], code.like(value, 0), value), type_)


@lowers_for(INTEGERS, "sad")
def _add_difference(step: Step, type_: str) -> None:
    code, bits, (a, b, c) = step.code, TYPE_BITS[type_], sources(step, type_, 3)
    most, least = (integers.binary(code, type_[0] + name, bits, a, b) for name in ("max", "min"))
    step.set(0, _add(code, bits, c, integers.binary(code, "sub", bits, most, least)), type_)


@lowers("dp4a dp2a", pure=True)
def _dot(step: Step) -> None:
    code, count = step.code, int(step.instruction.opcode[2])
    first = 2 if count == 2 and step.need("lo", "hi") == "hi" else 0
    is_signed = [step.need("s32", "u32") == "s32" for _ in range(2)]
    a, b, total = sources(step, "b32", 3)
    for n in range(count):
        x = bitwise.field(code, a, 32 // count * n, 32 // count, is_signed[0])
        y = bitwise.field(code, b, 8 * (first + n), 8, is_signed[1])
        total = code.op("add32", total, code.op("mul32", x, y))
    step.set(0, total, "b32")
