"""The syntax tree of the user's device code, which is the same whichever parser made it."""

from __future__ import annotations

import enum
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any


class Kind(str, enum.Enum):
    """Beside each kind are the roles of its children."""

    FUNCTION = "function"  # parameter, init (of a member), body
    LAMBDA = "lambda"  # parameter, body
    PARAMETER = "parameter"
    VARIABLE = "variable"  # value

    BLOCK = "block"
    DECLARATION = "declaration"
    EXPRESSION = "expression"  # value
    IF = "if"  # init, condition, then, else
    FOR = "for"  # init, condition, step, body; or value and body, over a range
    WHILE = "while"  # condition, body
    DO = "do"  # body, condition
    SWITCH = "switch"  # init, condition, body
    # These two end at their colon. The statements that follow are their siblings.
    CASE = "case"  # value, unless it is `default`
    LABEL = "label"
    RETURN = "return"  # value
    BREAK = "break"
    CONTINUE = "continue"
    GOTO = "goto"
    ASM = "asm"
    EMPTY = "empty"

    BINARY = "binary"  # left, right
    ASSIGNMENT = "assignment"  # left, right
    UNARY = "unary"  # operand
    CONDITIONAL = "conditional"  # condition, then, else
    CALL = "call"  # callee, argument
    MEMBER = "member"  # base
    SUBSCRIPT = "subscript"  # base, index
    CAST = "cast"  # operand
    PARENS = "parens"  # operand
    NAME = "name"
    LITERAL = "literal"
    UNEVALUATED = "unevaluated"  # such as `sizeof`

    OTHER = "other"
    # Text that the parser could not read.
    UNREAD = "unread"


@dataclass(frozen=True)
class Node:
    kind: Kind
    # The file's real path, relative to that of the folder in which the compiler ran.
    file: str
    # Byte offsets. A statement includes its semicolon, and the pragmas and attributes before it.
    # They are equal if the node comes from a macro at an unknown place.
    start: int
    end: int
    # The place of the first token after any pragmas, or of a function's name, counted from 1.
    line: int
    column: int
    # Whether the first or last token comes from a macro. The offsets then cover its invocation.
    from_macro: bool = False
    role: str = ""
    # Only clang knows the type of an expression.
    type: str = ""
    # A call has the last name of its callee, and a literal has its text.
    name: str = ""
    # In symbols, even if it is written as a word such as `and`.
    operator: str = ""
    # The operator's offset, or -1 if a macro supplies it.
    operator_at: int = -1
    # Of `kernel`, `constexpr`, `const`, `static`, `overloaded`, `postfix`, `host` and `implicit`.
    # The last marks a function that may run on the device without saying so, like a constexpr one.
    qualifiers: tuple[str, ...] = ()
    children: tuple[Node, ...] = ()

    def child(self, role: str) -> Node | None:
        return next((child for child in self.children if child.role == role), None)

    def walk(self) -> Iterator[Node]:
        """The node and its descendants, parents first."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)


def to_bytes(nodes: Iterable[Node]) -> bytes:
    return json.dumps(list(nodes), default=lambda node: list(vars(node).values())).encode()


def from_bytes(data: bytes) -> list[Node]:
    def node(fields: Any) -> Node:
        kind, *plain, qualifiers, children = fields
        rest: list[Any] = [*plain, tuple(qualifiers), tuple(map(node, children))]
        return Node(Kind(kind), *rest)

    return list(map(node, json.loads(data)))
