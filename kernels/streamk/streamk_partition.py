"""The host's view of partition.h: the grid, and how many workers write each tile."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

from pytest_kernels import cdiv


@dataclass(frozen=True)
class Partition:
    """Divides `tiles` tiles of C, each of `iterations` steps along K, among `workers` blocks."""

    tiles: int
    iterations: int
    workers: int

    @classmethod
    def of(cls, m: int, n: int, k: int, tile: tuple[int, int, int], workers: int) -> Partition:
        return cls(cdiv(m, tile[0]) * cdiv(n, tile[1]), cdiv(k, tile[2]), workers)

    @property
    def streamed(self) -> int:
        """The number of streamed tiles. It is 0 if some worker would get no iteration."""
        left_over = self.tiles % self.workers
        tiles = min(self.tiles, self.workers + left_over) if left_over else 0
        return tiles if tiles * self.iterations >= self.workers else 0

    @property
    def data_parallel(self) -> int:
        return self.tiles - self.streamed

    @cached_property
    def starts(self) -> list[int]:
        """Worker w takes the streamed iterations from `starts[w]` up to `starts[w + 1]`."""
        share, extras = divmod(self.streamed * self.iterations, self.workers)
        return [worker * share + min(worker, extras) for worker in range(self.workers + 1)]

    def writers(self, tile: int) -> int:
        """Count the workers that write `tile`. Even a share longer than a tile may split one."""
        if tile < self.data_parallel:
            return 1
        first = (tile - self.data_parallel) * self.iterations
        last = first + self.iterations - 1
        return bisect_right(self.starts, last) - bisect_right(self.starts, first) + 1

    def grid(self, persistent: bool) -> int:
        if persistent:
            return self.workers
        return self.data_parallel + (self.workers if self.streamed else 0)
