"""The text of the user's files, and the making of nodes at places in it."""

from __future__ import annotations

import bisect
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pytest_kernels.cxx import lexer
from pytest_kernels.cxx.syntax import Kind, Node

_OPERATOR_WORDS = {
    **{"and": "&&", "or": "||", "not": "!", "not_eq": "!=", "compl": "~"},
    **{"bitand": "&", "bitor": "|", "xor": "^", "and_eq": "&=", "or_eq": "|=", "xor_eq": "^="},
}


class Span(NamedTuple):
    file: str
    start: int
    end: int
    from_macro: bool = False

    def to(self, last: Span) -> Span:
        if self.start == self.end:
            return self
        is_known = last.file == self.file and last.end > max(last.start, self.start)
        from_macro = self.from_macro or last.from_macro or not is_known
        return Span(self.file, self.start, last.end if is_known else self.end, from_macro)


class Sources:
    """`names` are the user's files, as a compiler that runs in `folder` names them."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self._folder = folder.resolve()
        self._files: dict[str, str] = {}
        # Latin-1 gives each byte one character, so offsets agree with a compiler's.
        self.texts = {
            file: (self._folder / file).read_bytes().decode("latin-1")
            for file in map(self.file, names)
        }
        self._line_starts = {
            file: [0, *(match.end() for match in re.finditer("\r\n?|\n", text))]
            for file, text in self.texts.items()
        }

    def file(self, name: str) -> str:
        """The `Node.file` for a compiler's name of a file."""
        if name not in self._files:
            self._files[name] = os.path.relpath(os.path.realpath(self._folder / name), self._folder)
        return self._files[name]

    def position(self, file: str, offset: int) -> tuple[int, int]:
        starts = self._line_starts[file]
        line = bisect.bisect_right(starts, offset)
        return line, offset - starts[line - 1] + 1

    def offset(self, file: str, line: int) -> int:
        starts = self._line_starts[file]
        return starts[min(line, len(starts)) - 1]

    def next_token(self, file: str, offset: int) -> tuple[str, int]:
        """The first token from `offset` on, and its end."""
        found = next(lexer.matches(self.texts[file], offset), None)
        return (found[0], found.end()) if found else ("", offset)

    def node(self, kind: Kind, span: Span, children: Sequence[Node] = (), **fields: Any) -> Node:
        file, start, end, from_macro = span
        line, column = self.position(file, start)
        node = Node(
            kind, file, start, end, line, column, from_macro, children=tuple(children), **fields
        )
        if kind is Kind.CALL and (callee := node.child("callee")):
            return replace(node, name=callee.name)
        if not node.operator:
            return node
        node = replace(node, operator=_OPERATOR_WORDS.get(node.operator, node.operator))
        return replace(node, operator_at=self._operator_at(node))

    def named_at(self, function: Node, name: Span) -> Node:
        if name.file != function.file or name.start == name.end:
            return function
        line, column = self.position(name.file, name.start)
        return replace(function, line=line, column=column)

    def _operator_at(self, node: Node) -> int:
        children = node.children
        if not children or any(c.start == c.end or c.file != node.file for c in children[:2]):
            return -1
        if len(children) > 1:
            start, end = children[0].end, children[1].start
        elif "postfix" in node.qualifiers:
            start, end = children[0].end, node.end
        else:
            start, end = node.start, children[0].start
        tokens = lexer.matches(self.texts[node.file], start, end)
        between = [token for token in tokens if token[0] != "\\"]
        spelt = "".join(token[0] for token in between)
        return between[0].start() if _OPERATOR_WORDS.get(spelt, spelt) == node.operator else -1


def with_roles(nodes: Iterable[Node | None], *roles: str) -> list[Node]:
    """Gives each node that is present its role. The last role serves for all the rest."""
    return [
        replace(node, role=roles[min(at, len(roles) - 1)]) for at, node in enumerate(nodes) if node
    ]
