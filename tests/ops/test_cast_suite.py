import ml_dtypes
import numpy as np
import pytest
from support.check_models import (
    SEEDS,
    TARGET,
    cases,
    complete,
    failed_inputs,
    failures,
    problem,
    rounded,
    working,
)

from pytest_kernels import ops
from pytest_kernels.findings import SpecError
from pytest_kernels.spec.call_by_name import call
from pytest_kernels.spec.dtypes import FLOATS, numpy_dtype


def found(pair, model, seeds=(0,), **given):
    source, result = pair.split()
    return failures(ops.cast, model, seeds, x_dtype=source, y_dtype=result, block=64, **given)


def plain(x, x_dtype, y_dtype, saturate):
    """As C++ casts it. The narrow floats convert to and from float."""
    if {x_dtype, y_dtype} & {"fp16", "bf16", "fp8", "bf8"}:
        x = x.astype(np.float32)
    if saturate:
        largest = float(ml_dtypes.finfo(numpy_dtype(y_dtype, TARGET.fnuz)).max)
        x = np.clip(x, -largest, largest)
    return x


PAIRS = [
    *(f"fp32 {result}" for result in (*FLOATS, "bool", "int8", "uint8", "int32", "uint64")),
    *(f"{source} fp32" for source in ("fp64", "fp16", "bf8", "bool", "int32", "int64", "uint64")),
    *(f"fp64 {result}" for result in ("fp16", "bf16", "fp8", "int64")),
    *"bf16 fp16,fp16 bf8,fp8 bf8,fp16 int8,int32 bf16".split(","),
    *"int8 fp8,int64 fp64,int64 int8,int8 uint64,uint32 int64,int16 bool".split(","),
]


@pytest.mark.parametrize("pair", PAIRS)
def test_right_kernel_passes(pair):
    assert not found(pair, plain, SEEDS)


def test_fp64_may_also_be_rounded_once():
    assert not found("fp64 fp16", lambda x: x, SEEDS)


def bits(x):
    return x.view(np.uint32)


def bf16(words):
    return (words >> 16).astype(np.uint16).view(ml_dtypes.bfloat16)


def keeps_nan(x, y):
    return np.where(np.isnan(x), x, working(y))


def clipped(x, largest=240):
    return np.clip(working(x), -largest, largest)


def saturated_int(x, y_dtype):
    limits = np.iinfo(y_dtype)
    whole = np.frompyfunc(int, 1, 1)(np.clip(np.nan_to_num(np.rint(x)), -1e30, 1e30))
    return np.clip(whole, limits.min, limits.max)


@pytest.mark.parametrize(
    ("pair", "model", "given"),
    [
        ("fp32 bf16", lambda x: keeps_nan(x, bf16(bits(x))), {"rounding": "zero"}),
        ("fp32 fp8", lambda x: x, {"saturate": False}),
        ("fp32 fp16", lambda x: clipped(x, 65504), {"saturate": True}),
        ("fp32 int8", saturated_int, {"saturate": True, "rounding": "nearest"}),
        ("fp32 int64", saturated_int, {"saturate": True, "rounding": "nearest"}),
        ("int32 uint8", lambda x: np.clip(x, 0, 255), {"saturate": True}),
    ],
)
def test_other_conventions_pass_only_if_declared(pair, model, given):
    assert not found(pair, model, SEEDS, **given)
    assert found(pair, model)


def over_shifted(x):
    """A 64-bit shift by 64 or more, which wraps round."""
    return np.where(np.frexp(x)[1] == -80, x * 2.0**64, clipped(x, 57344))


# name: types, the model, the inputs that find it
WRONG = {
    "ties away": ("fp32 bf16", lambda x: keeps_nan(x, bf16(bits(x) + 0x8000)), "ties subnormals"),
    "rounds NaN": ("fp32 bf16", lambda x: bf16(bits(x) + 0x7FFF + (bits(x) >> 16 & 1)), "nan"),
    "flushes results": ("fp32 fp16", lambda x: np.where(abs(x) < 2**-14, 0, x), "subnormals"),
    "flushes inputs": ("fp16 fp32", lambda x: np.where(abs(x) < 2**-14, 0, x), "subnormals"),
    "does not saturate": ("fp16 fp8", working, "saturation"),
    "saturates at OCP's limit": ("fp32 fp8", lambda x: clipped(x, 448), "saturation"),
    "clamps NaN": ("fp32 fp8", lambda x: np.fmin(clipped(x), 240), "nan"),
    "saturates fp16": ("fp32 fp16", lambda x: clipped(x, 65504), "overflow inf"),
    "over-shifts": ("fp32 bf8", over_shifted, "wide"),
    "NaN read as -0": ("fp8 fp32", lambda x: np.nan_to_num(working(x)), "nan"),
    "int32 through fp32": ("int32 fp64", working, "wide"),
    "uint32 as int": ("uint32 int64", lambda x: x.view(np.int32), "wide"),
    "int64 through int": ("fp32 int64", lambda x: x.astype(np.int32), "wide"),
    "bool from the low byte": ("int32 bool", lambda x: x.astype(np.int8), "wide"),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_fails_only_the_cases_of_its_feature(name):
    pair, model, inputs = WRONG[name]
    assert failed_inputs(found(pair, model)) == set(inputs.split())


@pytest.mark.parametrize(
    ("pair", "model"),
    [
        ("fp32 bf16", lambda x: keeps_nan(x, bf16(bits(x)))),
        ("fp32 fp8", lambda x: rounded(clipped(x), "fp16")),
        ("fp32 fp16", lambda x: (bits(x) & 0xFFFFFFFE).view(np.float32)),
        ("fp8 fp32", lambda x: x.view(ml_dtypes.float8_e4m3fn).astype(np.float32)),
        ("fp32 int32", np.floor),
        ("fp32 int32", np.rint),
    ],
    ids=["truncates", "rounds twice", "no sticky bit", "other flavour", "floors", "rounds"],
)
def test_wrong_kernel_fails(pair, model):
    assert found(pair, model)


@pytest.mark.parametrize(
    "pair", ["fp8 fp32", "bf8 fp16", "fp16 fp8", "bf16 fp16", "int16 int8", "uint8 fp16"]
)
def test_smoke_holds_every_code(pair):
    source, result = pair.split()
    smoke = cases(ops.cast, x_dtype=source, y_dtype=result)
    x = np.concatenate([problem(ops.cast, **case).tensors["x"].values for case in smoke])
    assert np.unique(x.view(f"u{x.itemsize}")).size == 256**x.itemsize


def test_only_eight_bit_floats_need_the_flavour():
    for result, wanted in (("bf8", ["fp8_flavour"]), ("fp16", [])):
        axes = complete(ops.cast, {"y_dtype": result, "n": 1})
        assert list(call(ops.cast.needs, axes, "needs")) == wanted


def test_misspelt_rounding():
    with pytest.raises(SpecError, match="did you mean `nearest`"):
        cases(ops.cast, rounding="neares")
