"""Lists the lines, branches and functions of device code, and decides where their probes go.

The list comes from the syntax tree, so it includes code that no instance compiles. Code that a
macro hides gets no probe of its own, and counts as part of the statement that invokes the macro.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path

from pytest_kernels.coverage.data import BRANCH, FUNCTION, LINE, Item, text_digest
from pytest_kernels.coverage.edits import Edits
from pytest_kernels.coverage.exclusions import read_exclusions
from pytest_kernels.coverage.probe_map import Entry, ProbeMap
from pytest_kernels.cxx import lexer
from pytest_kernels.cxx.syntax import Kind, Node
from pytest_kernels.cxx.syntax.sources import Sources

_ARMS = ("then", "else", "body")
_CONTROL = (Kind.IF, Kind.FOR, Kind.WHILE, Kind.DO, Kind.SWITCH)
_FUNCTIONS = (Kind.FUNCTION, Kind.LAMBDA)
_LABELS = (Kind.CASE, Kind.LABEL)
_CONSTANT = (Kind.LITERAL, Kind.UNARY, Kind.BINARY, Kind.PARENS, Kind.CAST)
# A statement with one of these may not be followed by the next.
_MAY_LEAVE = {
    *(Kind.CALL, Kind.ASM, Kind.RETURN, Kind.BREAK, Kind.CONTINUE, Kind.GOTO, Kind.UNREAD),
    *(*_CONTROL, *_LABELS),
}


def instrument(
    functions: Iterable[Node], sources: Sources, has_branches: bool = True
) -> tuple[dict[str, bytes], ProbeMap]:
    """Returns the new text of each file that gets a probe, and what the probes stand for."""
    planner = _Planner(sources, has_branches)
    for function in functions:
        planner.function(function, may_not_run="implicit" in function.qualifiers)
    probe_map = planner.map
    probe_map.entries = list(dict.fromkeys(probe_map.entries))
    for file in {entry.file for entry in probe_map.entries}:
        probe_map.digests[file] = text_digest(sources.texts[file].encode("latin-1"))
    return planner.edits.texts(), probe_map


def _is_logical(node: Node) -> bool:
    is_built_in = "overloaded" not in node.qualifiers
    is_written = node.operator_at >= 0 and len(node.children) == 2
    return node.operator in ("&&", "||") and is_built_in and is_written


def _leaves(condition: Node) -> Iterator[Node]:
    """The operands that `&&` and `||` join into a condition, each of which is a branch."""
    node = condition
    while node.children and (node.kind is Kind.PARENS or node.operator == "!"):
        node = node.children[0]
    if _is_logical(node):
        yield from (leaf for operand in node.children for leaf in _leaves(operand))
    else:
        yield condition


def _overlap(one: Node, other: Node) -> bool:
    return one.file == other.file and one.start < other.end and other.start < one.end


def _has_code(statement: Node) -> bool:
    if statement.kind is Kind.DECLARATION:
        variables = (child for child in statement.children if child.kind is Kind.VARIABLE)
        return any("constexpr" not in variable.qualifiers for variable in variables)
    # The header of an `if constexpr` has none, so it must not hide an arm that shares its line.
    arms = [each for arm in statement.children[1:] for each in _statements_of(arm)]
    shares_line = any(each.role != "condition" and each.line == statement.line for each in arms)
    is_hiding = statement.kind is Kind.IF and "constexpr" in statement.qualifiers and shares_line
    return statement.kind not in (Kind.EMPTY, Kind.BLOCK) and not is_hiding


def _has_default(node: Node) -> bool:
    """Whether a switch's body has a `default` of its own."""
    inner = (child for child in node.children if child.kind is not Kind.SWITCH)
    return not node.children if node.kind is Kind.CASE else any(map(_has_default, inner))


def _statements_of(arm: Node) -> Sequence[Node]:
    return arm.children if arm.kind is Kind.BLOCK else [arm]


