"""Every wait of the example GEMM in assembly is needed, at exactly its count."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

TEXT = (Path(__file__).parents[2] / "kernels/gemm/asm_gemm.s").read_text()
COUNTS = list(re.finditer(r"(?<=cnt\()\d+", TEXT))


@on("system gfx90a")
def test_a_count_that_is_one_too_high_is_found(gpu, tmp_path):
    assert len(COUNTS) == 8
    a = np.ones((32, 32), "f4")
    for count in COUNTS:
        source = tmp_path / f"weak{count.start()}.s"
        source.write_text(f"{TEXT[: count.start()]}{int(count[0]) + 1}{TEXT[count.end() :]}")
        kernel, c = gpu.kernel(source, "asm_gemm"), gpu.out(a.shape, "fp32")
        with pytest.raises(KernelFault) as caught:
            kernel.launch(a, a, c, 32, 32, 32, grid=1, block=256)
        assert caught.value.kind == "missing-wait"
