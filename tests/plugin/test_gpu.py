"""The `gpu` fixture, used directly."""

import numpy as np
import pytest

from pytest_kernels import BuildError, KernelFault, SpecError, assert_close, numpy_dtype

X = np.arange(8, dtype=np.float32)


@pytest.fixture
def add(gpu):
    return gpu.kernel("kernels.hip", "add")


@pytest.mark.parametrize(("dtype", "block"), [("fp32", 64), ("bf16", 64)])
def test_saxpy(gpu, dtype, block):
    kernel = gpu.kernel("kernels.hip", f"saxpy<{gpu.ctype(dtype)}, {block}>")
    x = X.astype(numpy_dtype(dtype))
    y = gpu.inout(x)
    kernel.launch(np.float64(2), x, y, np.int64(8), grid=np.int32(1), block=(block, 1))
    assert_close(y.numpy(), 3 * X)
    assert (x == X).all()


def test_null_views_and_persistence(gpu, add):
    y = gpu.out((3, 4), "fp32")
    add.launch(X, None, y[1:], 8, grid=1, block=8)
    assert y[2, ::-2].numpy().tolist() == [7, 5]
    with pytest.raises(KernelFault, match="`y`: 4 of 12") as caught:
        y.numpy()
    assert caught.value.kind == "unwritten-output"
    add.launch(y[-1], y[1, 1:], y[..., 0], 4, grid=1, block=4)
    assert y.numpy()[0].tolist() == [5, 7, 9, 11]


def test_zero_dimensions_and_no_elements(gpu, add):
    y = gpu.out((), "fp32")
    add.launch(np.array(3, np.float32), None, y, np.array(1), grid=1, block=1)
    assert y.numpy().shape == ()
    assert y.numpy() == 3
    empty = gpu.out((0, 3), "fp32")
    for grid in (0, 1):
        add.launch(X[:0], None, empty, 0, grid=grid, block=1)
    assert empty.numpy().shape == (0, 3)


def test_an_array_passed_twice_is_one_pointer(gpu):
    same, y = gpu.kernel("kernels.hip", "same"), gpu.out(2, "int32")
    same.launch(X, X, y, grid=1, block=1)
    same.launch(X, X.astype(np.complex64), y[1], grid=1, block=1)
    assert y.numpy().tolist() == [1, 0]


def test_nested_struct(gpu):
    gather, y = gpu.kernel("kernels.hip", "gather"), gpu.out(4, "fp32")
    gather.launch((-1, (X, 2), 0.5, (10, 3), y), grid=1, block=4)
    assert_close(y.numpy(), 7 - X[::2] / 2)
    with pytest.raises(SpecError, match=r"member 1, in member 1, got 70000, which does not fit"):
        gather.launch((-1, (X, 70000), 0.5, (10, 3), y), grid=1, block=4)
    with pytest.raises(SpecError, match="2 values for a struct of 5 members"):
        gather.launch((1, 2), grid=1, block=4)


def test_scalars(gpu):
    scalars, y = gpu.kernel("kernels.hip", "scalars"), gpu.out(4, "fp64")
    scalars.launch(255, -(2**40), True, 0.1, y, grid=1, block=1)
    assert y.numpy().tolist() == [255, -(2**40), 1, float(np.float16(0.1))]
    for values in [(256, 0, 0, 0), (-1, 0, 0, 0), (0, 2**63, 0, 0), (0, 0, 2, 0), (0, 0, 0, 1e5)]:
        with pytest.raises(SpecError, match="does not fit"):
            scalars.launch(*values, y, grid=1, block=1)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, X.astype(np.float64), r"argument 1 of `add` is `const float ?\* ?x`.*float64"),
        (0, X.astype(">f4"), "where float32 is expected"),
        (0, X[::2], "not contiguous"),
        (0, 3, "got 3 where a buffer"),
        (0, [1.0], "got a list where a buffer"),
        (3, X, "got an array where a number"),
        (3, None, "got None where a number"),
        (3, 2.0, "got the float 2.0"),
        (3, 2**31, "does not fit"),
    ],
)
def test_wrong_argument(gpu, add, position, value, message):
    y = gpu.inout(X)
    values = [X, X, y, 4]
    values[position] = value
    with pytest.raises(SpecError, match=message):
        add.launch(*values, grid=1, block=4)
    assert (y.numpy() == X).all()


