"""Logic, shifts, and the instructions that count, find or move bits."""

from __future__ import annotations

from pytest_kernels.emulator.lower import bitwise, integers, values
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg
from pytest_kernels.emulator.ptx.declarations import TYPE_BITS
from pytest_kernels.emulator.ptx.rules.integers import INTEGERS
from pytest_kernels.emulator.ptx.rules.overloads import lowers_for, sources
from pytest_kernels.emulator.ptx.step import Step, lowers

UNTYPED = ["b16", "b32", "b64"]
_COUNTS = {"popc": "ctpop", "clz": "ctlz"}
# For each mode of `prmt`, the plain selector that each value of its last two bits stands for.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _low_bits(step: Step, index: int, count: int) -> Reg:
    return bitwise.field(step.code, step.get(index, "u32"), 0, count, False)


@lowers_for([*UNTYPED, *INTEGERS, "pred"], "and or xor")
def _logic(step: Step, type_: str) -> None:
    step.set(0, step.code.sized(step.instruction.opcode, *sources(step, type_, 2)), type_)


@lowers_for([*UNTYPED, "pred"], "not")
def _invert(step: Step, type_: str) -> None:
    step.set(0, bitwise.invert(step.code, TYPE_BITS[type_], step.get(1, type_)), type_)


@lowers_for(UNTYPED, "cnot")
def _is_zero(step: Step, type_: str) -> None:
    code, bits, value = step.code, TYPE_BITS[type_], step.get(1, type_)
    is_zero = integers.compare(code, "eq", bits, value, code.like(value, 0))
    step.set(0, integers.resize(code, is_zero, 1, bits), type_)


@lowers_for(["b32"], "lop3")
def _by_table(step: Step, type_: str) -> None:
    code, results = step.code, step.items(0)
    value = bitwise.by_table(code, step.known(4), 32, [step.get(n, type_) for n in (1, 2, 3)])
    if len(results) == 2:
        name, is_set = step.need("and", "or"), code.op("ne32", value, ZERO)
        step.set(results[1], code.sized(name, is_set, step.get(5, "pred")), "pred")
    step.set(results[0], value, type_)


@lowers_for(UNTYPED + INTEGERS, "shl shr")
def _shift(step: Step, type_: str) -> None:
    name = "shl" if step.instruction.opcode == "shl" else "ashr" if type_[0] == "s" else "lshr"
    operands = step.get(1, type_), step.get(2, "u32")
    step.set(0, bitwise.shift_clamped(step.code, name, TYPE_BITS[type_], *operands), type_)


@lowers_for(["b32"], "shf")
def _funnel_shift(step: Step, type_: str) -> None:
    code, is_left, (low, high, amount) = (
        step.code,
        step.need("l", "r") == "l",
        sources(step, type_, 3),
    )
    value = integers.funnel_shift(code, is_left, 32, high, low, amount)
    if step.need("wrap", "clamp") == "clamp":
        fits = code.op("ult32", amount, code.literal(32))
        value = code.select(fits, value, low if is_left else high)
    step.set(0, value, type_)


@lowers_for(("b32", "b64"), "popc clz")
def _count(step: Step, type_: str) -> None:
    count = step.code.sized(_COUNTS[step.instruction.opcode], step.get(1, type_))
    step.set(0, integers.resize(step.code, count, TYPE_BITS[type_], 32), "u32")


@lowers_for(("b32", "b64"), "brev")
def _reverse(step: Step, type_: str) -> None:
    step.set(0, step.code.sized("bitreverse", step.get(1, type_)), type_)


@lowers_for(("s32", "u32", "s64", "u64"), "bfind")
def _find_top_bit(step: Step, type_: str) -> None:
    code, bits, value = step.code, TYPE_BITS[type_], step.get(1, type_)
    if type_[0] == "s":
        value = code.sized("xor", value, integers.shift(code, "ashr", value, bits - 1))
    zeros = integers.resize(code, code.sized("ctlz", value), bits, 32)
    if step.take("shiftamt"):
        found = code.select(code.op("eq32", zeros, code.literal(bits)), code.literal(-1), zeros)
    else:
        found = code.op("sub32", code.literal(bits - 1), zeros)
    step.set(0, found, "u32")


