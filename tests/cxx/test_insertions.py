"""Code that is inserted into a copy of the user's text."""

import pytest

from pytest_kernels.cxx.insertions import insert, with_preamble


@pytest.mark.parametrize("mark", ["", "\xef\xbb\xbf"])
def test_offsets_count_a_byte_order_mark_that_the_copy_lacks(mark):
    start = len(mark)
    text, places = insert(f"{mark}a;\r\nb;", [(start, "{"), (start + 4, "x"), (start + 4, "yz")])
    assert text == "{a;\r\nxyzb;"
    assert [text[each.start : each.stop] for each in places] == ["{", "x", "yz"]
    assert with_preamble("int i;\n", f"{mark}a;") == "int i;\n#line 1\na;"
