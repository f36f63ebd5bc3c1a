"""Makes the syntax tree from what clang prints for `-ast-dump=json`."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from pytest_kernels.cxx import lexer
from pytest_kernels.cxx.syntax import Kind, Node
from pytest_kernels.cxx.syntax.sources import Sources, Span, with_roles

Json = dict[str, Any]

_FUNCTIONS = {
    *("FunctionDecl", "CXXMethodDecl", "CXXConversionDecl"),
    *("CXXConstructorDecl", "CXXDestructorDecl"),
}
# The compiler adds these, or they repeat their first child.
_TRANSPARENT = {
    *("ImplicitCastExpr", "ExprWithCleanups", "MaterializeTemporaryExpr", "CXXBindTemporaryExpr"),
    *("ConstantExpr", "PseudoObjectExpr", "CXXCtorInitializer", "CXXStdInitializerListExpr"),
}
_UNWRITTEN = re.compile(
    r"CXXDefault\w+Expr|ImplicitValueInitExpr|\w+(Attr|Type|Comment)|Template\w+"
)
_CLANGS_KINDS: dict[str, tuple[Kind, tuple[str, ...]]] = {
    "DeclStmt": (Kind.DECLARATION, ("",)),
    "(Var|Decomposition)Decl": (Kind.VARIABLE, ("value",)),
    "ReturnStmt": (Kind.RETURN, ("value",)),
    "BreakStmt": (Kind.BREAK, ()),
    "ContinueStmt": (Kind.CONTINUE, ()),
    "(Indirect)?GotoStmt": (Kind.GOTO, ()),
    "GCCAsmStmt": (Kind.ASM, ()),
    "NullStmt": (Kind.EMPTY, ()),
    "ParmVarDecl": (Kind.PARAMETER, ()),
    "(Binary|CompoundAssign)Operator": (Kind.BINARY, ("left", "right")),
    "UnaryOperator": (Kind.UNARY, ("operand",)),
    "ConditionalOperator": (Kind.CONDITIONAL, ("condition", "then", "else")),
    r"\w*CallExpr": (Kind.CALL, ("callee", "argument")),
    r"\w*MemberExpr|MSPropertyRefExpr|ExtVectorElementExpr": (Kind.MEMBER, ("base",)),
    "ArraySubscriptExpr": (Kind.SUBSCRIPT, ("base", "index")),
    r"\w+CastExpr|CXXUnresolvedConstructExpr": (Kind.CAST, ("operand",)),
    "ParenExpr": (Kind.PARENS, ("operand",)),
    r"\w*DeclRefExpr|UnresolvedLookupExpr|CXXThisExpr": (Kind.NAME, ()),
    r"\w+Literal|CXX(Bool|NullPtr)LiteralExpr": (Kind.LITERAL, ()),
    r"\w*(Trait|Noexcept|Typeid|SizeOfPack|Requires|ConceptSpecialization)Expr": (
        Kind.UNEVALUATED,
        (),
    ),
}
_CONTROL = {
    "IfStmt": Kind.IF,
    "ForStmt": Kind.FOR,
    "CXXForRangeStmt": Kind.FOR,
    "WhileStmt": Kind.WHILE,
    "DoStmt": Kind.DO,
    "SwitchStmt": Kind.SWITCH,
}
_LABELS = {"CaseStmt": Kind.CASE, "DefaultStmt": Kind.CASE, "LabelStmt": Kind.LABEL}
_ASSIGNMENT = re.compile(r"([-+*/%&|^]|<<|>>)?=")
_CONTINUATIONS = re.compile(r"(\\[ \t]*\r?\n)+")


def device_functions(dump: str, sources: Sources) -> list[Node]:
    """Raises ValueError if `dump` holds no tree."""
    converter = _Converter(sources)
    decoder = json.JSONDecoder(object_hook=converter.complete_location)
    unit, _ = decoder.raw_decode(dump, dump.index('{\n  "id"'))
    # An explicit instantiation repeats its template. A macro may define several functions.
    found: dict[object, Node] = {}
    for function in converter.search(unit):
        name = function.from_macro and function.name.partition("<")[0]
        found.setdefault((function.file, function.start, function.end, name), function)
    return list(found.values())


@functools.cache
def _kind_and_roles(name: str) -> tuple[Kind, tuple[str, ...]]:
    found = (value for pattern, value in _CLANGS_KINDS.items() if re.fullmatch(pattern, name))
    return next(found, (Kind.OTHER, ("",)))


def _inner(node: Json) -> Sequence[Json]:
    inner: Sequence[Json] = node.get("inner") or node.get("array_filler", ())
    return inner


def _written(node: Json) -> Sequence[Json]:
    """A node's children, without the instantiations that follow a template."""
    children, kind = _inner(node), node.get("kind", "")
    if kind not in ("FunctionTemplateDecl", "ClassTemplateDecl", "VarTemplateDecl"):
        return children
    return [child for child in children if not re.match(r"\w*Template.*Parm", child["kind"])][:1]


