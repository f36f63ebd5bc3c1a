"""Finds the kernels and launchers in a source's text, as a compiler skips unused templates."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_kernels.cxx import lexer

_OPENERS, _CLOSERS = "([<", ")]>"
_TYPE_KEYS = ("class", "typename")
_LAUNCHES = {"hipLaunchKernelGGL", "hipExtLaunchKernelGGL"}
_LAUNCHES |= {f"{api}Launch{kind}Kernel" for api in ("hip", "cuda") for kind in ("", "Cooperative")}

Tokens = Sequence[str]


@dataclass(frozen=True)
class TemplateParameter:
    name: str
    # `class` for a type parameter, or else the type of the value.
    kind: str
    default: str | None
    # For a pointer or a reference to a function: its number of parameters, and a function in the
    # same source that might fit it.
    arity: int | None = None
    example: str | None = None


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


@dataclass
class _Block:
    """A pair of braces. `statement` is what comes before them, and `scopes` their namespaces."""

    statement: Tokens
    scopes: Sequence[Tokens]
    line: int
    body: list[str]


def declarations(text: str) -> Iterator[Declaration]:
    """Yields each kernel that `text` defines. Macros are not expanded, and headers are not read."""
    blocks = _blocks(text)
    for block in blocks:
        if "__global__" in block.statement and (found := _declaration(block)):
            yield _with_examples(found, blocks)


def launchers(text: str) -> Iterator[Declaration]:
    """Yields each free host function that launches a kernel and takes a pointer to work on."""
    blocks = _blocks(text)
    for block in blocks:
        is_launch = not _LAUNCHES.isdisjoint(block.body) or "<<<" in "".join(block.body)
        is_device = not {"__global__", "__device__"}.isdisjoint(block.statement)
        found = _declaration(block) if is_launch and not is_device else None
        if found and found.name != "main" and any("*" in each for each in found.parameters):
            yield _with_examples(found, blocks)


def _with_examples(declared: Declaration, blocks: Sequence[_Block]) -> Declaration:
    if all(each.arity is None for each in declared.template):
        return declared
    functions = (_declaration(block) for block in blocks if "__device__" in block.statement)
    names = {len(each.parameters): each.name for each in reversed([*filter(None, functions)])}
    template = (
        each if each.arity is None else replace(each, example=names.get(each.arity))
        for each in declared.template
    )
    return replace(declared, template=tuple(template))


def _blocks(text: str) -> list[_Block]:
    """Every block that is not inside a function."""
    blocks: list[_Block] = []
    scopes: list[list[str]] = []
    statement: list[str] = []
    line = depth = inner = 0
    for token, token_line in lexer.tokens(text):
        if inner:
            inner += (token == "{") - (token == "}")
            blocks[-1].body.append(token)
            continue
        depth += (token == "(") - (token == ")")
        if token == "__global__" or not statement:
            line = token_line
        if token not in ("{", "}", ";") or depth > 0:
            statement.append(token)
            continue
        names = _scope_names(statement)
        if token == "{" and "(" in statement and (not names or "__global__" in statement):
            blocks.append(_Block(statement, list(scopes), line, []))
            inner = 1
        elif token == "{":
            scopes.append(names)
        elif token == "}" and scopes:
            scopes.pop()
        statement = []
    return blocks


def _scope_names(statement: Tokens) -> list[str]:
    for keyword in ("namespace", "struct", "class"):
        if keyword in statement[:2]:
            names = [word for word in statement[statement.index(keyword) + 1 :] if word != "::"]
            return names if keyword == "namespace" else names[:1]
    return []


def _declaration(block: _Block) -> Declaration | None:
    groups = list(_groups(block.statement))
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
    qualified = "::".join([*(part for scope in block.scopes for part in scope), name])
    return Declaration(qualified, block.line, template, parameters)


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
    outer = (at for at, depth in enumerate(_depths(tokens)) if not depth and tokens[at] == "=")
    at = next(outer, len(tokens))
    head, default = tokens[:at], _text(tokens[at + 1 :]) or None
    calls = [(before, inner) for before, opener, inner in _groups(head) if opener == "("]
    if calls and head[-1] in (")", "noexcept") and calls[-1][0] != "decltype":
        # The name is in `R (*name)(…)`, or before the parameters in `R name(…)`.
        before, parameters = calls[-1]
        name = "".join(calls[-2][1][-1:]) if before == ")" and calls[1:] else before
        arity = sum(list(each) != ["void"] for each in _split(parameters))
        return TemplateParameter(name if name.isidentifier() else "_", _text(head), default, arity)
    is_named = len(head) > 1 and head[-1].isidentifier() and head[-2] != "::"
    kind = head[:-1] if is_named else head
    is_type = bool(kind) and kind[0] in _TYPE_KEYS and list(kind[1:]) in ([], ["..."])
    return TemplateParameter(
        head[-1] if is_named else "_", "class" if is_type else _text(kind), default
    )


def _text(tokens: Tokens) -> str:
    return re.sub(r" (?=[*&,>)\[\]])|(?<=[<(\[-]) | (?=<)| ?(::) ?", r"\1", " ".join(tokens))
