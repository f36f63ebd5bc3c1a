"""Finds where each token of a preprocessor's output is written in the user's files."""

from __future__ import annotations

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from pytest_kernels.cxx import lexer
from pytest_kernels.cxx.syntax.sources import Sources, Span

# A pragma is one token, whether a directive or a macro wrote it.
PRAGMA = "#pragma"

_MARKER = re.compile(r'^# (\d+) "(.*)"(.*)\n', re.M)
_DEFINITION = re.compile(r"^#define (\w+)(\(?)", re.M)
_BUILT_IN = {"_Pragma": True, "__LINE__": False, "__FILE__": False, "__COUNTER__": False}
_DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
# A line with more macros than this counts as one invocation, which bounds the search.
_MOST_INVOCATIONS = 64


class Token(NamedTuple):
    text: str
    # Whether the token before it ends where it starts, as in `+=`.
    is_joined: bool
    span: Span


class _Piece(NamedTuple):
    """A written token, or a run of macro invocations, whose `text` is None."""

    text: str | None
    start: int
    end: int


def users_tokens(output: str, sources: Sources) -> list[Token]:
    """`output` is what `-E -dD` printed, as Latin-1."""
    # Each macro, and whether it takes arguments.
    macros = _BUILT_IN | {name: bool(paren) for name, paren in _DEFINITION.findall(output)}
    found: list[tuple[str, bool]] = []
    # For each inclusion of a user's file, the indices in `found` of each line's tokens.
    inclusions: list[tuple[str, dict[int, list[int]]]] = []
    latest: dict[str, dict[int, list[int]]] = {}
    parts = _MARKER.split(output)
    for first, name, flags, text in zip(*(parts[at::4] for at in range(1, 5)), strict=True):
        file = sources.file(os.fsdecode(re.sub(r"\\(.)", r"\1", name).encode("latin-1")))
        if file not in sources.texts:
            continue
        if "1" in flags.split() or file not in latest:
            latest[file] = defaultdict(list)
            inclusions.append((file, latest[file]))
        line, end = int(first), 0
        for word, start, stop in _words(text):
            line += text.count("\n", end, start)
            latest[file][line].append(len(found))
            found.append((word, start == end > 0))
            line, end = line + text.count("\n", start, stop), stop
    words = [word for word, _ in found]
    spans = {
        index: span
        for file, lines in inclusions
        for index, span in _locate(file, lines, words, macros, sources)
    }
    return [Token(*found[index], spans[index]) for index in range(len(found))]


def _words(text: str) -> Iterator[tuple[str, int, int]]:
    start = 3 if text.startswith("\xef\xbb\xbf") else 0
    # The byte order mark would hide a directive on the first line.
    for match in lexer.matches(" " * start + text[start:], directives=True):
        if match["token"] and match[0] != "\\":
            yield match[0], match.start(), match.end()
        elif pragma := re.match(r"\s*(#)\s*pragma\b", match[0]):
            yield PRAGMA, match.start() + pragma.start(1), match.end()


def _locate(
    file: str,
    lines: Mapping[int, Sequence[int]],
    words: Sequence[str],
    macros: Mapping[str, bool],
    sources: Sources,
) -> Iterator[tuple[int, Span]]:
    written = list(_words(sources.texts[file]))
    line_of = [sources.position(file, start)[0] for _, start, _ in written]
    # A `#line` directive leaves tokens whose place is unknown.
    yield from ((index, Span(file, 0, 0, True)) for line in lines.values() for index in line)
    at = 0
    while at < len(written):
        first = last = line_of[at]
        if first not in lines:  # it is under a false condition, or its macros are empty
            at += 1
            continue
        pieces: list[_Piece] = []
        while at < len(written) and line_of[at] <= last:
            word, start, _ = written[at]
            final = _end_of_invocation(written, at, macros)
            if final is not None and pieces and pieces[-1].text is None:
                start = pieces.pop().start
            at = at if final is None else final
            pieces.append(_Piece(word if final is None else None, start, written[at][2]))
            last, at = line_of[at], at + 1
        indices = [index for line in range(first, last + 1) for index in lines.get(line, ())]
        matched = _match(pieces, [words[index] for index in indices])
        for index, (text, start, end) in zip(indices, matched, strict=True):
            yield index, Span(file, start, end, text is None)


def _end_of_invocation(
    written: Sequence[tuple[str, int, int]], at: int, macros: Mapping[str, bool]
) -> int | None:
    """The index of an invocation's last token, if one starts at `at`."""
    takes_arguments = macros.get(written[at][0])
    if not takes_arguments:
        return None if takes_arguments is None else at
    depth = 0
    for index in range(at + 1, len(written)):
        depth += (written[index][0] == "(") - (written[index][0] == ")")
        if depth <= 0:
            return index if index > at + 1 else None
    return None


def _match(pieces: Sequence[_Piece], words: Sequence[str]) -> list[_Piece]:
    """The piece that each word comes from."""
    depths = [0, *accumulate(_DEPTHS.get(word, 0) for word in words)]

    @functools.cache
    def rest(piece: int, word: int) -> list[_Piece] | None:
        literal = []
        while piece < len(pieces) and pieces[piece].text is not None:
            if word == len(words) or pieces[piece].text != words[word]:
                return None
            literal.append(pieces[piece])
            piece, word = piece + 1, word + 1
        if piece == len(pieces):
            return literal if word == len(words) else None
        # Most macros expand to balanced brackets, so those lengths are tried first.
        for end in sorted(range(word, len(words) + 1), key=lambda n: depths[n] != depths[word]):
            if (found := rest(piece + 1, end)) is not None:
                return [*literal, *[pieces[piece]] * (end - word), *found]
        return None

    is_simple = sum(piece.text is None for piece in pieces) <= _MOST_INVOCATIONS
    whole = _Piece(None, pieces[0].start, pieces[-1].end)
    return (rest(0, 0) if is_simple else None) or [whole] * len(words)
