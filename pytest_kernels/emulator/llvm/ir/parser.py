"""Parses one line of IR at a time."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from typing import TypeVar

from pytest_kernels.emulator.llvm.ir.syntax import FunctionParameter, Instruction, Operand
from pytest_kernels.emulator.lower import types
from pytest_kernels.emulator.lower.types import VOID, Array, Scalar, Struct, Type, Vector
from pytest_kernels.emulator.program import Unsupported

_T = TypeVar("_T")

_TOKEN = re.compile(r'[c%@!$]?"[^"]*"|[%@!$#]?[-+\w.$]+|\S')
_ATTACHMENTS = re.compile(r"(?:, ![\w.]+ !\d+)+$")
_LOCATION = re.compile(r"!dbg !(\d+)")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")

CASTS = frozenset(
    "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint ptrtoaddr inttoptr "
    "bitcast addrspacecast".split()
)
_BINARY = frozenset(
    "add sub mul udiv sdiv urem srem shl lshr ashr and or xor icmp "
    "fadd fsub fmul fdiv frem fcmp".split()
)
_EXPRESSIONS = CASTS | {"getelementptr", "add", "sub", "mul", "xor", "shl"}
_LITERALS = {"true": 1, "false": 0, "null": 0}
_VALUE_WORDS = _EXPRESSIONS | {*_LITERALS, "undef", "poison", "zeroinitializer", "splat", "asm"}
_NAMED: dict[str, Type] = {
    "void": VOID,
    "token": VOID,
    "metadata": VOID,
    **{f.kind: f for f in (types.HALF, types.BFLOAT, types.FLOAT, types.DOUBLE)},
    **{f"i{bits}": Scalar("int", bits) for bits in range(1, 2049)},
}


def unescape(text: str) -> bytes:
    return _ESCAPE.sub(lambda m: b"\\" if m[1] == b"\\" else bytes([int(m[1], 16)]), text.encode())


def _name(token: str) -> str:
    return token[1:].strip('"')


def _float_bits(token: str, type_: Scalar) -> int:
    if token.startswith(("0xH", "0xR")):
        return int(token[3:], 16)
    is_hex = token.startswith("0x")
    value = struct.unpack(">d", int(token, 16).to_bytes(8, "big"))[0] if is_hex else float(token)
    return int.from_bytes(struct.pack("<f" if type_.bits == 32 else "<d", value), "little")


class Parser:
    def __init__(self, line: str, named_type: Callable[[str], Type]) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(line))]
        self._named_type = named_type

    def peek(self) -> str:
        return self._tokens[-1]

    def take(self) -> str:
        if len(self._tokens) == 1:
            raise Unsupported("IR that the emulator cannot parse")
        return self._tokens.pop()

    def accept(self, token: str) -> bool:
        return self._tokens[-1] == token and bool(self._tokens.pop())

    def skip_to(self, *ends: str) -> list[str]:
        skipped = []
        while self.peek() not in ends:
            skipped.append(self.take())
        return skipped

    def _parenthesised(self) -> list[str]:
        inside, depth = [self.take()], 1
        while depth:
            inside.append(self.take())
            depth += (inside[-1] == "(") - (inside[-1] == ")")
        return inside[1:-1]

    def _words(self, into: Instruction | None = None) -> None:
        """Read flags and attributes, up to a type or a value."""
        while (word := self.peek())[:1].islower() and word[-1] != '"':
            if word in _NAMED or word == "ptr" or (into is None and word in _VALUE_WORDS):
                return
            self.take()
            arguments = self._parenthesised() if self.peek() == "(" else []
            number = int(self.take()) if word == "align" else 0
            if into:
                into.flags.append(word)
                into.align = number or into.align
                into.scope = arguments[0].strip('"') if word == "syncscope" else into.scope

    def type(self) -> Type:
        token = self.take()
        if token in _NAMED:
            return _NAMED[token]
        if token == "ptr":
            return types.pointer(int(self._parenthesised()[0]) if self.accept("addrspace") else 0)
        if token[0] == "%":
            return self._named_type(_name(token))
        if token == "{" or (token == "<" and self.accept("{")):
            fields = self._list(self.type, "}")
            return Struct(tuple(fields), packed=token == "<" and self.accept(">"))
        if token not in ("<", "["):
            raise Unsupported(f"the type `{token}`")
        count, _, member, _ = int(self.take()), self.take(), self.type(), self.take()
        if token == "<" and isinstance(member, Scalar):
            return Vector(member, count)
        return Array(member, count)

    def _list(self, item: Callable[[], _T], end: str) -> list[_T]:
        items = []
        while not self.accept(end):
            items.append(item())
            self.accept(",")
        return items

    def operand(self) -> Operand:
        if self.accept("metadata"):
            return Operand(VOID, "metadata", "".join(self.skip_to(",", ")")))
        type_ = self.type()
        self._words()
        return self.value(type_)

    def value(self, type_: Type) -> Operand:
        token = self.take()
        if token[0] in "%@":
            return Operand(type_, "local" if token[0] == "%" else "global", _name(token))
        if token in ("undef", "poison", "zeroinitializer"):
            return Operand(type_, "zero" if token[0] == "z" else "undefined")
        if token in _EXPRESSIONS:
            return Operand(type_, "expression", self._expression(token))
        if isinstance(type_, Scalar):
            if token in _LITERALS or type_.kind == "int":
                bits = _LITERALS[token] if token in _LITERALS else int(token)
                return Operand(type_, "literal", bits % (1 << type_.bits))
            return Operand(type_, "literal", _float_bits(token, type_))
        if token[0] == "c":
            return Operand(type_, "string", unescape(token[2:-1]))
        if token == "splat" and isinstance(type_, Vector):
            self.take()
            return Operand(type_, "aggregate", self._list(self.operand, ")") * type_.count)
        is_packed = token == "<" and isinstance(type_, Struct) and self.accept("{")
        members = self._list(self.operand, "}" if is_packed else ">]}"["<[{".index(token)])
        if is_packed:
            self.take()
        return Operand(type_, "aggregate", members)

    def _expression(self, opcode: str) -> Instruction:
        expression = Instruction(opcode)
        self.skip_to("(")
        if self._tokens[-2].lstrip("-").isdigit():  # the arguments of `inrange(from, to)`
            self._parenthesised()
        self.take()
        self._operands(expression)
        self.take()
        return expression

    def _operands(self, into: Instruction) -> None:
        """Parse the comma-separated operands of an ordinary instruction or constant expression."""
        if into.opcode in ("getelementptr", "load", "alloca"):
            into.type = self.type()
        elif into.opcode != "fence":
            into.operands.append(self.operand())
            into.type = into.operands[0].type
        if self.accept("to"):
            into.type = self.type()
        self._words(into)
        while self.accept(","):
            token = self.peek()
            if token in ("align", "addrspace"):
                self._words(into)
            elif into.opcode in ("extractvalue", "insertvalue") and token.isdigit():
                into.indices.append(int(self.take()))
            elif self._starts_operand(into):
                into.operands.append(self.operand())
                self._words(into)
            else:
                into.operands.append(self.value(into.type))

    def _starts_operand(self, into: Instruction) -> bool:
        """Whether the next operand starts with a type. Binary instructions give it only once."""
        return into.opcode not in _BINARY or (not into.result and self.peek() in _NAMED)

    def parameter(self) -> FunctionParameter:
        type_ = self.type()
        attributes = []
        while self.peek()[0] != "%":
            attributes.append(self.take())
            if self.peek() == "(":
                self._parenthesised()
        return FunctionParameter(_name(self.take()), type_, "byref" in attributes)

    def signature(self) -> tuple[Type, tuple[FunctionParameter, ...]]:
        self._words(Instruction("define"))
        result, _, _ = self.type(), self.take(), self.take()
        return result, tuple(self._list(self.parameter, ")"))

    def _label(self) -> str:
        self.accept(",")
        self.accept("label")
        return _name(self.take())

    def _argument(self, into: Instruction) -> Operand:
        """Parse one argument of a call, and record its `byval` and `align` attributes in `into`."""
        if self.peek() == "metadata":
            return self.operand()
        type_ = self.type()
        while self.peek()[0].islower() and self.peek() not in _VALUE_WORDS:
            word = self.take()
            if word == "byval":
                _, into.by_value[len(into.operands)], _ = self.take(), self.type(), self.take()
            elif word == "align":
                into.aligns[len(into.operands)] = int(self.take())
            elif self.peek() == "(":
                self._parenthesised()
        into.operands.append(self.value(type_))
        return into.operands[-1]

    def _call(self, into: Instruction) -> None:
        into.type = self.type()
        if self.peek() == "(":
            self._parenthesised()
        if self.accept("asm"):
            while self.peek()[0] != '"':
                self.take()
            text, _, constraints = self.take(), self.take(), self.take()
            into.assembly = unescape(text[1:-1]).decode(errors="replace"), constraints[1:-1]
        else:
            into.callee = self.value(types.pointer())
        self.take()
        into.operands = self._list(lambda: self._argument(into), ")")

    def _phi(self, into: Instruction) -> None:
        into.type = self.type()
        while self.accept("["):
            into.operands.append(self.value(into.type))
            into.labels.append(self._label())
            self.take()
            self.accept(",")

    def _branch(self, into: Instruction) -> None:
        """Parse a `br` or `switch`. A switch's labels are its default, then one for each case."""
        if self.peek() != "label":
            into.operands.append(self.operand())
        while self.peek() in (",", "label"):
            into.labels.append(self._label())
        if self.accept("["):
            while not self.accept("]"):
                into.operands.append(self.operand())
                into.labels.append(self._label())

    def instruction(self, into: Instruction) -> None:
        if self.peek()[0] == "%":
            into.result, _ = _name(self.take()), self.take()
        into.opcode = self.take()
        if into.opcode in ("tail", "musttail", "notail"):
            into.opcode = self.take()
        if into.opcode in ("br", "switch"):
            return self._branch(into)
        self._words(into)
        if into.opcode == "call":
            self._call(into)
        elif into.opcode == "phi":
            self._phi(into)
        elif into.opcode != "unreachable" and not self.accept("void"):
            self._operands(into)
        return None


def parse_instruction(line: str, named_type: Callable[[str], Type]) -> Instruction:
    instruction = Instruction("")
    if attachments := _ATTACHMENTS.search(line, max(0, line.find(", !"))):
        line = line[: attachments.start()]
        if location := _LOCATION.search(attachments[0]):
            instruction.location = int(location[1])
    try:
        Parser(line, named_type).instruction(instruction)
    except Unsupported as error:
        reason = str(error)
    except (ValueError, IndexError):  # the syntax may be from a newer LLVM
        reason = f"the IR `{line.strip()}`"
    else:
        return instruction
    return Instruction(
        "unsupported", instruction.result, flags=[reason], location=instruction.location
    )
