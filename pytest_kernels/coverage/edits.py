"""Inserts the probes of include/pytest_kernels/detail/probes.h into a copy of the user's text."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from pytest_kernels.cxx.insertions import insert, with_preamble
from pytest_kernels.cxx.syntax import Node
from pytest_kernels.cxx.syntax.sources import Sources

_INCLUDE = "#include <pytest_kernels/detail/probes.h>\n"
# The order of insertions at one offset.
_CLOSING, _STATEMENT, _OPENING = range(3)


class _Insertion(NamedTuple):
    offset: int
    order: tuple[int, int]
    text: str


class Edits:
    """Each method returns its probe. Text that several functions share gets that only once."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._probes: dict[tuple[object, ...], int] = {}
        self._insertions: dict[str, dict[tuple[int, int], _Insertion]] = defaultdict(dict)

    def at(self, file: str, offset: int) -> int:
        """Adds a statement."""
        return self._statement(file, offset, "pytest_kernels_probe<{}>();")

    def before_arm(self, arm: Node) -> int:
        """For a statement without braces, whose end a macro may hide."""
        return self._statement(arm.file, arm.start, "if (pytest_kernels_probe<{}>()) {{}} else")

    def in_expansion(self, body: Node, first: int, last: int) -> int:
        """For the body in a macro's definition, when the macro is invoked on the given lines."""
        text = f"if (__LINE__ >= {first} && __LINE__ <= {last}) pytest_kernels_probe<{{}}>();"
        return self._statement(body.file, body.start + 1, text)

    def round_condition(self, node: Node, keeps_type: bool, variable: str = "") -> int:
        """The next probe is for the outcome false. A value is tested in `variable`'s type."""
        probe = self._probe(node.file, node.start, node.end)
        arguments = f"{probe}, decltype({variable})" if variable else probe
        opening = "operand<{}>((" if keeps_type else "branch<{}>(static_cast<bool>("
        opening = f" pytest_kernels_{opening.format(arguments)}"
        self._insert(node.file, node.start, (_OPENING, -node.end), opening, probe)
        self._insert(node.file, node.end, (_CLOSING, 0), "))", probe)
        return probe

    def before_switch(self, switch: Node) -> None:
        """Declares the flag that tells a jump to a label from falling through it."""
        text = f"if (bool pytest_kernels_in_{switch.start} = false) {{{{}}}} else"
        self._statement(switch.file, switch.start, text)

    def after_label(self, switch: Node, label: Node) -> int:
        flag = f"pytest_kernels_in_{switch.start}"
        text = f"if (!{flag}) pytest_kernels_probe<{{}}>(); {flag} = true;"
        return self._statement(label.file, label.end, text)

    def add_default(self, body: Node) -> int:
        text = "default: pytest_kernels_probe<{}>(); break;"
        return self._statement(body.file, body.start + 1, text)

    def texts(self) -> dict[str, bytes]:
        """The new text of each file that has a probe. Its lines keep their numbers."""
        edited = {}
        for file, insertions in self._insertions.items():
            in_order = ((each.offset, each.text) for each in sorted(insertions.values()))
            text, _ = insert(self._sources.texts[file], in_order)
            edited[file] = with_preamble(_INCLUDE, text).encode("latin-1")
        return edited

    def _probe(self, *identity: object) -> int:
        return self._probes.setdefault(identity, 2 * len(self._probes))

    def _statement(self, file: str, offset: int, template: str) -> int:
        probe = self._probe(file, offset, template)
        text = f" {template.format(probe)} "
        if self._sources.texts[file].startswith("#", offset):  # a pragma must begin its line
            text += f"\n#line {self._sources.position(file, offset)[0]}\n"
        self._insert(file, offset, (_STATEMENT, probe), text, probe)
        return probe

    def _insert(self, file: str, offset: int, order: tuple[int, int], text: str, n: int) -> None:
        self._insertions[file].setdefault((offset, n), _Insertion(offset, order, text))