def _call_operator(lambda_: Json) -> Json:
    found = _inner(_inner(lambda_)[0])[0]
    return _written(found)[0] if found["kind"] == "FunctionTemplateDecl" else found


class _Converter:
    def __init__(self, sources: Sources) -> None:
        self._sources, self._file = sources, ""
        # The offsets of tokens that come from no macro.
        self._plain: set[tuple[str, int]] = set()
        # The block being converted, if it is written in a macro's argument or definition.
        self._block: Span | None = None

    def complete_location(self, node: Json) -> Json:
        """Clang names a location's file only if it differs from that of the one before."""
        if "tokLen" in node:
            if "file" in node:
                self._file = self._sources.file(node["file"])
            node["file"] = self._file
        elif "tokLen" in node.get("end", ()):
            self._plain.add((node["end"]["file"], node["end"]["offset"]))
        return node

    def search(self, node: Json) -> Iterator[Node]:
        """Finds the device functions in a declaration, or in host code."""
        kind = node.get("kind")
        if node.get("isImplicit") or not self._is_users(node):
            return
        if kind in _FUNCTIONS or kind == "LambdaExpr":
            declaration = _call_operator(node) if kind == "LambdaExpr" else node
            if self._device_attributes(declaration):
                yield from filter(None, [self._function(node)])
                return
        for child in _written(node):
            yield from self.search(child)

    def _is_users(self, node: Json) -> bool:
        begin = node.get("range", {}).get("begin", {})
        # A namespace of one file may hold the includes of others.
        is_open = node.get("kind") in ("NamespaceDecl", "LinkageSpecDecl")
        file = begin.get("expansionLoc", begin).get("file")
        return is_open or file is None or file in self._sources.texts

    def _device_attributes(self, declaration: Json) -> list[Json]:
        wanted = ("CUDADeviceAttr", "CUDAGlobalAttr")
        return [child for child in _inner(declaration) if child.get("kind") in wanted]

    def _token(self, location: Json) -> Span | None:
        if "expansionLoc" not in location:
            return self._spelled(location)
        if self._block:
            spelled, (file, start, end, _) = self._spelled(location["spellingLoc"]), self._block
            is_inside = spelled and spelled.file == file and start <= spelled.start < end
            return spelled if is_inside else Span(file, start, start, True)
        if (name := self._spelled(location["expansionLoc"])) is None:
            return None
        last = lexer.closing(lexer.matches(self._sources.texts[name.file], name.end))
        # Clang would locate a node at the parenthesis if the macro had not consumed it.
        has_arguments = last and (name.file, last.start()) not in self._plain
        return name._replace(
            end=last.end() if last and has_arguments else name.end, from_macro=True
        )

    def _spelled(self, location: Json) -> Span | None:
        if location.get("file") not in self._sources.texts:
            return None
        file, start = location["file"], location["offset"]
        # A token at the start of a continued line includes the backslash before it.
        continued = _CONTINUATIONS.match(self._sources.texts[file], start)
        return Span(file, continued.end() if continued else start, start + location["tokLen"])

    def _span(self, node: Json) -> Span | None:
        ends = node.get("range", {})
        first, last = (self._token(ends.get(which, {})) for which in ("begin", "end"))
        return first and first.to(last or first)

    def _last_word(self, node: Json) -> str:
        end = node["range"]["end"]
        span = self._spelled(end.get("spellingLoc", end))
        return self._sources.texts[span.file][span.start : span.end] if span else ""

    def _function(self, node: Json) -> Node | None:
        is_lambda = node["kind"] == "LambdaExpr"
        declaration = _call_operator(node) if is_lambda else node
        bodies = [child for child in _inner(node) if child.get("kind") == "CompoundStmt"]
        span = self._span(node)
        if not (bodies and span) or declaration.get("explicitlyDefaulted"):
            return None
        attributes = self._device_attributes(declaration)
        qualifiers = {
            "kernel": any(each["kind"] == "CUDAGlobalAttr" for each in attributes),
            "host": any(each.get("kind") == "CUDAHostAttr" for each in _inner(declaration)),
            "implicit": all(each.get("implicit") for each in attributes),
            "constexpr": declaration.get("constexpr") and not is_lambda,
        }
        children = [
            *with_roles(self._all(declaration, "ParmVarDecl"), "parameter"),
            *with_roles(self._all(declaration, "CXXCtorInitializer"), "init"),
            *with_roles([self._convert(bodies[-1])], "body"),
        ]
        function = self._sources.node(
            Kind.LAMBDA if is_lambda else Kind.FUNCTION,
            span,
            children,
            name=node.get("name", ""),
            type=declaration["type"]["qualType"],
            qualifiers=tuple(name for name, applies in qualifiers.items() if applies),
        )
        return self._sources.named_at(function, self._token(node.get("loc", {})) or span)

    def _all(self, node: Json, kind: str) -> list[Node | None]:
        return [self._convert(child) for child in _inner(node) if child.get("kind") == kind]

    def _statements(self, node: Json) -> Iterator[Node]:
        """A statement, after the labels that clang wraps round it."""
        while node.get("kind") in _LABELS:
            *values, following = _inner(node)
            if first := self._token(node["range"]["begin"]):
                value = with_roles(map(self._convert, values), "value")
                word, end = self._sources.next_token(
                    first.file, value[-1].end if value else first.end
                )
                span = first._replace(end=end) if word == ":" else first._replace(from_macro=True)
                yield self._sources.node(_LABELS[node["kind"]], span, value)
            node = following
        if node.get("kind") == "AttributedStmt":
            first = self._token(node["range"]["begin"])
            for each in self._statements(_inner(node)[-1]):
                is_before = first and first.file == each.file and first.start < first.end
                yield replace(each, start=first.start) if first and is_before else each
        elif statement := self._convert(node):
            if not node["kind"].endswith("Stmt"):
                span = Span(statement.file, statement.start, statement.end, statement.from_macro)
                value = with_roles([statement], "value")
                statement = self._sources.node(Kind.EXPRESSION, span, value)
            yield self._terminated(statement)

    def _terminated(self, statement: Node) -> Node:
        last = statement.children[-1] if statement.children else statement
        if statement.start == statement.end or statement.kind in (Kind.BLOCK, Kind.EMPTY):
            return statement
        if last.role in ("then", "else", "body") and last.file == statement.file:
            return replace(statement, end=max(statement.end, last.end))
        if self._sources.texts[statement.file][statement.end - 1] == ";":
            return statement
        word, end = self._sources.next_token(statement.file, statement.end)
        return replace(statement, end=end) if word == ";" else statement

    def _arm(self, node: Json) -> Node | None:
        found = list(self._statements(node))
        if len(found) > 1:
            span = Span(found[0].file, found[0].start, found[-1].end, True)
            return self._sources.node(Kind.OTHER, span, found)
        return found[0] if found else None

    def _control(self, node: Json, span: Span) -> Node:
        kind, parts = node["kind"], list(_inner(node))
        roles: tuple[str, ...]
        if kind == "DoStmt":
            roles = ("body", "condition")
        elif kind == "CXXForRangeStmt":
            (range_,) = _inner(parts[1])
            parts, roles = [parts[0], *_inner(range_)[:1], parts[-1]], ("init", "value", "body")
        elif kind == "ForStmt":
            parts = [parts[0], parts[1] or parts[2], *parts[3:]]
            roles = ("init", "condition", "step", "body")
        else:
            has_init = bool(node.get("hasInit"))
            if node.get("hasVar"):  # the condition is a declaration, and then its variable
                del parts[has_init + 1]
            arms = ("then", "else") if kind == "IfStmt" else ("body",)
            roles = ("init",) * has_init + ("condition",) * (not node.get("isConsteval")) + arms
        converted = [
            self._arm(part) if role in ("then", "else", "body") else self._convert(part)
            for part, role in zip(parts, roles, strict=False)
        ]
        qualifiers = ("constexpr",) if node.get("isConstexpr") else ()
        children = with_roles(converted, *roles)
        if self._block and span.start < span.end:
            children = self._placed_by_parentheses(span, children)
        return self._sources.node(_CONTROL[kind], span, children, qualifiers=qualifiers)

    def _placed_by_parentheses(self, statement: Span, parts: list[Node]) -> list[Node]:
        """In a macro's block, clang does not say where a parameter or another macro is used."""
        text = self._sources.texts[statement.file]
        keyword, *_ = tokens = list(islice(lexer.matches(text, statement.start), 3))
        opening = next((token for token in tokens if token[0] == "("), None)
        closing = opening and lexer.closing(lexer.matches(text, opening.start()))
        if not (opening and closing and keyword[0] in ("if", "for", "while")):
            return parts
        is_alone = keyword[0] != "for" and parts and parts[0].role == "condition"
        if is_alone and parts[0].from_macro and parts[0].kind is not Kind.DECLARATION:
            parts[0] = self._moved(parts[0], opening.end(), closing.start())
        return [
            self._placed_after(part, closing.end()) if part.role in ("then", "body") else part
            for part in parts
        ]

    def _placed_after(self, statement: Node, offset: int) -> Node:
        """Places a simple statement in a macro's block by its semicolon."""
        is_simple = statement.kind in (Kind.EXPRESSION, Kind.DECLARATION, Kind.RETURN)
        if not (self._block and is_simple and statement.from_macro):
            return statement
        text = self._sources.texts[self._block.file]
        tokens = [each for each in lexer.matches(text, offset, self._block.end) if each[0] != "\\"]
        last = next((token for token in tokens if token[0] in ";{}"), None)
        is_found = last and last[0] == ";"
        return (
            self._moved(statement, tokens[0].start(), last.end())
            if last and is_found
            else statement
        )

    def _moved(self, node: Node, start: int, end: int) -> Node:
        line, column = self._sources.position(node.file, start)
        return replace(node, start=start, end=end, line=line, column=column)

    def _compound(self, node: Json, span: Span) -> Node:
        ends = (node["range"][which].get("spellingLoc", {}) for which in ("begin", "end"))
        first, last = map(self._spelled, ends)
        outer = self._block
        if first and last and span.from_macro and self._is_one_piece(first, last):
            span = self._block = first.to(last)
        children: list[Node] = []
        offset: int | None = span.start + 1
        for each in (each for child in _inner(node) for each in self._statements(child)):
            children.append(each if offset is None else self._placed_after(each, offset))
            end, text = children[-1].end, self._sources.texts[each.file]
            offset = end if children[-1].start < end and text[end - 1] in ";:}" else None
        self._block = outer
        return self._sources.node(Kind.BLOCK, span, children)

    def _is_one_piece(self, opening: Span, closing: Span) -> bool:
        """Whether the braces match where they are written, unlike those of two macros."""
        if opening.file != closing.file:
            return False
        depth = 0
        text = self._sources.texts[opening.file]
        for token in lexer.matches(text, opening.start, closing.end):
            depth += (token[0] == "{") - (token[0] == "}")
            if depth == 0:
                return token.start() == closing.start
        return False

    def _convert(self, node: Json) -> Node | None:
        name, inner = node.get("kind", ""), _inner(node)
        if name in _TRANSPARENT or (
            name == "CXXConstructExpr" and inner and inner[0].get("range") == node["range"]
        ):
            return self._convert(inner[0]) if inner else None
        if name == "CXXMemberCallExpr" and inner[0].get("range") == node["range"]:
            return self._convert(_inner(inner[0])[0])  # a conversion operator that is not written
        is_implicit = node.get("isImplicit") or node.get("implicit")
        if is_implicit or _UNWRITTEN.fullmatch(name) or (span := self._span(node)) is None:
            return None
        if name in _FUNCTIONS or name == "LambdaExpr":
            return self._function(node)
        if name == "CompoundStmt":
            return self._compound(node, span)
        if name in _CONTROL:
            return self._control(node, span)
        if name == "OpaqueValueExpr":
            return self._convert(inner[0]) if inner else None
        if name == "BinaryConditionalOperator":  # `a ?: b` has three copies of `a`
            inner = [inner[0], inner[-1]]
        elif name.endswith("Decl") and name not in ("VarDecl", "DecompositionDecl"):
            inner = inner if name == "CXXRecordDecl" else ()
        return self._operation(node, span, inner)

    def _operation(self, node: Json, span: Span, inner: Sequence[Json]) -> Node:
        kind, roles = _kind_and_roles(node["kind"])
        operator = "?" if kind is Kind.CONDITIONAL else node.get("opcode", "")
        type_ = node.get("type", {}).get("qualType", "")
        qualifiers = {
            "postfix": node.get("isPostfix"),
            "constexpr": node.get("constexpr"),
            "static": node.get("storageClass") == "static",
            "const": kind is Kind.VARIABLE and re.search(r"^const [^*]*$|\*const$", type_),
        }
        children = list(map(self._convert, inner)) if roles else []
        if node["kind"] == "CXXOperatorCallExpr" and children[0]:
            operator, children = children[0].name.removeprefix("operator"), children[1:]
            qualifiers["overloaded"] = True
            qualifiers["postfix"] = operator in ("++", "--") and len(children) == 2
            kind, roles, children = _overloaded(operator, children)
            operator = "" if kind in (Kind.CALL, Kind.SUBSCRIPT) else operator
        if kind is Kind.BINARY and _ASSIGNMENT.fullmatch(operator):
            kind = Kind.ASSIGNMENT
        name = node.get("name") or node.get("member") or node.get("referencedDecl", {}).get("name")
        if not name and kind in (Kind.NAME, Kind.MEMBER, Kind.LITERAL):
            name = self._last_word(node) or str(node.get("value", ""))
        return self._sources.node(
            kind,
            span,
            with_roles(children, *roles),
            name=name or "",
            type=type_,
            operator=operator,
            qualifiers=tuple(word for word, applies in qualifiers.items() if applies),
        )


def _overloaded(
    operator: str, operands: list[Node | None]
) -> tuple[Kind, tuple[str, ...], list[Node | None]]:
    """The kind, roles and children that the built-in operator would have."""
    if operator == "()":
        return Kind.CALL, ("callee", "argument"), operands
    if operator == "[]":
        return Kind.SUBSCRIPT, ("base", "index"), operands
    if len(operands) == 1 or operator in ("++", "--"):
        return Kind.UNARY, ("operand",), operands[:1]
    return Kind.BINARY, ("left", "right"), operands
