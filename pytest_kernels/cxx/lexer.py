"""Splits C++ text into tokens. It expands no macro, so its results are hints, never verdicts."""

from __future__ import annotations

import re
from collections.abc import Iterator

_COMMENT = r"//(?:.*\\\r?\n)*.*|/\*(?s:.*?)\*/"
_LITERAL = "|".join(
    (
        r'\b(?:u8|[uUL])?R"(?P<delimiter>[^\s()\\]*)\((?s:.*?)\)(?P=delimiter)"',
        r'"(?:\\(?s:.)|[^"\\\n])*"',
        r"'(?:\\.|[^'\\\n])+'",
        # A number, in which a quote separates digits and opens no character literal.
        r"\b\d(?:'?\w)*",
    )
)
_DIRECTIVE = rf"^[ \t]*#(?:{_COMMENT}|{_LITERAL.replace('delimiter', 'inner')}|\\\r?\n|.)*"
_COMMENT_OR_LITERAL = re.compile(f"{_COMMENT}|(?P<literal>{_LITERAL})")
_TOKEN = re.compile(rf"{_COMMENT}|{_DIRECTIVE}|(?P<token>{_LITERAL}|\w+|::|\.\.\.|\S)", re.M)


def tokens(text: str) -> Iterator[tuple[str, int]]:
    """Each token and its line number. Comments and preprocessor directives are left out."""
    line, counted_to = 1, 0
    for match in _TOKEN.finditer(text):
        if token := match["token"]:
            line += text.count("\n", counted_to, match.start())
            counted_to = match.start()
            yield token, line


def without_comments(text: str) -> str:
    """Replaces each comment with a space, as the preprocessor does."""
    return _COMMENT_OR_LITERAL.sub(lambda match: match["literal"] or " ", text)
