"""Buffer instructions: the descriptor's range hides an access, and the real buffer's does not."""

import itertools

import numpy as np
import pytest
from support.batched import kernel_of
from support.marked_lines import assert_cites_marks
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault, NotEmulated

CDNA, CDNA4, RDNA = "system gfx90a", "recent gfx950", "system gfx1030"
RNG = np.random.default_rng(0)
BYTES = RNG.integers(1, 256, 1024, dtype=np.uint8)
WORDS = BYTES.view(np.int32)
# Sixteen bytes apart, so that stores do not overlap; then some that wrap, or are huge.
OFFSETS = np.array([*range(0, 960, 16), -4, -16, 2**31 - 4, -(2**31)], np.int32)


def launch(gpu, name, *args, block=64):
    kernel_of(gpu, "buffers.hip", name).launch(*args, grid=1, block=block)


def describe(gpu, records, stride=0, skip=0, check=3, flags=0):
    usual = 0x20000 if gpu.target.wave_size == 64 else 0x1014000 | check << 28
    return records, stride, usual ^ flags, skip


def parts_in_range(size, records, skip, offsets):
    """Lane, byte within the access, byte within the buffer, and length of each dword that fits."""
    length = min(size, 4)
    for (lane, offset), at in itertools.product(enumerate(offsets.tolist()), range(0, size, 4)):
        start = offset % 2**32 + skip + at
        if start + length <= records:
            yield lane, at, start, length


RANGES = [(1024, 0, 0), (0, 0, 0), (520, 0, 0), (518, 0, 0), (513, 0, 0), (520, 36, 0), (99, 0, 2)]


@pytest.mark.parametrize("size", [1, 2, 4, 16])
@on(CDNA, CDNA4, RDNA)
def test_each_dword_out_of_range_reads_zero(gpu, size):
    for records, skip, shift in RANGES:
        y, expected = gpu.out((64, 16), "uint8"), np.zeros((64, 16), np.uint8)
        launch(gpu, "loads", size, BYTES, describe(gpu, records, skip=skip), OFFSETS + shift, y)
        for lane, at, start, length in parts_in_range(size, records, skip, OFFSETS + shift):
            expected[lane, at : at + length] = BYTES[start : start + length]
        assert np.array_equal(y.numpy(), expected), (records, skip, shift)


@pytest.mark.parametrize("size", [2, 4, 16])
@on(CDNA, CDNA4, RDNA)
def test_each_dword_out_of_range_is_not_written(gpu, size):
    new = ~BYTES.reshape(64, 16)
    for records, skip, shift in RANGES:
        x, expected = gpu.inout(BYTES), BYTES.copy()
        launch(gpu, "stores", size, x, describe(gpu, records, skip=skip), OFFSETS + shift, new)
        for lane, at, start, length in parts_in_range(size, records, skip, OFFSETS + shift):
            expected[start : start + length] = new[lane, at : at + length]
        assert np.array_equal(x.numpy(), expected), (records, skip, shift)


@pytest.mark.parametrize("verb", ["load", "store"])
@on(CDNA, RDNA)
def test_a_range_past_the_real_buffer_is_out_of_bounds(gpu, verb):
    x, y = gpu.inout(BYTES[:520]), gpu.inout(BYTES)
    launch(gpu, f"{verb}s", 16, x, describe(gpu, 520), OFFSETS, y)
    with pytest.raises(KernelFault, match=r"4 bytes at `x` \+ 520") as caught:
        launch(gpu, f"{verb}s", 16, x, describe(gpu, 524), OFFSETS, y)
    assert caught.value.kind == "out-of-bounds"
    assert_cites_marks(caught.value, "buffers.hip", verb)


@on(CDNA)
def test_only_a_store_in_range_modifies_an_input(gpu):
    launch(gpu, "stores", 4, BYTES, describe(gpu, 0), OFFSETS, BYTES)
    with pytest.raises(KernelFault) as caught:
        launch(gpu, "stores", 4, BYTES, describe(gpu, 4), OFFSETS, BYTES)
    assert caught.value.kind == "input-modified"


