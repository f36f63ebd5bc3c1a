"""Parses the body of a PTX function."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pytest_kernels.cxx.libraries import is_library_file
from pytest_kernels.emulator.lower.tables import Position
from pytest_kernels.emulator.program import Unsupported
from pytest_kernels.emulator.ptx import declarations
from pytest_kernels.emulator.ptx.declarations import NAME, TYPE_BITS
from pytest_kernels.emulator.ptx.syntax import (
    Address,
    Function,
    Group,
    Instruction,
    Operand,
    Register,
    Sink,
    Special,
    Symbol,
    Variable,
)

_STATEMENT = re.compile(
    rf"\s*(?:(?P<brace>[{{}}])|\.loc\s(?P<loc>[^\n]*)|(?P<label>{NAME})\s*:|(?P<text>[^;]*);)"
)
_INSTRUCTION = re.compile(rf"(?:@\s*(!?\s*{NAME})\s*)?([a-z][\w.:]*)\s*(.*)", re.S)
_TOKEN = re.compile(r"[\[({]|[\])}]|,")
_NAMED = re.compile(rf"(!?)\s*({NAME})(?:\.(\w+))?\s*([-+].*)?", re.S)
_PLACE = re.compile(r"(\d+)\s+(\d+)\s+(\d+)")


@dataclass
class _Scope:
    """Inline assembly declares its own registers and labels between braces."""

    outer: _Scope | None
    suffix: str
    names: dict[str, Register | Symbol] = field(default_factory=dict)
    # For a declaration such as `%r<9>`: the count and the width, by the prefix.
    numbered: dict[str, tuple[int, int]] = field(default_factory=dict)

    def find(self, name: str) -> Register | Symbol | None:
        if name in self.names:
            return self.names[name]
        prefix = name.rstrip("0123456789")
        count, bits = self.numbered.get(prefix, (0, 0))
        if prefix != name and int(name[len(prefix) :]) < count:
            return self.names.setdefault(name, Register(name + self.suffix, bits))
        return self.outer.find(name) if self.outer else None


class BodyParser:
    """Adds a body to `function`. `files` holds the module's source files by their numbers."""

    def __init__(self, function: Function, files: Mapping[int, str]) -> None:
        self._function, self._files = function, files
        self._scope = _Scope(None, "")
        self._scopes = 0
        self._positions: tuple[Position, ...] = ()
        self._chains: dict[tuple[str, ...], tuple[Position, ...]] = {}

    def parse(self, text: str) -> None:
        function = self._function
        for variable in (*function.parameters, *function.results):
            self._declare(variable)
        # Operands are read afterwards, because a label may be used before its place.
        unread: list[tuple[Instruction, str, str, _Scope]] = []
        tables: list[tuple[str, str, _Scope]] = []
        for found in _STATEMENT.finditer(text):
            if found["brace"]:
                self._change_scope(found["brace"])
            elif found["loc"]:
                self._move_to(found["loc"])
            elif label := found["label"]:
                self._scope.names[label] = Symbol(label + self._scope.suffix)
                function.body.append(label + self._scope.suffix)
            elif (statement := found["text"]).startswith((".branchtargets", ".call")):
                tables.append((str(function.body.pop()), statement, self._scope))
            elif statement.startswith("."):
                self._directive(statement)
            elif statement:
                parts = _INSTRUCTION.fullmatch(statement)
                guard, name, operands = parts.groups("") if parts else ("", statement, "")
                opcode, *modifiers = name.split(".")
                instruction = Instruction(opcode, tuple(modifiers), (), None, self._positions)
                function.body.append(instruction)
                unread.append((instruction, guard, operands, self._scope))
        for instruction, guard, operands, scope in unread:
            try:
                if guard and isinstance(register := _operand(guard, scope), Register):
                    instruction.guard = register
                instruction.operands = _operands(operands, scope)
            except Unsupported as problem:
                instruction.problem = str(problem)
        for label, statement, scope in tables:
            if statement.startswith(".branchtargets"):
                targets = _operands(statement.removeprefix(".branchtargets"), scope)
                function.branch_targets[label] = [t.name for t in targets if isinstance(t, Symbol)]

    def _change_scope(self, brace: str) -> None:
        self._scopes += 1
        inner = _Scope(self._scope, f"#{self._scopes}")
        self._scope = inner if brace == "{" else self._scope.outer or self._scope

    def _move_to(self, location: str) -> None:
        """An `inlined_at` repeats the place of an earlier `.loc`, which may itself be inlined."""
        own, *caller = _PLACE.findall(location)
        if own[1] == "0" and not caller:  # merged code has no line, so it keeps the one before
            return
        self._positions = self._chains[own] = (
            self._position(own),
            *(self._chains.get(caller[0], (self._position(caller[0]),)) if caller else ()),
        )

    def _position(self, place: tuple[str, ...]) -> Position:
        file, line, column = map(int, place)
        name = self._files.get(file, "")
        return Position(name, line, column, "", is_library_file(name))

    def _directive(self, statement: str) -> None:
        if statement.startswith(".pragma"):
            return
        try:
            for variable in declarations.variables(statement):
                self._declare(variable)
        except Unsupported:
            pass  # an instruction that uses such a variable does not find it

    def _declare(self, variable: Variable) -> None:
        scope, (name, _, count) = self._scope, variable.name.partition("<")
        if variable.space != "reg":
            scope.names[name] = Symbol(name + scope.suffix)
            self._function.variables[name + scope.suffix] = replace(variable, name=name)
        elif count:
            scope.numbered[name] = int(count[:-1]), TYPE_BITS[variable.type]
        elif variable.size == max(TYPE_BITS[variable.type] // 8, 1):
            scope.names[name] = Register(name + scope.suffix, TYPE_BITS[variable.type])


def _operands(text: str, scope: _Scope) -> tuple[Operand, ...]:
    parts, depth, start = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "[({") - (token[0] in "])}")
        if token[0] == "," and not depth:
            parts.append(text[start : token.start()])
            start = token.end()
    return tuple(_operand(part.strip(), scope) for part in (*parts, text[start:]) if part.strip())


def _operand(text: str, scope: _Scope) -> Operand:
    if known := scope.names.get(text):
        return known
    if text[0] == "[":
        return _address(text[1:-1].strip(), scope)
    if text[0] == "{" or (text[0] == "(" and re.match(rf"\(\s*(\)|{NAME})", text)):
        return Group(_operands(text[1:-1], scope))
    if text == "_":
        return Sink()
    if re.fullmatch(rf"{NAME}\s*\|\s*{NAME}", text):
        return Group(_operands(text.replace("|", ","), scope))
    if not (named := _NAMED.fullmatch(text)) or named[2] == "WARP_SZ":
        return declarations.number(text)
    negation, name, selector, offset = named.groups("")
    found = scope.find(name)
    if isinstance(found, Register) and not offset:
        return (
            replace(found, is_negated=bool(negation), selector=selector)
            if negation or selector
            else found
        )
    if found is None and name[0] == "%":
        return Special(text)
    if isinstance(found, Register) or negation or selector:
        raise Unsupported(f"the PTX operand `{text}`")
    return Symbol(found.name if found else name, declarations.number(offset).value if offset else 0)


def _address(text: str, scope: _Scope) -> Address:
    named = _NAMED.fullmatch(text)
    if not named:
        return Address(None, declarations.number(text).value)
    base = scope.find(named[2]) or Symbol(named[2])
    return Address(base, declarations.number(named[4].lstrip("+ ")).value if named[4] else 0)
