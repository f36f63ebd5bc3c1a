"""The arithmetic of guard bands, padding and views, over plain bytes."""

from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernels.backends.gpu import guarded_buffer
from pytest_kernels.backends.protocol import Layout


class Bytes:
    """Stands for a child whose GPU holds one region."""

    def __init__(self, region):
        region.address = -region.start
        self.data = np.zeros(region.extent, np.uint8)
        region.upload(self)

    def upload(self, address, data, pooled=False):
        self.data[address : address + len(data)] = data

    def fetch(self, address, size):
        return bytearray(self.data[address : address + size])

    def download(self, address, size, receive, pooled=False):
        receive(memoryview(self.fetch(address, size)))


# With the limits below, a buffer with this padding is sparse.
SPARSE_PAD = 40
small_limits = mock.patch.multiple(guarded_buffer, _LEAST_GUARD=8, _MOST_PADDING_BYTES=0)

layouts = st.builds(
    Layout,
    name=st.just("x"),
    shape=st.lists(st.integers(1, 9), min_size=1, max_size=3).map(tuple),
    dtype=st.sampled_from(["i1", "f2", "i4", "f8"]).map(np.dtype),
    pad=st.sampled_from([0, 1, 5, SPARSE_PAD]),
    read_only=st.booleans(),
)
# Small pieces cut through rows and elements, as those of a large buffer do.
pieces = st.sampled_from([101, 1 << 24])


def counting(layout):
    return (np.arange(np.prod(layout.shape)) % 100).astype(layout.dtype).reshape(layout.shape)


@small_limits
@given(layouts, pieces, st.data())
def test_each_changed_byte_is_judged_by_its_place(layout, piece, data):
    *outer, columns = layout.shape
    count = int(np.prod(outer)) * (columns + layout.pad)
    element = data.draw(st.integers(-3, count + 2))
    byte = data.draw(st.integers(0, layout.dtype.itemsize - 1))
    expected = ["input-modified"] * layout.read_only
    if not 0 <= element < count or element % (columns + layout.pad) >= columns:
        expected = ["out-of-bounds"]
    # Only a band at each end of a sparse buffer's padding is watched.
    band, column = 8 // layout.dtype.itemsize + 1, element % (columns + layout.pad)
    if (
        0 <= element < count
        and layout.pad > 2 * band
        and band <= column - columns < layout.pad - band
    ):
        expected = []
    with mock.patch.object(guarded_buffer, "STAGING_BYTES", piece):
        region = guarded_buffer.GuardedBuffer(layout, counting(layout), salt=1)
        child = Bytes(region)
        child.data[region.address + element * layout.dtype.itemsize + byte] ^= 1
        for kinds in (expected, []):
            region.watch(child)
            found = region.findings(child, "k")
            assert [fault.kind for fault in found] == kinds
            if found and element >= 0:
                place = f"x + {element}" if element >= count else f"{column}]"
                assert str(found[0]).endswith(place)


@small_limits
@given(layouts, pieces, st.booleans(), st.data())
def test_a_view_reads_as_in_numpy(layout, piece, watched, data):
    index = (*(data.draw(st.integers(0, n - 1) | st.slices(n)) for n in layout.shape), ...)
    with mock.patch.object(guarded_buffer, "STAGING_BYTES", piece):
        region = guarded_buffer.GuardedBuffer(layout, counting(layout), salt=1)
        child = Bytes(region)
        if watched:
            region.watch(child)
        np.testing.assert_array_equal(
            region.read(child, index), counting(layout)[index], strict=True
        )
