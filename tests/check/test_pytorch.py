"""References in PyTorch. All but the first test are skipped unless torch is installed."""

import functools

import ml_dtypes
import numpy as np
import pytest
from support.check_models import failures, problem

from pytest_kernels import In, Op, Out, assert_close
from pytest_kernels.findings import KernelFault

SPEC = """
def times(reference):
    return Kernel(
        op=Op({"x": In(9), "y": Out(9)}, reference), source=SOURCE, entry="times",
        args=lambda x, y: (x, y, 2.0, 9), launch=Launch(1, 64),
    )
"""


def test_the_plugin_never_imports_torch(project, specs):
    project.write("torch.py", "open('imported', 'w')")
    specs(SPEC + "right = times(lambda x: 2 * x)\nwrong = times(lambda x: x.mul(2))")
    project.spawn("-m", "smoke").assert_outcomes(passed=1, failed=1)
    assert not (project.path / "imported").exists()


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def evaluate(reference, shape=(2, 3, 4)):
    made = problem(Op({"x": In(2, 3, 4), "y": Out(*shape)}, reference))
    return made.tensors["x"].values.astype(np.float64), made.expected["y"]


def test_a_spec(torch, judge):
    failed = judge(
        f"import torch\n{SPEC}"
        "right = times(lambda x: torch.add(x, x))\n"
        "wrong_values = times(lambda x: torch.relu(x) * 2)\n"
        "wrong_torch = times(lambda x: torch.softmax(x, dim=3))\n"
        "wrong_numpy = times(lambda x: x.astype('nothing'))\n"
    )
    assert "mismatch in `y`" in failed["wrong_values"]
    assert "Dimension out of range" in failed["wrong_torch"]
    assert "data type 'nothing' not understood" in failed["wrong_numpy"]


def test_ways_to_write_a_reference(torch):
    def gradient(x):
        x.requires_grad_()
        return torch.autograd.grad((x.relu() ** 2).sum() / 2, x, create_graph=True)[0]

    def changes_its_input_first(x):
        x *= 2
        return torch.relu(x) / 2

    for reference in (
        lambda x: torch.nn.functional.relu(x),
        lambda x: x.clamp(min=0),
        lambda x: torch.from_numpy(x).relu(),
        lambda x: torch.relu(x.transpose(-1, -2)).transpose(-1, -2),
        lambda x: [row.relu() for row in x],
        torch.relu,
        torch.nn.ReLU(),
        functools.partial(torch.clamp, min=0),
        functools.partial(torch.nn.functional.leaky_relu, negative_slope=0),
        gradient,
        changes_its_input_first,
    ):
        x, expected = evaluate(reference)
        assert np.array_equal(expected, np.maximum(x, 0))


def test_an_annotation_asks_for_tensors(torch):
    def unbiased(x: torch.Tensor):
        return x.var(-1)

    x, expected = evaluate(unbiased, (2, 3))
    assert np.allclose(expected, x.var(-1, ddof=1))


def test_new_tensors_are_fp64_only_within_the_reference(torch):
    x, expected = evaluate(lambda x: x.mul(torch.arange(4) / 3))
    assert np.array_equal(expected, x * (np.arange(4) / 3))
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2fnuz"])
def test_narrow_floats(torch, name):
    x, expected = evaluate(lambda x: x.float().to(getattr(torch, name)))
    assert np.array_equal(expected, x.astype(getattr(ml_dtypes, name)).astype(np.float64))
    assert_close(torch.tensor(x).to(getattr(torch, name)), x, ulps=1)


def test_top_k_with_a_check(torch):
    op = Op(
        {"x": In(4, init=lambda: [1, 3, 3, 2]), "values": Out(2), "indices": Out(2, dtype="int32")},
        lambda x: torch.topk(x, 2),
        check=lambda x, values, indices: torch.gather(x, 0, indices) == values,
    )
    for indices in ([1, 2], [2, 1]):
        problem(op).verify({"values": np.float32([3, 3]), "indices": np.int32(indices)}, None)
    for indices in ([1, 0], [1, 9]):
        with pytest.raises(KernelFault):
            problem(op).verify({"values": np.float32([3, 3]), "indices": np.int32(indices)}, None)


def test_a_struct_arrives_as_a_dict(torch):
    x = In(3, dtype=np.dtype([("d", "f2"), ("q", "i1")]), init={"d": 0.5, "q": 6})
    made = problem(Op({"x": x, "y": Out(3)}, lambda x: torch.mul(x["d"], x["q"])))
    assert made.expected["y"].tolist() == [3, 3, 3]


@pytest.mark.parametrize("is_single", [False, True])
def test_an_angle_may_be_rounded_to_fp32(torch, is_single):
    def reference(x: torch.Tensor):
        angle = torch.outer(torch.arange(4088.0, 4096), 10000 ** (-torch.arange(48) / 48))
        return x * (angle.float() if is_single else angle).cos()

    op = Op({"x": In(8, 48), "y": Out(8, 48)}, reference)
    frequencies = np.float32(10000) ** (-np.arange(48, dtype="f4") / 48)
    angle = np.outer(np.arange(4088, 4096, dtype="f4"), frequencies)
    assert not failures(op, lambda x: x * np.cos(angle))
    assert failures(op, lambda x: x * np.cos(angle * 1.0001))
