"""Follows a source's includes and conditions as a preprocessor would, but expands no macros."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_kernels.cxx.conditions import Certainty, Macro, evaluate
from pytest_kernels.cxx.lexer import HEADER_NAME
from pytest_kernels.cxx.scan import code_of

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)(.*)", re.MULTILINE)
_DEFINITION = re.compile(r"(\w*)(.*)")
_GUARD = re.compile(r"!\s*defined[\s(]+(\w+)[\s)]*")
_SHORT_FORMS = {"def": "defined({})", "ndef": "!defined({})"}
_DEEPEST = 200
# The most files that are read for one include of the source. PyTorch's header leads to thousands,
# and a library that uses CUDA shows that early.
_MOST_FILES = 300


@dataclass
class _Group:
    """An `#if` and its branches: how surely the current one is taken, and a later one is tried."""

    current: Certainty
    later: Certainty


class Preprocessed:
    """`is_library` picks the headers that are noted and not read, given their names and paths."""

    def __init__(
        self,
        search: Sequence[Path],
        macros: Mapping[str, Macro],
        is_library: Callable[[str, Path], bool],
    ) -> None:
        self._search, self._is_library = search, is_library
        self.macros = dict(macros)
        self.files: dict[str, Path] = {}
        # The headers that were not read, as their includes name them.
        self.headers: dict[str, Certainty] = {}
        # The text outside directives, and the text of macros.
        self.code: list[tuple[Certainty, str]] = []
        self.definitions: list[str] = []
        self._depth = self._limit = 0

    def include(self, name: str, beside: Path | None, certainty: Certainty) -> None:
        if self._depth <= 1:
            self._limit = len(self.files) + _MOST_FILES
        paths = (os.path.join(folder, name) for folder in (beside, *self._search) if folder)  # noqa: PTH118
        path = next(map(Path, filter(os.path.isfile, paths)), None)
        if path is None or self._is_library(name, path):
            self.headers[name] = max(certainty, self.headers.get(name, certainty))
        elif self._depth < _DEEPEST and len(self.files) < self._limit:
            self.read(path, certainty)

    def read(self, file: Path, certainty: Certainty = Certainty.CERTAIN) -> None:
        if (real := os.path.realpath(file)) in self.files:
            return
        self.files[real] = file
        self._depth += 1
        groups = [_Group(certainty, Certainty.NEVER)]
        for word, rest, code, guard in _pieces(file):
            if word in ("if", "elif"):
                if word == "if":
                    groups.append(_Group(Certainty.NEVER, groups[-1].current))
                self._branch(groups[-1], "1" if guard and guard not in self.macros else rest)
            elif word == "endif" and len(groups) > 1:
                groups.pop()
            elif groups[-1].current:
                self._obey(word, rest, file, groups[-1].current)
            if groups[-1].current:
                self.code.append((groups[-1].current, code))
        self._depth -= 1

    def _branch(self, group: _Group, condition: str) -> None:
        number, certainty = evaluate(condition, self.macros)
        either, is_open = min(group.later, certainty), certainty == Certainty.MAYBE
        group.current = either if number or is_open else Certainty.NEVER
        group.later = either if not number or is_open else Certainty.NEVER

    def _obey(self, word: str, rest: str, file: Path, certainty: Certainty) -> None:
        if word in ("define", "undef") and (parts := _DEFINITION.match(rest)):
            self.macros[parts[1]] = Macro(parts[2].strip() if word == "define" else None, certainty)
            self.definitions.append(parts[2])
        elif word in ("include", "include_next"):
            text, known = self.macros.get(rest, Macro(rest))
            if header := HEADER_NAME.match(text or ""):
                beside = file.parent if header[1] else None
                self.include(header[1] or header[2], beside, min(certainty, known))


def _pieces(file: Path) -> list[tuple[str, str, str, str]]:
    try:
        status = file.stat()
    except OSError:
        return []  # the compiler will say what is wrong
    return _split(file, status.st_ctime_ns, status.st_size)


@functools.lru_cache(maxsize=4096)
def _split(file: Path, *stamp: int) -> list[tuple[str, str, str, str]]:
    """Each directive's word and text, the code after it, and its macro if it is an include guard.

    Every form of condition becomes an `if` or an `elif`.
    """
    parts = ["", "", *_DIRECTIVE.split(code_of(file).replace("\\\n", ""))]
    pieces = []
    for at in range(0, len(parts), 3):
        word, rest, code = parts[at], parts[at + 1].strip(), parts[at + 2]
        if short := re.fullmatch("(if|elif)(n?def)", word):
            word, rest = short[1], _SHORT_FORMS[short[2]].format(rest)
        elif word == "else":
            word, rest = "elif", "1"
        guard = _GUARD.fullmatch(rest) if at == 3 else None
        is_guard = guard and " ".join(parts[6:8]).split()[:2] == ["define", guard[1]]
        pieces.append((word, rest, code, guard[1] if guard and is_guard else ""))
    return pieces
