"""The bugs that kernel authors make, as edits of one node of the syntax tree."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pytest_kernels.cxx.syntax import Kind, Node
from pytest_kernels.mutation.mutant import Form

KINDS = (
    *("bound", "guard", "barrier", "fence", "atomic", "axis", "size"),
    *("operator", "constant", "statement", "accumulator", "shuffle"),
)

_BOUNDS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_OPERATORS = {
    **{"+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "<<": ">>", ">>": "<<"},
    **{"&": "|", "|": "&", "^": "|", "&&": "||", "||": "&&", "==": "!=", "!=": "=="},
    **{"+=": "-=", "-=": "+=", "*=": "+=", "/=": "*=", "%=": "/=", "<<=": ">>=", ">>=": "<<="},
    **{"&=": "|=", "|=": "&=", "^=": "|=", "++": "--", "--": "++"},
}
# The replacements of these have another precedence.
_REGROUPED = ("*", "&", "|", "^", "&&", "||")
_OPPOSITES = (("min", "max"), ("max", "min"), ("floor", "ceil"), ("ceil", "floor"))
_HAS_OPPOSITE = re.compile(r"(f|u|ll|ull|__h)?(min|max|floor|ceil)[f2]?|atomicM(in|ax)")
_WORD = re.compile(r"\w+")
_AXES = {"x": "y", "y": "x", "z": "x", "w": "z"}
_INDICES = ("threadIdx", "blockIdx", "blockDim", "gridDim")
_INDEX_MACRO = re.compile(r"hip(ThreadIdx|BlockIdx|BlockDim|GridDim)_[xyz]")
_SIZE_MEMBER = re.compile(
    r"ld\w{0,3}|[mnk]|\w*(stride|pitch|size|rows|cols|width|height|depth|len|dim|count)\w*", re.I
)
_INTEGER_TYPE = re.compile(
    r"((const|unsigned|signed|int|long|short|(std::)?(u?int\d+_t|s?size_t|ptrdiff_t)|uint"
    r"|\w*(index|idx|size)_t(ype)?)\b ?)+",
    re.I,
)
_WIDE_INTEGER = re.compile(r"long|64|size_t")
_INTEGER = re.compile(r"(0x[\da-f]+|0|[1-9]\d*)([ul]*)", re.I)
_FLOAT = re.compile(r"((?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[-+]?\d+)?)(f?)", re.I)
_LOWEST = re.compile(r"INFINITY|FLT_MAX|HUGE_VALF|CUDART_INF_F|.*(infinity|::max)\(\)")
_ORDER = re.compile(
    r"(__ATOMIC_)(?:ACQUIRE|RELEASE|ACQ_REL|SEQ_CST)|(.*memory_order_)(?!relaxed)\w+"
)
_BARRIER = re.compile(r"sync|barrier|\bbar\.", re.I)
_FENCE = re.compile(r"fence|membar|waitcnt|wait_group|wait_all|pipeline_wait", re.I)
# These change no result, so no test should notice what they do.
_DIAGNOSTIC = re.compile(
    r"(\w*assert\w*|printf|__builtin_(assume|prefetch|unreachable|trap)|__trap|abort|__nanosleep"
    r"|__builtin_amdgcn_(s_setprio|s_sleep|sched_\w+|iglp_opt))\s*\(|\(\s*void\s*\)",
    re.I,
)
_ATOMIC = re.compile(
    r"(?:(?:unsafe|safe)?[aA]tomic|__(?:hip_)?atomic_(?:fetch_)?)"
    r"(add|sub|and|or|xor|min|max|exch|exchange|cas|inc|dec|load|store|compare_exchange)"
    r"(?:_(?:system|block|n|strong|weak)|NoRet)?",
    re.I,
)
_ATOMIC_OPERATORS = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^"}
# The new value, given the `old` one and the operand `v`.
_ATOMIC_RESULTS = {
    **{name: f"old {operator} v" for name, operator in _ATOMIC_OPERATORS.items()},
    **{"min": "v < old ? v : old", "max": "v > old ? v : old", "exch": "v", "exchange": "v"},
    **{"inc": "old >= v ? 0 : old + 1", "dec": "old == 0 || old > v ? v : old - 1"},
}
_SHUFFLE = re.compile(r"__shfl(_up|_down|_xor)?(_sync)?")
_JUMPS = (Kind.RETURN, Kind.BREAK, Kind.CONTINUE)
# A name is replaced by at most this many others, those declared nearest to it.
_MOST_SWAPS = 5


class Edit(NamedTuple):
    kind: str
    start: int
    end: int
    replacement: str
    # The form of the node in the schemata, or None if the mutant needs its own build.
    form: Form | None = Form.VALUE
    # A constant expression that is false wherever the edit changes nothing.
    differs_if: str = ""
    header: str = ""


@dataclass(frozen=True)
class Variable:
    type: str
    # The names that could be mistaken for this one, itself among them, in the order declared.
    group: Sequence[str]
    # How many loops enclose its declaration.
    loops: int
    is_template_parameter: bool = False


@dataclass(frozen=True)
class Place:
    """A node with what surrounds it."""

    node: Node
    parent: Node
    file_text: str
    variables: Mapping[str, Variable]
    # The members that the function names, by the text of their object.
    members: Mapping[str, Sequence[str]]
    loops: int
    is_cuda: bool

    def text(self, node: Node | None = None) -> str:
        node = node or self.node
        return self.file_text[node.start : node.end]

    def operand(self, node: Node) -> str:
        """A node's text, in parentheses if an operator beside it could regroup it."""
        is_loose = node.kind in (Kind.BINARY, Kind.ASSIGNMENT, Kind.CONDITIONAL) or node.from_macro
        return (
            f"({self.text(node)})"
            if is_loose and not self.text(node).isidentifier()
            else self.text(node)
        )

    def becomes(self, kind: str, text: str, form: Form | None = Form.VALUE) -> Edit:
        return Edit(kind, self.node.start, self.node.end, text, form)

    def grouped(self, text: str) -> str:
        is_operand = self.parent.kind in (Kind.BINARY, Kind.UNARY, Kind.CAST)
        return f"({text})" if is_operand else text

    def with_operator(self, operator: str) -> str:
        node, text = self.node, self.file_text
        word = _WORD.match(text, node.operator_at)  # such as `and`
        after = word.end() if word else node.operator_at + len(node.operator)
        return text[node.start : node.operator_at] + operator + text[after : node.end]

    def type_of(self, node: Node) -> str:
        """The type of a variable, or of the elements of an array, without qualifiers."""
        is_element = node.kind is Kind.SUBSCRIPT
        while node.kind is Kind.SUBSCRIPT:
            node = node.children[0]
        found = self.variables.get(node.name) if node.kind is Kind.NAME else None
        spelt = re.sub(r"\b(const|volatile)\b", "", found.type if found else "")
        return (re.sub(r"[\[*].*", "", spelt) if is_element else spelt).strip()

    @property
    def is_discarded(self) -> bool:
        return self.parent.kind is Kind.EXPRESSION or self.node.role == "step"

    @property
    def is_changed(self) -> bool:
        """Whether the node is assigned to, or has its address taken."""
        if self.parent.kind is Kind.UNARY:
            return self.parent.operator in ("++", "--", "&")
        return self.parent.kind is Kind.ASSIGNMENT and self.node.role == "left"


