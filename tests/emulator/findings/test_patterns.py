"""Bugs that a kind schedule hides, and right kernels that look wrong."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.marked_lines import assert_cites_marks
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

# kernel: kind, words of the message
BUGS = {
    "iterates": ("race", "`scratch`"),
    "waits_for_too_few": ("race", "`scratch` + 0"),
    "unfenced_aggregate": ("race", "`scratch`"),
    "overruns_consumer": ("race", "LDS `slot`"),
    "resets_tickets": ("race", "`work` + 0"),
    "lock_order": ("hang", "no wave can change"),
    "clears_late": ("race", "LDS `found`"),
    "volatile_exchange": ("race", "no barrier lies between them"),
    "volatile_mailbox": ("race", "no fence that reaches the second"),
    "overhanging_sum": ("race", "LDS `sums`"),
    "swaps_unset_word": ("uninitialized", "`scratch` + 0, which nothing had written"),
    "expects_unset_word": ("uninitialized", "decides a compare-and-swap"),
    "past_table": ("out-of-bounds", "`table` + 20"),
}


def run(gpu, name, bug):
    """A right launch gives 3."""
    x, work = np.ones(128, np.int32), gpu.inout(np.zeros(16, np.int32))
    y, scratch = gpu.out(4, "int32"), gpu.out(16, "int32")
    kernel_of(gpu, "patterns.hip", name).launch(x, y, work, scratch, bug, grid=4, block=128)
    return y[:1].numpy()[0]


@pytest.mark.parametrize("name", BUGS)
@on(*BOTH)
def test_only_the_wrong_launch_has_a_finding(gpu, name):
    assert run(gpu, name, 0) == 3
    with pytest.raises(KernelFault) as caught:
        run(gpu, name, 1)
    kind, words = BUGS[name]
    assert caught.value.kind == kind
    assert words in str(caught.value)
    assert_cites_marks(caught.value, "patterns.hip", name)


@on(*BOTH)
def test_a_livelock_under_strict_turns_is_no_finding(gpu):
    assert run(gpu, "tries_two_locks", 0) == 3


@on(*BOTH)
def test_a_write_past_a_small_array_is_found(gpu):
    assert run(gpu, "past_small_array", 0) == 3
    with pytest.raises(KernelFault, match=r"past the end of (a )?local|subscript 4 in `parts`"):
        run(gpu, "past_small_array", 1)


@on("system gfx90a -O0")
def test_barriers_diverge_where_they_are_not_inlined(gpu):
    assert run(gpu, "two_barriers", 0) == 3
    with pytest.raises(KernelFault, match="different barriers") as caught:
        run(gpu, "two_barriers", 1)
    assert_cites_marks(caught.value, "patterns.hip", "two_barriers")


@on("recent gfx1200")
def test_a_wait_with_no_signal_hangs(gpu):
    assert run(gpu, "waits_without_signal", 0) == 3
    with pytest.raises(KernelFault, match="has not signalled") as caught:
        run(gpu, "waits_without_signal", 1)
    assert caught.value.kind == "hang"
    assert_cites_marks(caught.value, "patterns.hip", "waits_without_signal")


@on("recent gfx1200")
def test_a_split_barrier_orders_only_what_precedes_its_signal(gpu):
    assert run(gpu, "split_barrier", 0) == 3
    with pytest.raises(KernelFault, match="race on LDS `cells`") as caught:
        run(gpu, "split_barrier", 1)
    assert_cites_marks(caught.value, "patterns.hip", "split_barrier")


@on(*BOTH)
def test_a_broadcast_needs_only_its_source_lane_set(gpu):
    assert run(gpu, "broadcasts", 0) == 3


@on("system gfx90a")
def test_buffers_keep_their_names_when_addresses_are_reused(gpu):
    kernel, y = kernel_of(gpu, "patterns.hip", "past_table"), gpu.out(1, "int32")
    for _ in range(300):
        kernel.launch(np.ones(1, np.int32), y, None, None, 0, grid=1, block=1)
    late = gpu.out(1, "int32")
    with pytest.raises(KernelFault, match=r"`y\S*` \+ 4"):
        kernel.launch(np.ones(1, np.int32), late, None, None, 0, grid=2, block=1)
    with pytest.raises(KernelFault, match=r"`x` \+ 0"):
        kernel.launch(np.ones(0, np.int32), y, None, None, 0, grid=1, block=1)
