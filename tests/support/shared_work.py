"""Work that the product does once in a process, shared by the many runs in a test process."""

import gc
import os
import shutil

import pytest

# Tests set these for pytest, and for the double of libamdhip64. No compiler reads them.
_NOT_FOR_COMPILERS = ("PYTEST_", "HIP_DOUBLE_", "HOME", "USERPROFILE", "TMPDIR", "COLUMNS")


def _asking_once(inspect, installed):
    answers = {}

    def ask(toolchain, settings, timeout):
        # A test may change a wrapper script, or the files that its flags name.
        if settings.flags or toolchain.describe() not in installed:
            return inspect(toolchain, settings, timeout)
        variables = (v for v in os.environ.items() if not v[0].startswith(_NOT_FOR_COMPILERS))
        key = toolchain.describe(), settings.arch, frozenset(variables)
        if key not in answers:
            answers[key] = inspect(toolchain, settings, timeout)
        return answers[key]

    return ask


@pytest.fixture(scope="session")
def _shared_work():
    """Ask each installed compiler about itself once, and read each unchanged header once."""
    from pytest_kernels.build.cache import lookup
    from pytest_kernels.build.compilers.amd.hipcc import Hipcc
    from pytest_kernels.build.compilers.nvidia.nvcc import Nvcc

    installed = {shutil.which("hipcc"), shutil.which("nvcc"), os.environ.get("RECENT_HIPCC")}
    digests, version = lookup.Digests(), lookup.build_version()
    # The collected tests last until the end, and each full collection would walk them again.
    gc.freeze()
    # At the default of 700 new objects, collections take a twentieth of a worker's time.
    gc.set_threshold(50_000)
    with pytest.MonkeyPatch.context() as patch:
        for toolchain in (Hipcc, Nvcc):
            patch.setattr(toolchain, "inspect", _asking_once(toolchain.inspect, installed))
        patch.setattr(lookup, "Digests", lambda: digests)
        patch.setattr(lookup, "build_version", lambda: version)
        yield
    gc.unfreeze()
