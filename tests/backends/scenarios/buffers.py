"""Plain tests that must pass on every GPU."""

import numpy as np
import pytest
from gpu_source import SOURCE

from pytest_kernels import In, Kernel, KernelFault, Op, Out, cdiv, numpy_dtype

DTYPES = ["int8", "uint16", "int32", "int64", "fp8", "bf16", "fp16", "fp32", "fp64"]


def copy(gpu, source, target, size, shift=0, **keywords):
    kernel = gpu.kernel(SOURCE, "copy", **keywords)
    kernel.launch(source, target, shift, size, grid=cdiv(size, 256), block=256)


def fault(kind, words):
    return pytest.raises(KernelFault, match=f"(?s)^{kind}.*{words}")


def zeros(gpu, shape, dtype):
    return np.zeros(shape, numpy_dtype(dtype, gpu.target))


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_unwritten_element_is_found(gpu, dtype):
    x, y = zeros(gpu, 99, dtype), gpu.out(100, dtype)
    copy(gpu, x, y, x.nbytes)
    with fault("unwritten-output", r"1 of 100 elements.*to\[99\]"):
        y.numpy()
    with fault("unwritten-output", r"1 of the view's 2 elements.*to\[99\]"):
        y[:97:-1].numpy()
    assert y[:99].numpy().tobytes() == x.tobytes()


@pytest.mark.parametrize("dtype", ["uint8", "fp8"])
def test_every_byte_may_be_written_everywhere(gpu, dtype):
    for byte in range(0x6F, 0x81):
        x, y = np.full(2048, byte, np.uint8), gpu.out(2048, dtype)
        copy(gpu, x, y, x.nbytes)
        assert y.numpy().tobytes() == x.tobytes()


seen = {}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("turn", ["look", "write"])
def test_the_poison_itself_may_be_written(gpu, dtype, turn):
    y = gpu.out(16, dtype)
    x = seen.get(dtype, np.zeros(y.nbytes, np.uint8))
    spy = gpu.inout(x)
    copy(gpu, y, spy, y.nbytes)
    if turn == "look":
        seen[dtype] = spy.numpy()
        return
    assert spy.numpy().tobytes() == x.tobytes()
    copy(gpu, x, y, y.nbytes)
    assert y.numpy().tobytes() == spy.numpy().tobytes() == x.tobytes()


def test_a_second_look_repeats_no_effect(gpu, capsys):
    total, y, step = gpu.inout(np.zeros(1, np.float32)), gpu.out(2, "int32"), np.ones(1, np.float32)
    gpu.kernel(SOURCE, "add").launch(step, total, grid=1, block=1)
    step[0] = 100
    gpu.kernel(SOURCE, "misbehave").launch(y, 4, grid=1, block=1)
    with fault("unwritten-output", ""):
        y.numpy()
    gpu.kernel(SOURCE, "add").launch(step, total, grid=1, block=1)
    assert total.numpy() == 101
    assert capsys.readouterr().out == "lane 0 says 2.5\n"


def test_a_struct_may_leave_its_gaps_but_no_member(gpu):
    record = np.dtype([("a", "i4"), ("b", "i1")], align=True)
    y = gpu.out(1, record)
    copy(gpu, np.zeros(8, np.uint8), y, 4)
    with fault("unwritten-output", ""):
        y.numpy()
    copy(gpu, np.zeros(8, np.uint8), y, 5)
    assert y.numpy().tolist() == [(0, 0)]


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_copy_from_one_guard_band_to_another_is_found(gpu, dtype):
    x, y = zeros(gpu, 100, dtype), gpu.out(100, dtype)
    with fault("out-of-bounds", r"past the end of `to`.*1 element, the first at to \+ 100"):
        copy(gpu, x, y, x.nbytes + x.itemsize)


def test_adding_zero_to_a_guard_band_is_found(gpu):
    y = gpu.inout(np.zeros(3, np.float32))
    with fault("out-of-bounds", r"y \+ 3"):
        gpu.kernel(SOURCE, "add").launch(np.zeros(4, np.float32), y, grid=1, block=4)


@pytest.mark.parametrize("size", [0, 10, 20 << 20])
def test_both_ends_are_guarded_and_repaired(gpu, size):
    x, y = np.zeros(1, np.uint8), gpu.inout(np.ones(size, np.uint8))
    with fault("out-of-bounds", "before the start.*to - 1"):
        copy(gpu, x, y, 1, shift=-1)
    with fault("out-of-bounds", "past the end"):
        copy(gpu, x, y, 1, shift=size)
    copy(gpu, x, gpu.out(1, "uint8"), 1)
    assert y.numpy().sum() == size


@pytest.mark.parametrize("size", [10, 20 << 20])
def test_a_changed_input_is_found(gpu, size):
    x = np.zeros(size, np.uint8)
    with fault("input-modified", rf"to\[{size - 1}\]"):
        copy(gpu, np.ones(1, np.uint8), x, 1, shift=size - 1)
    assert not x.any()


