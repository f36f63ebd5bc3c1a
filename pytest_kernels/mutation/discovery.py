"""Walks a device function, and makes its mutants with their probes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_kernels.cxx.lexer import without_comments
from pytest_kernels.cxx.syntax import Kind, Node
from pytest_kernels.mutation import operators
from pytest_kernels.mutation.mutant import Form, Mutant, Probe, Site, SourceFile
from pytest_kernels.mutation.operators import Place, Variable

_LOOPS = (Kind.FOR, Kind.WHILE, Kind.DO)
_SCOPES = (Kind.BLOCK, Kind.IF, Kind.SWITCH, Kind.FUNCTION, Kind.LAMBDA, *_LOOPS)
_SIMPLE_STATEMENTS = (Kind.EXPRESSION, Kind.RETURN, Kind.BREAK, Kind.CONTINUE, Kind.ASM)
_VALUE_PARAMETER = re.compile(r"[<,]\s*([\w: ]+?)\s+(\w+)\s*(?=[,>=])")


@dataclass(frozen=True)
class _Context:
    variables: dict[str, Variable]
    probe: Probe | None = None
    loops: int = 0
    # Whether the schemata can switch code here, and whether a probe here would run.
    can_switch: bool = True
    can_probe: bool = True


class FunctionMutants:
    """`read` gives the file of a node. If `has_host_code`, the function's build runs that too."""

    def __init__(
        self, function: Node, read: Callable[[str], SourceFile], is_cuda: bool, has_host_code: bool
    ) -> None:
        self._function, self._read = function, read
        self._is_cuda, self._has_host_code = is_cuda, has_host_code
        members: dict[str, dict[str, None]] = defaultdict(dict)
        for node in function.walk():
            if node.kind is Kind.MEMBER and node.role != "callee" and (base := node.child("base")):
                members[self._text(base)][node.name] = None
        self._members = {base: list(names) for base, names in members.items()}

    def __iter__(self) -> Iterator[Mutant]:
        function = self._function
        is_constexpr = "constexpr" in function.qualifiers
        # The schemata switch only device code, whereas a real mutant would change the host's too.
        is_shared = self._has_host_code and bool({"host", "implicit"} & {*function.qualifiers})
        context = _Context(
            self._template_parameters(),
            can_switch=not (is_constexpr or is_shared),
            can_probe=not is_constexpr,
        )
        return self._children(function, context)

    def _text(self, node: Node) -> str:
        return self._read(node.file).text[node.start : node.end]

    def _template_parameters(self) -> dict[str, Variable]:
        """The tree leaves these out. A misreading only makes a mutant that does not compile."""
        function, text = self._function, self._read(self._function.file).text
        start = max(text.rfind(each, 0, function.start) for each in ";{}") + 1
        head = without_comments(text[start : function.end]).partition("{")[0]
        listed = re.search(r"\btemplate\s*(<[^()]*>)", head)
        found = _VALUE_PARAMETER.findall(listed[1] if listed else "")
        types = {name: type_ for type_, name in found if operators.is_integer(type_)}
        group = list(types)
        return {name: Variable(type_, group, 0, True) for name, type_ in types.items()}

    def _visit(self, node: Node, parent: Node, context: _Context) -> Iterator[Mutant]:
        is_constant = parent.kind is Kind.IF and "constexpr" in parent.qualifiers
        if node.kind is Kind.CASE or (is_constant and node.role == "condition"):
            return
        if node.kind in (Kind.EXPRESSION, Kind.DO) and operators.is_diagnostic(self._text(node)):
            return
        if self._is_written(node, parent):
            context = self._probed(node, parent, context)
            yield from self._mutants(node, parent, context)
        if node.kind is Kind.VARIABLE and node.qualifiers:
            # The compiler evaluates a `const` variable itself if it can, and no probe runs then.
            is_switched = context.can_switch and node.qualifiers == ("const",)
            context = replace(context, can_switch=is_switched, can_probe=False)
        yield from self._children(node, context)

    def _is_written(self, node: Node, parent: Node) -> bool:
        """Whether the node's text is its own, and not that of a macro which expands to more."""
        if node.start == node.end or not node.from_macro:
            return node.start < node.end
        others = (each for each in parent.children if each is not node and each.file == node.file)
        if any(each.start < node.end and node.start < each.end for each in others):
            return False
        # The value of `f();` has the text of its statement, less the semicolon.
        inside = parent.file == node.file and parent.start == node.start and parent.from_macro
        return not (inside and parent.end <= node.end + (parent.kind is Kind.DO))

    def _children(self, node: Node, context: _Context) -> Iterator[Mutant]:
        if node.kind in _SCOPES:
            context = replace(context, variables=dict(context.variables))
        if node.kind in (Kind.FUNCTION, Kind.LAMBDA) and (body := node.child("body")):
            context = self._probed(body, node, context) if not body.from_macro else context
        condition = node.child("condition")
        if node.kind is Kind.FOR and condition and self._is_written(condition, node):
            # This serves the initialiser too, as nothing can be put between a loop and its pragma.
            context = self._probed(condition, node, context)
        groups: dict[str, list[str]] = defaultdict(list)
        for child in node.children:
            is_repeated = node.kind in _LOOPS and child.role != "init"
            yield from self._visit(child, node, replace(context, loops=context.loops + is_repeated))
            if child.kind in (Kind.PARAMETER, Kind.VARIABLE) and child.name:
                type_ = child.type.removeprefix("const ")
                group = groups[type_] if operators.is_integer(type_) else []
                group.append(child.name)
                context.variables[child.name] = Variable(child.type, group, context.loops)

    def _probed(self, node: Node, parent: Node, context: _Context) -> _Context:
        """Gives the node its own probe if it may be skipped where the code round it runs."""
        form = None
        if node.kind is Kind.DECLARATION:
            form = Form.DECLARATION if parent.kind is Kind.BLOCK else None
        elif node.role == "body" and parent.kind in (Kind.FUNCTION, Kind.LAMBDA):
            form = Form.STATEMENT
        elif node.kind in _SIMPLE_STATEMENTS or (node.kind is Kind.DO and node.from_macro):
            form = (
                Form.STATEMENT if self._text(node).endswith(";") and node.role != "init" else None
            )
        elif _is_conditional(node, parent):
            form = Form.VALUE
        if not (form and context.can_probe) or self._text(node).startswith("#"):
            return context
        return replace(
            context, probe=Probe(self._read(node.file), Site(node.start, node.end, form))
        )

    def _mutants(self, node: Node, parent: Node, context: _Context) -> Iterator[Mutant]:
        file, probe = self._read(node.file), context.probe
        place = Place(
            node, parent, file.text, context.variables, self._members, context.loops, self._is_cuda
        )
        for edit in operators.edits(place):
            form = edit.form if context.can_switch else None
            yield Mutant(
                file=file,
                kind=edit.kind,
                start=edit.start,
                end=edit.end,
                replacement=edit.replacement,
                site=Site(node.start, node.end, form) if form else None,
                probe=probe,
                difference=replace(probe, condition=edit.differs_if)
                if probe and edit.differs_if
                else None,
                header=edit.header,
            )


def _is_conditional(node: Node, parent: Node) -> bool:
    if parent.kind is Kind.CONDITIONAL:
        # A comma would stop `0` from being a null pointer.
        return node.role != "condition" and node.name != "0"
    if parent.kind is Kind.BINARY:
        return parent.operator in ("&&", "||") and node.role == "right"
    return node.role in ("condition", "step")


def distinct(mutants: Sequence[Mutant]) -> list[Mutant]:
    """Merges mutants that give the same text, as those of a header do in each of its builds."""
    found: dict[tuple[SourceFile, int, str], Mutant] = {}
    for mutant in mutants:
        before, after = mutant.changed_lines()
        if before != after:
            key = mutant.file, mutant.lines.start, f"{len(mutant.lines)} {after}"
            first = found.setdefault(key, mutant)
            if first.probe != mutant.probe and (first.start, first.end) == (
                mutant.start,
                mutant.end,
            ):
                first = found[key] = replace(first, probe=None, difference=None)
            if mutant.site is None:
                found[key] = replace(first, site=None)
    return sorted(found.values(), key=lambda each: (each.file.path, each.lines.start, each.start))
