"""The limits of a grid, and the addresses of many buffers."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault
from pytest_kernels.device.archs import launch_limits
from pytest_kernels.emulator.machine.native import core

GIB = 1 << 30
# What a wrapped 32-bit index adds to an address, for elements of 1 to 16 bytes.
WRAPS = [-32 * GIB, -16 * GIB, -4 * GIB, 4 * GIB, 16 * GIB, 64 * GIB]


def launch(gpu, name, *args, grid=1):
    kernel_of(gpu, "launches.hip", name).launch(*args, grid=grid, block=1)


@pytest.mark.parametrize("axis", "yz")
@on("system gfx90a", "recent gfx1201")
def test_only_gfx12_limits_y_and_z(gpu, axis):
    def last_block(size):
        y = gpu.out(1, "uint32")
        launch(gpu, "last_block", y, grid=(1, size) if axis == "y" else (1, 1, size))
        return y.numpy()

    assert last_block(65536) == 65535
    if gpu.target.arch == "gfx90a":
        assert last_block(65537) == 65536
        return
    with pytest.raises(KernelFault, match=f"65537 in {axis}, and gfx1201 allows 65536") as caught:
        last_block(65537)
    assert caught.value.kind == "bad-launch"


def test_architectures_outside_the_table_have_their_generations_limits():
    assert launch_limits("gfx1152") == launch_limits("gfx90c") == launch_limits("gfx900")
    assert launch_limits("gfx1250") == launch_limits("gfx1200") != launch_limits("gfx900")


def test_addresses_fit_a_descriptor_and_are_never_reused():
    device, extents, held = core.Machine(core.Hardware(8, 65536, 32)), [], []
    for number, size in enumerate(np.random.default_rng(0).integers(0, 9000, 60_000).tolist()):
        size = 40 * GIB if number % 5000 == 4999 else size
        held.append(device.allocate("", 1, size, size))
        extents.append((held[-1].address, held[-1].address + size))
        if number % 3 == 0:
            device.free(held.pop())
    starts, ends = np.array(sorted(extents)).T
    assert (ends[:-1] < starts[1:]).all()
    assert ends[-1] < 1 << 48


@on("system gfx90a")
def test_a_stray_address_names_its_buffer_among_thousands(gpu):
    device = gpu._state.device.backend._machine.device
    small, large = gpu.out(100, "int8"), gpu.out(40 * GIB, "int8")
    launch(gpu, "poke", small, 0)
    others = [device.allocate("", 1, 100, 100) for _ in range(20_000)]
    launch(gpu, "poke", large, 40 * GIB - 1)
    others += [device.allocate("", 1, 2 * GIB, 2 * GIB) for _ in range(200)]
    strays = [(small, 100, at) for at in (-1, 100, 1 << 20, *(wrap + 8 for wrap in WRAPS))]
    strays += [(large, 40 * GIB, at) for at in (*WRAPS[:3], 40 * GIB, 100 * GIB)]
    for buffer, size, at in strays:
        where = f"`y` [-+] {abs(at)},(?s:.*)which has {size} bytes"
        with pytest.raises(KernelFault, match=f"out-of-bounds write of 1 byte at {where}"):
            launch(gpu, "poke", buffer, at)


@on("system gfx90a")
def test_a_stale_pointer_reaches_no_later_buffer(gpu):
    device, table = gpu._state.device.backend._machine.device, gpu.out(1, "uint64")
    launch(gpu, "keep", table, np.zeros(4, np.int8))
    held = [device.allocate("", 1, 4, 4) for _ in range(3000)]
    with pytest.raises(KernelFault, match="outside every buffer"):
        launch(gpu, "keep", table, None)
    assert table.numpy() not in [buffer.address for buffer in held]
