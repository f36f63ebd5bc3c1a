"""Random kernels, whose machine code must agree with their IR. `--kernel-seed` gives other ones."""

import numpy as np
import random_kernels
from expressions import write_source
from portable import INPUTS
from support.variants import builddir_fixture, on, opened_gpu  # noqa: F401

COUNT, GRID = 1, 2


def results(gpu, source, number):
    size = GRID * random_kernels.BLOCK
    kernel, y = gpu.kernel(source, f"k{number}"), gpu.out(size, "uint32")
    kernel.launch(INPUTS[-size:].astype(np.uint32), y, 2, grid=GRID, block=random_kernels.BLOCK)
    return y.numpy().tolist()


@on("system gfx90a", "recent gfx942")
def test_both_levels_give_the_same_bits(request, builddir, variant, pytestconfig):
    seed = f"{variant} {pytestconfig.getoption('kernel_seed') or 0}"
    source = write_source(builddir, random_kernels.source(seed, COUNT))
    toolchain, arch, *flags = variant.split()
    with (
        opened_gpu(request, variant, builddir) as ir,
        opened_gpu(request, " ".join([toolchain, arch, "isa", *flags]), builddir) as isa,
    ):
        for number in range(COUNT):
            expected = results(ir, source, number)
            assert len(set(expected)) > 10
            assert results(isa, source, number) == expected, f"k{number} of {source}"
