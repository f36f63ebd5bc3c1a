"""Reads and writes the operands of the vector ALU, with `neg`, `abs`, `op_sel`, SDWA and DPP."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pytest_kernels.emulator.isa.step import Step
from pytest_kernels.emulator.lower import bitwise, floats, integers, lanes, values
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Code, Reg
from pytest_kernels.emulator.lower.types import Scalar

# The first bit and the width of each part that SDWA can select.
_PARTS = {"DWORD": (0, 32), "WORD_0": (0, 16), "WORD_1": (16, 16)}
_PARTS |= {f"BYTE_{n}": (8 * n, 8) for n in range(4)}


def selectors(step: Step, name: str, default: int = 0) -> list[int]:
    """Takes a modifier with a bit for each operand, such as `op_sel:[0,1]`."""
    text = step.setting(name)
    return [default] * 4 if text is None else list(map(int, text.strip("[]").split(",")))


def _fits_half(code: Code, word: Reg) -> bool:
    maker = code.made_by(word, "and32", "extract", "to_half32", "to_half64")
    if maker and maker.name == "and32":
        return code.literals.get(maker.ins[1], 1 << 16) < 1 << 16
    return maker is not None and (maker.name != "extract" or maker.imms[1] <= 16)


def half(code: Code, word: Reg, is_high: int = 0) -> Reg:
    """A word that was just packed is taken apart without an operation."""
    if (packed := code.made_by(word, "append")) and packed.imms == [16]:
        return half(code, packed.ins[1]) if is_high else packed.ins[0]
    if _fits_half(code, word):
        return ZERO if is_high else word
    return code.op("extract", word, imms=(16 * is_high, 16))


def with_signs(step: Step, index: int, type_: Scalar, value: Reg) -> Reg:
    operand = step.operands[index]
    if operand.abs:
        value = floats.absolute(step.code, type_, value)
    return floats.negate(step.code, type_, value) if operand.neg else value


def narrowed(step: Step, index: int, type_: Scalar, value: Reg, part: str | None) -> Reg:
    """The operand, given all its bits and the part of them that SDWA or `op_sel` selects."""
    code, is_extended = step.code, step.operands[index].sext
    start, width = _PARTS[part or "DWORD"]
    if width == 16 and (type_.bits == 16 or not is_extended):
        value = half(code, value, start // 16)
    elif width < 32:
        value = bitwise.field(code, value, start, width, is_extended)
    if type_.bits == 16:
        value = half(code, value)
    return with_signs(step, index, type_, value)


def own_bit(step: Step, flags: Reg) -> Reg:
    """A lane's bit of a mask, for an instruction whose disabled lanes do not matter."""
    masked = step.code.made_by(flags, "and32")
    return masked.ins[0] if masked and masked.ins[1] == step.registers.enabled else flags


class Dpp(NamedTuple):
    sources: Reg
    # Whether each lane's source lane exists and is enabled, and whether the lane is written.
    has_source: Reg
    writes: Reg

    @staticmethod
    def of(step: Step) -> Dpp:
        code = step.code
        for name, value in step.modifiers.items():
            control = lanes.dpp_control(f"{name}:{value}".rstrip(":"), int)
            if control is not None:
                break
        else:
            raise step.unsupported()
        step.setting(name)
        rows, banks = step.number("row_mask", 15), step.number("bank_mask", 15)
        sources, writes = lanes.dpp_lanes(code, control, rows, banks)
        has_source = lanes.gather(code, step.registers.enabled, sources)
        writes = TRUE if rows == banks == 15 else writes
        # LLVM has printed this one bit as both `bound_ctrl:0` and `bound_ctrl:1`.
        if not step.flag("bound_ctrl"):
            writes = has_source if writes == TRUE else code.op("and32", writes, has_source)
        return Dpp(sources, has_source, writes)

    def move(self, code: Code, value: Reg) -> Reg:
        words = [lanes.gather(code, word, self.sources) for word in values.split(code, value)]
        if self.writes != self.has_source:
            words = [code.select(self.has_source, word, ZERO) for word in words]
        return values.join(code, words)


def placed(step: Step, value: Reg, part: str, unused: str) -> Reg:
    """The destination's new word, in which `value` fills the part that SDWA or `op_sel` selects."""
    code, (start, width) = step.code, _PARTS[part]
    if width == 32:
        return value
    if unused == "UNUSED_SEXT":
        return integers.shift(code, "shl", integers.sign_extend(code, value, width), start)
    old = step.get(0) if unused == "UNUSED_PRESERVE" else ZERO
    if width == 16:
        halves = [half(code, old, n) for n in (0, 1)]
        halves[start // 16] = half(code, value)
        return halves[0] if halves[1] == ZERO else bitwise.pack(code, halves, 16)
    moved = integers.shift(code, "shl", value, start)
    return bitwise.merge(code, 32, code.literal(0xFF << start), moved, old)


def write(step: Step, words: Sequence[Reg], writes: Reg = TRUE) -> None:
    if writes != TRUE:
        words = [step.code.select(writes, *pair) for pair in zip(words, step.words(0), strict=True)]
    step.set_words(0, words)