def test_wrong_count_and_keyword(add):
    with pytest.raises(SpecError, match=r"takes 4 arguments .* but got 1"):
        add.launch(X, grid=0, block=1)
    with pytest.raises(SpecError, match="did you mean `shared`"):
        add.launch(X, grid=1, block=1, shard=4)


def test_a_numpy_array_is_read_only(add):
    with pytest.raises(KernelFault) as caught:
        add.launch(X, X, X.copy(), 8, grid=1, block=8)
    assert caught.value.kind == "input-modified"


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"grid": 1, "block": 128}, "__launch_bounds__"),
        ({"grid": 1, "block": (32, 32, 2)}, "allows 1024"),
        ({"grid": 1, "block": 0}, "no threads"),
        ({"grid": (1, -1), "block": 1}, "negative"),
        ({"grid": (0, -1), "block": 1}, "negative"),
        ({"grid": 2**26, "block": 64}, "or more threads"),
        ({"grid": 1, "block": 64, "shared": 65536 - 1023}, "65537 bytes of LDS"),
    ],
)
def test_bad_launch(gpu, shape, message):
    with pytest.raises(KernelFault, match=message) as caught:
        gpu.kernel("kernels.hip", "bounded").launch(gpu.out(64, "int32"), **shape)
    assert caught.value.kind == "bad-launch"


def test_a_launch_at_the_limits_runs(gpu):
    y = gpu.out(64, "int32")
    gpu.kernel("kernels.hip", "bounded").launch(y, grid=1, block=64, shared=65536 - 1024)
    assert_close(y.numpy(), np.arange(64)[::-1])


@pytest.mark.parametrize("bias", [5, None])
def test_symbols_last_for_one_test(gpu, bias):
    weigh, y, z = gpu.kernel("kernels.hip", "weigh"), gpu.out(8, "fp32"), gpu.out(1, "int32")
    symbols = {"weights": X[:4]} | ({"bias": bias} if bias else {})
    weigh.launch(X, y, grid=1, block=4, symbols=symbols)
    weigh.launch(X, y[4:], grid=1, block=4)
    assert_close(y.numpy(), np.tile(X[:4] ** 2 + (bias or 0), 2))
    gpu.kernel("kernels.hip", "read_bias").launch(z, grid=1, block=1)
    assert z.numpy() == (bias or 0)


def test_a_symbol_is_set_once_and_kernels_share_it(gpu):
    raise_bias, y = gpu.kernel("kernels.hip", "raise_bias"), gpu.out(1, "int32")
    raise_bias.launch(grid=0, block=1, symbols={"bias": 5})
    raise_bias.launch(grid=1, block=1)
    gpu.kernel("kernels.hip", "read_bias").launch(y, grid=1, block=1)
    assert y.numpy() == 6


@pytest.mark.parametrize(
    ("symbols", "error", "message"),
    [
        ({"weights": X}, SpecError, "holds 16 bytes of fp32: got 32"),
        ({"weights": np.zeros(2)}, SpecError, "float64"),
        ({"wieghts": X[:4]}, BuildError, "wieghts"),
    ],
)
def test_wrong_symbol(gpu, symbols, error, message):
    weigh = gpu.kernel("kernels.hip", "weigh")
    with pytest.raises(error, match=message):
        weigh.launch(X, gpu.out(8, "fp32"), grid=1, block=8, symbols=symbols)


def test_defines_and_flags(gpu):
    y = gpu.out(2, "int32")
    gpu.kernel("kernels.hip", "fill", defines={"FILL": 7}).launch(y, grid=1, block=1)
    gpu.kernel("kernels.hip", "fill", flags="-DFILL=9").launch(y[1:], grid=1, block=1)
    assert y.numpy().tolist() == [7, 9]


def test_eight_bit_floats_need_the_target(gpu):
    assert numpy_dtype("fp8", gpu.target) == gpu.out(1, "fp8").dtype == "float8_e4m3fnuz"
    with pytest.raises(SpecError, match="target"):
        numpy_dtype("fp8")
