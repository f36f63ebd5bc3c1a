"""Ids, selection, views and numbers, against simple models."""

import itertools
import math
import re
import struct
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

from pytest_kernels.backends.protocol import Layout
from pytest_kernels.device.archs import modelled_target
from pytest_kernels.device.launch import cdiv
from pytest_kernels.findings import SpecError
from pytest_kernels.plugin.session.prefilter import Prefilter
from pytest_kernels.runtime.buffer import Buffer, Storage, locate
from pytest_kernels.runtime.scalars import encode_number
from pytest_kernels.spec.space import Ledger, Space
from pytest_kernels.spec.tiers import combinations, read_tiers

TARGET = modelled_target("gfx90a")
atoms = st.one_of(
    st.integers(-2, 12), st.booleans(), st.none(), st.floats(), st.text("1a-x é:]", max_size=40)
)
values = st.lists(atoms | st.tuples(atoms, atoms), min_size=1, max_size=3)
grids = st.dictionaries(st.sampled_from(["n", "n1", "mode"]), values)


@given(st.lists(grids, min_size=1, max_size=3))
def test_each_distinct_case_has_one_safe_id(written):
    tiers = read_tiers(written, None, {})
    ids = [case.id for case in Space(tiers).cases("smoke", tiers["smoke"], TARGET, Ledger())]
    distinct = {repr(sorted(axes.items())) for grid in written for axes in combinations(grid)}
    assert len(set(ids)) == len(ids) == len(distinct)
    assert all(re.fullmatch(r"[\w.+-]{1,130}", each, re.ASCII) for each in ids)


def test_values_with_no_lasting_spelling_are_numbered():
    tiers = read_tiers({"f": [lambda: 0, np.exp, object(), np.zeros(3)]}, None, {})
    cases = Space(tiers).cases("smoke", tiers["smoke"], TARGET, Ledger())
    assert [case.id for case in cases] == ["f0", "exp", "f2", "f3"]


expressions = st.recursive(
    st.sampled_from("abcd"),
    lambda inner: (
        st.builds("not {}".format, inner)
        | st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
)


@given(expressions, st.dictionaries(st.sampled_from("abcd"), st.booleans()))
def test_pruning_is_exact(expression, known):
    selection = Prefilter(SimpleNamespace(getoption=lambda name: expression, args=[]))
    witness = selection.witness(lambda name, keywords: known.get(name))
    worlds = (dict(zip("abcd", bits, strict=True)) for bits in itertools.product([0, 1], repeat=4))
    assert (witness is not None) == any(eval(expression, world | known) for world in worlds)
    if witness is not None:
        assert eval(expression, {name: (name, ()) in witness for name in "abcd"} | known)


@given(st.data(), array_shapes(max_dims=3), st.integers(0, 3))
def test_views_agree_with_numpy(data, shape, pad):
    padded = np.arange(np.prod(shape[:-1], dtype=int) * (shape[-1] + pad), dtype=np.int32)
    array = padded.reshape(*shape[:-1], -1)[..., : shape[-1]]
    buffer = Buffer(Storage(Layout("x", shape, array.dtype, pad), array.copy()))
    for _ in range(2):
        index = data.draw(basic_indices(array.shape))
        array, buffer = np.asarray(array[index]), buffer[index]
        assert buffer.shape == array.shape
        assert (buffer.numpy() == array).all()
    assume(array.size)
    assert locate(buffer)[1] == 4 * array.flat[0]


@given(
    st.sampled_from([("int8", "b"), ("uint16", "H"), ("int32", "i"), ("uint64", "Q")]),
    st.builds(
        lambda bits, sign, step: sign * 2**bits + step,
        st.integers(0, 65),
        *[st.integers(-1, 1)] * 2,
    ),
)
def test_integers_pack_as_in_struct(kind, number):
    check_packing(*kind, number)


@given(st.sampled_from([("fp16", "e"), ("fp32", "f"), ("fp64", "d")]), st.floats(allow_nan=False))
def test_floats_pack_as_in_struct(kind, number):
    check_packing(*kind, number)


@given(st.integers(0, 255), st.integers(1, 255), st.sampled_from([int, np.uint8, np.int64]))
def test_cdiv(numerator, denominator, kind):
    assert cdiv(kind(numerator), denominator) == math.ceil(numerator / denominator)


def check_packing(name, code, number):
    try:
        expected = struct.pack(f"<{code}", number)
    except (struct.error, OverflowError):
        with pytest.raises(SpecError, match="does not fit"):
            encode_number(number, name, TARGET)
    else:
        assert encode_number(number, name, TARGET) == expected
