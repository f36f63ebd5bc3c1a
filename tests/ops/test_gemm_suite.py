import itertools
import math

import numpy as np
import pytest
from support.check_models import (
    SEEDS,
    cases,
    failed_inputs,
    failures,
    in_order,
    problem,
    rounded,
    truncated,
    working,
)

from pytest_kernels import ops
from pytest_kernels.findings import SpecError
from pytest_kernels.spec.dtypes import FLOATS

TILE = (16, 8, 8)
INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64"]


def products(a, b):
    """m × n × k"""
    return working(a)[..., :, None, :] * working(b).swapaxes(-1, -2)[..., None, :, :]


def matmul(a, b):
    return working(a) @ working(b)


def partial_sums(a, b, size):
    return [matmul(a[:, k : k + size], b[k : k + size]) for k in range(0, len(b), size)]


def accumulated(parts, step):
    total = np.zeros_like(parts[0])
    for part in parts:
        total = step(total, part)
    return total


def matrix_core(a, b):
    """Exact groups of four products, added with truncation."""
    wide = a.astype(float), b.astype(float)
    bits = 53 if a.dtype == np.float64 else 24
    return accumulated(partial_sums(*wide, 4), lambda total, part: truncated(total + part, bits))


RIGHT = {
    "blas": matmul,
    "in order": lambda a, b: in_order(products(a, b)),
    "backwards": lambda a, b: in_order(products(a, b)[..., ::-1]),
    "by tile": lambda a, b: accumulated(partial_sums(a, b, 8), np.add),
    "matrix core": matrix_core,
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", RIGHT)
def test_right_kernel_passes(name, dtype):
    assert not failures(ops.gemm, RIGHT[name], SEEDS, dtype=dtype, tile=TILE)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_results_fit_whether_a_kernel_wraps_or_saturates(dtype):
    def saturating(a, b):
        return np.clip(matmul(a, b), np.iinfo(dtype).min, np.iinfo(dtype).max)

    for model in (lambda a, b: a @ b, saturating):
        assert not failures(ops.gemm, model, SEEDS, "extended", dtype=dtype, tile=TILE)


def test_a_stated_integer_accumulator_is_held_to_its_width():
    axes = {"dtype": "int32", "acc_dtype": "int32", "tile": TILE}
    assert not failures(ops.gemm, lambda a, b: a @ b, **axes)
    assert failures(ops.gemm, matmul, **axes)


WRONG = {
    "last term lost": lambda a, b: matmul(a[:, :-1], b[:-1]),
    "ragged tile lost": lambda a, b, k: matmul(a[:, : k // 8 * 8 or k], b[: k // 8 * 8 or k]),
    "fifth tile lost": lambda a, b, k: matmul(a[:, :32], b[:32]) if k <= 40 else matmul(a, b),
    "long k cut": lambda a, b: matmul(a[:, :1024], b[:1024]),
    "b transposed": lambda a, b, n, k: matmul(a, b.reshape(n, k).T),
    "c transposed": lambda a, b, m, n: matmul(a, b).T.reshape(m, n),
    "third tile row repeats": lambda a, b, m: matmul(a[np.arange(m) % 32], b),
}


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS])
@pytest.mark.parametrize("name", WRONG)
def test_wrong_indexing_fails(name, dtype):
    assert failures(ops.gemm, WRONG[name], dtype=dtype, tile=TILE)


def narrow_accumulator(dtype):
    return lambda a, b: accumulated(
        partial_sums(a, b, 8), lambda total, part: rounded(total + part, dtype)
    )


IMPRECISE = {
    "fp16 accumulator": ("fp16", narrow_accumulator("fp16")),
    "bf16 accumulator": ("bf16", narrow_accumulator("bf16")),
    "bf16 through fp16": ("bf16", lambda a, b: matmul(rounded(working(a), "fp16"), b)),
    "fp16 products": ("fp16", lambda a, b: rounded(products(a, b), "fp16").sum(-1)),
    "fp16 truncated": ("fp16", lambda a, b: truncated(matmul(a, b), 11)),
    "bf16 truncated": ("bf16", lambda a, b: truncated(matmul(a, b), 8)),
    "tf32": ("fp32", lambda a, b: matmul(truncated(a, 11), truncated(b, 11))),
    "fp64 in fp32": ("fp64", lambda a, b: a.astype("f4") @ b.astype("f4")),
    "NaN dropped": ("fp32", lambda a, b: np.nan_to_num(a @ b, posinf=np.inf, neginf=-np.inf)),
    "saturating": ("fp16", lambda a, b: np.clip(matmul(a, b), -65504, 65504)),
    "fp8 flavour": ("fp8", lambda a, b: matmul(a.view("float8_e4m3fn"), b)),
    "fp8 subnormals": ("fp8", lambda a, b: matmul(a, np.where(abs(working(b)) < 2**-7, 0, b))),
}


@pytest.mark.parametrize("name", IMPRECISE)
def test_wrong_arithmetic_fails(name):
    dtype, model = IMPRECISE[name]
    for seed in SEEDS:
        assert failures(ops.gemm, model, [seed], dtype=dtype, tile=TILE)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("operand", ["a", "b"])
def test_skipping_zeros_loses_a_nan_and_fails(operand, dtype):
    def model(a, b):
        skipped = working(a)[:, None, :] == 0 if operand == "a" else working(b).T == 0
        return np.where(skipped, 0, products(a, b)).sum(-1)

    assert failed_inputs(failures(ops.gemm, model, dtype=dtype, tile=TILE)) == {"nan"}


def test_a_narrow_accumulator_passes_when_stated():
    model = narrow_accumulator("fp16")
    assert not failures(ops.gemm, model, SEEDS, dtype="fp16", acc_dtype="fp16", tile=TILE)


def test_subnormal_operands_may_be_flushed():
    axes = {"dtype": "fp16", "c_dtype": "fp32", "inputs": "denormal", "tile": TILE}
    assert not failures(ops.gemm, lambda a, b: 0 * matmul(a, b), **axes)
    assert failures(ops.gemm, lambda a, b: 3 * matmul(a, b) + 1e-6, **axes)


@pytest.mark.parametrize(
    "types",
    [("fp8", "bf8", "fp16"), ("int8", "int8", "int32"), ("fp16", "int8", "fp16"),
     ("bf16", "bf16", "fp32"), ("fp32", "fp32", "fp8"), ("uint8", "int8", "fp32")],
    ids="-".join,
)  # fmt: skip
def test_mixed_dtypes(types):
    axes = dict(zip(("a_dtype", "b_dtype", "c_dtype"), types, strict=True), tile=TILE)
    assert not failures(ops.gemm, RIGHT["in order"], SEEDS, **axes)
    assert failures(ops.gemm, WRONG["last term lost"], **axes)


@pytest.mark.parametrize("layout", ["".join(each) for each in itertools.product("rc", repeat=3)])
def test_layouts(layout):
    def model(a, b):
        product = matmul(a.T if layout[0] == "c" else a, b.T if layout[1] == "c" else b)
        return product.T if layout[2] == "c" else product

    def row_major(a, b, m, n, k):
        return matmul(a.reshape(m, k), b.reshape(k, n))

    assert not failures(ops.gemm, model, layout=layout, tile=TILE)
    assert bool(failures(ops.gemm, row_major, layout=layout, tile=TILE)) == (layout != "rrr")


def test_arguments_vary_only_where_the_kernel_takes_them():
    def varied(*used):
        return {axis for case in cases(ops.gemm, used=used) for axis in case} - {*"mnk", "inputs"}

    assert varied() == set()
    assert varied("lda", "beta") == {"lda", "beta"}


def test_leading_dimensions_become_padding():
    case = cases(ops.gemm, used=("lda", "ldb", "ldc"), layout="crc", m=3, n=4, k=5)[-1]
    tensors = problem(ops.gemm, **case).tensors
    assert [tensors[name].shape for name in "abc"] == [(5, 3), (5, 4), (4, 3)]
    assert [tensors[name].pad for name in "abc"] == [16, 32, 48]
    assert [case[name] for name in ("lda", "ldb", "ldc")] == [19, 36, 51]


@pytest.mark.parametrize("dtype", ["fp32", "bf16", "fp8", "int8", "uint32"])
def test_alpha_beta_and_batch(dtype):
    def scaled(a, b, c, alpha, beta):
        return alpha * matmul(a, b) + (beta * working(c) if beta else 0)

    def starts_from_c(a, b, c, alpha, beta):
        first = beta * working(c) if beta else 0 * matmul(a, b).clip(-1, 1)
        return in_order(np.concatenate([first[..., None], products(alpha * working(a), b)], -1))

    def first_b(a, b, c, alpha, beta, batch):
        return scaled(a, b[0] if batch > 1 else b, c, alpha, beta)

    axes = {"dtype": dtype, "tile": TILE, "used": ("alpha", "beta", "batch")}
    assert not failures(ops.gemm, scaled, SEEDS, **axes)
    assert not failures(ops.gemm, starts_from_c, SEEDS, **axes)
    assert failures(ops.gemm, lambda a, b, c, beta: scaled(a, b, c, 1, beta), **axes)
    assert failures(ops.gemm, lambda a, b, c, alpha: scaled(a, b, c, alpha, 0), **axes)
    assert failures(ops.gemm, first_b, **axes)


def test_a_batch_has_a_different_count_of_tiles_each_way():
    counts = [
        {math.ceil(case[axis] / extent) for axis, extent in zip("mnk", TILE, strict=True)}
        for case in cases(ops.gemm, tile=TILE, used=("batch",))
        if case.get("batch", 1) > 1
    ]
    assert 3 in map(len, counts)


def test_c_is_poisoned_unless_it_is_read():
    def initial(**axes):
        return problem(ops.gemm, m=2, n=2, k=2, **axes).tensors["c"].values

    assert initial() is None
    assert initial(beta=1).all()
    assert not initial(reduction="atomic").any()


EPILOGUES = {
    "relu": lambda value, bias, d: np.maximum(value, 0),
    "bias_relu": lambda value, bias, d: np.maximum(value + bias, 0),
    "add_mul": lambda value, bias, d: (value + d[0]) * d[1],
    "silu": lambda value, bias, d: value / (1 + np.exp(-value)),
    "fastgelu": lambda v, bias, d: v / (1 + np.exp(-1.5957691 * (v + 0.044715 * v * v * v))),
    "gelu": lambda v, bias, d: v / 2 * (1 + np.vectorize(math.erf, "f")(v * 0.70710678)),
}


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
@pytest.mark.parametrize("epilogue", EPILOGUES)
def test_each_epilogue_passes_as_itself_only(epilogue, dtype):
    def model(name):
        return lambda a, b, bias, d: EPILOGUES[name](matmul(a, b), working(bias), working(d))

    axes = {"dtype": dtype, "epilogue": epilogue, "tile": TILE}
    assert not failures(ops.gemm, model(epilogue), SEEDS, **axes)
    for other in {"relu", "silu", "gelu", "fastgelu"} - {epilogue}:
        assert failures(ops.gemm, model(other), **axes)


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_atomic_split_k_is_counted(dtype):
    def model(kept):
        return lambda a, b, k: accumulated(
            partial_sums(a, b, -(-k // 4))[:kept],
            lambda total, part: rounded(total + rounded(part, dtype), dtype),
        )

    axes = {"dtype": dtype, "tile": TILE, "split_k": 4}
    assert not failures(ops.gemm, model(4), SEEDS, reduction="atomic", **axes)
    assert failures(ops.gemm, model(3), reduction="atomic", **axes)
    assert failures(ops.gemm, model(4), **axes)
    # Writers may differ from element to element, as in Stream-K.
    first_row = ops.gemm.using(writers=lambda m: np.where(np.arange(m) == 0, 4, 1)[:, None])
    assert failures(first_row, model(4), **axes)
    assert not failures(first_row, model(4), m=1, **axes)


def test_sizes_follow_the_tile():
    sizes = [
        (case["m"], case["n"], case["k"]) for case in cases(ops.gemm, tile=(64, 32, 8), stages=3)
    ]
    assert {(1, 1, 1), (63, 31, 7), (64, 32, 8), (65, 33, 9)} <= set(sizes)
    assert {int(np.argmax(size)) for size in sizes if len(set(size)) == 3} == {0, 1, 2}
    counts = {(-(-k // 8), k % 8 > 0) for _, _, k in sizes}
    assert set(itertools.product(range(1, 8), (False, True))) <= counts


@pytest.mark.parametrize("axis", ["tile", "block"])
@pytest.mark.parametrize("value", [1, 16, 256, (4, 4), (32, 8, 1), (8, 8, 8, 2), "big", None])
def test_any_tile_or_block_gives_sizes(axis, value):
    sizes = [case[name] for case in cases(ops.gemm, **{axis: value}) for name in "mnk"]
    assert min(sizes) == 1
    assert max(sizes) > 1024


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"layout": "NT"}, "`layout` must have `r` or `c` for each of a, b and c"),
        ({"epilogue": "bias_rleu"}, "no epilogue `rleu`; did you mean `relu`"),
        ({"lda": 1}, "`lda` is 1, but a row of `a` holds 2"),
    ],
)
def test_bad_axis(axes, message):
    with pytest.raises(SpecError, match=message):
        problem(ops.gemm, m=2, n=2, k=2, **axes)


def test_using_refuses_an_unknown_axis():
    with pytest.raises(SpecError, match="did you mean `writers`"):
        ops.gemm.using(writer=2)
