"""The scalar ALU."""

from __future__ import annotations

from pytest_kernels.emulator.isa import masks
from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.isa.syntax import EXEC, SCC
from pytest_kernels.emulator.lower import integers, values
from pytest_kernels.emulator.lower.code import MASK64, TRUE, ZERO, Code, Reg, signed
from pytest_kernels.emulator.lower.types import I32, I64, Scalar

_TYPES = {"32": I32, "64": I64}
_LOGIC = "(n?and|n?or|xn?or|andn[12]|orn[12])"
_PREDICATES = {"eq": "eq", "lg": "ne"}


def _set_scc(step: Step, flag: Reg) -> None:
    step.registers.write([SCC], [flag])


def _set_and_test(step: Step, value: Reg) -> None:
    step.set(0, value)
    _set_scc(step, step.code.sized("ne", value, step.code.like(value, 0), wide=False))


def _short(step: Step, is_signed: bool = True) -> Reg:
    bits = step.instruction.immediate
    return step.code.literal(signed(bits, 16) if is_signed else bits)


def _invert(code: Code, value: Reg) -> Reg:
    return code.sized("xor", value, code.like(value, -1))


@lowers("s_mov_b(32|64)")
def _move(step: Step, bits: str) -> None:
    if step.operands[1].registers:
        step.set_words(0, step.words(1))
    else:
        step.set(0, step.get(1, _TYPES[bits]))


@lowers("s_movk_i32")
def _move_short(step: Step) -> None:
    step.set(0, _short(step))


@lowers("s_(cselect|cmov|cmovk)_[bi](32|64)")
def _select(step: Step, name: str, bits: str) -> None:
    type_ = _TYPES[bits]
    chosen = _short(step) if name == "cmovk" else step.get(1, type_)
    other = step.get(2 if name == "cselect" else 0, type_)
    step.set(0, step.code.select(step.registers.read(SCC), chosen, other))


@lowers("s_(add|sub)(k?)_([iu])32")
def _add(step: Step, name: str, short: str, sign: str) -> None:
    a, b = (step.get(0), _short(step)) if short else (step.get(1), step.get(2))
    kind = ("s" if sign == "i" else "u") + name
    step.set(0, step.code.op(f"{name}32", a, b))
    _set_scc(step, integers.overflows(step.code, kind, 32, a, b))


@lowers("s_(add|sub)[cb]_u32")
def _add_with_carry(step: Step, name: str) -> None:
    code = step.code
    a, b, carry = step.get(1), step.get(2), step.registers.read(SCC)
    partial = code.op(f"{name}32", a, b)
    step.set(0, code.op(f"{name}32", partial, carry))
    first, second = (
        integers.overflows(code, f"u{name}", 32, *p) for p in ((a, b), (partial, carry))
    )
    _set_scc(step, code.op("or32", first, second))
    _point_at_variable(step)


def _point_at_variable(step: Step) -> None:
    """Each variable is a buffer of its own, so an address relative to the code is replaced."""
    context, code = step.context, step.code
    address = context.graph.computed.get(step.instruction.address)
    if address is not None and (data := context.variables.object_at(address)):
        base = step.uniform("variable", context.variables.index(data))
        pointer = code.op("add64", base, code.literal(address - data.address, wide=True), wide=True)
        high = step.operands[0].registers[0]
        step.registers.write([high - 1, high], values.split(code, pointer))


@lowers("s_lshl([1-4])_add_u32")
def _shift_and_add(step: Step, by: str) -> None:
    code = step.code
    base = code.op("zext", step.get(2), wide=True)
    total = code.op("add_scaled_unsigned", base, step.get(1), imms=(1 << int(by),), wide=True)
    step.set(0, code.op("low", total))
    _set_scc(step, code.op("ne32", code.op("high", total), ZERO))


@lowers("s_mul(k?)_i32")
def _multiply(step: Step, short: str) -> None:
    factors = (step.get(0), _short(step)) if short else (step.get(1), step.get(2))
    step.set(0, step.code.op("mul32", *factors))


@lowers("s_mul_hi_([iu])32")
def _multiply_high(step: Step, sign: str) -> None:
    code = step.code
    factors = (integers.resize(code, step.get(n), 32, 64, sign == "i") for n in (1, 2))
    step.set(0, code.op("high", code.sized("mul", *factors)))


@lowers("s_(min|max)_([iu])32")
def _extreme(step: Step, name: str, sign: str) -> None:
    code, a, b, kind = step.code, step.get(1), step.get(2), "s" if sign == "i" else "u"
    step.set(0, code.op(f"{kind}{name}32", a, b))
    _set_scc(step, integers.compare(code, kind + ("lt" if name == "min" else "gt"), 32, a, b))


@lowers("s_abs(diff)?_i32")
def _absolute(step: Step, diff: str) -> None:
    value = step.code.op("sub32", step.get(1), step.get(2)) if diff else step.get(1)
    _set_and_test(step, integers.absolute(step.code, 32, value))


def _logic(code: Code, name: str, a: Reg, b: Reg) -> Reg:
    """Masks that were just made from lanes are combined lane by lane, which saves converting."""
    if all(code.made_by(each, "ballot") or code.literals.get(each) == MASK64 for each in (a, b)):
        flags = _logic(code, name, masks.lanes_of(code, a), masks.lanes_of(code, b))
        is_inverted = name not in ("and", "or", "xor", "andn1", "andn2")
        return masks.of_lanes(code, code.op("and32", flags, TRUE) if is_inverted else flags)
    if name[-1] in "12":
        a, b = (_invert(code, a), b) if name[-1] == "1" else (a, _invert(code, b))
        return code.sized(name[:-2], a, b)
    plain = {"nand": "and", "nor": "or", "xnor": "xor"}.get(name)
    return _invert(code, code.sized(plain, a, b)) if plain else code.sized(name, a, b)