def test_a_view_of_a_large_buffer(gpu):
    y = gpu.out((5, 8 << 20), "int8")
    for row in range(4):
        copy(gpu, np.full(2, row, np.int8), y[row, 7:], 2)
    assert y[3::-1, 8].numpy().tolist() == [3, 2, 1, 0]
    assert y[2, 7].numpy() == 2
    with fault("unwritten-output", r"to\[4, 7\]"):
        y[:, 7].numpy()


def test_structs_hold_views(gpu):
    y = gpu.inout(np.zeros(6, np.int32))
    gpu.kernel(SOURCE, "fill_span").launch(1, (2, y[2:], 3, 10.0), grid=1, block=64)
    assert y.numpy().tolist() == [0, 0, 3, 13, 23, 0]


def test_a_stored_pointer_stays_good_and_guarded(gpu):
    table, y, kernel = gpu.out(1, "uint64"), gpu.out(2, "int32"), gpu.kernel(SOURCE, "keep")
    kernel.launch(table, y, 0, grid=1, block=1)
    kernel.launch(table, None, 1, grid=1, block=1)
    assert y.numpy().tolist() == [7, 7]
    with fault("out-of-bounds", "`pointer`"):
        kernel.launch(table, None, 2, grid=1, block=1)


@pytest.mark.parametrize("again", range(2))
def test_variables_are_shared_within_a_test(gpu, again):
    def count(step, **keywords):
        gpu.kernel(SOURCE, f"count<{step}>").launch(y, grid=1, block=1, **keywords)
        return y.numpy().tolist()

    y = gpu.out(2, "int32")
    assert count(1) == [6, 12]
    assert count(10) == [16, 12]
    assert count(1, symbols={"weights": [7]}) == [17, 72]
    assert count(10) == [27, 72]


@pytest.mark.parametrize("again", range(2))
def test_static_variables_are_shared_too(gpu, again):
    def count(step, **keywords):
        gpu.kernel(SOURCE, f"count_privately<{step}>").launch(y, grid=1, block=1, **keywords)
        return y.numpy().tolist()

    y = gpu.out(2, "int32")
    assert count(1) == [1, 101]
    assert count(1) == [2, 102]
    assert count(10, symbols={"weights": [7]}) == [10, 112]
    assert count(10, symbols={"hidden": 0}) == [20, 10]


@pytest.mark.parametrize("again", range(2))
def test_managed_variables_are_shared_too(gpu, again):
    def count(step, **keywords):
        gpu.kernel(SOURCE, f"count_managed<{step}>").launch(y, grid=1, block=1, **keywords)
        return y.numpy()

    y = gpu.out(1, "int32")
    assert count(1) == 8
    assert count(1, symbols={"tally": [0]}) == 9
    assert count(1, symbols={"tally": [0, 0, 20]}) == 21


def test_a_tall_grid_runs_where_chevrons_accept_it(gpu):
    y, kernel = gpu.out(1, "int32"), gpu.kernel(SOURCE, "last_block")
    if gpu.target.arch.startswith(("gfx12", "sm_")):
        with fault("bad-launch", "70000 in y"):
            kernel.launch(y, grid=(1, 70_000), block=(1, 2))
    else:
        kernel.launch(y, grid=(1, 70_000), block=(1, 2))
        assert y.numpy() == 69_999


@pytest.mark.parametrize(
    "shape",
    [
        dict(grid=1, block=65),
        dict(grid=1, block=64, shared=1 << 20),
        dict(grid=(1, 1 << 32), block=1),
        dict(grid=1 << 20, block=64, cooperative=True),
    ],
)
def test_a_bad_launch_loses_nothing(gpu, shape):
    y, kernel = gpu.inout(np.array([9], np.int32)), gpu.kernel(SOURCE, "bounded")
    with fault("bad-launch", "bounded"):
        kernel.launch(y, **shape)
    kernel.launch(y, grid=0, block=64)
    assert y.numpy() == 9
    kernel.launch(y, grid=2, block=64, cooperative=True)
    assert y.numpy() == 2


@pytest.mark.parametrize("waiver", ["out-of-bounds", "out-of-bounds@gpu_kernels.hip:9"])
def test_a_waiver_covers_its_own_kind(gpu, waiver):
    x, y = np.ones(8, np.uint8), gpu.out(4, "uint8")
    copy(gpu, x, y, 8, allow={waiver: "why"})
    assert y.numpy().tolist() == [1] * 4
    with fault("input-modified", ""):
        copy(gpu, x, np.zeros(4, np.uint8), 8, allow={waiver: "why"})


def copy_rows(gpu, x, y):
    for row in range(3):
        copy(gpu, x[row], y[row], 8)
    with fault("out-of-bounds", r"padding of `y`.*y\[1, 2\]"):
        copy(gpu, x[1], y[1], 12)
    with fault("input-modified", r"x\[2, 0\]"):
        copy(gpu, x[0], x[2], 8)
    # It is reported once.
    copy(gpu, x[0], y[0], 8)


padded = Kernel(
    op=Op({"x": In(3, 2, pad=5), "y": Out(3, 2, pad=1)}, lambda x: x),
    run=copy_rows,
    smoke=dict(dtype="fp32"),
)
