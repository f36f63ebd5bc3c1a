"""Makes the syntax tree from preprocessed tokens with tree-sitter, since nvcc prints no tree."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Any

import tree_sitter
import tree_sitter_cpp
from tree_sitter import Node as Parsed

from pytest_kernels.cxx.syntax import Kind, Node
from pytest_kernels.cxx.syntax.preprocessed import PRAGMA, Token
from pytest_kernels.cxx.syntax.sources import Sources, Span, with_roles

# Each kind, and the role of each of the grammar's fields.
_WITH_FIELDS: dict[str, tuple[Kind, dict[str, str]]] = {
    "binary_expression": (Kind.BINARY, {"left": "left", "right": "right"}),
    "comma_expression": (Kind.BINARY, {"left": "left", "right": "right"}),
    "assignment_expression": (Kind.ASSIGNMENT, {"left": "left", "right": "right"}),
    "unary_expression": (Kind.UNARY, {"argument": "operand"}),
    "update_expression": (Kind.UNARY, {"argument": "operand"}),
    "pointer_expression": (Kind.UNARY, {"argument": "operand"}),
    "conditional_expression": (
        Kind.CONDITIONAL,
        {"condition": "condition", "consequence": "then", "alternative": "else"},
    ),
    "call_expression": (Kind.CALL, {"function": "callee", "arguments": "argument"}),
    "field_expression": (Kind.MEMBER, {"argument": "base"}),
    "subscript_expression": (Kind.SUBSCRIPT, {"argument": "base", "indices": "index"}),
    "cast_expression": (Kind.CAST, {"value": "operand"}),
    "if_statement": (
        Kind.IF,
        {"condition": "condition", "consequence": "then", "alternative": "else"},
    ),
    "for_statement": (
        Kind.FOR,
        {"initializer": "init", "condition": "condition", "update": "step", "body": "body"},
    ),
    "for_range_loop": (Kind.FOR, {"initializer": "init", "right": "value", "body": "body"}),
    "while_statement": (Kind.WHILE, {"condition": "condition", "body": "body"}),
    "do_statement": (Kind.DO, {"body": "body", "condition": "condition"}),
    "switch_statement": (Kind.SWITCH, {"condition": "condition", "body": "body"}),
}
# Each kind, and the role of all its children.
_WITH_CHILDREN = {
    "expression_statement": (Kind.EXPRESSION, "value"),
    "return_statement": (Kind.RETURN, "value"),
    "parenthesized_expression": (Kind.PARENS, "operand"),
}
_LEAVES = {
    "break_statement": Kind.BREAK,
    "continue_statement": Kind.CONTINUE,
    "goto_statement": Kind.GOTO,
    "ERROR": Kind.UNREAD,
    **dict.fromkeys(["identifier", "qualified_identifier", "template_function", "this"], Kind.NAME),
    **dict.fromkeys(
        "number_literal char_literal string_literal raw_string_literal concatenated_string true"
        " false null".split(),
        Kind.LITERAL,
    ),
    **dict.fromkeys(
        "sizeof_expression alignof_expression decltype requires_expression template_argument_list"
        " offsetof_expression".split(),
        Kind.UNEVALUATED,
    ),
    **dict.fromkeys(
        "alias_declaration type_definition using_declaration static_assert_declaration"
        " namespace_alias_definition enum_specifier".split(),
        Kind.DECLARATION,
    ),
}
# These only hold their children.
_TRANSPARENT = ("argument_list", "subscript_argument_list", "else_clause", "init_statement")
_FUNCTIONS = ("function_definition", "lambda_expression")
_SCOPES = (*_FUNCTIONS, "template_declaration", "class_specifier", "struct_specifier")
_ASM = ("asm", "__asm", "__asm__")
# The words that may stand between `asm` and its operands.
_ASM_QUALIFIERS = ("volatile", "__volatile__", "__volatile", "inline")
_ATTRIBUTES = ("__attribute__", "__attribute", "alignas")


def device_functions(tokens: Sequence[Token], sources: Sources) -> list[Node]:
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_cpp.language()))
    comparisons: set[int] = set()
    while True:
        converter = _Converter(tokens, sources, comparisons)
        root = parser.parse(converter.text).root_node
        misread = set(map(converter.index, _misread_comparisons(root))) - comparisons
        if not misread:
            return list(converter.search(root))
        comparisons |= misread


def _descendants(parsed: Parsed) -> Iterator[Parsed]:
    pending = [parsed]
    while pending:
        yield (each := pending.pop())
        pending += each.named_children


def _misread_comparisons(root: Parsed) -> Iterator[Parsed]:
    """The grammar takes `x < lo || x > (hi)` for a template's call, even if `x` is a variable."""
    pending = [root]
    while pending:
        if (scope := pending.pop()).type not in _SCOPES:
            pending += scope.named_children
            continue
        variables, templates = set[str](), []
        for each in _descendants(scope):
            if each.type == "template_function":
                templates.append(each)
            elif each.type == "reference_declarator":
                variables.update(map(_text, each.named_children))
            elif each.type != "function_declarator":
                variables.update(map(_text, each.children_by_field_name("declarator")))
        for each in templates:
            is_qualified = each.parent and each.parent.type == "qualified_identifier"
            if _text(each.children[0]) in variables and not is_qualified:
                yield each.children[1]


