import numpy as np
import pytest
from support.check_models import (
    SEEDS,
    cases,
    failed_inputs,
    failures,
    problem,
    rounded,
    truncated,
    working,
)

from pytest_kernels import ops
from pytest_kernels.findings import SpecError
from pytest_kernels.spec.dtypes import FLOATS

KEYS = 8
USED = ("kv_heads", "scale", "causal", "mask")
STEPS = {
    "shared": lambda values, group: values.repeat(group, axis=1),
    "scores": lambda q, k, scale: q @ k * scale,
    "visible": lambda queries, keys: np.tri(queries, keys, dtype=bool),
    "masked": lambda scores, mask: scores + mask,
    "start": np.finfo(np.float32).min,
    "top": lambda top, scores: np.fmax(top, np.fmax.reduce(scores, -1, keepdims=True)),
    "weights": lambda terms: terms,
    "rescaled": lambda acc, factor: acc * factor,
    "result": lambda acc, total: np.where(total == 0, 0, acc / total),
}


def flash(**changes):
    """An online softmax over tiles of keys, with `changes` to its steps."""
    step = STEPS | changes

    def model(q, k, v, mask, scale, causal, heads, kv_heads):
        k, v = (step["shared"](working(each), heads // kv_heads) for each in (k, v))
        scores = step["masked"](step["scores"](working(q), k.swapaxes(2, 3), scale), working(mask))
        if causal:
            scores = np.where(step["visible"](*scores.shape[2:]), scores, -np.inf)
        top, total, acc = np.array(step["start"], scores.dtype), 0, np.zeros(q.shape, scores.dtype)
        for first in range(0, scores.shape[-1], KEYS):
            tile = scores[..., first : first + KEYS]
            old, top = top, step["top"](top, tile)
            factor, terms = np.exp(old - top), np.exp(tile - top)
            total = total * factor + terms.sum(-1, keepdims=True)
            acc = step["rescaled"](acc, factor)
            acc = acc + step["weights"](terms) @ v[:, :, first : first + KEYS]
        return step["result"](acc, total)

    return model


def found(model, seeds=(0,), **given):
    return failures(ops.attention, model, seeds, used=USED, tile=(16, KEYS), head_dim=16, **given)


RIGHT = {"online": {}, "q scaled first": {"scores": lambda q, k, scale: (q * scale) @ k}}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", RIGHT)
def test_right_kernel_passes(name, dtype):
    assert not found(flash(**RIGHT[name]), SEEDS, dtype=dtype)


def test_right_kernel_passes_the_extended_tier():
    assert not found(flash(), tier="extended")


WRONG = {
    "heads interleaved": {"shared": lambda values, group: np.tile(values, (1, group, 1, 1))},
    "first batch": {"shared": lambda values, group: values[:1].repeat(group, axis=1)},
    "fixed scale": {"scores": lambda q, k, scale: q @ k / 4},
    "last dimension lost": {"scores": lambda q, k, scale: q[..., :-1] @ k[:, :, :-1] * scale},
    "scores in bf16": {"scores": lambda q, k, scale: rounded(q @ k * scale, "bf16")},
    "diagonal hidden": {"visible": lambda queries, keys: np.tri(queries, keys, -1, bool)},
    "sees the next key": {"visible": lambda queries, keys: np.tri(queries, keys, 1, bool)},
    "mask as a flag": {"masked": lambda scores, mask: np.where(mask == -np.inf, mask, scores)},
    "-1e4 for -Inf": {"masked": lambda scores, mask: scores + np.maximum(mask, -1e4)},
    "maximum from 0": {"start": 0},
    "maximum from -1e4": {"start": -1e4},
    "-Inf less -Inf": {"start": -np.inf},
    "no maximum": {"top": lambda top, scores: 0 * top},
    "maximum of even keys": {"top": lambda top, scores: STEPS["top"](top, scores[..., ::2])},
    "not rescaled": {"rescaled": lambda acc, factor: acc},
    "fp16 accumulator": {"rescaled": lambda acc, factor: rounded(acc * factor, "fp16")},
    "0 / 0": {"result": lambda acc, total: acc / total},
    "NaN dropped": {"result": lambda acc, total: np.where(total > 0, acc / total, 0)},
    "truncated": {"result": lambda acc, total: truncated(STEPS["result"](acc, total), 8)},
}


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("name", WRONG)
def test_wrong_kernel_fails(name, dtype):
    assert found(flash(**WRONG[name]), dtype=dtype)


def test_only_rows_that_see_no_key_need_that_feature():
    assert failed_inputs(found(flash(**WRONG["0 / 0"]))) == {"masked_rows"}


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_narrow_weights_must_be_declared(dtype):
    model = flash(weights=lambda terms: rounded(terms, dtype))
    assert found(model, dtype=dtype)
    assert not found(model, SEEDS, dtype=dtype, p_dtype=dtype)
    assert found(flash(**WRONG["not rescaled"]), dtype=dtype, p_dtype=dtype)


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_a_scaled_and_rounded_q_must_be_declared(dtype):
    model = flash(scores=lambda q, k, scale: rounded(q * scale, dtype) @ k)
    assert found(model, dtype=dtype)
    assert not found(model, SEEDS, dtype=dtype, roundings=1)


def test_each_diagonal_passes_as_itself_only():
    model = flash(visible=lambda queries, keys: np.tri(queries, keys, keys - queries, bool))
    assert not found(model, diagonal="bottom_right")
    assert found(model)
    assert found(flash(), diagonal="bottom_right")


def test_heads_may_come_after_positions():
    def model(q, k, v, mask, scale, causal, heads, kv_heads):
        q, k, v = (each.swapaxes(1, 2) for each in (q, k, v))
        return flash()(q, k, v, mask, scale, causal, heads, kv_heads).swapaxes(1, 2)

    assert not found(model, layout="bshd")


def test_a_kernel_with_one_length_gets_square_cases():
    for case in cases(ops.attention, used=["seq"], tile=16):
        assert problem(ops.attention, **case).tensors["mask"].shape == (case["seq"],) * 2


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"layout": "bhds"}, "no layout `bhds`"),
        ({"diagonal": "topleft"}, "did you mean `top_left`"),
        ({"heads": 3, "kv_heads": 2}, "`heads` is 3, which is not a multiple of `kv_heads`"),
        ({"dtype": "int8"}, "needs a floating-point dtype"),
    ],
)
def test_bad_axis(axes, message):
    with pytest.raises(SpecError, match=message):
        problem(ops.attention, seq=2, **axes).rejects_zeros(None)
