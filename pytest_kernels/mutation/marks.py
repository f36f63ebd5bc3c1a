"""Reads the comments with which users mark mutants as equivalent."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from pytest_kernels.cxx import lexer
from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.mutation.mutant import Mutant, SourceFile, readable

_WORDS = re.compile(r"//\s*mutate:(.*)|/\*\s*mutate:((?s:.*?))\*/")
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
        before, after = (_dense(lexer.without_comments(each)) for each in mutant.changed_lines())
        return any(after.count(text) > before.count(text) for text in self.texts)


def read_marks(file: SourceFile, name: str, kinds: Collection[str]) -> Iterator[Mark]:
    """A comment after code is about that line, and one on its own about the next line of code."""
    text = readable(file.text)
    found = [each for at in lexer.comments(text) for each in _WORDS.finditer(text, *at.span())]
    with_code = [line for _, line in lexer.tokens(text)] if found else []
    for words in found:
        number = text.count("\n", 0, words.start()) + 1
        if not (mark := _MARK.fullmatch(" ".join((words[1] or words[2] or "").split()))):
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
        line = next((at for at in with_code if at >= number), number)
        texts = [_dense(each) for each, _ in selectors if each]
        yield Mark(number, line, named, texts, mark[2].strip())


def _dense(text: str) -> str:
    return "".join(text.split())
