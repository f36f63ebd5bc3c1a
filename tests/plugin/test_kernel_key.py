"""KernelKey as a value."""

import json
import pickle
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_kernels import KernelKey, SpecError
from pytest_kernels.device.archs import modelled_target
from pytest_kernels.spec.key_rules import rejection

SIGNATURE = [each.name for each in fields(KernelKey.Signature)]
BASE = "256x256x32_2x2x1_32x32x16"


def key(gfx_arch="gfx942", **changes):
    shapes = dict(tile_shape=(256, 256, 32), wave_shape=(2, 2, 1), warp_tile_shape=(32, 32, 16))
    what = {name: changes.pop(name) for name in SIGNATURE if name in changes}
    signature = KernelKey.Signature(**{"dtype_a": "fp16"} | what)
    return KernelKey(signature, KernelKey.Algorithm(**shapes | changes), gfx_arch)


shapes = st.tuples(*[st.integers(1, 300)] * 3)
VALUES = {
    **dict.fromkeys(
        ["dtype_a", "dtype_b", "dtype_c", "dtype_acc"], st.sampled_from(["bf16", "fp8", "int4"])
    ),
    **dict.fromkeys(["layout_a", "layout_b", "layout_c"], st.sampled_from("rcp")),
    **dict.fromkeys(["transpose_a", "transpose_b", "grouped", "transpose_c"], st.booleans()),
    **dict.fromkeys(["structured_sparsity", "double_buffer"], st.booleans()),
    **dict.fromkeys(["persistent", "preshuffle"], st.booleans()),
    **dict.fromkeys(["split_k", "num_d_tensors", "num_wave_groups"], st.integers(1, 9)),
    **dict.fromkeys(
        ["elementwise_op", "pipeline", "scheduler", "epilogue"], st.text('aÉ"\\', min_size=1)
    ),
    **dict.fromkeys(["tile_shape", "wave_shape", "warp_tile_shape"], shapes),
    "block_size": st.none() | st.integers(1, 1024),
    "gfx_arch": st.sampled_from(["gfx90a", "gfx950"]),
}


@pytest.mark.parametrize(
    ("changes", "suffix"),
    [
        ({}, "nopers"),
        (dict(persistent=True), "persist"),
        (dict(elementwise_op="Relu"), "nopers_Relu"),
        (dict(elementwise_op=""), "nopers"),
        (dict(elementwise_op="Relu", num_d_tensors=2), "nopers_Relu_d2"),
        (dict(split_k=4), "nopers_splitk4"),
        (dict(structured_sparsity=True), "nopers_sparse"),
        (dict(dtype_a="fp8", layout_b="c", pipeline="mem", gfx_arch="gfx950"), "nopers"),
        (
            dict(persistent=True, split_k=4, elementwise_op="Relu", num_d_tensors=2)
            | dict(structured_sparsity=True, preshuffle=True),
            "persist_splitk4_Relu_d2_sparse_preshuffle",
        ),
    ],
)
def test_identifier(changes, suffix):
    assert key(**changes).encode_identifier() == f"{BASE}_{suffix}"


def test_spellings_do_not_matter():
    plain = key(layout_b="c", persistent=True)
    other = key(
        "GFX942:xnack-",
        dtype_a=np.float16,
        dtype_c="half",
        layout_b="ColMajor",
        persistent=1,
        tile_shape=[np.int64(256), 256, 32],
    )
    assert {plain, other} == {plain}
    assert plain.to_json() == other.to_json()


@settings(max_examples=30)
@given(st.fixed_dictionaries(VALUES), st.fixed_dictionaries(VALUES))
def test_every_field_counts_and_survives_json(one, other):
    assert one.keys() == {*SIGNATURE, *(f.name for f in fields(KernelKey.Algorithm)), "gfx_arch"}
    first = key(**one)
    assert KernelKey.from_json(first.to_json()) == pickle.loads(pickle.dumps(first)) == first
    for name, value in other.items():
        assert len({first, key(**one | {name: value})}) == 1 + (value != one[name])


def test_json_of_version_1_opens():
    assert KernelKey.from_json(Path(__file__).with_name("key_v1.json").read_bytes()) == key()


def test_json_as_editors_save_it():
    text = "\ufeff" + json.dumps(json.loads(key().to_json()), indent=2).replace("\n", "\r\n")
    assert KernelKey.from_json(text) == KernelKey.from_json(text.encode()) == key()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "has version 2"),
        ('"split_k"', '"splitk"', "did you mean `split_k`"),
        ('"grouped": false, ', "", "lacks `grouped`"),
        ('"grouped": false', '"grouped": "no"', "`grouped`: 'no' is neither"),
        ("{", "[", "not JSON"),
    ],
)
def test_bad_json(old, new, message):
    with pytest.raises(SpecError, match=message):
        KernelKey.from_json(key().to_json().replace(old, new))


@pytest.mark.parametrize(
    "change",
    [dict(tile_shape=(64, 64)), dict(wave_shape=(2, 0, 1)), dict(split_k=0), dict(dtype_b="fp17")],
)
def test_bad_field(change):
    with pytest.raises(SpecError, match=f"the key's `{next(iter(change))}`"):
        key(**change)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (dict(tile_shape=(96, 256, 32)), "m of 96 is not divisible"),
        (dict(wave_shape=(1, 16, 1)), "n of 256 is not divisible"),
        (dict(wave_shape=(1, 1, 4)), "k of 32 is not divisible"),
        (dict(wave_shape=(8, 4, 1)), "2048 threads"),
        (dict(block_size=128), "4 waves of 64"),
        (dict(block_size=256), None),
        (dict(tile_shape=(256, 256, 64)), None),
        (dict(tile_shape=(256, 256, 64), double_buffer=True), "131,072 bytes of LDS"),
        (dict(tile_shape=(256, 256, 128)), "131,072 bytes of LDS"),
        (dict(tile_shape=(256, 256, 128), gfx_arch="gfx950"), None),
        (dict(tile_shape=(256, 256, 128), dtype_a="fp8"), None),
        (dict(tile_shape=(256, 256, 128), preshuffle=True), None),
        (dict(tile_shape=(256, 128, 128), structured_sparsity=True), None),
    ],
)
def test_rejection(changes, reason):
    made = key(**changes)
    found = rejection(made, modelled_target(made.gfx_arch))
    assert found is None if reason is None else reason in found


@settings(max_examples=30)
@given(st.tuples(*[st.integers(1, 2)] * 6), st.integers(0, 2), st.integers(1, 15))
def test_only_whole_repeats_of_the_waves_are_valid(counts, dimension, extra):
    waves, target = counts[:3], modelled_target("gfx942")
    tile = [16 * count * repeats for count, repeats in zip(waves, counts[3:], strict=True)]
    valid = key(tile_shape=tile, wave_shape=waves, warp_tile_shape=(16, 16, 16))
    assert rejection(valid, target) is None
    assert "is for gfx90a" in rejection(replace(valid, gfx_arch="gfx90a"), target)
    tile[dimension] += extra
    invalid = replace(valid, algorithm=replace(valid.algorithm, tile_shape=tile))
    assert f"{'mnk'[dimension]} of {tile[dimension]}" in rejection(invalid, target)
