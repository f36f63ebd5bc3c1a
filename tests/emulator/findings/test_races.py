from pathlib import Path

import numpy as np
import pytest
from support.marked_lines import assert_cites_marks

from pytest_kernels import KernelFault
from pytest_kernels.device.instance import Request

FOLDER = Path(__file__).parent

X = np.random.default_rng(0).integers(-99, 100, 256, dtype=np.int32)

# kernel: how many bugs it has
WITHIN_A_BLOCK = {
    "tree_sum": 2,
    "late_writer": 1,
    "lds_histogram": 2,
    "unused_read": 1,
    "same_value": 3,
    "shared_word": 1,
    "wave_handoff": 2,
}
BETWEEN_BLOCKS = {
    "spin_lock": 3,
    "last_block": 2,
    "look_back": 2,
    "grid_sync": 1,
    "atomic_scope": 1,
    "swap_loop": 1,
}
BUGS = WITHIN_A_BLOCK | BETWEEN_BLOCKS


@pytest.fixture(autouse=True)
def _build_together(gpu):
    device = gpu._state.device
    device.builder.plan(
        Request(FOLDER / "races.hip", f"{name}<{bug}>", gpu.target.arch, FOLDER, device.flags)
        for name, count in BUGS.items()
        for bug in range(count + 1)
    )


def total(gpu, name, bug, **keywords):
    kernel = gpu.kernel("races.hip", f"{name}<{bug}>", **keywords)
    y = gpu.inout(np.zeros(1, np.int32))
    if name in WITHIN_A_BLOCK:
        kernel.launch(X, y, *[1] * (name == "unused_read"), grid=1, block=256)
    else:
        work = gpu.inout(np.zeros(16, np.int32))
        kernel.launch(X, y, work, grid=4, block=64, cooperative=name == "grid_sync")
    return y.numpy()[0]


@pytest.mark.parametrize("name", BUGS)
def test_right_synchronisation_passes(gpu, name):
    assert total(gpu, name, 0) == X.sum()


@pytest.mark.parametrize(
    ("name", "bug"), [(name, bug + 1) for name, count in BUGS.items() for bug in range(count)]
)
def test_each_omission_is_a_race(gpu, name, bug):
    with pytest.raises(KernelFault) as caught:
        total(gpu, name, bug)
    assert caught.value.kind == "race"
    assert_cites_marks(caught.value, "races.hip", name)


def test_a_race_names_the_array_both_threads_and_their_code(gpu):
    with pytest.raises(KernelFault) as caught:
        total(gpu, "late_writer", 1)
    headline, read, write, reason = (line.split() for line in str(caught.value).splitlines())
    assert " ".join(headline) == "race on LDS `count` + 0, in block (0, 0, 0)"
    assert (read[0], " ".join(read[2:8])) == ("read", "thread (0, 0, 0) for (int")
    assert (write[0], " ".join(write[2:7])) == ("write", "thread (255, 0, 0) if")
    assert " ".join(reason) == "no barrier lies between them"


def test_a_waived_race_runs_once_to_its_end(gpu):
    assert total(gpu, "spin_lock", 1, allow={"race": "a test"}) == X.sum()


def test_a_waiver_for_another_line_does_not_hide_a_race(gpu):
    with pytest.raises(KernelFault, match="race on"):
        total(gpu, "spin_lock", 1, allow={"race@races.hip:1": "a test"})