class _Planner:
    def __init__(self, sources: Sources, has_branches: bool) -> None:
        self._sources, self._has_branches = sources, has_branches
        self._exclusions = {file: read_exclusions(sources, file) for file in sources.texts}
        self.edits, self.map = Edits(sources), ProbeMap()
        self.map.notes = [
            f"the exclusion that starts at {Path(file).name}:{line} never stops, so it is ignored"
            for file, found in self._exclusions.items()
            for line in sorted(found.unclosed)
        ]
        self._gate: int | None = None
        # How many times a comment has left something out.
        self._excluded = 0

    def function(self, node: Node, may_not_run: bool = False) -> None:
        """A function that `may_not_run` on the device counts only once it has."""
        body = node.child("body")
        if node.kind is Kind.UNREAD:
            self._give_up(node, "the parser cannot read")
        if body is None:
            return
        is_expanded = body.file != node.file or not node.start <= body.start < node.end
        first, last = self._line(node, node.start), self._line(node, node.end - 1)
        if self._is_marked(node, first, last if is_expanded else body.line):
            return
        if (entry := self._after_brace(body)) is None:
            statements = (each for each in body.children if each.start > body.start)
            if (statement := next(statements, None)) is None:
                if not may_not_run:
                    self._give_up(node, "a library's macro writes the function at")
                return
            entry = self.edits.at(statement.file, statement.start)
        outer, self._gate = self._gate, entry if may_not_run else self._gate
        if is_expanded and not body.from_macro and node.start < node.end:
            entry = self.edits.in_expansion(body, first, last)
        is_lambda = node.kind is Kind.LAMBDA
        name = "lambda" if is_lambda else re.sub(r"(?<!operator)(?<!<)<.*", "", node.name)
        self._add(node, Item(FUNCTION, node.line, node.column if is_lambda else 0, name), entry)
        self._add(node, Item(LINE, node.line), entry)
        for child in node.children:
            if child.role == "init":
                self._expression(child, entry)
        self._block(body)
        self._gate = outer

    def _block(self, block: Node, switch: Node | None = None) -> None:
        """`switch` is given if the block is the body of one whose labels can be branches."""
        is_reached = block.role != "body" or not any(c.kind is Kind.CASE for c in block.children)
        probe, previous = None, None
        is_left_out = False
        for statement in block.children:
            if statement.kind in _LABELS:
                is_reached, is_left_out = True, self._is_marked(statement, statement.line)
                if switch and statement.kind is Kind.CASE:
                    jump = self.edits.after_label(switch, statement)
                    self._add(
                        statement, Item(BRANCH, statement.line, statement.column, "case"), jump
                    )
                probe = None
            elif is_reached and not is_left_out and statement.kind is not Kind.EMPTY:
                probe = self._probe_before(statement, block, previous, probe)
                if previous and previous.kind in _LABELS and probe is not None:
                    self._add(previous, Item(LINE, previous.line), probe)
                self._statement(statement, probe)
                if any(each.kind in _MAY_LEAVE for each in statement.walk()):
                    probe = None
            previous = statement

    def _probe_before(
        self, statement: Node, block: Node, previous: Node | None, shared: int | None
    ) -> int | None:
        """`shared` is the probe of the statements before, if they always lead to this one."""
        if statement.kind is Kind.BLOCK:
            is_labelled = previous and previous.kind in _LABELS
            return self._after_brace(statement) if is_labelled else shared
        start = previous.end if previous and previous.file == statement.file else block.start
        is_near = statement.file == block.file and block.start <= start <= statement.start
        # A directive may make other builds of the file differ.
        between = self._sources.texts[statement.file][start : statement.start] if is_near else "#"
        if previous is None and is_near and "#" not in between:
            shared = self._after_brace(block)
        if shared is not None and "#" not in between:
            return shared
        is_inside_macro = (
            statement.start == statement.end
            or (previous and _overlap(previous, statement))
            or (statement.file, statement.start) == (block.file, block.start)
            or (is_near and self._tokens(statement, start, statement.start)[-1:] in (["("], [","]))
        )
        return shared if is_inside_macro else self.edits.at(statement.file, statement.start)

    def _after_brace(self, block: Node) -> int | None:
        is_written = block.start < block.end and self._starts_with(block, "{")
        return self.edits.at(block.file, block.start + 1) if is_written else None

    def _statement(self, node: Node, probe: int | None) -> None:
        if node.kind is Kind.UNREAD:
            self._give_up(node, "the parser cannot read")
            return
        if node.kind is not Kind.IF and self._is_marked(node, node.line):
            return
        if probe is not None and node.start < node.end and _has_code(node):
            self._add(node, Item(LINE, node.line), probe)
        if node.kind is Kind.BLOCK:
            self._block(node)
        elif node.kind in _CONTROL:
            self._control(node, probe)
        else:
            self._expression(node, probe)

    def _control(self, node: Node, probe: int | None) -> None:
        is_constant, has_excluded_arm = "constexpr" in node.qualifiers, False
        for previous, child in pairwise((None, *node.children)):
            if child is None or child.role not in _ARMS:
                continue
            entries, excluded = len(self.map.entries), self._excluded
            taken = self._arm(node, previous, child)
            has_items = len(self.map.entries) > entries
            has_excluded_arm |= self._excluded > excluded and not has_items
            if is_constant and has_items and taken is not None and not node.from_macro:
                self._add(node, Item(BRANCH, node.line, node.column, child.role), taken)
        for child in node.children:
            if child.role in _ARMS or (child.role == "condition" and is_constant):
                continue
            is_branch = child.role == "condition" and node.kind is not Kind.SWITCH
            if is_branch and not has_excluded_arm and child.kind is Kind.DECLARATION:
                self._declared_condition(child)
            elif is_branch and not has_excluded_arm and self._is_in_parentheses(node, child):
                self._condition(child, is_statements=True)
            elif not (is_branch and has_excluded_arm):
                is_apart = not any(_overlap(child, c) for c in node.children if c is not child)
                self._expression(child, probe if child.role == "init" else None, is_apart)

    def _arm(self, parent: Node, previous: Node | None, arm: Node) -> int | None:
        """Returns the probe that shows whether the arm was taken, if it can have one."""
        is_near = previous and previous.file == arm.file and parent.start <= previous.end
        start = previous.end if previous and is_near else parent.start
        gap = list(lexer.matches(self._sources.texts[arm.file], start, arm.start))
        is_else = arm.role == "else"
        first = self._line(arm, gap[-1].start()) if is_else and gap else parent.line
        last = self._line(arm, gap[-1].start()) if gap else first
        if not (is_else and arm.kind is Kind.IF) and self._is_marked(parent, first, last):
            return None
        if arm.kind is Kind.BLOCK:
            if self._is_marked(arm, arm.line):
                return None
            if parent.kind is Kind.SWITCH:
                self._switch(parent, arm)
                return None
            self._block(arm)
            return self._after_brace(arm) if "constexpr" in parent.qualifiers else None
        is_apart = arm.file == parent.file and parent.start < arm.start < arm.end
        is_apart = is_apart and start <= arm.start and bool(gap or not is_else)
        can_probe = is_apart and arm.kind not in (Kind.EMPTY, Kind.OTHER)
        probe = self.edits.before_arm(arm) if can_probe else None
        self._statement(arm, probe)
        return probe

    def _switch(self, switch: Node, body: Node) -> None:
        labels = [child for child in body.children if child.kind is Kind.CASE]
        is_written = (
            self._starts_with(switch, "switch")
            and self._starts_with(body, "{")
            and not any(label.from_macro for label in labels)
        )
        if not (self._has_branches and is_written and labels):
            self._block(body)
            return
        self.edits.before_switch(switch)
        if not _has_default(body):
            item = Item(BRANCH, switch.line, switch.column, "default")
            self._add(switch, item, self.edits.add_default(body))
        self._block(body, switch)

    def _expression(self, node: Node, probe: int | None, is_apart: bool = True) -> None:
        """`probe` is given if it shows that the node was evaluated.

        Unless the node `is_apart` from the text of others, parentheses could change its meaning.
        """
        if node.kind in _FUNCTIONS:
            self.function(node)
            return
        if node.kind is Kind.UNREAD:
            self._give_up(node, "the parser cannot read")
        elif node.kind is Kind.BLOCK:
            self._block(node)
            return
        elif node.kind is Kind.VARIABLE and "constexpr" in node.qualifiers:
            for each in node.children:
                if each.kind is Kind.LAMBDA:
                    self.function(each, may_not_run=True)
            return
        is_choice = node.kind is Kind.CONDITIONAL and node.operator_at >= 0
        if is_apart and (is_choice or _is_logical(node)) and self._has_branches:
            first = len(self.map.entries)
            self._choice(node) if is_choice else self._condition(node)
            if probe is not None:
                probes = {entry.probe for entry in self.map.entries[first:]}
                self.map.foldable.append((probe, sorted(probes)))
            return
        is_lazy = node.kind is Kind.CONDITIONAL or node.operator in ("&&", "||")
        for child in node.children:
            others = (other for other in node.children if other is not child)
            overlaps = child.from_macro and any(_overlap(child, other) for other in others)
            self._expression(child, None if is_lazy else probe, is_apart and not overlaps)

    def _choice(self, node: Node) -> None:
        condition, *arms = node.children
        self._condition(condition)
        for outcome, arm in enumerate(arms):
            if arm.file == node.file and arm.start < arm.end and arm.line != node.line:
                probe = self.edits.round_condition(condition, keeps_type=True)
                self._add(arm, Item(LINE, arm.line), probe + outcome)
            self._expression(arm, None, not _overlap(*arms) if len(arms) == 2 else False)

    def _condition(self, condition: Node, is_statements: bool = False) -> None:
        """Only a statement converts any type of condition to `bool`."""
        for leaf in _leaves(condition):
            self._branch(leaf, keeps_type=not (is_statements and leaf is condition))
            self._expression(leaf, None)

    def _declared_condition(self, declaration: Node) -> None:
        """As in `while (Item* item = next())`. A copy of the value would not suit a reference."""
        variable = declaration.children[-1] if declaration.children else declaration
        if (value := variable.child("value")) and value.file == declaration.file:
            head = self._tokens(declaration, declaration.start, value.start)
            is_copied = head[-2:] == [variable.name, "="] and "&" not in head
            if is_copied and not self._starts_with(value, "{"):
                self._branch(value, True, "" if "auto" in head else variable.name)
        self._expression(declaration, None, not declaration.from_macro)

    def _branch(self, node: Node, keeps_type: bool, variable: str = "") -> None:
        is_constant = all(each.kind in _CONSTANT for each in node.walk())
        if self._has_branches and not is_constant and node.start < node.end:
            probe = self.edits.round_condition(node, keeps_type, variable)
            for outcome, name in enumerate(("true", "false")):
                self._add(node, Item(BRANCH, node.line, node.column, name), probe + outcome)

    def _is_in_parentheses(self, statement: Node, condition: Node) -> bool:
        """Whether the statement's own punctuation is written on both sides of its condition."""
        if condition.file != statement.file:
            return False
        before = self._tokens(statement, statement.start, condition.start)[-1:]
        after = self._tokens(statement, condition.end, statement.end, most=1)
        return before in (["("], [";"]) and after in ([")"], [";"])

    def _add(self, node: Node, item: Item, probe: int) -> None:
        exclusions = self._exclusions[node.file]
        if item.line in exclusions.lines:
            self._excluded += 1
        elif item.kind != BRANCH or (self._has_branches and item.line not in exclusions.branches):
            self.map.entries.append(Entry(node.file, item, probe, self._gate))
            if item.kind == BRANCH:  # tools expect a line wherever there is a branch
                self._add(node, Item(LINE, item.line), probe)

    def _give_up(self, node: Node, reason: str) -> None:
        if node.line not in self._exclusions[node.file].lines:
            self.map.unmeasured.append((node.file, f"{reason} line {node.line}"))

    def _is_marked(self, node: Node, first: int, last: int = 0) -> bool:
        """Whether a comment on one of these lines leaves out what they begin."""
        clauses = self._exclusions[node.file].clauses
        is_marked = not clauses.isdisjoint(range(first, max(first, last) + 1))
        self._excluded += is_marked
        return is_marked

    def _line(self, node: Node, offset: int) -> int:
        return self._sources.position(node.file, offset)[0]

    def _starts_with(self, node: Node, word: str) -> bool:
        return node.start < node.end and self._tokens(node, node.start, node.end, most=1) == [word]

    def _tokens(self, node: Node, start: int, end: int, most: int | None = None) -> list[str]:
        found = (each[0] for each in lexer.matches(self._sources.texts[node.file], start, end))
        return list(islice((word for word in found if word != "\\"), most))
