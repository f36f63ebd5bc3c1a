"""Undefined behaviour that hardware does not detect, beside right kernels that look like it."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.batched import kernel_of
from support.marked_lines import assert_cites_marks
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

SOURCE = Path(__file__).with_name("undefined_behaviour.hip")
X = np.arange(64, dtype=np.int32)
VARIANTS = (*BOTH, "system gfx90a -O0")

# kernel: kind, words of the message
BUGS = {
    "leaves_row": ("out-of-bounds", "subscript 8 in `tile`"),
    "before_row": ("out-of-bounds", "subscript -1 in `tile`"),
    "leaves_row_by_data": ("out-of-bounds", "`int[8]`"),
    "leaves_member": ("out-of-bounds", "subscript 32 in `"),
    "leaves_last_member": ("out-of-bounds", "subscript 4 in `second`"),
    "leaves_local_row": ("out-of-bounds", "subscript 2 in `sums`"),
    "binds_past_row": ("out-of-bounds", "subscript 2 in `tile`"),
    "counts_past_row": ("out-of-bounds", "subscript 8 in `counts`"),
    "leaves_row_in_call": ("out-of-bounds", "subscript 8"),
    "constant_index": ("out-of-bounds", "`values`"),
    "constant_lds_index": ("out-of-bounds", "subscript 8 in `tile`"),
    "constant_row": ("out-of-bounds", "subscript 4 in `cube`"),
    "unrolled_too_far": ("out-of-bounds", "`values`"),
    "refers_past_row": ("out-of-bounds", "subscript 2 in `tile`"),
    "binds_constant_index": ("out-of-bounds", "`values`"),
    "copies_constant_index": ("out-of-bounds", "subscript 32 in `pairs`"),
    "counts_at_constant_index": ("out-of-bounds", "subscript 8 in `counts`"),
    "chooses_past_row": ("out-of-bounds", "subscript 8"),
    "leaves_std_array": ("out-of-bounds", "subscript 2"),
    "points_past_local": ("out-of-bounds", "out-of-bounds"),
    "missing_return": ("trap", "without returning a value"),
    "unreachable": ("trap", "marked as unreachable"),
    "infinite_integer": ("uninitialized", "conversion of infinity"),
    "infinite_argument": ("uninitialized", "integer that cannot hold it"),
    "constant_divisor": ("uninitialized", "a division by zero"),
    "unset_scalar": ("uninitialized", "local `value`"),
    "unset_through_reference": ("uninitialized", "local `value`"),
    "unset_accumulators": ("uninitialized", "local `sums`"),
    "unset_member": ("uninitialized", "local `item`"),
    "unset_flag": ("uninitialized", "local `skips`"),
    "unset_pointer": ("uninitialized", "local `from`"),
    "unset_in_later_iteration": ("uninitialized", "local `value`"),
    "never_writes_lds": ("uninitialized", "LDS `offsets`"),
    "shifts_by_long": ("uninitialized", "outside 0 to 31"),
    "shifts_vector": ("uninitialized", "outside 0 to 31"),
    "wide_shift": ("uninitialized", "outside 0 to 31"),
    "negative_shift": ("uninitialized", "outside 0 to 63"),
    "constant_shift": ("uninitialized", "outside 0 to 31"),
    "shuffles_from_exited": ("uninitialized", "inactive or has exited"),
    "shuffles_from_inactive": ("uninitialized", "inactive or has exited"),
    "branches_on_shuffle": ("uninitialized", "inactive or has exited"),
}
COPIES = re.findall(r"__global__ void (\w+)", SOURCE.read_text().partition("// Other kernels")[0])


def copy(gpu, name, bug, **keywords):
    y = gpu.out(64, "int32")
    kernel_of(gpu, SOURCE.name, name)
    gpu.kernel(SOURCE, name, **keywords).launch(X, y, bug, grid=1, block=64, shared=256)
    return y.numpy()


@pytest.mark.parametrize("name", COPIES)
@on(*VARIANTS)
def test_the_right_launch_passes_every_check(gpu, name):
    assert np.array_equal(copy(gpu, name, 0), X)
    assert not gpu._state.notes


@pytest.mark.parametrize("name", BUGS)
@on(*VARIANTS)
def test_the_wrong_launch_has_a_finding(gpu, name):
    with pytest.raises(KernelFault) as caught:
        copy(gpu, name, 1)
    kind, words = BUGS[name]
    assert caught.value.kind == kind
    assert words in str(caught.value)
    assert_cites_marks(caught.value, SOURCE.name, name)


@pytest.mark.parametrize("move", range(5))
@on("recent gfx1030")
def test_a_shuffle_is_checked_whichever_move_it_became(gpu, move):
    kernel = gpu.kernel("replaced_shuffles.hip", f"reads_lane_1<{move}>")

    def run(leaves):
        x, y = np.array([0, 7, *[1] * 62], np.int32), gpu.out(1, "int32")
        kernel.launch(x, y, leaves, grid=1, block=32)
        return y.numpy()[0]

    assert run(3) == 7
    with pytest.raises(KernelFault, match="inactive or has exited"):
        run(1)


@on(*BOTH)
def test_a_checked_launch_has_its_effects_once(gpu, capsys):
    y = gpu.inout(X)
    kernel_of(gpu, SOURCE.name, "has_effects").launch(X, y, 0, grid=1, block=64)
    assert np.array_equal(y.numpy(), 2 * X)
    assert capsys.readouterr().out == "once\n"


@on(*BOTH)
def test_an_unset_value_is_followed_into_a_later_launch(gpu):
    between, y = gpu.out(64, "int32"), gpu.out(64, "int32")
    kernel_of(gpu, SOURCE.name, "unset_scalar").launch(X, between, 1, grid=1, block=64)
    with pytest.raises(KernelFault, match=r"(?s)decides a branch.*launch 1 .*launch 2 .*`value`"):
        kernel_of(gpu, SOURCE.name, "follows").launch(between, y, 0, grid=1, block=64)


@pytest.mark.parametrize("name", ["leaves_member", "wide_shift", "shuffles_from_exited"])
@on("system gfx90a")
def test_a_waiver_gives_what_the_hardware_does(gpu, name):
    assert np.array_equal(copy(gpu, name, 1, allow={BUGS[name][0]: "a test"}), X)


@on("system gfx90a")
def test_a_check_covers_the_last_block(gpu):
    kernel, y = kernel_of(gpu, SOURCE.name, "leaves_row_in_last_block"), gpu.out(1, "int32")
    kernel.launch(X, y, 0, grid=(2, 8), block=1)
    with pytest.raises(KernelFault, match=r"subscript 8 in `tile`, in block \(0, 8, 0\)"):
        kernel.launch(X, y, 0, grid=(2, 9), block=1)