def is_integer(type_: str) -> bool:
    return bool(_INTEGER_TYPE.fullmatch(type_))


def is_diagnostic(text: str) -> bool:
    return bool(_DIAGNOSTIC.match(text))


def edits(place: Place) -> Iterator[Edit]:
    for mutator in (_guards, _statements, _comparisons, _operators, _accumulators, _constants):
        yield from mutator(place)
    if place.node.kind is Kind.CALL and _arguments_are_written(place):
        for mutator in (_calls, _atomics, _shuffles):
            yield from mutator(place)
    elif place.node.kind in (Kind.NAME, Kind.MEMBER) and place.node.role != "callee":
        yield from _axes(place)
        yield from _sizes(place)


def _guards(place: Place) -> Iterator[Edit]:
    node, parent = place.node, place.parent
    if node.role == "condition" and parent.kind in (Kind.IF, Kind.CONDITIONAL):
        if node.kind is Kind.DECLARATION or (node.start, node.end) == (parent.start, parent.end):
            return
        leaves = _is_jump(parent.child("then"))
        if parent.child("else") or not leaves:
            yield place.becomes("guard", "true", Form.BOOL)
        if parent.child("else") or leaves:
            yield place.becomes("guard", "false", Form.BOOL)
    if node.kind is Kind.BINARY and node.operator in ("&&", "||") and node.operator_at >= 0:
        # In a chain, the inner nodes drop the earlier operands.
        for kept, dropped in zip(node.children, reversed(node.children), strict=True):
            if dropped.operator != node.operator:
                yield place.becomes("guard", place.text(kept), Form.BOOL)


