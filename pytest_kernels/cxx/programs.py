"""Tells from a source's text whether it is a whole program. Macros are not expanded."""

from __future__ import annotations

import re
from itertools import pairwise

from pytest_kernels.cxx import lexer

_GOOGLETEST_CASES = {"TEST", "TEST_F", "TEST_P", "TYPED_TEST", "TYPED_TEST_P", "GTEST_TEST"}
_GMOCK = re.compile(r"^\s*#\s*include\s*[<\"]gmock/", re.MULTILINE)


def program_libraries(text: str) -> list[str] | None:
    """The libraries that the program needs, or None if it has no `main` and no GoogleTest case."""
    words = [token for token, _ in lexer.tokens(text)]
    has_main = has_cases = False
    depth = 0
    for word, following in pairwise(words):
        depth += (word == "{") - (word == "}")
        has_main |= not depth and (word, following) == ("main", "(")
        has_cases |= word in _GOOGLETEST_CASES and following == "("
    if not has_cases:
        return [] if has_main else None
    mocks = ["gmock"] if _GMOCK.search(lexer.without_comments(text)) else []
    return [*mocks, "gtest", *([] if has_main else ["gtest_main"])]
