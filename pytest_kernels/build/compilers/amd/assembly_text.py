"""Joins an assembly source and its includes into one text, and remembers where each line is from.

The assembler's own line tables are wrong in `.include` and `.rept`, and leave out macros' bodies.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

_LINE_MARKER = re.compile(r'# (\d+) "((?:\\.|[^"\\])*)"[ \d]*')
_ESCAPE = re.compile(rb"\\([0-7]{3}|.)")
_INCLUDE = re.compile(r'(\s*(?:[\w.$]+:\s*)*)\.(include|incbin)\s*"([^"]*)"(.*)', re.IGNORECASE)
_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|(?://|;|^[ \t]*#).*|/\*(?s:.*?)\*/', re.MULTILINE)


def read(file: Path) -> str:
    return file.read_text("utf-8-sig", "surrogateescape")


def write(file: Path, lines: Sequence[str]) -> None:
    file.write_text("\n".join([*lines, ""]), "utf-8", "surrogateescape")


def without_comments(text: str) -> str:
    """Every line keeps its number."""
    return _COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)


def _unescaped(name: str) -> str:
    def byte(found: re.Match[bytes]) -> bytes:
        return bytes([int(found[1], 8)]) if len(found[1]) == 3 else found[1]

    return os.fsdecode(_ESCAPE.sub(byte, os.fsencode(name)))


class AssemblyText:
    """Relative names are relative to `folder`. An include is sought beside its includer first."""

    def __init__(self, folder: Path, search: Sequence[str]) -> None:
        self._folder, self._search = folder, search
        self.lines: list[str] = []
        # The same lines without their comments, and the file and number of each.
        self.statements: list[str] = []
        self.origins: list[tuple[str, int]] = []
        # The files that were included, and the names that were looked for.
        self.files: list[str] = []
        self.names: list[str] = []
        # Whether the assembler may read a file that is not in `files`.
        self.has_unknown_includes = False
        self._open: list[str] = []

    def add(self, file: str, text: str, is_preprocessed: bool = False) -> None:
        self._open.append(os.path.normpath(file))
        number = 0
        for line, statement in zip(
            text.split("\n"), without_comments(text).split("\n"), strict=True
        ):
            number += 1
            if marker := _LINE_MARKER.fullmatch(line):
                if is_preprocessed:
                    file, number = _unescaped(marker[2]), int(marker[1]) - 1
                continue
            # The search spares most lines the slower match.
            if ".inc" in statement.lower() and (found := _INCLUDE.match(statement)):
                line = statement = self._include(found, file, number)
            self._append(line, statement, file, number)
        self._open.pop()

    def _append(self, line: str, statement: str, file: str, number: int) -> None:
        self.lines.append(line)
        self.statements.append(statement)
        self.origins.append((file, number))

    def _include(self, directive: re.Match[str], includer: str, number: int) -> str:
        """Adds an included file's lines, and returns what is left of the directive's line."""
        labels, verb, name, rest = directive.groups()
        self.has_unknown_includes |= "\\" in name
        self.names.append(name)
        dirs = (os.path.dirname(includer), "", *self._search)  # noqa: PTH120
        paths = (os.path.join(each, name) for each in dirs)  # noqa: PTH118
        path = next((each for each in paths if (self._folder / each).is_file()), None)
        if path is None:
            return directive[0]  # the assembler reports it, unless a condition leaves it out
        self.files.append(path)
        if verb.lower() == "incbin" or os.path.normpath(path) in self._open:
            escaped = re.sub(r'["\\]', r"\\\g<0>", path)
            return f'{labels}.{verb} "{escaped}"{rest}'
        self._append(labels, labels, includer, number)
        self.add(path, read(self._folder / path))
        return ""