def _after_parentheses(words: Sequence[str], at: int) -> int:
    depth = 0
    for index in range(at, len(words)):
        depth += (words[index] == "(") - (words[index] == ")")
        if depth <= 0:
            return index + 1
    return len(words)


def _hidden(words: Sequence[str]) -> Iterator[range]:
    """The tokens that the grammar lacks, or allows in fewer places than nvcc does."""
    for at, word in enumerate(words):
        if word in (PRAGMA, "__extension__"):
            yield range(at, at + 1)
        elif word in _ATTRIBUTES:
            yield range(at, _after_parentheses(words, at + 1))
        elif word in _ASM:  # what is left reads as a call with no arguments
            opening = next(n for n in range(at + 1, len(words)) if words[n] not in _ASM_QUALIFIERS)
            yield range(at + 1, opening)
            yield range(opening + 1, _after_parentheses(words, opening) - 1)
        elif word == "<" and words[at : at + 3] == ["<"] * 3 and words[at - 1] != "operator":
            ends = (n for n in range(at, len(words)) if words[n : n + 4] == [*">>>("])
            yield range(at, next(ends, at - 3) + 3)


class _Converter:
    """`comparisons` are the indices of `<` tokens to parse as `<=`, which opens no template."""

    def __init__(self, tokens: Sequence[Token], sources: Sources, comparisons: Set[int]) -> None:
        self._tokens, self._sources, self._comparisons = tokens, sources, comparisons
        self._words = words = [token.text for token in tokens]
        self._hidden = {index for each in _hidden(words) for index in each}
        # The offset of each token in the text that is parsed.
        self._starts: list[int] = []
        text = bytearray()
        for index, token in enumerate(tokens):
            if not token.is_joined or index - 1 in self._hidden:
                text += b"\n" if words[index - 1] in ";{}" else b" "
            self._starts.append(len(text))
            if index not in self._hidden:
                word = "pk_asm" if token.text in _ASM else token.text
                text += re.sub("[^\0-\x7f]", "_", word).encode() + b"=" * (index in comparisons)
            else:
                text += b" "
        self.text = bytes(text)

    def index(self, parsed: Parsed) -> int:
        """That of a node's first token."""
        return bisect.bisect_right(self._starts, parsed.start_byte) - 1

    def _indices(self, parsed: Parsed) -> range:
        """A node's tokens, with the hidden ones before it."""
        first = self.index(parsed)
        while first - 1 in self._hidden:
            first -= 1
        return range(first, bisect.bisect_left(self._starts, parsed.end_byte))

    def _span(self, parsed: Parsed) -> Span:
        first, last = self.index(parsed), bisect.bisect_left(self._starts, parsed.end_byte) - 1
        return self._tokens[first].span.to(self._tokens[max(first, last)].span)

    def _node(self, kind: Kind, parsed: Parsed, children: Sequence[Node] = (), **more: Any) -> Node:
        return self._sources.node(kind, self._span(parsed), children, **more)

    def _attributes(self, indices: range) -> set[str]:
        return {self._words[index].strip("_") for index in indices if index in self._hidden}

    def search(self, parsed: Parsed) -> Iterator[Node]:
        """Finds the device functions in a declaration, or in host code."""
        if parsed.type in _FUNCTIONS and (function := self._function(parsed, must_be_device=True)):
            yield function
            return
        if parsed.is_error and self._attributes(self._indices(parsed)) & {"device", "global"}:
            yield self._node(Kind.UNREAD, parsed)
        for child in parsed.named_children:
            yield from self.search(child)

    def _function(self, parsed: Parsed, must_be_device: bool = False) -> Node | None:
        body, declarator = map(parsed.child_by_field_name, ("body", "declarator"))
        if body is None or body.type != "compound_statement":
            return None
        head = range(self._indices(parsed).start, bisect.bisect_left(self._starts, body.start_byte))
        attributes, is_lambda = self._attributes(head), parsed.type == "lambda_expression"
        qualifiers = {
            "kernel": "global" in attributes,
            "host": "host" in attributes,
            "implicit": not attributes & {"device", "global"},
            "constexpr": any(_text(child) == "constexpr" for child in parsed.children),
        }
        if must_be_device and qualifiers["implicit"] and not qualifiers["constexpr"]:
            return None
        while declarator and not declarator.child_by_field_name("parameters"):
            declarator = _declared(declarator)
        listed = declarator and declarator.child_by_field_name("parameters")
        name = declarator and not is_lambda and _declared(declarator)
        lists = (child for child in parsed.children if child.type == "field_initializer_list")
        children = [
            *with_roles(map(self._parameter, listed.named_children if listed else ()), "parameter"),
            *with_roles((self._convert(i) for each in lists for i in each.named_children), "init"),
            *with_roles([self._convert(body)], "body"),
        ]
        function = self._node(
            Kind.LAMBDA if is_lambda else Kind.FUNCTION,
            parsed,
            children,
            name=_last_name(name) if name else "",
            qualifiers=tuple(word for word, applies in qualifiers.items() if applies),
        )
        return self._sources.named_at(function, self._span(name)) if name else function

    def _parameter(self, parsed: Parsed) -> Node:
        name, type_ = _name_and_type(parsed, parsed.child_by_field_name("declarator"))
        return self._node(Kind.PARAMETER, parsed, name=name, type=type_)

    def _declaration(self, parsed: Parsed) -> Node:
        words = {_text(child) for child in parsed.children if not child.type.endswith("declarator")}
        qualifiers = tuple(word for word in ("constexpr", "const", "static") if word in words)
        children = []
        if (type_ := parsed.child_by_field_name("type")) and type_.child_by_field_name("body"):
            children.append(self._convert(type_))
        for declarator in parsed.children_by_field_name("declarator"):
            name, spelt = _name_and_type(parsed, declarator)
            value = declarator.child_by_field_name("value") or parsed.child_by_field_name("value")
            values = with_roles([self._convert(value)] if value else [], "value")
            fields = {"name": name, "type": spelt, "qualifiers": qualifiers}
            children.append(self._node(Kind.VARIABLE, declarator, values, **fields))
        return self._node(Kind.DECLARATION, parsed, children)

    def _statements(self, parsed: Parsed) -> Iterator[Node]:
        """A statement, or a label and the statements that the grammar puts under it."""
        if parsed.type in ("case_statement", "labeled_statement"):
            colon = next(child for child in parsed.children if child.type == ":")
            value = parsed.child_by_field_name("value")
            yield self._sources.node(
                Kind.CASE if parsed.type == "case_statement" else Kind.LABEL,
                self._span(parsed.children[0]).to(self._span(colon)),
                with_roles([value and self._convert(value)], "value"),
            )
            for child in parsed.named_children:
                if child.start_byte >= colon.end_byte:
                    yield from self._statements(child)
            return
        is_attributed = parsed.type == "attributed_statement"
        statement = self._convert(parsed.named_children[-1] if is_attributed else parsed)
        first = self._tokens[self._indices(parsed).start].span
        is_before = first.file == statement.file and first.start < first.end
        yield replace(statement, start=first.start) if is_before else statement

    def _parts(self, parsed: Parsed, role: str, is_statement: bool) -> Iterator[Node]:
        if parsed.type == "condition_clause":
            for field, its_role in (("initializer", "init"), ("value", "condition")):
                if part := parsed.child_by_field_name(field):
                    yield from self._parts(part, its_role, is_statement)
        elif parsed.type in _TRANSPARENT:
            for child in parsed.named_children:
                yield from self._parts(child, role, is_statement)
        elif is_statement and role in ("then", "else", "body"):
            found = list(self._statements(parsed))
            arm = found[0] if len(found) == 1 else self._node(Kind.OTHER, parsed, found)
            yield replace(arm, role=role)
        else:
            yield replace(self._convert(parsed), role=role)

    def _convert(self, parsed: Parsed) -> Node:
        name = parsed.type
        if name in _FUNCTIONS and (function := self._function(parsed)):
            return function
        if name == "compound_statement":
            children = [each for child in parsed.named_children for each in self._statements(child)]
            return self._node(Kind.BLOCK, parsed, children)
        if name == "declaration":
            return self._declaration(parsed)
        if name in _LEAVES:
            kind = _LEAVES[name]
            named = {Kind.NAME: _last_name, Kind.LITERAL: _text}.get(kind)
            return self._node(kind, parsed, name=named(parsed) if named else "")
        if name in _WITH_FIELDS:
            return self._operation(parsed, *_WITH_FIELDS[name])
        kind, role = _WITH_CHILDREN.get(name, (Kind.OTHER, ""))
        children = with_roles(map(self._convert, parsed.named_children), role)
        if kind is Kind.EXPRESSION and not children:
            return self._node(Kind.EMPTY, parsed)
        if kind is Kind.EXPRESSION and children[0].name == "pk_asm":
            return self._node(Kind.ASM, parsed)
        if name.endswith("_specifier"):  # a local class
            kind = Kind.DECLARATION
        return self._node(kind, parsed, children)

    def _operation(self, parsed: Parsed, kind: Kind, roles: dict[str, str]) -> Node:
        is_statement = not parsed.type.endswith("_expression")
        children: list[Node] = []
        for field, role in roles.items():
            if part := parsed.child_by_field_name(field):
                if kind is Kind.DO and role == "condition":
                    part = part.named_children[0]  # the grammar includes the parentheses
                children += self._parts(part, role, is_statement)
        operator, member, type_ = map(parsed.child_by_field_name, ("operator", "field", "type"))
        spelt = "" if operator is None or kind is Kind.MEMBER else _text(operator)
        if operator and self.index(operator) in self._comparisons:
            spelt = "<"
        qualifiers = {
            "postfix": kind is Kind.UNARY and operator == parsed.children[-1],
            "constexpr": kind is Kind.IF and parsed.children[1].type == "constexpr",
        }
        if kind is Kind.CONDITIONAL and len(children) < len(roles):  # `a ?: b`
            return self._node(Kind.OTHER, parsed, with_roles(children, ""))
        return self._node(
            kind,
            parsed,
            children,
            name=_last_name(member) if member else "",
            type=_text(type_) if type_ and kind is Kind.CAST else "",
            operator={"comma_expression": ",", "conditional_expression": "?"}.get(
                parsed.type, spelt
            ),
            qualifiers=tuple(word for word, applies in qualifiers.items() if applies),
        )


def _text(parsed: Parsed) -> str:
    return " ".join((parsed.text or b"").decode().split())


def _declared(declarator: Parsed) -> Parsed | None:
    """The declarator or the name inside a declarator."""
    inner = declarator.child_by_field_name("declarator")
    if inner or not declarator.type.endswith("declarator"):
        return inner
    return declarator.named_children[-1] if declarator.named_children else None


def _last_name(parsed: Parsed) -> str:
    while inner := parsed.child_by_field_name("name"):
        parsed = inner
    return _text(parsed)


def _name_and_type(declaration: Parsed, declarator: Parsed | None) -> tuple[str, str]:
    kinds = ("type_qualifier",)
    type_ = declaration.child_by_field_name("type")
    words = [_text(each) for each in declaration.children if each.type in kinds or each == type_]
    suffixes = {"pointer_declarator": "*", "reference_declarator": "&", "array_declarator": "[]"}
    while declarator and declarator.type.endswith("declarator"):
        words += filter(None, [suffixes.get(declarator.type.removeprefix("abstract_"))])
        declarator = _declared(declarator)
    return _text(declarator) if declarator else "", " ".join(words)
