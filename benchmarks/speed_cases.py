"""The launches that the emulator's speed is stated for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
LONG = 1 << 24


@dataclass(frozen=True)
class Case:
    """A kernel takes `arrays`, of which it writes the last, and then `size` `sizes` times."""

    source: str
    entry: str
    arrays: tuple[np.ndarray, ...]
    size: int
    grid: tuple[int, int]
    block: tuple[int, int]
    expected: np.ndarray
    sizes: int = 1

    def prepare(self, gpu) -> Callable[[], None]:
        """Checks one launch. The buffers are all writable and stay on the device, as pocl's do."""
        buffers = [gpu.inout(array) for array in self.arrays]
        kernel, sizes = gpu.kernel(HERE / self.source, self.entry), [self.size] * self.sizes
        launch = partial(kernel.launch, *buffers, *sizes, grid=self.grid, block=self.block)
        launch()
        np.testing.assert_array_equal(buffers[-1].numpy(), self.expected)
        return launch


def _small_integers(shape, dtype) -> np.ndarray:
    return np.random.default_rng(0).integers(-2, 3, shape).astype(dtype)


def _gemm(entry: str, dtype, n: int, tile: int, block: tuple[int, int], sizes: int) -> Case:
    a, b = _small_integers((2, n, n), dtype)
    product = (a.astype(np.float32) @ b.astype(np.float32)).astype(dtype)
    arrays = a, b, np.zeros_like(a)
    return Case("gemm.hip", entry, arrays, n, (n // tile, n // tile), block, product, sizes)


def tiled(n: int = 256) -> Case:
    return _gemm("gemm<float, 16, 16, 16>", np.float32, n, 16, (16, 16), 3)


def mfma(n: int = 1024) -> Case:
    return _gemm("mfma_gemm", np.float16, n, 128, (256, 1), 2)


def _long(entry: str, x, output, expected, per_block: int = 256) -> Case:
    grid = x.size // per_block, 1
    return Case("long_arrays.hip", entry, (x, output), x.size, grid, (256, 1), expected)


def saxpy() -> Case:
    x, y = _small_integers((2, LONG), np.float32)
    return _long("saxpy", x, y, 2 * x + y)


def block_sums() -> Case:
    x = _small_integers(LONG, np.float32)
    return _long("block_sums", x, np.zeros(LONG // 256, np.float32), x.reshape(-1, 256).sum(1))


def _histogram(entry: str, per_block: int) -> Case:
    x = np.random.default_rng(0).integers(0, 1 << 32, LONG, np.uint32)
    return _long(entry, x, np.zeros(256, np.uint32), np.bincount(x % 256), per_block)


def histogram() -> Case:
    return _histogram("histogram", 4096)


def global_histogram() -> Case:
    return _histogram("global_histogram", 256)