def _is_jump(node: Node | None) -> bool:
    if node and node.kind is Kind.BLOCK and len(node.children) == 1:
        node = node.children[0]
    return bool(node and node.kind in _JUMPS and not node.children)


def _statements(place: Place) -> Iterator[Edit]:
    node, parent, text = place.node, place.parent, place.text()
    is_macro = node.kind is Kind.DO and node.from_macro and not re.match(r"do\b", text)
    if not (node.kind in (Kind.EXPRESSION, Kind.ASM) or is_macro or _is_jump(node)):
        return
    # Dropping the jump of `if (…) return;` is the same as dropping its guard.
    is_guarded = node.kind in _JUMPS and parent.kind is Kind.IF and not parent.child("else")
    if is_guarded or not text.endswith(";"):
        return
    is_call = is_macro or any(child.kind is Kind.CALL for child in node.children)
    name = text if node.kind is Kind.ASM else text.partition("(")[0] if is_call else ""
    kind = "barrier" if _BARRIER.search(name) else "fence" if _FENCE.search(name) else "statement"
    if re.search(r"shfl|mma|async(?!\.wait)", name):
        kind = "statement"
    yield place.becomes(kind, ";", Form.STATEMENT)


def _comparisons(place: Place) -> Iterator[Edit]:
    node = place.node
    if node.kind is not Kind.BINARY or node.operator not in _BOUNDS or node.operator_at < 0:
        return
    yield place.becomes("bound", place.with_operator(_BOUNDS[node.operator]))
    # That moves the bound one way. For integers, this moves it the other.
    types = (
        each.type if each.kind is not Kind.NAME else place.type_of(each) for each in node.children
    )
    names = (each for side in node.children for each in side.walk() if each.kind is Kind.NAME)
    has_integer = any(is_integer(place.type_of(each)) or each.name in _INDICES for each in names)
    is_float = any(re.search("float|double|half", each) for each in types)
    is_data = any(each.kind is Kind.SUBSCRIPT for each in node.children)
    if has_integer and not (is_float or is_data):
        right = node.children[1]
        bound = place.operand(right) if right.operator in ("<<", ">>") else place.text(right)
        step = "-" if node.operator in ("<", ">=") else "+"
        # The literal's own mutant is the same bug.
        if not (bound.isdecimal() and step == ("-" if bound == "1" else "+")):
            yield Edit("bound", right.start, right.end, f"{bound} {step} 1")


def _operators(place: Place) -> Iterator[Edit]:
    node, operator = place.node, place.node.operator
    if node.operator_at < 0 or node.kind is Kind.CONDITIONAL:
        return
    form = Form.VOID if place.is_discarded else Form.VALUE
    if node.kind is Kind.UNARY and operator in ("-", "!", "~"):
        kept = place.text(node.children[0])
        yield place.becomes("operator", kept, Form.BOOL if operator == "!" else form)
        if operator == "-" and _LOWEST.fullmatch(kept):
            yield place.becomes("constant", "0.f")
    if operator not in _OPERATORS or (node.kind is Kind.UNARY and operator not in ("++", "--")):
        return
    text = place.with_operator(_OPERATORS[operator])
    yield place.becomes("operator", place.grouped(text) if operator in _REGROUPED else text, form)
    if operator in ("+=", "|=") and "*" not in place.type_of(node.children[0]) + node.type:
        yield place.becomes("operator", place.with_operator("="), form)


