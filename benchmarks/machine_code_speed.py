"""Compares the CPU time of kernels, emulated as machine code and as IR.

An argument names a build directory to keep.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from example_launches import X, best_seconds, gemm, gpu_of, row_sums, silu
from measure import show

HERE = Path(__file__).parent.absolute()


def tiled_gemm(gpu):
    kernel, n = gpu.kernel(HERE / "gemm.hip", "gemm<float, 16, 16, 16>"), 256
    a, c = X[: n * n].reshape(n, n), gpu.out((n, n), "float32")
    launch = partial(kernel.launch, a, a, c, n, n, n, grid=(n // 16, n // 16), block=(16, 16))
    return launch, c, a @ a


def mfma_gemm(gpu):
    kernel, n = gpu.kernel(HERE / "gemm.hip", "mfma_gemm"), 512
    a, c = X[: n * n].reshape(n, n), gpu.out((n, n), "float16")
    half = a.astype(np.float16)
    launch = partial(kernel.launch, half, half, c, n, n, grid=(n // 128, n // 128), block=256)
    return launch, c, a @ a


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(sys.argv[1] if sys.argv[1:] else temporary).absolute()
        for case in (tiled_gemm, gemm, mfma_gemm, silu, row_sums):
            best = best_seconds(case, {at: gpu_of("gfx90a", folder, at) for at in ("ir", "isa")})
            show(f"{case.__name__} as machine code", best["isa"], "s")
            show("  against its IR", best["isa"] / best["ir"], "x", at_most=3)


if __name__ == "__main__":
    main()
