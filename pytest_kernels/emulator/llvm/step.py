"""`Step`, one instruction being lowered, and `RULES`, the rule that lowers each kind."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_kernels.emulator.llvm.context import Context
from pytest_kernels.emulator.llvm.ir.syntax import Instruction
from pytest_kernels.emulator.lower import values
from pytest_kernels.emulator.lower.code import TRUE, Code, Reg
from pytest_kernels.emulator.lower.descriptors import BufferDescriptor
from pytest_kernels.emulator.lower.types import Plain, Type
from pytest_kernels.emulator.lower.values import Value

_first = operator.itemgetter(0)


@dataclass(slots=True)
class Step:
    context: Context
    code: Code
    instruction: Instruction
    name: str  # the opcode, or the intrinsic's registered name
    operands: Sequence[Value]

    @property
    def type(self) -> Type:
        return self.instruction.type

    @property
    def plain(self) -> Plain:
        type_ = self.instruction.type
        return type_ if isinstance(type_, Plain) else Value(type_).plain

    @property
    def callee(self) -> str:
        return str(self.instruction.callee.payload) if self.instruction.callee else ""

    @property
    def may_approximate(self) -> bool:
        """Whether fast math lets the compiler use a bare hardware instruction."""
        return not {"afn", "fast"}.isdisjoint(self.instruction.flags)

    def reg(self, index: int) -> Reg:
        return values.element(self.code, self.operands[index])

    def words(self, index: int) -> list[Reg]:
        return values.words(self.code, self.operands[index])

    def elements(self, index: int) -> list[Reg]:
        return values.elements(self.code, self.operands[index])

    def known(self, index: int) -> int:
        return values.known(self.code, self.operands[index])

    def result(self, reg: Reg) -> Value:
        return Value(self.type, [reg])

    def each(self, compute: Callable[..., Reg], count: int | None = None) -> Value:
        """Apply `compute` elementwise to the first `count` operands. Scalars are broadcast."""
        columns = [values.elements(self.code, value) for value in self.operands[:count]]
        length = max(map(len, columns))
        if length == 1:
            return Value(self.instruction.type, [compute(*map(_first, columns))])
        rows = zip(*(column * (length // len(column)) for column in columns), strict=True)
        return Value(self.type, [compute(*row) for row in rows])

    def uniform(self, *description: object, wide: bool = True) -> Reg:
        return self.context.uniform(self.code, *description, wide=wide)

    def fail(self, kind: str, text: str, condition: Reg = TRUE) -> None:
        self.code.emit("fail", [condition], imms=[self.context.note(kind, text)])

    def refuse(self, text: str, condition: Reg) -> None:
        self.fail("not-emulated", text, condition)

    def buffer(
        self,
        descriptor: Sequence[Reg],
        offset: Reg,
        scalar_offset: Reg,
        index: Reg | None,
        scope: int,
    ) -> BufferDescriptor:
        """Prepare a buffer access, and emit checks that fail on descriptors not modelled."""
        target = self.context.target
        buffer = BufferDescriptor(
            self.code, target, descriptor, offset, scalar_offset, index, scope
        )
        for text, lanes in buffer.unmodelled():
            self.fail("not-emulated", text, lanes)
        return buffer

    def call(self, function: str, arguments: Sequence[Reg], condition: Reg = TRUE) -> Value:
        result = values.fresh(self.code, self.type)
        outs = values.parts(self.code, result)
        self.code.emit("call", [condition, *arguments], outs, [self.context.function(function)])
        return result


Rule = Callable[[Step], Value | None]

# The keys are opcodes, and the names of intrinsics without their type suffixes.
RULES: dict[str, Rule] = {}


def lowers(names: str, prefix: str = "") -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update({prefix + name: rule for name in names.split()})
        return rule

    return register


def intrinsic_name(callee: str) -> str | None:
    """The longest registered name that `callee` starts with, if only types follow it."""
    name = callee
    while name not in RULES:
        name, _, suffix = name.rpartition(".")
        if not _TYPE_SUFFIX.fullmatch(suffix):
            return None
    return name


# A typed pointer is followed by its pointee, as in `p1v2f16`.
_TYPE_SUFFIX = re.compile(r"(p\d+)*(v\d+)?(i|f|bf|p)\d+")