def _accumulators(place: Place) -> Iterator[Edit]:
    """Rounds each partial sum, which is what declaring a narrower type would do."""
    node = place.node
    if node.kind is not Kind.ASSIGNMENT or node.operator_at < 0 or node.role == "step":
        return
    left, right = node.children
    named = next((each.name for each in left.walk() if each.kind is Kind.NAME), "")
    if named not in place.variables or place.variables[named].loops >= place.loops:
        return
    target, total = place.text(left), place.text(right)
    adds = right.operator == "+" or re.fullmatch("_*fmaf?(_r[nzud])?", right.name)
    if node.operator == "+=":
        total = f"{target} + {place.operand(right) if right.operator != '*' else total}"
    elif not (node.operator == "=" and adds and target in map(place.text, right.children)):
        return
    type_, header = place.type_of(left), ""
    if type_ == "float" and place.is_cuda:
        total, header = f"__half2float(__float2half({total}))", "cuda_fp16.h"
    elif type_ in ("float", "double"):
        total = f"float(_Float16({total}))" if type_ == "float" else f"float({total})"
    elif is_integer(type_) and any(
        each.kind in (Kind.SUBSCRIPT, Kind.CALL) for each in right.walk()
    ):
        total = f"{'int' if _WIDE_INTEGER.search(type_) else 'short'}({total})"
    else:
        return
    form = Form.VOID if place.is_discarded else Form.VALUE
    yield place.becomes("accumulator", f"{target} = {total}", form)._replace(header=header)


def _constants(place: Place) -> Iterator[Edit]:
    node, text = place.node, place.text()
    order = node.kind in (Kind.LITERAL, Kind.NAME) and _ORDER.fullmatch(text)
    if order and not _FENCE.search(place.parent.name):
        relaxed = f"{order[1]}RELAXED" if order[1] else f"{order[2]}relaxed"
        yield place.becomes("fence", relaxed, None)
    if node.kind is not Kind.LITERAL or node.from_macro:
        return
    # A builtin may need a literal, and between braces only a constant converts implicitly.
    needs_literal = place.parent.name.startswith("__builtin") or place.parent.kind is Kind.OTHER
    form, digits = None if needs_literal else Form.VALUE, text.replace("'", "")
    if text in ("true", "false"):
        yield place.becomes("constant", "false" if text == "true" else "true", form)
    elif found := _INTEGER.fullmatch(digits):
        value, is_mask = int(found[1], 0), "x" in found[1].lower()
        # Adding to a mask could change its type.
        changed = hex(value >> 1) if is_mask and value else str({0: 1, 1: 0}.get(value, value + 1))
        yield place.becomes("constant", changed + found[2], form)
    elif found := _FLOAT.fullmatch(digits):
        yield place.becomes("constant", repr(2 * float(found[1]) or 1.0) + found[2], form)


def _arguments_are_written(place: Place) -> bool:
    callee = place.node.child("callee")
    return bool(callee and not callee.from_macro and place.text().endswith(")"))


def _arguments(node: Node) -> list[Node]:
    return [child for child in node.children if child.role == "argument"]


def _renamed(place: Place, name: str) -> str:
    return place.text().replace(place.node.name, name, 1)


def _calls(place: Place) -> Iterator[Edit]:
    name = place.node.name
    if _HAS_OPPOSITE.fullmatch(name):
        for old, new in (*_OPPOSITES, ("Min", "Max"), ("Max", "Min")):
            if old in name:
                yield place.becomes("operator", _renamed(place, name.replace(old, new)))
    elif name == "__threadfence":
        yield place.becomes("fence", _renamed(place, "__threadfence_block"))
    elif re.fullmatch("__syncthreads_(and|or|count)", name) and not place.is_discarded:
        yield place.becomes("barrier", f"int(bool({place.text(_arguments(place.node)[0])}))")


