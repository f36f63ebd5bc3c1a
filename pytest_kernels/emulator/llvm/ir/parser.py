"""Parses one line of IR at a time."""

from __future__ import annotations

import contextlib
import re
import textwrap
from collections.abc import Callable, Iterator
from typing import TypeVar

from pytest_kernels.emulator.llvm.ir.floats import float_bits
from pytest_kernels.emulator.llvm.ir.syntax import FunctionParameter, Instruction, Operand
from pytest_kernels.emulator.llvm.ir.tokens import tokenize
from pytest_kernels.emulator.lower import types
from pytest_kernels.emulator.lower.types import VOID, Array, Scalar, Struct, Type, Vector
from pytest_kernels.emulator.program import Unsupported

_T = TypeVar("_T")

_ATTACHMENTS = re.compile(r'(?:, ![-\w.]+ !\d+)+(?: *;[^"]*)?$')
_LOCATION = re.compile(r"!dbg !(\d+)")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")
_MOST_QUOTED = 200

CASTS = frozenset(
    "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint ptrtoaddr inttoptr "
    "bitcast addrspacecast".split()
)
_BINARY = frozenset(
    "add sub mul udiv sdiv urem srem shl lshr ashr and or xor icmp "
    "fadd fsub fmul fdiv frem fcmp".split()
)
# LLVM 14 allows all of these in a constant expression, and each later version fewer.
_EXPRESSIONS = CASTS | _BINARY | {"getelementptr", "select", "fneg"}
_EXPRESSIONS |= {"extractelement", "insertelement", "shufflevector", "extractvalue", "insertvalue"}
_LITERALS = {"true": 1, "false": 0, "null": 0}
_VALUE_WORDS = _EXPRESSIONS | {*_LITERALS, "undef", "poison", "zeroinitializer", "splat", "asm"}
_VALUE_WORDS |= {"inf", "qnan"}
_VALUE_STARTS = ("f0x", "nan(", "snan(", 'c"')
# An instruction with any other keyword is refused, because that may change what it does.
_FLAGS = frozenset(
    "nuw nsw nusw exact disjoint nneg samesign inbounds inrange nonnull "
    "fast nnan ninf nsz arcp contract afn reassoc "
    "eq ne ugt uge ult ule sgt sge slt sle false oeq ogt oge olt ole one ord ueq une uno true "
    "align addrspace volatile atomic weak syncscope unordered monotonic acquire release acq_rel "
    "seq_cst xchg add sub and nand or xor max min umax umin uinc_wrap udec_wrap usub_cond usub_sat "
    "fadd fsub fmax fmin fmaximum fminimum fmaximumnum fminimumnum".split()
)
_NAMED: dict[str, Type] = {
    "void": VOID,
    "token": VOID,
    "metadata": VOID,
    **{f.kind: f for f in (types.HALF, types.BFLOAT, types.FLOAT, types.DOUBLE)},
    # The byte types of LLVM 23, such as b32, differ from integers only to the optimiser.
    **{f"{letter}{bits}": Scalar("int", bits) for letter in "ib" for bits in range(1, 2049)},
}


def unescape(text: str) -> bytes:
    return _ESCAPE.sub(lambda m: b"\\" if m[1] == b"\\" else bytes([int(m[1], 16)]), text.encode())


def _name(token: str) -> str:
    return token[1:].strip('"')


def _is_keyword(token: str) -> bool:
    return token[:1].islower() and not token.startswith(_VALUE_STARTS)


