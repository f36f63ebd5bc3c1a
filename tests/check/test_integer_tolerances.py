import numpy as np
import pytest
from support.check_models import problem

from pytest_kernels import In, Op, Out, Tolerance
from pytest_kernels.findings import KernelFault

ONE = Tolerance(atol=1)


def test_quantisation_may_be_off_by_one(judge):
    failed = judge("""
        def quantise(offset, tolerance):
            x = In("n", init=lambda rng, n, scale: (rng.integers(-99, 99, n) + 0.5) * scale)
            op = Op({"x": x, "q": Out("n", dtype="int8")}, lambda x, scale: np.round(x / scale))
            return Kernel(
                op=op, source=SOURCE, entry="quantise", args="x, q, scale, offset",
                launch=Launch(8, 64), smoke=dict(n=512, scale=0.0081, offset=offset),
                tolerance=tolerance,
            )
        right_alone = quantise(0, Tolerance(atol=1))
        right_named = quantise(0, {"q": Tolerance(atol=1.0)})
        wrong_exact = quantise(0, None)
        wrong_offset = quantise(2, Tolerance(atol=1))
        wrong_name = quantise(0, {"qq": Tolerance(atol=1)})
        wrong_input = quantise(0, {"x": Tolerance(atol=1)})
        wrong_field = quantise(0, {"q.d": Tolerance(atol=1)})
        wrong_type = quantise(0, {"q": 1})
    """)
    assert "write tolerance=Tolerance(atol=1)" in failed["wrong_exact"]
    assert "allowed ±1" in failed["wrong_offset"]
    assert "`qq`, which is not an output; did you mean `q`?" in failed["wrong_name"]
    assert "`x`, which is not an output" in failed["wrong_input"]
    assert "`q.d`, which is not an output" in failed["wrong_field"]
    assert "must be a Tolerance(...), not 1" in failed["wrong_type"]


@pytest.mark.parametrize(
    ("other", "tolerance", "passes"),
    [
        ("int32", ONE, True),
        ("int32", Tolerance(atol=1.5), False),
        ("int32", Tolerance(rtol=1, ulps=9), False),
        ("int32", None, False),
        ("fp32", ONE, False),
        ("fp32", {"q": ONE}, True),
        ("fp32", {"q": Tolerance(rtol=1)}, False),
        ("fp32", {"s": ONE}, False),
    ],
)
def test_what_loosens_an_integer(other, tolerance, passes):
    tensors = {"q": Out(1, dtype="int8"), "s": Out(1, dtype=other)}
    made = problem(Op(tensors, lambda: {"q": 50, "s": 1}, bound=lambda: {"q": 9, "s": 9}))
    outputs = {"q": np.int8([51]), "s": np.ones(1, made.tensors["s"].dtype)}
    if passes:
        made.verify(outputs, tolerance)
    else:
        with pytest.raises(KernelFault, match=r'tolerance=\{"q": Tolerance\(atol=1\)\}'):
            made.verify(outputs, tolerance)


def test_an_output_that_is_not_named_keeps_its_bound():
    made = problem(Op({"x": In(1), "a": Out(1), "b": Out(1)}, lambda: {"a": 9, "b": 9}))
    near, far = np.float32([9.000001]), np.float32([9.5])
    made.verify({"a": far, "b": near}, {"a": ONE})
    with pytest.raises(KernelFault, match="mismatch in `b`"):
        made.verify({"a": near, "b": far}, {"a": ONE})
