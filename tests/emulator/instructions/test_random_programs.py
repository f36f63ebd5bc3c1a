"""Random programs, against the same source run on the host. `--kernel-seed` gives other ones."""

import random_programs
from expressions import write_source
from portable import check_program
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401

COUNT = 12


@on(*BOTH)
def test_random_programs(gpu, builddir, variant, pytestconfig):
    seed = f"{variant} {pytestconfig.getoption('kernel_seed') or 0}"
    source = write_source(builddir, random_programs.source(seed, COUNT))
    for which in range(COUNT):
        check_program(gpu, builddir, source, which)
