"""Finds where each token of a preprocessor's output is written in the user's files.

A token that a macro supplies lies at the macro's invocation. As in clang's tree, the exception is
a block of statements in an argument or in a user's definition, which lies where it is written.
"""

from __future__ import annotations

import functools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from pytest_kernels.cxx import lexer
from pytest_kernels.cxx.syntax.sources import Sources, Span

# A pragma is one token, whether a directive or a macro wrote it.
PRAGMA = "#pragma"

_MARKER = re.compile(r'^# (\d+) "(.*)"(.*)\n', re.M)
_DEFINITION = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(\([^)]*\))?", re.M)
_BUILT_IN = {"_Pragma": True, "__LINE__": False, "__FILE__": False, "__COUNTER__": False}
_DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
# Text with more macros than this counts as one invocation, which bounds the search.
_MOST_INVOCATIONS = 200


class Token(NamedTuple):
    text: str
    # Whether the token before it ends where it starts, as in `+=`.
    is_joined: bool
    span: Span


class _Piece(NamedTuple):
    """A written token, or a run of macro invocations, whose `text` is None."""

    text: str | None
    file: str
    start: int
    end: int


def users_tokens(output: str, sources: Sources) -> list[Token]:
    """`output` is what `-E -dD` printed, as Latin-1."""
    locator = _Locator(output, sources)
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
        for match in lexer.matches(text, directives=True):
            line += text.count("\n", end, match.start())
            if word := _word(match):
                latest[file][line].append(len(found))
                found.append((word, match.start() == end > 0))
            elif definition := _DEFINITION.match(match[0]):
                locator.definitions[definition[1]].append((len(found), file, line))
            line, end = line + match[0].count("\n"), match.end()
    words = [word for word, _ in found]
    pieces = {n: at for file, lines in inclusions for n, at in locator.locate(file, lines, words)}
    return [
        Token(*each, Span(*pieces[n][1:], pieces[n].text is None)) for n, each in enumerate(found)
    ]


def _word(match: re.Match[str]) -> str:
    if match["token"]:
        return "" if match[0] == "\\" else match[0]
    return PRAGMA if re.match(r"\s*#\s*pragma\b", match[0]) else ""


class _Locator:
    def __init__(self, output: str, sources: Sources) -> None:
        self._sources = sources
        # The byte order mark would hide a directive on the first line.
        self._texts = {f: re.sub("^\xef\xbb\xbf", "   ", t) for f, t in sources.texts.items()}
        # Each macro, and whether it takes arguments.
        self._macros = _BUILT_IN | {name: bool(of) for name, of in _DEFINITION.findall(output)}
        # For each of the user's macros: how many tokens precede a definition, its file and line.
        self.definitions: dict[str, list[tuple[int, str, int]]] = defaultdict(list)

    def locate(
        self, file: str, lines: Mapping[int, Sequence[int]], words: Sequence[str]
    ) -> Iterator[tuple[int, _Piece]]:
        written = self._written(file, 0, len(self._texts[file]))
        line_of = [self._sources.position(file, piece.start)[0] for piece in written]
        # A `#line` directive leaves tokens whose place is unknown.
        yield from ((index, _Piece(None, file, 0, 0)) for line in lines.values() for index in line)
        at = 0
        while at < len(written):
            start, last = at, line_of[at]
            if last not in lines:  # it is under a false condition, or its macros are empty
                at += 1
                continue
            while at < len(written) and line_of[at] <= last:
                at = _end_of_invocation(written, at, self._macros) or at + 1
                last = line_of[at - 1]
            indices = [n for line in range(line_of[start], last + 1) for n in lines.get(line, ())]
            expanded = [words[index] for index in indices]
            whole = _Piece(None, file, written[start].start, written[at - 1].end)
            matched = _match(_with_invocations(written[start:at], self._macros), expanded)
            if matched and "{" in expanded and any(piece.text is None for piece in matched):
                blocks = Counter(dict.fromkeys(self._blocks(written[start:at], indices[0]), 0))
                matched = _with_blocks(matched, expanded, blocks)
            yield from zip(indices, matched or [whole] * len(indices), strict=True)

    def _written(self, file: str, start: int, end: int) -> list[_Piece]:
        return [
            _Piece(word, file, match.end() - len(match[0].lstrip()), match.end())
            for match in lexer.matches(self._texts[file], start, end, directives=True)
            if (word := _word(match))
        ]

    def _blocks(self, written: Sequence[_Piece], position: int) -> Iterator[tuple[_Piece, ...]]:
        """The blocks that are written among some tokens, or in the macros that they lead to."""
        pending, seen = [(written, self._macros)], set[str]()
        while pending:
            pieces, macros = pending.pop()
            for start, end in _braces([piece.text for piece in pieces], is_outermost=False):
                yield tuple(_with_invocations(pieces[start:end], macros))
            for name in {piece.text or "" for piece in pieces} - seen:
                seen.add(name)
                earlier = [each for each in self.definitions.get(name, ()) if each[0] <= position]
                if earlier and (body := self._definition(*earlier[-1][1:])):
                    pending.append(body)

    def _definition(self, file: str, line: int) -> tuple[list[_Piece], dict[str, bool]] | None:
        """A macro's body, and the macros there, which include its parameters."""
        text, start = self._texts[file], self._sources.offset(file, line)
        if (head := _DEFINITION.match(text, start)) is None:
            return None
        whole = next(lexer.matches(text, start, directives=True))
        names = ["#", "__VA_ARGS__", *re.findall(r"\w+", head[2] or "")]
        names += map("".join, re.findall(r"(\w+)(?=[\s\\]*##)|##[\s\\]*(\w+)", whole[0]))
        body = self._written(file, head.end(), whole.end())
        return body, self._macros | dict.fromkeys(names, False)


