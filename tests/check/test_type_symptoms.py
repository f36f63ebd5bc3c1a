"""Mismatches that name a number format as their cause."""

import ml_dtypes
import numpy as np
import pytest
from support.check_models import failures

from pytest_kernels import KernelFault, assert_close
from pytest_kernels.spec.op import In, Op, Out

VALUES = np.random.default_rng(0).standard_normal(200)
ENCODINGS = [
    (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz),
    (ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz),
]


def message(actual, expected):
    with pytest.raises(KernelFault) as caught:
        assert_close(actual, expected)
    return str(caught.value)


@pytest.mark.parametrize(
    "lose", [lambda x: x.astype("f4").astype("f8"), lambda x: x * 10 * float(np.float32(0.1))]
)
@pytest.mark.parametrize("n", [1, 200])
def test_fp64_with_the_accuracy_of_fp32(lose, n):
    text = message(lose(VALUES[:n]), VALUES[:n])
    assert "has only the accuracy of fp32" in text
    assert "Tolerance(" not in text


@pytest.mark.parametrize("error", [1e-14, 1e-3])
def test_other_errors_in_fp64_keep_their_advice(error):
    text = message(VALUES * (1 + error), VALUES)
    assert "fp32" not in text
    assert "would pass with" in text


@pytest.mark.parametrize(("ocp", "fnuz"), ENCODINGS)
def test_an_output_in_the_other_encoding(ocp, fnuz):
    assert "as OCP, but their encoding here is FNUZ" in message(
        VALUES.astype(ocp).view(fnuz), VALUES
    )
    assert "as FNUZ, but their encoding here is OCP" in message(
        VALUES.astype(fnuz).view(ocp), VALUES
    )
    assert "OCP" not in message((3 * VALUES).astype(fnuz), VALUES)


@pytest.mark.parametrize("output", ["fp32", "bf16", "fp8"])
def test_inputs_read_in_the_other_encoding(output):
    def kernel(x):
        y = np.tanh(x.view(ENCODINGS[0][0]).astype("f4"))
        return y.astype(ENCODINGS[0][0]).view(x.dtype) if output == "fp8" else y

    op = Op({"x": In("n", dtype="fp8"), "y": Out("n", dtype=output)}, lambda x: np.tanh(x))
    [finding] = failures(op, kernel, n=200)
    assert "are read as OCP, but their encoding here is FNUZ" in finding
    assert "would pass" not in finding
    assert "OCP" not in failures(op, lambda x: -np.tanh(x.astype("f4")), n=200)[0]
