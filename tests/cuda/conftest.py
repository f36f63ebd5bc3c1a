import pytest

from pytest_kernels.build.compilers.nvidia.nvcc import Nvcc


@pytest.fixture(autouse=True)
def _needs_nvcc():
    if not Nvcc().is_installed:
        pytest.skip("needs nvcc, which the extra `cuda` brings")