def _nth_set_bit(code: Code, word: Reg, count: Reg) -> Reg:
    """The most low bits, up to 31, that hold fewer than `count` ones."""
    found = ZERO
    for stride in (16, 8, 4, 2, 1):
        further = code.op("or32", found, code.literal(stride))
        ones = code.op("ctpop32", bitwise.extend(code, 32, word, further, False))
        found = code.select(code.op("ult32", ones, count), further, found)
    return found


@lowers_for(["b32"], "fns")
def _find_set_bit(step: Step, type_: str) -> None:
    code, (word, base, offset) = step.code, sources(step, type_, 3)
    # A search downwards is one upwards in the reversed word, where position n is 31 - n.
    is_down = integers.is_negative(code, 32, offset)
    flip = code.select(is_down, code.literal(31), ZERO)
    word = code.select(is_down, code.op("bitreverse32", word), word)
    width = code.select(offset, code.literal(32), code.literal(1))
    word = code.op("and32", word, bitwise.mask(code, 32, code.op("xor32", base, flip), width))
    count = code.op("umax32", integers.absolute(code, 32, offset), code.literal(1))
    found = code.op("xor32", _nth_set_bit(code, word, count), flip)
    exists = code.op("uge32", code.op("ctpop32", word), count)
    step.set(0, code.select(exists, found, code.literal(-1)), type_)


@lowers_for(("s32", "u32", "s64", "u64"), "bfe")
def _extract(step: Step, type_: str) -> None:
    code, bits, is_signed = step.code, TYPE_BITS[type_], type_[0] == "s"
    value, start, width = step.get(1, type_), _low_bits(step, 2, 8), _low_bits(step, 3, 8)
    moved = bitwise.shift_clamped(code, "ashr" if is_signed else "lshr", bits, value, start)
    step.set(0, bitwise.extend(code, bits, moved, width, is_signed), type_)


@lowers_for(("b32", "b64"), "bfi")
def _insert(step: Step, type_: str) -> None:
    code, bits, start = step.code, TYPE_BITS[type_], _low_bits(step, 3, 8)
    chosen = bitwise.mask(code, bits, start, _low_bits(step, 4, 8))
    moved = bitwise.shift_clamped(code, "shl", bits, step.get(1, type_), start)
    step.set(0, bitwise.merge(code, bits, chosen, moved, step.get(2, type_)), type_)


@lowers_for(("s32", "u32"), "szext")
def _extend(step: Step, type_: str) -> None:
    width = _low_bits(step, 2, 5 if step.need("wrap", "clamp") == "wrap" else 32)
    step.set(0, bitwise.extend(step.code, 32, step.get(1, type_), width, type_ == "s32"), type_)


@lowers_for(["b32"], "bmsk")
def _make_mask(step: Step, type_: str) -> None:
    count = 5 if step.need("wrap", "clamp") == "wrap" else 32
    step.set(0, bitwise.mask(step.code, 32, *(_low_bits(step, n, count) for n in (1, 2))), type_)


@lowers("prmt", pure=True)
def _permute_bytes(step: Step) -> None:
    code, (low, high, selector) = step.code, sources(step, step.need("b32"), 3)
    if mode := step.take(*_PERMUTATIONS):
        selector = code.op("look_up32", _low_bits(step, 3, 2), imms=_PERMUTATIONS[mode])

    def pick(at: int) -> Reg:
        index, wants_sign = (
            bitwise.field(code, selector, *f, False) for f in ((at, 3), (at + 3, 1))
        )
        if selector in code.literals:
            byte = values.bit_field(code, [low, high], 8 * code.literals[index], 8)
        else:
            word = code.select(integers.shift(code, "lshr", index, 2), high, low)
            moved = code.op("lshr32", word, integers.shift(code, "shl", index, 3))
            byte = integers.wrap(code, moved, 8)
        if wants_sign == ZERO:
            return byte
        return code.select(
            wants_sign, integers.binary(code, "ashr", 8, byte, code.literal(7)), byte
        )

    step.set(0, bitwise.pack(code, [pick(at) for at in range(0, 16, 4)], 8), "b32")