@lowers(f"s_{_LOGIC}_b(32|64)")
def _bitwise(step: Step, name: str, bits: str) -> None:
    type_ = _TYPES[bits]
    _set_and_test(step, _logic(step.code, name, step.get(1, type_), step.get(2, type_)))


@lowers(f"s_{_LOGIC}_(save|wr)exec_b64")
def _change_exec(step: Step, name: str, verb: str) -> None:
    code, old = step.code, step.pair(EXEC)
    new = _logic(code, name, step.get(1, I64), old)
    step.set(0, old if verb == "save" else new)
    step.registers.write_exec(new)
    _set_scc(step, code.op("ne64", new, code.like(new, 0)))


@lowers("s_not_b(32|64)")
def _not(step: Step, bits: str) -> None:
    _set_and_test(step, _invert(step.code, step.get(1, _TYPES[bits])))


def _amount(step: Step, index: int, type_: Scalar) -> Reg:
    return integers.resize(step.code, step.get(index), 32, type_.bits)


@lowers("s_(lshl|lshr|ashr)_[bi](32|64)")
def _shift(step: Step, name: str, bits: str) -> None:
    type_, name = _TYPES[bits], name.replace("lshl", "shl")
    value, amount = step.get(1, type_), _amount(step, 2, type_)
    _set_and_test(step, integers.binary(step.code, name, type_.bits, value, amount))


def _low_bits(code: Code, count: Reg) -> Reg:
    one = code.like(count, 1)
    return code.sized("sub", code.sized("shl", one, count), one)


@lowers("s_bfm_b(32|64)")
def _field_mask(step: Step, bits: str) -> None:
    width, offset = (_amount(step, n, _TYPES[bits]) for n in (1, 2))
    step.set(0, step.code.sized("shl", _low_bits(step.code, width), offset))


@lowers("s_bfe_([iu])(32|64)")
def _field(step: Step, sign: str, bits: str) -> None:
    code, type_, shift = step.code, _TYPES[bits], "ashr" if sign == "i" else "lshr"
    size = code.literal(type_.bits)
    width = code.op("extract", step.get(2), imms=(16, 7))
    spare = integers.resize(
        code, code.op("sub32", size, code.op("umin32", width, size)), 32, type_.bits
    )
    moved = integers.binary(code, shift, type_.bits, step.get(1, type_), _amount(step, 2, type_))
    field = code.sized(shift, code.sized("shl", moved, spare), spare)
    _set_and_test(step, code.select(width, field, code.like(field, 0)))


@lowers("s_bitset([01])_b(32|64)")
def _set_bit(step: Step, to: str, bits: str) -> None:
    code, type_ = step.code, _TYPES[bits]
    old = step.get(0, type_)
    bit = code.sized("shl", code.like(old, 1), _amount(step, 1, type_))
    step.set(0, _logic(code, "or" if to == "1" else "andn2", old, bit))


@lowers("s_bitcmp([01])_b(32|64)")
def _test_bit(step: Step, wanted: str, bits: str) -> None:
    code, type_ = step.code, _TYPES[bits]
    moved = code.sized("lshr", step.get(0, type_), _amount(step, 1, type_))
    bit = integers.resize(code, moved, type_.bits, 1)
    _set_scc(step, bit if wanted == "1" else integers.negate(code, bit))


@lowers("s_cmp(k?)_(eq|lg|gt|ge|lt|le)_([iu])(32|64)")
def _compare(step: Step, short: str, test: str, sign: str, bits: str) -> None:
    type_, predicate = _TYPES[bits], _PREDICATES.get(test, ("s" if sign == "i" else "u") + test)
    other = _short(step, sign == "i") if short else step.get(1, type_)
    _set_scc(step, integers.compare(step.code, predicate, type_.bits, step.get(0, type_), other))


@lowers("s_brev_b(32|64)")
def _reverse(step: Step, bits: str) -> None:
    step.set(0, step.code.sized("bitreverse", step.get(1, _TYPES[bits])))


@lowers("s_bcnt([01])_i32_b(32|64)")
def _count(step: Step, wanted: str, bits: str) -> None:
    code, value = step.code, step.get(1, _TYPES[bits])
    count = code.sized("ctpop", value if wanted == "1" else _invert(code, value))
    _set_and_test(step, values.split(code, count)[0])


@lowers("s_(ff0|ff1|flbit)_i32(?:_([bi])(32|64))?")
def _find_bit(step: Step, name: str, kind: str, bits: str) -> None:
    code, type_ = step.code, _TYPES[bits or "32"]
    value = step.get(1, type_)
    if kind != "b":  # the first bit that differs from the sign
        value = code.sized("xor", value, integers.shift(code, "ashr", value, type_.bits - 1))
    value = _invert(code, value) if name == "ff0" else value
    found = values.split(code, code.sized("ctlz" if name == "flbit" else "cttz", value))[0]
    step.set(
        0, code.select(code.op("eq32", found, code.literal(type_.bits)), code.literal(-1), found)
    )


@lowers("s_sext_i32_i(8|16)")
def _sign_extend(step: Step, bits: str) -> None:
    step.set(0, integers.sign_extend(step.code, step.get(1), int(bits)))


@lowers("s_pack_([lh])([lh])_b32_b16")
def _pack(step: Step, *halves: str) -> None:
    code = step.code
    low, high = (
        code.op("extract", step.get(n), imms=(16 * (half == "h"), 16))
        for n, half in enumerate(halves, 1)
    )
    step.set(0, code.op("append", low, high, imms=(16,)))
