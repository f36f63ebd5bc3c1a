"""One statement of inline assembly, and the registers that its operands stand for."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Sequence
from dataclasses import replace

from pytest_kernels.emulator.llvm.step import RULES, Step
from pytest_kernels.emulator.lower import floats, memory, values, waits
from pytest_kernels.emulator.lower.code import TRUE, Constant, Reg
from pytest_kernels.emulator.lower.memory import Place
from pytest_kernels.emulator.lower.types import FLOAT, I32, PRIVATE, Plain, Struct
from pytest_kernels.emulator.lower.values import Value
from pytest_kernels.emulator.program import Unsupported

_WORD = re.compile(r"\w+:\[[^]]*]|[^\s,]+")
_INTEGER = re.compile(r"-?(0|[1-9]\d*|0x[\da-f]+)")
_FLOAT = re.compile(r"-?\d+\.\d*")
_M0 = "register m0"
_REFERENCE = re.compile(r"\$(\d+)")
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.LShift: operator.lshift,
    ast.BitOr: operator.or_,
}


class Registers:
    """An asm block's operands, indexed as in its text (`$0`, `$1`): outputs first, then inputs."""

    def __init__(self, step: Step, constraints: str) -> None:
        codes = [code for code in constraints.split(",") if code and code[0] != "~"]
        if any("*" in code for code in codes):
            raise Unsupported("inline assembly with a memory operand")
        # The lanes that are still enabled after any `v_cmpx` in the block.
        self.running = TRUE
        # The block's wait states so far, and the one at which arithmetic last wrote each operand.
        self.clock = 0
        self._computed_at: dict[int, int] = {}
        self._type = step.type
        self._output_types = step.type.fields if isinstance(step.type, Struct) else (step.type,)
        outputs = [values.undefined(step.code, type_) for type_ in self._output_types]
        self._values = [*outputs, *step.operands]
        # An input that is tied to an output shares its register.
        self._indices = [int(code) if code.isdigit() else n for n, code in enumerate(codes)]
        for number, index in enumerate(self._indices):
            self._values[index] = self._values[number]

    def __getitem__(self, number: int) -> Value:
        return self._values[self._indices[number]]

    def __setitem__(self, number: int, value: Value) -> None:
        self._values[self._indices[number]] = value

    def _index_of(self, word: str) -> int | None:
        reference = _REFERENCE.fullmatch(word)
        return self._indices[int(reference[1])] if reference else None

    def note_computed(self, word: str) -> None:
        if (index := self._index_of(word)) is not None:
            self._computed_at[index] = self.clock

    def wait_states_since_computed(self, word: str) -> int | None:
        """The wait states since this block computed an operand, or None if it did not."""
        index = self._index_of(word)
        return self.clock - self._computed_at[index] - 1 if index in self._computed_at else None

    def result(self) -> Value:
        outputs = self._values[: len(self._output_types)]
        return Value(self._type, members=outputs) if isinstance(self._type, Struct) else outputs[0]


class Statement:
    """One instruction, whose words are consumed as it is lowered. Any left over are unsupported."""

    def __init__(self, step: Step, registers: Registers, text: str) -> None:
        self.step, self.code = step, step.code
        self.registers, self._text = registers, text
        mnemonic, *self.rest = _WORD.findall(re.sub(r"\$\{(\d+)}", r"$\1", text))
        self.mnemonic: str = re.sub(r"_(e32|e64|dpp)$", "", mnemonic)

    def unsupported(self) -> Unsupported:
        return Unsupported(f"the inline assembly `{self._text}`")

    def take(self) -> str:
        if not self.rest:
            raise self.unsupported()
        return str(self.rest.pop(0))

    def flag(self, *names: str) -> bool:
        """Consume these modifiers, and return whether any was present."""
        count, self.rest = len(self.rest), [word for word in self.rest if word not in names]
        return len(self.rest) < count

    def setting(self, name: str) -> str | None:
        """Consume a modifier such as `offset:16` and return its value, or None if it is absent."""
        word = next((word for word in self.rest if word.startswith(f"{name}:")), "")
        return word.partition(":")[2] if self.flag(word) else None

    def number(self, name: str, default: int) -> int:
        text = self.setting(name)
        return default if text is None else self.integer(text)

    def integer(self, word: str) -> int:
        return values.known(self.code, self.read(word, I32))

    def expression(self, text: str) -> int:
        """The value of a constant expression, such as `2 * $0`."""

        def value(node: ast.expr) -> int:
            if isinstance(node, ast.Constant) and isinstance(node.value, int):
                return node.value
            if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
                return int(_OPERATORS[type(node.op)](value(node.left), value(node.right)))
            raise self.unsupported()

        # The assembler ranks `|` and `<<` among the others differently from Python.
        if re.search(r"[|<]", text) and re.search(r"[-+*/]", text):
            raise self.unsupported()
        spelt = re.sub(r"\$\{(\d+):c}", r"$\1", text)
        spelt = _REFERENCE.sub(lambda found: str(self.integer(found[0])), spelt)
        try:
            return value(ast.parse(spelt.strip(), mode="eval").body)
        except (SyntaxError, ArithmeticError):
            raise self.unsupported() from None

    def read(self, word: str, type_: Plain) -> Value:
        code = self.code
        if reference := _REFERENCE.fullmatch(word):
            words = values.words(code, self.registers[int(reference[1])])
        elif word == "m0":
            words = memory.load_words(code, self._m0(), 4)
        # Instructions differ in how they expand a constant to a packed or 16-bit type, so only 0 is
        # accepted for those.
        elif word == "0" or (_INTEGER.fullmatch(word) and type_.bits == type_.element.bits >= 32):
            words = [code.literal(int(word, 0) >> at) for at in (0, 32)]
        elif _FLOAT.fullmatch(word) and type_ in (FLOAT, I32):
            words = [floats.constant(code, FLOAT, float(word))]
        else:
            raise self.unsupported()
        return Value(type_, words=values.bit_fields(code, words, 0, type_.bits))

    def write(self, word: str, words: Sequence[Reg]) -> None:
        code, running = self.code, self.registers.running
        if word == "m0":
            return memory.store_words(code, self._m0(), 4, words)
        if not (reference := _REFERENCE.fullmatch(word)):
            raise self.unsupported()
        type_ = self.registers[int(reference[1])].plain
        kept = values.bit_fields(code, words, 0, type_.bits)
        if running != TRUE:
            old = values.words(code, self.registers[int(reference[1])])
            kept = [code.select(running, *pair) for pair in zip(kept, old, strict=True)]
            waits.keep_masked(code, kept)
        self.registers[int(reference[1])] = Value(type_, words=kept)
        return None

    def _m0(self) -> Place:
        """The stack slot that holds `m0`, whose value must last from one asm block to the next."""
        names = self.step.context.program.stack_slots
        if _M0 not in names:
            names.append(_M0)
        return Place(self.code.constant(Constant.STACK_SLOT, names.index(_M0), 4), PRIVATE, 4)

    def apply(self, rule: str, type_: Plain, *operands: Value) -> Value:
        """Lower the IR instruction or intrinsic named `rule` on these operands."""
        instruction = replace(self.step.instruction, type=type_, flags=[])
        result = RULES[rule](Step(self.step.context, self.code, instruction, rule, operands))
        assert result
        return result
