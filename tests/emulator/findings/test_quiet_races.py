"""A race is found even if it leaves every value right, whichever wave happens to run first."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.marked_lines import assert_cites_marks
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

LOST, UNFENCED = "an update can be lost", "no fence that reaches the second"
# kernel: how many bugs it has, words of the message
RACES = {
    "stores_what_is_there": (1, "no barrier lies between them"),
    "adds_zero_by_chance": (1, "`work` + 0"),
    "lanes_count": (1, LOST),
    "lanes_count_through_alias": (1, LOST),
    "lanes_count_through_call": (1, LOST),
    "waves_count_across_barrier": (1, LOST),
    "volatile_partials": (2, UNFENCED),
    "only_branches_on_data": (2, UNFENCED),
    "plain_data_volatile_reader": (2, "`scratch`"),
    "atomic_sum": (2, UNFENCED),
    "atomic_sum_taken": (2, UNFENCED),
    "ticket_by_increment": (2, "`scratch`"),
    "ticket_by_decrement": (2, "`scratch`"),
    "volatile_lock": (2, "`work` + 4"),
    "overwrites_under_lock": (2, "has no fence after its wait"),
    "ring": (2, UNFENCED),
    "volatile_maximum": (1, "`work` + 0"),
    "branches_on_volatile_lds": (1, "`volatile` orders nothing"),
    "completes_stores_by_waiting": (1, UNFENCED),
    "counts_through_table": (1, LOST),
    "stores_back_atomically": (1, LOST),
    "exchanges_back": (1, LOST),
    "swaps_once": (1, "`work` + 0"),
    "wave_scope": (1, "only wave scope"),
    "walks_list": (2, UNFENCED),
    "reads_lds_count": (1, "`volatile` orders nothing"),
    "tests_flag_once": (2, UNFENCED),
    "reader_comes_first": (2, UNFENCED),
    "reader_has_no_fence": (2, "has no fence after its wait"),
    "lanes_skip_barrier": (1, "LDS `cells`"),
}
ONLY_RIGHT = """all_refill_a_scalar polls_packed_word polls_through_lds_and_call polls_every_flag
sequence_lock finds_roots takes_turns spins_in_loop
looks_once marks_visited lanes_return_early never_steps waits_and_counts skips_iteration
repeats_inner_loop reuses_reduction_cells""".split()


def run(gpu, name, bug):
    x, work = np.ones(128, np.int32), gpu.inout(np.zeros(16, np.int32))
    y, scratch = gpu.out(4, "int32"), gpu.out(16, "int32")
    kernel_of(gpu, "quiet_races.hip", name).launch(x, y, work, scratch, bug, grid=4, block=128)
    return y[:1].numpy()[0]


@pytest.mark.parametrize("name", [*RACES, *ONLY_RIGHT])
@on(*BOTH)
def test_the_right_kernel_passes(gpu, name):
    assert run(gpu, name, 0) == 3


@pytest.mark.parametrize(
    ("name", "bug"), [(name, bug + 1) for name, (bugs, _) in RACES.items() for bug in range(bugs)]
)
@on(*BOTH)
def test_the_race_is_found(gpu, name, bug):
    with pytest.raises(KernelFault) as caught:
        run(gpu, name, bug)
    assert caught.value.kind == "race"
    assert RACES[name][1] in str(caught.value)
    assert_cites_marks(caught.value, "quiet_races.hip", name)


@pytest.mark.parametrize(
    "name", ["lanes_count", "volatile_partials", "ring", "volatile_lock", "overwrites_under_lock"]
)
@on("system gfx90a -O0")
def test_the_verdict_is_the_same_unoptimised(gpu, name):
    assert run(gpu, name, 0) == 3
    with pytest.raises(KernelFault, match="race on"):
        run(gpu, name, 1)


@on(*BOTH)
def test_a_loop_that_never_steps_hangs_though_memory_changes(gpu):
    with pytest.raises(KernelFault, match="have repeated") as caught:
        run(gpu, "never_steps", 1)
    assert caught.value.kind == "hang"


@on(*BOTH)
def test_a_deadlock_is_a_hang_though_it_counts_its_tries_in_memory(gpu):
    with pytest.raises(KernelFault, match="no wave can change"):
        run(gpu, "waits_and_counts", 1)


@pytest.mark.parametrize("bug", [1, 2], ids=["rolled", "unrolled"])
@on(*BOTH)
def test_waves_must_reach_a_barrier_in_the_same_iteration(gpu, bug):
    with pytest.raises(KernelFault) as caught:
        run(gpu, "skips_iteration", bug)
    assert caught.value.kind == "barrier-divergence"


@on(*BOTH)
def test_a_reader_that_starts_long_before_its_writer(gpu):
    def launch(bug):
        x, work = np.ones(1, np.int32), gpu.inout(np.zeros(1, np.int32))
        buffers = gpu.out(100, "int32"), work, gpu.out(1, "int32")
        kernel = kernel_of(gpu, "quiet_races.hip", "reader_comes_first")
        kernel.launch(x, *buffers, bug, grid=100, block=1)

    launch(0)
    with pytest.raises(KernelFault, match=UNFENCED):
        launch(1)