def _end_of_invocation(written: Sequence[_Piece], at: int, macros: Mapping[str, bool]) -> int:
    """The index after an invocation's last token, or 0 if none starts at `at`."""
    takes_arguments = macros.get(written[at].text or "")
    if not takes_arguments:
        return 0 if takes_arguments is None else at + 1
    depth = 0
    for index in range(at + 1, len(written)):
        depth += (written[index].text == "(") - (written[index].text == ")")
        if depth <= 0:
            return index + 1 if index > at + 1 else 0
    return 0


def _with_invocations(written: Sequence[_Piece], macros: Mapping[str, bool]) -> list[_Piece]:
    pieces: list[_Piece] = []
    at = 0
    while at < len(written):
        piece = written[at]
        if end := _end_of_invocation(written, at, macros):
            first = pieces.pop() if pieces and pieces[-1].text is None else piece
            piece = _Piece(None, piece.file, first.start, written[end - 1].end)
        pieces.append(piece)
        at = end or at + 1
    return pieces


def _braces(words: Sequence[str | None], is_outermost: bool) -> Iterator[tuple[int, int]]:
    opened = []
    for at, word in enumerate(words):
        if word == "{":
            opened.append(at)
        elif word == "}" and opened:
            start = opened.pop()
            if not (is_outermost and opened):
                yield start, at + 1


def _with_blocks(
    matched: Sequence[_Piece], words: Sequence[str], uses: Counter[tuple[_Piece, ...]]
) -> list[_Piece]:
    """Moves each block that a macro supplies to the one of `uses` that fits it best."""
    located, offset = list(matched), 0
    for piece, run in groupby(matched):
        first, offset = offset, offset + len(list(run))
        for start, end in _braces(words[first:offset] if piece.text is None else (), True):
            place = slice(first + start, first + end)
            if ";" not in words[place]:
                continue
            # Of two blocks that read alike, the first is expanded first.
            ranked = sorted(uses, key=lambda b: (-sum(p.text is not None for p in b), uses[b]))
            fits = ((block, _match(block, words[place])) for block in ranked)
            block, found = next((fit for fit in fits if fit[1]), ((), None))
            if found:
                uses[block] += 1
                located[place] = _with_blocks(found, words[place], uses)
    return located


def _match(pieces: Sequence[_Piece], words: Sequence[str]) -> list[_Piece] | None:
    """The piece that each word comes from, or None if the pieces cannot give the words."""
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

    return rest(0, 0) if sum(each.text is None for each in pieces) <= _MOST_INVOCATIONS else None
