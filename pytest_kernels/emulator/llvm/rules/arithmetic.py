"""Arithmetic, comparison and conversion instructions."""

from __future__ import annotations

from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import floats, integers, memory, values, wide_integers
from pytest_kernels.emulator.lower.code import Reg
from pytest_kernels.emulator.lower.types import BFLOAT, FLOAT, I1, Plain, Vector
from pytest_kernels.emulator.lower.values import Value
from pytest_kernels.emulator.program import Unsupported


def _flags_like(type_: Plain) -> Plain:
    return Vector(I1, type_.count) if isinstance(type_, Vector) else I1


@lowers("add sub mul udiv sdiv urem srem shl lshr ashr and or xor")
def _integer(step: Step) -> Value:
    code, bits = step.code, step.plain.element.bits
    if bits > 64 and step.plain.count == 1:
        words = wide_integers.binary(code, step.name, bits, step.words(0), step.words(1))
        return Value(step.type, words=words)
    return step.each(lambda a, b: integers.binary(code, step.name, bits, a, b))


@lowers("fadd fsub fmul fdiv frem")
def _float(step: Step) -> Value:
    type_, may_fuse = (
        step.plain.element,
        not {"contract", "fast"}.isdisjoint(step.instruction.flags),
    )
    if step.name == "fdiv" and type_ == FLOAT and step.may_approximate:
        return step.each(lambda a, b: floats.divide_fast(step.code, a, b))
    return step.each(lambda a, b: floats.binary(step.code, step.name, type_, a, b, may_fuse))


@lowers("fneg")
def _negate(step: Step) -> Value:
    return step.each(lambda a: floats.negate(step.code, step.plain.element, a))


@lowers("icmp")
def _compare_integers(step: Step) -> Value:
    code, bits, predicate = step.code, step.plain.element.bits, step.instruction.flags[-1]
    if bits > 64 and step.plain.count == 1:
        return Value(
            I1, [wide_integers.compare(code, predicate, bits, step.words(0), step.words(1))]
        )
    flags = step.each(lambda a, b: integers.compare(code, predicate, bits, a, b))
    return Value(_flags_like(step.plain), flags.elements)


@lowers("fcmp")
def _compare_floats(step: Step) -> Value:
    type_, predicate = step.plain.element, step.instruction.flags[-1]
    flags = step.each(lambda a, b: floats.compare(step.code, predicate, type_, a, b))
    return Value(_flags_like(step.plain), flags.elements)


@lowers("trunc zext sext ptrtoint ptrtoaddr inttoptr")
def _resize(step: Step) -> Value:
    code, is_signed = step.code, step.name == "sext"
    bits, to_bits = step.operands[0].scalar.bits, step.plain.element.bits
    if max(bits, to_bits) > 64 and step.plain.count == 1:
        words = wide_integers.resize(code, step.words(0), bits, to_bits, is_signed)
        return Value(step.type, words=words)
    return step.each(lambda a: integers.resize(code, a, bits, to_bits, is_signed))


@lowers("fptrunc fpext")
def _convert(step: Step) -> Value:
    code, type_, to = step.code, step.operands[0].scalar, step.plain.element
    if {type_, to} == {FLOAT, BFLOAT}:
        # Integer instructions do this conversion, so the denormal mode does not apply.
        return step.each(lambda a: floats.convert(code, a, type_, to))

    def convert(a: Reg) -> Reg:
        converted = floats.convert(code, floats.as_operand(code, type_, a), type_, to)
        return floats.as_result(code, to, converted)

    return step.each(convert)


@lowers("fptosi fptoui")
def _to_integer(step: Step) -> Value:
    code, type_, bits = step.code, step.operands[0].scalar, step.plain.element.bits
    is_signed = step.name == "fptosi"
    if bits > 64:
        raise Unsupported(f"a conversion to a vector of {bits}-bit integers")
    return step.each(
        lambda a: integers.wrap(code, floats.to_integer(code, a, type_, bits, is_signed), bits)
    )


@lowers("sitofp uitofp")
def _from_integer(step: Step) -> Value:
    bits, type_ = step.operands[0].scalar.bits, step.plain.element
    return step.each(lambda a: floats.from_integer(step.code, a, bits, type_, step.name[0] == "s"))


@lowers("bitcast")
def _bit_cast(step: Step) -> Value:
    return values.bit_cast(step.code, step.operands[0], step.plain)


@lowers("addrspacecast llvm.amdgcn.addrspacecast.nonnull")
def _cast_pointer(step: Step) -> Value:
    space, to_space = step.operands[0].scalar.space, step.plain.element.space
    return step.each(lambda a: memory.cast_pointer(step.code, a, space, to_space))