def check_records(gpu, lanes, offset, **descriptor):
    x, y = gpu.inout(WORDS), gpu.out(64, "int32")
    launch(gpu, "records", x, describe(gpu, stride=12, skip=8, **descriptor), offset, y)
    reached, after = np.arange(lanes) * 3 + 2 + offset // 4, WORDS.copy()
    after[reached] += 1000
    assert y.numpy().tolist() == [*WORDS[reached], *[0] * (64 - lanes)]
    assert np.array_equal(x.numpy(), after)


@on(CDNA, CDNA4)
def test_a_structured_access_is_checked_by_its_index(gpu):
    check_records(gpu, 40, offset=8, records=40)


@pytest.mark.parametrize(
    ("check", "records", "offset", "lanes"),
    [(0, 40, 8, 40), (0, 40, 12, 0), (1, 40, 12, 40), (2, 1, 12, 64), (2, 0, 0, 0)],
)
@on(RDNA)
def test_the_descriptor_selects_the_check(gpu, check, records, offset, lanes):
    check_records(gpu, lanes, offset, records=records, check=check)


def unsigned(operation):
    return lambda old, x: operation(old.view(np.uint32), x.view(np.uint32)).view(np.int32)


# In the kernel's order.
ATOMICS = [
    lambda old, x: x,
    np.add,
    np.subtract,
    np.minimum,
    np.maximum,
    unsigned(np.minimum),
    unsigned(np.maximum),
    unsigned(lambda old, x: np.where(old >= x, 0, old + 1)),
    unsigned(lambda old, x: np.where((old == 0) | (old > x), x, old - 1)),
    lambda old, x: np.where(old == 1, x, old),
]


@on(CDNA, CDNA4, RDNA)
def test_atomics(gpu):
    before, operand = np.random.default_rng(1).integers(-2, 3, (2, 64), dtype=np.int32)
    is_in_range = np.arange(64) < 50
    for which, operation in enumerate(ATOMICS):
        x, old = gpu.inout(before), gpu.out(64, "int32")
        launch(gpu, "atomics", which, x, describe(gpu, 203), operand, old)
        assert np.array_equal(old.numpy(), before * is_in_range), which
        assert np.array_equal(x.numpy(), np.where(is_in_range, operation(before, operand), before))


@on(CDNA, CDNA4)
def test_float_atomics_of_several_waves_do_not_race(gpu):
    x, halves = gpu.inout(np.ones(4, np.float32)), gpu.inout(np.zeros(8, np.float16))
    launch(gpu, "float_sums", x, halves, describe(gpu, 12), block=128)
    assert x.numpy().tolist() == [17, 17, 17, 1]
    assert halves.numpy().tolist() == [32, -64] * 3 + [0, 0]


@on(CDNA, RDNA)
def test_a_race_through_a_descriptor_is_seen(gpu):
    x, y = gpu.out(128, "int32"), gpu.out(128, "int32")
    launch(gpu, "exchange", x, describe(gpu, 512), True, y, block=128)
    assert np.array_equal(y.numpy(), np.arange(128) ^ 64)
    launch(gpu, "exchange", x, describe(gpu, 0), False, y, block=128)
    with pytest.raises(KernelFault, match="race on") as caught:
        launch(gpu, "exchange", gpu.inout(WORDS), describe(gpu, 512), False, y, block=128)
    assert_cites_marks(caught.value, "buffers.hip", "exchange")


@on(CDNA, CDNA4)
def test_a_load_to_lds_writes_zeros_out_of_range_and_needs_a_barrier(gpu):
    y = gpu.out(128, "int32")
    launch(gpu, "through_lds", WORDS, describe(gpu, 400, skip=4), True, y, block=128)
    assert np.array_equal(y.numpy()[np.arange(128) ^ 64], [*WORDS[3:100], *[0] * 31])
    with pytest.raises(KernelFault, match="race on LDS `tile`") as caught:
        launch(gpu, "through_lds", WORDS, describe(gpu, 400), False, y, block=128)
    assert_cites_marks(caught.value, "buffers.hip", "lds")


