"""Reads the comments with which users mark mutants as equivalent."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.mutation.mutant import Mutant, SourceFile, readable

_COMMENT = re.compile(r"//\s*mutate:(.*)|/\*\s*mutate:(.*?)\*/")
_MARK = re.compile(r"\s*equivalent\b((?:[\s,]*(?:`[^`]+`|[\w-]+\b))*)\s*:\s*(\S.*)")
_SELECTOR = re.compile(r"`([^`]+)`|([\w-]+)")


@dataclass(frozen=True)
class Mark:
    """It names the mutants of `line` that are of these kinds or add one of these texts, or all."""

    comment_line: int
    line: int
    kinds: Collection[str]
    texts: Collection[str]
    reason: str

    def names(self, mutant: Mutant) -> bool:
        if self.line != mutant.lines.start:
            return False
        if mutant.kind in self.kinds or not (self.kinds or self.texts):
            return True
        before, after = (_dense(_COMMENT.sub("", each)) for each in mutant.changed_lines())
        return any(after.count(text) > before.count(text) for text in self.texts)


def read_marks(file: SourceFile, name: str, kinds: Collection[str]) -> Iterator[Mark]:
    """A comment after code is about that line, and one on its own about the next line of code."""
    lines = readable(file.text).split("\n")
    for number, text in enumerate(lines, 1):
        if not (comment := _COMMENT.search(text)):
            continue
        if not (mark := _MARK.fullmatch(comment[1] or comment[2] or "")):
            raise SpecError(
                f"{name}:{number}: write this comment as `// mutate: equivalent: REASON`, with"
                " any kinds of mutant, or mutated text in backquotes, before the second colon"
            )
        selectors = _SELECTOR.findall(mark[1])
        named = [kind for _, kind in selectors if kind]
        for kind in named:
            if kind not in kinds:
                raise SpecError(
                    f"{name}:{number}: `{kind}` is not a kind of mutant{suggest(kind, kinds)}"
                )
        later = range(number, len(lines) + 1)
        line = next((at for at in later if _has_code(lines[at - 1])), number)
        texts = [_dense(each) for each, _ in selectors if each]
        yield Mark(number, line, named, texts, mark[2].strip())


def _has_code(line: str) -> bool:
    code = _COMMENT.sub("", line).strip()
    return bool(code) and not code.startswith(("//", "#"))


def _dense(text: str) -> str:
    return "".join(text.split())