def _atomics(place: Place) -> Iterator[Edit]:
    found, arguments = _ATOMIC.fullmatch(place.node.name), _arguments(place.node)
    if not (found and arguments):
        return
    operation, texts = found[1].lower(), [place.text(each) for each in arguments]
    is_address = arguments[0].kind is Kind.UNARY and arguments[0].operator == "&"
    cell = texts[0][1:] if is_address and texts[0][0] == "&" else f"*{place.operand(arguments[0])}"

    def updated(parameters: str, body: str, count: int) -> str:
        given = ", ".join(texts[:count])
        return f"[](auto* p, {parameters}) {{ auto old = *p; {body} }}({given})"

    if operation == "load":
        text = f"+{cell}" if place.parent.kind is Kind.UNARY else cell
    elif len(texts) < 2:
        return
    elif place.is_discarded and operation in (*_ATOMIC_OPERATORS, "store", "exch", "exchange"):
        text = f"{cell} {_ATOMIC_OPERATORS.get(operation, '')}= {texts[1]}"
    elif operation == "cas":
        text = updated("auto e, auto v", "if (old == e) *p = v; return old;", 3)
    elif operation == "compare_exchange":
        body = "if (old == *e) return *p = v, true; return *e = old, false;"
        text = updated("auto* e, auto v", body, 3)
    elif operation in _ATOMIC_RESULTS:
        text = updated("auto v", f"*p = {_ATOMIC_RESULTS[operation]}; return old;", 2)
    else:
        return
    yield place.becomes("atomic", text, Form.VOID if place.is_discarded else Form.VALUE)


def _shuffles(place: Place) -> Iterator[Edit]:
    if not (found := _SHUFFLE.fullmatch(place.node.name)):
        return
    widths, end = _arguments(place.node)[3 if found[2] else 2 :], place.node.end
    if widths:
        yield Edit("shuffle", widths[0].start, widths[0].end, f"{place.operand(widths[0])} / 2")
    else:
        yield Edit("shuffle", end - 1, end, ", warpSize / 2)")
    if other := {"_up": "_down", "_down": "_up"}.get(found[1]):
        yield place.becomes("shuffle", _renamed(place, place.node.name.replace(found[1], other)))


def _axes(place: Place) -> Iterator[Edit]:
    node, text = place.node, place.text()
    if _INDEX_MACRO.fullmatch(text):
        yield place.becomes("axis", text[:-1] + _AXES[text[-1]], Form.UNSIGNED)
    if node.from_macro:
        return
    if text == "warpSize":
        yield place.becomes("shuffle", place.grouped("warpSize / 2"))
    base = node.child("base")
    if not (base and node.name in _AXES and text.endswith(node.name) and base.end < node.end):
        return
    form = Form.UNSIGNED if place.text(base) in _INDICES else Form.VALUE
    yield Edit("axis", node.end - 1, node.end, _AXES[node.name], form)
    if other := {"blockDim": "gridDim", "gridDim": "blockDim"}.get(place.text(base)):
        yield Edit("size", base.start, base.end, other, form)


def _sizes(place: Place) -> Iterator[Edit]:
    node, name = place.node, place.node.name
    if node.from_macro or place.is_changed or not place.text().endswith(name):
        return
    variable = place.variables.get(place.text())
    if variable:
        group = [
            each
            for each in variable.group
            if each in place.variables and place.variables[each].group is variable.group
        ]
    elif (base := node.child("base")) and _SIZE_MEMBER.fullmatch(name):
        group = list(filter(_SIZE_MEMBER.fullmatch, place.members.get(place.text(base), ())))
    else:
        return
    if name in group:
        nearest = sorted(group, key=lambda each: abs(group.index(each) - group.index(name)))
        for other in nearest[1 : 1 + _MOST_SWAPS]:
            differs = f"{name} != {other}" if variable and variable.is_template_parameter else ""
            yield Edit("size", node.end - len(name), node.end, other, differs_if=differs)
