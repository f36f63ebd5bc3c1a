"""The typed pointers that compilers wrote before clang 15."""

import numpy as np
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels.device import stored_ir

TYPED = "system gfx90a -nogpulib -Xclang -no-opaque-pointers -mllvm -opaque-pointers=0"


@on(TYPED)
def test_a_kernel_with_typed_pointers_runs(gpu, builddir):
    y, count = gpu.out(64, "fp32"), gpu.inout(np.zeros(1, np.uint32))
    gpu.kernel("typed_pointers.hip", "follows_pointers").launch(y, count, 1, grid=1, block=64)
    assert np.array_equal(y.numpy(), np.arange(64)[::-1] / 2 + 4.5)
    assert count.numpy()[0] == 64
    texts = map(stored_ir.load, builddir.rglob("unit.ll.gz"))
    assert any(b"follows_pointers" in text and b"%struct.Node*" in text for text in texts)
