"""`Step`, one instruction being lowered, and the table of the rules that lower each kind."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence

from pytest_kernels.emulator.isa import effects, masks
from pytest_kernels.emulator.isa.context import Context
from pytest_kernels.emulator.isa.register_file import RegisterFile
from pytest_kernels.emulator.isa.syntax import EXEC, VCC, Instruction, Operand
from pytest_kernels.emulator.lower import floats, values
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Code, Reg, signed
from pytest_kernels.emulator.lower.types import DOUBLE, FLOAT, I32, I64, Scalar
from pytest_kernels.emulator.program import LDS_APERTURE, PRIVATE_APERTURE, Unsupported

_APERTURES = {
    f"src_{space}_{end}": aperture << 32 | low
    for space, aperture in (("shared", LDS_APERTURE), ("private", PRIVATE_APERTURE))
    for end, low in (("base", 0), ("limit", 0xFFFFFFFF))
}
_ZERO_TESTS = {"src_vccz": VCC, "src_execz": EXEC}
_CANCELS = re.compile(r"[sv]_(xn?or|(and|or)n[12]|sub\w*|cmpx?_\w+)_[biu]\d+|v_xad_u32")


def _without_cancelled(instruction: Instruction) -> tuple[Operand, ...]:
    """In `v_xor_b32 v1, v1, v1` and the like the register makes no difference, and may be unset."""
    operands = instruction.operands
    if instruction.form not in ("dpp", "sdwa") and _CANCELS.fullmatch(instruction.mnemonic):
        n = len(effects.results(instruction))
        is_same = operands[n].registers and operands[n] == operands[n + 1]
        if is_same and "op_sel" not in instruction.modifiers:
            return (*operands[:n], *[Operand("0", value=0)] * 2, *operands[n + 2 :])
    return operands


class Step:
    """A rule must take every modifier that it implements. One that is left over is not emulated."""

    def __init__(
        self, context: Context, code: Code, registers: RegisterFile, instruction: Instruction
    ) -> None:
        self.context, self.code, self.registers = context, code, registers
        self.instruction, self.operands = instruction, _without_cancelled(instruction)
        self.mnemonic = instruction.mnemonic
        self.modifiers = dict(instruction.modifiers)
        self.mode = context.modes.get(instruction.address, context.initial_mode)
        code.flushing = self.mode.flushing

    def unsupported(self, why: str = "") -> Unsupported:
        return Unsupported(f"the instruction `{self.instruction.line.text}`{why}")

    def flag(self, *names: str) -> bool:
        """Takes these modifiers, and returns whether any was there."""
        return any([self.modifiers.pop(name, None) is not None for name in names])  # noqa: C419

    def setting(self, name: str) -> str | None:
        """Takes a modifier such as `dst_sel:WORD_1`, and returns its value."""
        return self.modifiers.pop(name, None)

    def number(self, name: str, default: int = 0) -> int:
        text = self.setting(name)
        return default if text is None else int(text, 0)

    def words(self, index: int) -> list[Reg]:
        """The registers of an operand. In a vector register only the enabled lanes are right."""
        return list(map(self.registers.read, self._register_operand(index).registers))

    def words_of_all_lanes(self, index: int) -> list[Reg]:
        return list(map(self.registers.read_all_lanes, self._register_operand(index).registers))

    def _register_operand(self, index: int) -> Operand:
        if not self.operands[index].registers:
            raise self.unsupported()
        return self.operands[index]

    def get(self, index: int, type_: Scalar = I32) -> Reg:
        """An operand of 32 or 64 bits, or a constant as `type_` expands it, with no modifier."""
        operand, code, is_wide = self.operands[index], self.code, type_.bits == 64
        if operand.registers:
            if len(operand.registers) != 1 + is_wide:
                raise self.unsupported()
            return values.join(code, self.words(index))
        if isinstance(operand.value, float):
            # The text of 1/2π is rounded.
            value = 1 / math.tau if round(operand.value, 4) == 0.1592 else operand.value
            if value == 1 / math.tau and is_wide:
                return code.literal(0x3FC45F306DC9C882, wide=True)
            as_float = type_ if type_.kind != "int" else DOUBLE if is_wide else FLOAT
            return floats.constant(code, as_float, value)
        if operand.value is not None:
            # A literal is the high half of a double, unlike the inline integers from -16 to 64.
            is_high_half = type_ == DOUBLE and "x" in operand.text and operand.value < 1 << 32
            is_signed = type_ == I64 and self.mnemonic.endswith("_i64")
            bits = signed(operand.value, 32) if is_signed else operand.value
            return code.literal(bits << 32 * is_high_half, is_wide)
        if operand.text in _APERTURES and is_wide:
            return code.literal(_APERTURES[operand.text], wide=True)
        if operand.text in _ZERO_TESTS and not is_wide:
            return self.is_zero(_ZERO_TESTS[operand.text])
        raise self.unsupported()

    def pair(self, first: int) -> Reg:
        """The 64 bits of a register pair such as `VCC`, which need not be an operand."""
        return values.join(self.code, [self.registers.read(first + n) for n in (0, 1)])

    def is_zero(self, first: int) -> Reg:
        return self.code.op("eq64", self.pair(first), self.code.literal(0, wide=True))

    def set(self, index: int, value: Reg) -> None:
        self.set_words(index, values.split(self.code, value))

    def set_words(self, index: int, words: Sequence[Reg]) -> None:
        """Writes scalar registers, or the enabled lanes of vector registers."""
        registers = self._register_operand(index).registers
        if len(registers) != len(words):
            raise self.unsupported()
        self.registers.write(registers, words)

    def lanes(self, index: int) -> Reg:
        """Each lane's own bit of a mask, such as a carry."""
        return masks.lanes_of(self.code, self.get(index, I64))

    def set_lanes(self, index: int, flags: Reg) -> None:
        """Writes a mask of the lanes whose flag is 1. The bit of a disabled lane is 0."""
        enabled = self.registers.enabled
        flags = flags if enabled == TRUE else self.code.op("and32", flags, enabled)
        self.set(index, masks.of_lanes(self.code, flags))

    def uniform(self, *description: object, wide: bool = True) -> Reg:
        return self.context.uniform(self.code, *description, wide=wide)

    def fail(self, kind: str, text: str, condition: Reg = TRUE) -> None:
        if condition != ZERO:
            self.code.emit("fail", [condition], imms=[self.context.note(kind, text)])


Rule = Callable[..., None]
_RULES: list[tuple[re.Pattern[str], Rule]] = []


def lowers(pattern: str) -> Callable[[Rule], Rule]:
    """Registers a rule, which is called with the `Step` and the groups of the mnemonic's match."""

    def register(rule: Rule) -> Rule:
        _RULES.append((re.compile(pattern), rule))
        return rule

    return register


@functools.cache
def rule_for(mnemonic: str) -> tuple[Rule, tuple[str, ...]] | None:
    for pattern, rule in _RULES:
        if found := pattern.fullmatch(mnemonic):
            return rule, found.groups("")
    return None