class Parser:
    def __init__(self, line: str, named_type: Callable[[str], Type]) -> None:
        self._tokens = ["", *reversed(tokenize(line))]
        self._named_type = named_type

    def peek(self) -> str:
        return self._tokens[-1]

    def take(self) -> str:
        if len(self._tokens) == 1:
            raise ValueError("the line ends early")
        return self._tokens.pop()

    def accept(self, token: str) -> bool:
        return self._tokens[-1] == token and bool(self._tokens.pop())

    def _expect(self, token: str) -> None:
        if self.take() != token:
            raise ValueError(f"expected {token}")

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

    def _words(self, into: Instruction) -> None:
        """Read flags and attributes, up to a type."""
        while _is_keyword(word := self.peek()):
            if word in _NAMED or word == "ptr":
                return
            self.take()
            arguments = self._parenthesised() if self.peek() == "(" else []
            number = int(self.take()) if word == "align" else 0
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
        count = int(self.take())
        self._expect("x")
        member = self.type()
        self._expect(">" if token == "<" else "]")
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
        self.accept("inrange")  # before LLVM 19, this marked an index into a vtable
        return self.value(self.type())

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
            return Operand(type_, "literal", float_bits(token, type_))
        if token.startswith('c"'):
            return Operand(type_, "string", unescape(token[2:-1]))
        if token == "splat" and isinstance(type_, Vector):
            self._expect("(")
            return Operand(type_, "aggregate", self._list(self.operand, ")") * type_.count)
        is_packed = token == "<" and isinstance(type_, Struct) and self.accept("{")
        members = self._list(self.operand, "}" if is_packed else ">]}"["<[{".index(token)])
        if is_packed:
            self._expect(">")
        return Operand(type_, "aggregate", members)

    def _expression(self, opcode: str) -> Instruction:
        expression = Instruction(opcode, flags=self.skip_to("("))
        if "inrange" in expression.flags:
            self._parenthesised()
        self._expect("(")
        self._operands(expression, is_constant=True)
        self._expect(")")
        return expression

    def _operands(self, into: Instruction, is_constant: bool = False) -> None:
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
            elif is_constant or into.opcode not in _BINARY:
                into.operands.append(self.operand())
                self._words(into)
            else:  # a binary instruction gives the type only once
                into.operands.append(self.value(into.type))
        _require_known_flags(into)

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
        if not self.peek().startswith("%"):
            raise ValueError("expected a label")
        return _name(self.take())

    def _argument(self, into: Instruction) -> Operand:
        """Parse one argument of a call, and record its `byval` and `align` attributes in `into`."""
        if self.peek() == "metadata":
            return self.operand()
        type_ = self.type()
        while _is_keyword(self.peek()) and self.peek() not in _VALUE_WORDS:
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
        self._expect("(")
        into.operands = self._list(lambda: self._argument(into), ")")
        if self.peek().startswith("#"):
            self.take()
        # The operand bundles of an assumption are only hints. Any other bundle is refused.
        if into.callee and into.callee.payload == "llvm.assume" and self.peek() == "[":
            self.skip_to("")

    def _phi(self, into: Instruction) -> None:
        into.type = self.type()
        while self.accept("["):
            into.operands.append(self.value(into.type))
            into.labels.append(self._label())
            self._expect("]")
            self.accept(",")
        _require_known_flags(into)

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


def _require_known_flags(instruction: Instruction) -> None:
    if not _FLAGS.issuperset(instruction.flags):
        raise ValueError("unknown keyword")


def unparsed(line: str) -> Unsupported:
    """The error for a line that cannot be parsed. Its syntax may be from a newer LLVM."""
    return Unsupported(f"the IR `{textwrap.shorten(line, _MOST_QUOTED)}`")


@contextlib.contextmanager
def parsing(line: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError):
        raise unparsed(line) from None


def split_location(line: str) -> tuple[str, int | None]:
    """An instruction without its metadata, and the number of its debug location."""
    start = line.find(", !")
    attachments = _ATTACHMENTS.search(line, start) if start >= 0 else None
    if not attachments:
        return line, None
    location = _LOCATION.search(attachments[0])
    return line[: attachments.start()], int(location[1]) if location else None


def parse_instruction(line: str, named_type: Callable[[str], Type]) -> Instruction:
    instruction = Instruction("")
    line, instruction.location = split_location(line)
    try:
        with parsing(line):
            parser = Parser(line, named_type)
            parser.instruction(instruction)
            if parser.peek():
                raise ValueError("the line goes on")
    except Unsupported as error:
        reason = str(error)
    else:
        return instruction
    return Instruction(
        "unsupported", instruction.result, flags=[reason], location=instruction.location
    )
