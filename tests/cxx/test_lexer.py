import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernels.cxx.lexer import tokens, without_comments

LITERALS = ['"// no"', '"\\"/*"', "'\"'", "'\\''", 'R"x(/* )" \n */)x"', "1'000'000", "'{'"]
SKIPPED = [
    "// it's { \\\n still",
    '/* " \n } */',
    '\n#define A "/*" \\\n {',
    "\n # if 1 /* \n { */",
]


@given(st.lists(st.sampled_from([*LITERALS, *SKIPPED, "a_1", "::", "{", "..."])))
def test_tokens_are_what_is_neither_comment_nor_directive(parts):
    text, expected = "", []
    for part in parts:
        if part not in SKIPPED:
            expected.append((part, text.count("\n") + 1))
        text += part + ("\n" if part in SKIPPED else " ")
    assert list(tokens(text)) == expected


@pytest.mark.parametrize("literal", LITERALS)
def test_a_literal_neither_opens_nor_hides_a_comment(literal):
    assert without_comments(f"{literal}/* it's \" */x // y") == f"{literal} x  "
