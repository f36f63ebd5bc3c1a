"""Splits C++ text into tokens. Macros are not expanded, so no test result may depend on it."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator

# The operand of `#include`: a name in quotes, or one in angle brackets.
HEADER_NAME = re.compile(r'"([^"]+)"|<([^>]+)>')
_COMMENT = r"//(?:.*\\\r?\n)*.*|/\*(?s:.*?)\*/"
_LITERAL = "|".join(
    (
        r'\b(?:u8|[uUL])?R"(?P<delimiter>[^\s()\\]*)\((?s:.*?)\)(?P=delimiter)"',
        r'"(?:\\(?s:.)|[^"\\\n])*"',
        r"'(?:\\.|[^'\\\n])+'",
        # Numbers are matched so that a digit separator (1'000) does not open a character literal.
        r"\b\d(?:'?\w)*",
    )
)
_DIRECTIVE = rf"^[ \t]*#(?:{_COMMENT}|{_LITERAL.replace('delimiter', 'inner')}|\\\r?\n|.)*"
_COMMENT_OR_LITERAL = re.compile(f"{_COMMENT}|(?P<literal>{_LITERAL})")
_TOKEN = re.compile(rf"{_COMMENT}|{_DIRECTIVE}|(?P<token>{_LITERAL}|\w+|::|\.\.\.|\S)", re.M)


def tokens(text: str) -> Iterator[tuple[str, int]]:
    """Each token and its line number. Comments and preprocessor directives are left out."""
    line, counted_to = 1, 0
    for match in matches(text):
        line += text.count("\n", counted_to, match.start())
        counted_to = match.start()
        yield match[0], line


def matches(
    text: str, start: int = 0, end: int = sys.maxsize, directives: bool = False
) -> Iterator[re.Match[str]]:
    """Finds the tokens between two offsets. With `directives`, each of those is a token too."""
    for match in _TOKEN.finditer(text, start, end):
        if match["token"] or (directives and match[0][0] != "/"):
            yield match


def closing(tokens: Iterable[re.Match[str]]) -> re.Match[str] | None:
    """The token that closes the parenthesis with which `tokens` start, if they do."""
    depth = 0
    for token in tokens:
        depth += (token[0] == "(") - (token[0] == ")")
        if depth <= 0:
            return token if depth == 0 and token[0] == ")" else None
    return None


def comments(text: str) -> Iterator[re.Match[str]]:
    return (match for match in _COMMENT_OR_LITERAL.finditer(text) if not match["literal"])


def without_comments(text: str) -> str:
    """Replaces each comment with a space, as the preprocessor does."""
    return _COMMENT_OR_LITERAL.sub(lambda match: match["literal"] or " ", text)
