"""Reads the comments that leave code out of coverage: those of coverage.py, lcov and gcovr."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from pytest_kernels.cxx import lexer
from pytest_kernels.cxx.syntax.sources import Sources

_MARKER = re.compile(
    r"(?i:pragma[:\s]?\s*no\s*(?P<pragma>cover|branch))\b"
    r"|\b(?:LCOV|GCOVR?)_EXCL_(?P<branches>BR_)?(?P<extent>LINE|START|STOP|FUNCTION)\b"
)


@dataclass
class Exclusions:
    """Each set holds the numbers of lines."""

    lines: set[int] = field(default_factory=set)
    branches: set[int] = field(default_factory=set)
    # What these lines begin is left out as a whole.
    clauses: set[int] = field(default_factory=set)
    # The starts of regions that never stop. They exclude nothing.
    unclosed: set[int] = field(default_factory=set)


def read_exclusions(sources: Sources, file: str, is_assembly: bool = False) -> Exclusions:
    found, text = Exclusions(), sources.texts[file]
    starts: dict[bool, int] = {}
    comments = [(0, len(text))] if is_assembly else [each.span() for each in lexer.comments(text)]
    for marker in (marker for span in comments for marker in _MARKER.finditer(text, *span)):
        line, pragma = sources.position(file, marker.start())[0], (marker["pragma"] or "").lower()
        of_branches = pragma == "branch" or bool(marker["branches"])
        excluded = found.branches if of_branches else found.lines
        if marker["extent"] == "START":
            starts.setdefault(of_branches, line)
        elif marker["extent"] == "STOP":
            excluded.update(range(starts.pop(of_branches, line), line))
        else:
            excluded.add(line)
        if pragma == "cover" or marker["extent"] == "FUNCTION":
            found.clauses.add(line)
    found.unclosed.update(starts.values())
    return found
