"""Finds the kernels in a source's text. A compiler emits nothing for an unused template."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_kernels.cxx import lexer

_OPENERS, _CLOSERS = "([<", ")]>"
_TYPE_KEYS = ("class", "typename")

Tokens = Sequence[str]


@dataclass(frozen=True)
class TemplateParameter:
    name: str
    # `class` for a type parameter, or else the type of the value.
    kind: str
    default: str | None


@dataclass(frozen=True)
class Declaration:
    name: str
    line: int
    template: tuple[TemplateParameter, ...]
    # The tokens of each function parameter.
    parameters: tuple[Tokens, ...]

    def __str__(self) -> str:
        names = ", ".join(each.name for each in self.template)
        template = f"<{names}>" if names else ""
        return f"{self.name}{template}({', '.join(map(_text, self.parameters))})"


def declarations(text: str) -> Iterator[Declaration]:
    """Yields each kernel that `text` defines. Macros are not expanded, and headers are not read."""
    scopes: list[list[str]] = []
    statement: list[str] = []
    line = depth = 0
    for token, token_line in lexer.tokens(text):
        depth += (token == "(") - (token == ")")
        if token == "__global__":
            line = token_line
        if token not in ("{", "}", ";") or depth > 0:
            statement.append(token)
            continue
        if token == "{":
            if "__global__" in statement and (found := _declaration(statement, scopes, line)):
                yield found
            scopes.append(_scope_names(statement))
        elif token == "}" and scopes:
            scopes.pop()
        statement = []


def _scope_names(statement: Tokens) -> list[str]:
    for keyword in ("namespace", "struct", "class"):
        if keyword in statement[:2]:
            names = [word for word in statement[statement.index(keyword) + 1 :] if word != "::"]
            return names if keyword == "namespace" else names[:1]
    return []


def _declaration(statement: Tokens, scopes: Sequence[Tokens], line: int) -> Declaration | None:
    groups = list(_groups(statement))
    heads = [inner for before, opener, inner in groups if (before, opener) == ("template", "<")]
    # Attributes such as `__launch_bounds__(…)` come before the kernel's name, so the last call-like
    # group is the parameter list.
    calls = [(before, inner) for before, opener, inner in groups if opener == "("]
    calls = [each for each in calls if each[0] not in ("__attribute__", "noexcept")]
    if not calls or not calls[-1][0].isidentifier():  # an explicit specialisation
        return None
    name, inner = calls[-1]
    template = tuple(map(_template_parameter, _split(heads[-1]))) if heads else ()
    parameters = tuple(each for each in _split(inner) if list(each) != ["void"])
    qualified = "::".join([*(part for scope in scopes for part in scope), name])
    return Declaration(qualified, line, template, parameters)


def _groups(tokens: Tokens) -> Iterator[tuple[str, str, Tokens]]:
    """Yields the preceding token, the opener and the contents of each outermost bracket."""
    start = 0
    for at, depth in enumerate(_depths(tokens)):
        if depth == 1 and tokens[at] in _OPENERS:
            start = at
        elif depth == 0 and tokens[at] in _CLOSERS:
            yield tokens[start - 1], tokens[start], tokens[start + 1 : at]


def _depths(tokens: Tokens) -> Iterator[int]:
    """Yields the bracket depth after each token.

    A `<` that is still open when its enclosing bracket closes was a comparison.
    """
    opened: list[str] = []
    for token in tokens:
        if token in _OPENERS:
            opened.append(token)
        elif token == ">" and opened[-1:] == ["<"]:
            opened.pop()
        elif token in ")]":
            while opened and opened.pop() == "<":
                pass
        yield len(opened)


def _split(tokens: Tokens) -> Iterator[Tokens]:
    start = 0
    for at, depth in enumerate(_depths(tokens)):
        if tokens[at] == "," and not depth:
            yield tokens[start:at]
            start = at + 1
    if tokens[start:]:
        yield tokens[start:]


def _template_parameter(tokens: Tokens) -> TemplateParameter:
    at = tokens.index("=") if "=" in tokens else len(tokens)
    kind = "class" if tokens[0] in _TYPE_KEYS and at <= 2 else _text(tokens[: at - 1])
    return TemplateParameter(tokens[at - 1], kind, _text(tokens[at + 1 :]) or None)


def _text(tokens: Tokens) -> str:
    return re.sub(r" (?=[*&,>)\[\]])|(?<=[<(\[-]) | (?=<)| ?(::) ?", r"\1", " ".join(tokens))
