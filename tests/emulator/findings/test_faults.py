import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support.batched import kernel_of
from support.marked_lines import assert_cites_marks

from pytest_kernels import KernelFault, NotEmulated

SOURCE = Path(__file__).with_name("faults.hip")
X = np.random.default_rng(0).integers(-99, 100, 128, dtype=np.int32)

# kernel: kind, words of the message
FAULTS = {
    "before_start": ("out-of-bounds", "read of 4 bytes at `x` - 4"),
    "past_end": ("out-of-bounds", "write of 4 bytes at `y` + 512"),
    "past_dynamic_lds": ("out-of-bounds", "LDS `cells`, which has 512 bytes"),
    "past_local": ("out-of-bounds", "local `copy` + 512"),
    "past_constant": ("out-of-bounds", "`zeros` + 16"),
    "past_flat": ("out-of-bounds", "LDS `cells` + 512"),
    "null_pointer": ("out-of-bounds", "a null pointer"),
    "misaligned_lds": ("misaligned", "alignment of 8 bytes"),
    "writes_input": ("input-modified", "`x` + 20"),
    "unset_local_array": ("uninitialized", "local `copy`, which nothing had written"),
    "unset_index": ("uninitialized", "is used as an address"),
    "unset_times_zero": ("uninitialized", "`y`[127]"),
    "unset_half": ("uninitialized", "LDS `words` + 2"),
    "zero_divisor": ("uninitialized", "a division by zero"),
    "lanes_diverge": ("barrier-divergence", "lanes that missed"),
    "waves_diverge": ("barrier-divergence", "different barriers"),
    "failed_assert": ("trap", "threadIdx.x + bug < 128"),
    "counts_tries": ("hang", "no wave can change"),
    "spins_through_barriers": ("hang", "no wave can change"),
    "lock_within_wave": ("hang", "no wave can change"),
}


def copy(gpu, name, bug, **keywords):
    y = gpu.out(128, "int32")
    kernel_of(gpu, SOURCE.name, name)
    gpu.kernel(SOURCE, name, **keywords).launch(X, y, bug, grid=1, block=128, shared=512)
    return y.numpy()


@pytest.mark.parametrize("name", FAULTS)
def test_only_the_wrong_launch_has_a_finding(gpu, name):
    assert np.array_equal(copy(gpu, name, 0), X)
    with pytest.raises(KernelFault) as caught:
        copy(gpu, name, 1)
    kind, words = FAULTS[name]
    assert caught.value.kind == kind
    assert words in str(caught.value)
    assert_cites_marks(caught.value, SOURCE.name, name)


def test_what_is_not_modelled_fails_only_when_it_runs(gpu):
    assert np.array_equal(copy(gpu, "unknown_assembly", 0), X)
    with pytest.raises(NotEmulated, match="s_setvskip") as caught:
        copy(gpu, "unknown_assembly", 1)
    assert_cites_marks(caught.value, SOURCE.name, "unknown_assembly")


def test_a_waived_read_out_of_bounds_gives_zero(gpu):
    y = copy(gpu, "before_start", 1, allow={"out-of-bounds": "a test"})
    assert np.array_equal(y, [0, *X[:-1]])


def test_a_variable_that_the_optimiser_erased_is_found(gpu):
    y = gpu.out(1, "int32")
    gpu.kernel(SOURCE, "unset_variable").launch(X, y, grid=1, block=1)
    with pytest.raises(KernelFault) as caught:
        y.numpy()
    assert caught.value.kind == "uninitialized"
    assert_cites_marks(caught.value, SOURCE.name, "unset_variable")


def test_a_spin_with_a_bound_is_no_hang(gpu):
    y = gpu.out(1, "int32")
    flag = gpu.inout(np.zeros(1, np.int32))
    gpu.kernel(SOURCE, "bounded_spin").launch(flag, y, 10_000, grid=1, block=1)
    assert y.numpy()[0] == 10_000


def test_blocks_wait_for_each_other_only_while_all_are_resident(gpu):
    kernel, resident = gpu.kernel(SOURCE, "all_arrive"), 2 * gpu.target.cus
    arrived = gpu.inout(np.zeros(1, np.int32))
    kernel.launch(arrived, grid=resident, block=1024)
    assert arrived.numpy()[0] == resident
    with pytest.raises(KernelFault, match="1 more blocks cannot start"):
        kernel.launch(gpu.inout(np.zeros(1, np.int32)), grid=resident + 1, block=1024)
    with pytest.raises(KernelFault, match="cooperative grid") as caught:
        kernel.launch(arrived, grid=resident + 1, block=1024, cooperative=True)
    assert caught.value.kind == "bad-launch"


def test_a_32_bit_index_overflows_in_a_huge_buffer(gpu):
    stride = 1 << 30
    y = gpu.out((40, stride), "int8")
    gpu.kernel(SOURCE, "far_rows<long>").launch(y, stride, grid=1, block=40)
    assert np.array_equal(y[:, 0].numpy(), np.arange(40))
    with pytest.raises(KernelFault, match="before the start"):
        gpu.kernel(SOURCE, "far_rows<int>").launch(y, stride, grid=1, block=40)


def test_a_symbol_waits_for_the_first_kernel_that_reads_it(gpu):
    y = gpu.out(1, "int32")
    gpu.kernel(SOURCE, "ignores_bias").launch(y, grid=1, block=1, symbols={"bias": 5})
    gpu.kernel(SOURCE, "reads_bias").launch(y, grid=1, block=1)
    assert y.numpy()[0] == 5


def test_a_value_from_padding_is_called_that(project):
    spec = f"""
        from pytest_kernels import In, Kernel, Launch, Op, Out

        copy = Kernel(
            op=Op(dict(x=In(2, 63, pad=1), y=Out(126)), reference=lambda x: x.ravel()),
            source={str(SOURCE)!r},
            entry="before_start",
            args=lambda x, y: (x, y, 0),
            launch=lambda: Launch(grid=1, block=126),
            smoke=dict(dtype="int32"),
        )
    """
    project.write("copy_kernelspec.py", spec)
    result = project.run("-m", "smoke")
    result.stdout.fnmatch_lines(["*the value comes from `x` + 252, which is padding between rows"])


ENDLESS = f"""
    import numpy as np
    from pathlib import Path

    def test_endless(gpu):
        kernel = gpu.kernel({str(SOURCE)!r}, "bounded_spin")
        flag, y = gpu.inout(np.zeros(1, np.int32)), gpu.out(1, "int32")
        kernel.launch(flag, y, 1, grid=1, block=1)
        Path("started").touch()
        kernel.launch(flag, y, 2**62, grid=1, block=1)
"""


def test_a_slow_kernel_is_no_finding(project):
    project.write("test_endless.py", ENDLESS)
    result = project.run("--kernel-timeout=0.3")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        [
            "*NotEmulated: too slow to emulate: still running after 0.3 s*",
            "*faults.hip:*",
            "*0 of 1 blocks had finished*raise --kernel-timeout",
        ]
    )


def test_ctrl_c_stops_a_launch(project):
    project.write("test_endless.py", ENDLESS)
    command = [sys.executable, "-m", "pytest", f"--kernel-builddir={project.builddir}"]
    with subprocess.Popen(
        command,
        cwd=project.path,
        stdout=subprocess.DEVNULL,
        # A shell has its background jobs ignore the signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (project.path / "started").exists():
            time.sleep(0.05)
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == pytest.ExitCode.INTERRUPTED
