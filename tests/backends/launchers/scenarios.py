"""A user's file of specs and tests. Every test passes on every back end, unless it is `wrong_`."""

import numpy as np
import pytest

from pytest_kernels import In, Kernel, KernelFault, Op, Out, SpecError
from pytest_kernels.findings import SetupError

SOURCE = "launchers.hip"
row_sums = Op(
    tensors={"x": In("rows", "cols", pad=2), "y": Out("rows", 1, pad=1)},
    reference=lambda x: x.sum(1)[:, None],
)
plus_one = Op(tensors={"x": In("n"), "y": Out("n")}, reference=lambda x: x + 1)


def launcher(bug, cols=3000, **keywords):
    return Kernel(
        op=row_sums,
        source=SOURCE,
        host="launch_row_sum<{dtype}>",
        args="x, y, rows, cols, pitch, bug, stream",
        smoke=dict(dtype="fp32", rows=3, cols=cols, pitch=cols + 2, bug=bug),
        **keywords,
    )


wrong_fill = launcher(5, cols=50)
right = launcher(0, budget=dict(lds_bytes=4096))
wrong_shared_size = launcher(1, cols=50)
wrong_block_size = launcher(2)
wrong_width = launcher(3, cols=50)
wrong_grid = launcher(4, cols=50)
wrong_budget = launcher(0, budget=dict(lds_bytes=4095))

on_host = Kernel(
    op=plus_one,
    source=SOURCE,
    host="add_on_host",
    args=lambda gpu, x, y, n, stream: (gpu.host(x), gpu.host(y), n, stream),
    smoke=dict(dtype="int32", n=5),
)


def planned(make, run, add, x, y, n, gpu, act, measure):
    between = gpu.out(n, "int32")
    run(make((x, n)), between, gpu.host(np.zeros(1, np.uint64)))
    add.launch(between, y, 1, grid=1, block=n)


# Naming every function and kernel here also puts those of the tests below into one compile.
with_run = Kernel(
    op=plus_one,
    source=SOURCE,
    host=dict(make="make_plan", run="run_plan", act="act", measure="measure"),
    entry=dict(add="add", point_to="point_to"),
    run=lambda point_to, make, run, add, x, y, n, gpu, act, measure: planned(
        make, run, add, x, y, n, gpu, act, measure
    ),
    smoke=dict(dtype="int32", n=5),
)


@pytest.fixture
def act(gpu):
    return gpu.function(SOURCE, "act")


@pytest.fixture
def emulated(gpu):
    if "emulator" not in repr(gpu):
        pytest.skip("only the emulator finds this")


@pytest.mark.parametrize("again", range(2))
def test_state_lasts_for_one_test(gpu, again):
    plan = gpu.function(SOURCE, "make_plan")((np.arange(4, dtype=np.int32), 4))
    y, calls = gpu.out(4, "int32"), np.zeros(1, np.uint64)
    for call in range(2):
        assert gpu.function(SOURCE, "run_plan")(plan, y, gpu.host(calls)) is None
        assert (calls[0], y.numpy()[0]) == (call + 1, call)


def test_strings_structs_and_the_environment(gpu, monkeypatch):
    measure = gpu.function(SOURCE, "measure")
    assert measure("héllo", (1, 2, 3)) == (6, 1.5)
    monkeypatch.setenv("MORE", "10")
    assert measure("", (1, 1, 1)) == (10, 0.5)
    monkeypatch.delenv("MORE")
    assert measure("", (1, 1, 1)) == (0, 0.5)


def test_addresses_hold_from_a_kernel_to_a_function(gpu):
    table, y = gpu.out(1, "uint64"), gpu.inout(np.zeros(5, np.int32))
    gpu.kernel(SOURCE, "point_to").launch(table, y[1:], grid=1, block=1)
    assert gpu.function(SOURCE, "act")("through", None, table) == 0
    assert y.numpy().tolist() == [0, 7, 7, 7, 7]
    assert y[::-2].numpy().tolist() == [7, 7, 0]


@pytest.mark.parametrize(
    ("action", "kind", "words"),
    [
        ("crash", "trap", r"`act` crashed with signal 11"),
        ("exit", "trap", r"`act` called `exit\(0\)`"),
        ("abort", "trap", r"`act` aborted\n  last words"),
        ("throw", "trap", r"`act` threw `std::runtime_error`: no such tile$"),
        ("refuse", "bad-launch", r"`act` returned (hip|cuda)ErrorInvalidValue \(1\)"),
    ],
)
def test_a_failure_of_host_code(act, action, kind, words):
    with pytest.raises(KernelFault, match=words) as caught:
        act(action, None, None)
    assert caught.value.kind == kind
    assert act("nothing", None, None) == 0


@pytest.mark.parametrize("action", ["spin", "sleep"])
def test_endless(act, action):
    with pytest.raises(KernelFault, match="hang: the host function `act` did not finish"):
        act(action, None, None)


def test_a_crash_loses_the_buffers(gpu, act):
    y = gpu.inout(np.zeros(4, np.int32))
    with pytest.raises(KernelFault):
        act("crash", y, None)
    with pytest.raises(SetupError, match="`y` is lost"):
        y.numpy()


def test_output_and_an_error_that_is_read(gpu, act, capsys):
    assert act("checked", gpu.inout(np.zeros(4, np.int32)), None) == 0
    assert capsys.readouterr().out == "acting out checked\n"


def test_inputs_are_read_only(gpu, act):
    with pytest.raises(KernelFault, match="`y`") as caught:
        act("write", np.zeros(4, np.int32), None)
    assert caught.value.kind == "input-modified"


def test_a_waiver(gpu):
    act = gpu.function([SOURCE], "act", allow={"bad-launch": "on purpose"})
    assert act("refuse", None, None) == 1


def test_host_memory_has_bounds(gpu, act):
    with pytest.raises(KernelFault, match="write past the end of the host memory `y`"):
        act("overrun", gpu.host(np.zeros(4, np.int32)), None)


def test_wrong_arguments(gpu, act):
    launch, y = gpu.function(SOURCE, "launch_row_sum<float>"), gpu.out(1, "fp32")
    for arguments, words in [
        ((y, y), r"takes 7 arguments \(const float\* x, float\* y, int rows"),
        ((y, y, 1, 1, 1, 0, y), r"argument 7 .*: got a buffer where `stream`"),
        ((gpu.stream, y, 1, 1, 1, 0, None), r"argument 1 .*where a buffer"),
        ((gpu.host(np.zeros(1)), y, 1, 1, 1, 0, None), r"argument 1 .*float64"),
    ]:
        with pytest.raises(SpecError, match=words):
            launch(*arguments)
    with pytest.raises(SpecError, match="only a host function can take"):
        gpu.kernel(SOURCE, "add").launch(gpu.host(np.zeros(1, np.int32)), None, 1, grid=1, block=1)


def test_the_checked_kernel_runs_too(gpu, act, emulated):
    y = gpu.inout(np.zeros(1, np.int32))
    with pytest.raises(KernelFault, match=r"table\[0\]\[index\]") as caught:
        act("subscript", y, None)
    assert caught.value.kind == "out-of-bounds"


def test_undefined_values_keep_their_origin(gpu, act, emulated):
    y = gpu.out(2, "int32")
    act("unset", y, None)
    assert y[0].numpy() == 1
    with pytest.raises(KernelFault, match=r"(?s)uninitialized.*`y`\[1\].*cells\[threadIdx.x\]"):
        y.numpy()