@on(CDNA4)
def test_a_global_load_to_lds_takes_sixteen_bytes_a_lane(gpu):
    y = gpu.out((64, 4), "int32")
    launch(gpu, "global_to_lds", BYTES, y)
    assert np.array_equal(y.numpy(), WORDS.reshape(64, 4)[::-1])


@on(CDNA4)
def test_an_opaque_descriptor(gpu):
    x, y, after = gpu.inout(WORDS), gpu.out(256, "int32"), WORDS.copy()
    launch(gpu, "opaque", x, describe(gpu, 520), y)
    after[:130:4] = -1
    assert y.numpy().tolist() == [*WORDS[:130], *[0] * 126]
    assert np.array_equal(x.numpy(), after)


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        (dict(stride=0x8000 - 0x10000), "SWIZZLE_ENABLE"),
        (dict(flags=1 << 23), "ADD_TID_ENABLE"),
        (dict(flags=0x20000), "data format is 0"),
    ],
)
@on(CDNA)
def test_other_descriptors_are_not_emulated(gpu, fields, name):
    with pytest.raises(NotEmulated, match=name) as caught:
        launch(gpu, "loads", 16, BYTES, describe(gpu, 64, **fields), OFFSETS, gpu.inout(BYTES))
    assert_cites_marks(caught.value, "buffers.hip", "load")


@on(CDNA)
def test_a_long_test_still_reaches_its_buffers(gpu):
    y = gpu.out(64 * 4, "int32")
    for n in range(300):
        launch(gpu, "loads", 4, WORDS + n, describe(gpu, 1024), OFFSETS, y)
    assert y.numpy()[4] == WORDS[4] + 299
    for held in [gpu.inout(WORDS) for _ in range(1100)]:
        launch(gpu, "global_to_lds", held, y)  # empty here; it only brings the buffer in
    launch(gpu, "loads", 4, WORDS, describe(gpu, 1024), OFFSETS, y)
    assert y.numpy()[4] == WORDS[4]


@on(CDNA, CDNA4)
def test_assembly_under_a_mask_of_its_own(gpu):
    y, keeps = gpu.inout(np.full(64, 7, np.int32)), WORDS[:64] & 1
    launch(gpu, "masked_copy", WORDS, describe(gpu, 240), keeps, y)
    loaded = np.where(keeps, [*WORDS[2:60], *[0] * 6], -1)
    assert y.numpy().tolist() == [*loaded[:60], 7, 7, 7, 7]


@on(CDNA, CDNA4)
def test_assembly_that_loads_to_lds(gpu):
    y = gpu.out(128, "int32")
    launch(gpu, "assembly_through_lds", WORDS, describe(gpu, 512), True, y, block=128)
    assert np.array_equal(y.numpy(), WORDS[np.arange(128) ^ 64])
    with pytest.raises(KernelFault, match="race on LDS `tile`"):
        launch(gpu, "assembly_through_lds", WORDS, describe(gpu, 512), False, y, block=128)


@on(CDNA, CDNA4, RDNA)
def test_assembly_accesses_are_checked(gpu):
    size = gpu.target.wave_size
    y = gpu.out((size, 4), "int32")
    launch(gpu, "assembly_copy", BYTES, y, block=size)
    assert np.array_equal(y.numpy(), WORDS.reshape(64, 4)[:size][::-1])
    with pytest.raises(KernelFault) as caught:
        launch(gpu, "assembly_copy", BYTES[: 16 * size - 1], y, block=size)
    assert caught.value.kind == "out-of-bounds"


@on(CDNA)
def test_a_plain_lds_address_is_not_guessed_among_several_arrays(gpu):
    with pytest.raises(NotEmulated, match="exactly one LDS array"):
        launch(gpu, "two_arrays", gpu.out(64, "int32"))
