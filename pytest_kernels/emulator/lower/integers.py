"""Arithmetic on integers of up to 64 bits, which are held zero-extended in registers."""

from __future__ import annotations

from pytest_kernels.emulator.lower.code import TRUE, Code, Reg

# For each predicate: the core's operation, and whether to swap its operands.
_COMPARISONS = {
    **{name: (name, False) for name in ("eq", "ne", "ult", "uge", "slt", "sge")},
    **{"ugt": ("ult", True), "ule": ("uge", True), "sgt": ("slt", True), "sle": ("sge", True)},
}
_SIGNED = frozenset({"ashr", "sdiv", "srem", "smin", "smax"})
_MAY_OVERFLOW = _SIGNED | {"add", "sub", "mul", "shl"}
_SHIFTS = ("shl", "lshr", "ashr")


def _capacity(code: Code, reg: Reg) -> int:
    return 64 if code.wide[reg] else 32


def wrap(code: Code, reg: Reg, bits: int) -> Reg:
    if bits == _capacity(code, reg):
        return reg
    return code.sized("and", reg, code.like(reg, (1 << bits) - 1))


def shift(code: Code, name: str, reg: Reg, by: int) -> Reg:
    return code.sized(f"{name}_by", reg, imms=(by,)) if by else reg


def sign_extend(code: Code, reg: Reg, bits: int) -> Reg:
    """Sign-extend a `bits`-bit value to the full width of its register."""
    spare = _capacity(code, reg) - bits
    return shift(code, "ashr", shift(code, "shl", reg, spare), spare)


def resize(code: Code, reg: Reg, bits: int, to_bits: int, is_signed: bool = False) -> Reg:
    is_signed = is_signed and to_bits > bits
    if is_signed:
        reg = sign_extend(code, reg, bits)
    if to_bits > 32 and not code.wide[reg]:
        reg = code.op("sext" if is_signed else "zext", reg, wide=True)
    elif to_bits <= 32 and code.wide[reg]:
        reg = code.op("low", reg)
    return wrap(code, reg, to_bits) if is_signed or to_bits < bits else reg


def binary(code: Code, name: str, bits: int, a: Reg, b: Reg) -> Reg:
    if name in _SIGNED:
        a = sign_extend(code, a, bits)
        b = b if name == "ashr" else sign_extend(code, b, bits)
    if name in _SHIFTS and b in code.literals:
        result = shift(code, name, a, code.literals[b] % _capacity(code, a))
    else:
        result = code.sized(name, a, b)
    return wrap(code, result, bits) if name in _MAY_OVERFLOW else result


def compare(code: Code, predicate: str, bits: int, a: Reg, b: Reg) -> Reg:
    name, swaps = _COMPARISONS[predicate]
    if name[0] == "s":
        a, b = sign_extend(code, a, bits), sign_extend(code, b, bits)
    return code.sized(name, *((b, a) if swaps else (a, b)), wide=False)


def negate(code: Code, condition: Reg) -> Reg:
    return code.op("xor32", condition, TRUE)


def is_negative(code: Code, bits: int, a: Reg) -> Reg:
    return compare(code, "slt", bits, a, code.like(a, 0))


def absolute(code: Code, bits: int, a: Reg) -> Reg:
    return binary(code, "smax", bits, a, binary(code, "sub", bits, code.like(a, 0), a))


def clamp(code: Code, reg: Reg, bits: int, is_signed: bool) -> Reg:
    """Clamp a signed register to the range of a `bits`-bit integer. It stays sign-extended."""
    lowest = -(1 << bits - 1) if is_signed else 0
    reg = code.sized("smax", reg, code.like(reg, lowest))
    return code.sized("smin", reg, code.like(reg, lowest + (1 << bits) - 1))


def saturate(code: Code, reg: Reg, bits: int, is_signed: bool) -> Reg:
    """Convert a signed register to a narrower integer, which is the nearest in its range."""
    return resize(code, clamp(code, reg, bits, is_signed), _capacity(code, reg), bits)


def product_of_24_bits(code: Code, a: Reg, b: Reg, is_signed: bool) -> Reg:
    """The 64-bit product of the low 24 bits of two words."""
    return code.sized("mul", *(resize(code, wrap(code, x, 24), 24, 64, is_signed) for x in (a, b)))


def overflows(code: Code, name: str, bits: int, a: Reg, b: Reg) -> Reg:
    """Whether the operation overflows. `name` is uadd, sadd, usub, ssub, umul or smul."""
    is_signed, operation = name[0] == "s", name[1:]
    result = binary(code, operation, bits, a, b)
    if operation == "mul":
        # result / a equals b unless the product overflowed. That test misses only -1 × the minimum,
        # which `all_negative` catches.
        is_zero = compare(code, "eq", bits, a, code.like(a, 0))
        divisor = code.select(is_zero, code.like(a, 1), a)
        quotient = binary(code, f"{name[0]}div", bits, result, divisor)
        lost = code.op("and32", negate(code, is_zero), compare(code, "ne", bits, quotient, b))
        all_negative = is_negative(code, bits, code.sized("and", code.sized("and", a, b), result))
        return code.op("or32", lost, all_negative) if is_signed else lost
    if not is_signed:
        return compare(code, "ult", bits, *((result, a) if operation == "add" else (a, b)))
    other = code.sized("xor", b, result if operation == "add" else a)
    return is_negative(code, bits, code.sized("and", code.sized("xor", a, result), other))


def saturating(code: Code, name: str, bits: int, a: Reg, b: Reg) -> Reg:
    if name[0] == "u":
        limit = code.like(a, (1 << bits) - 1 if name == "uadd" else 0)
    else:
        lowest = 1 << bits - 1
        is_low = is_negative(code, bits, a)
        limit = code.select(is_low, code.like(a, lowest), code.like(a, lowest - 1))
    exact = binary(code, name[1:], bits, a, b)
    return code.select(overflows(code, name, bits, a, b), limit, exact)


def funnel_shift(code: Code, left: bool, bits: int, high: Reg, low: Reg, amount: Reg) -> Reg:
    if amount in code.literals:
        by = code.literals[amount] % bits
        near, far = code.like(low, by), code.like(low, bits - 1 - by)
    else:
        near = code.sized("urem", amount, code.like(low, bits))
        far = code.sized("sub", code.like(low, bits - 1), near)
    # One half is shifted in two steps, because a shift by the full width would wrap to 0.
    if left:
        low = shift(code, "lshr", low, 1)
    else:
        high, near, far = shift(code, "shl", high, 1), far, near
    moved = binary(code, "shl", bits, high, near), binary(code, "lshr", bits, low, far)
    return code.sized("or", *moved)


def count_bits(code: Code, name: str, bits: int, a: Reg) -> Reg:
    spare = _capacity(code, a) - bits
    if name == "bitreverse":
        return shift(code, "lshr", code.sized(name, a), spare)
    if name == "cttz" and spare:
        a = code.sized("or", a, code.like(a, 1 << bits))
    count = code.sized(name, a)
    return code.sized("sub", count, code.like(a, spare)) if name == "ctlz" and spare else count
