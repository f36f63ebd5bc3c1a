"""Runs C++ expressions over arrays of 32-bit words. Those of one table and arch are one kernel."""

import numpy as np
import pytest
from expressions import write_source

VARIANTS = {
    "gfx90a": "system gfx90a",
    "gfx1030": "system gfx1030",
    "gfx942": "recent gfx942",
    "gfx950": "recent gfx950",
    "gfx1201": "recent gfx1201",
}
ALL_LANES = 2**64 - 1
_SOURCE = """#include "wordwise.h"
__global__ void evaluate(int row, const u32* x, u32* out, int words, u64 lanes) {{
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const u32 a = x[3 * i], b = x[3 * i + 1], c = x[3 * i + 2];
  if (lanes >> threadIdx.x & 1) switch (row) {{
{}
  }}
}}
"""


class Table:
    def __init__(self):
        self._codes = {variant: [] for variant in VARIANTS.values()}

    def rows(self, archs, rows):
        """Parametrizes a test by `code`, an expression in a, b and c, and its `rule`."""
        cases = []
        for arch in archs.split():
            codes = [code.replace("@", "__builtin_amdgcn_") for code in rows]
            self._codes[VARIANTS[arch]] += codes
            cases += [
                pytest.param(VARIANTS[arch], code, rule, id=f"{arch}-{name.replace(' ', '')}")
                for code, (name, rule) in zip(codes, rows.items(), strict=True)
            ]
        return pytest.mark.parametrize(("variant", "code", "rule"), cases)

    def fixture(self):
        @pytest.fixture(name="run")
        def run_fixture(gpu, builddir, variant, code):
            codes = self._codes[variant]
            cases = (f"case {n}: put(out + words * i, {c}); break;" for n, c in enumerate(codes))
            source = write_source(builddir, _SOURCE.format("\n".join(cases)))
            kernel, size = gpu.kernel(source, "evaluate"), gpu.target.wave_size

            def run(a, b=0, c=0, words=1, lanes=ALL_LANES):
                """One wave a block. Lanes outside `lanes` do not run, and give 0."""
                x = np.stack(np.broadcast_arrays(a, b, c), axis=1).astype(np.uint32)
                y = gpu.inout(np.zeros(len(x) * words, np.uint32))
                kernel.launch(
                    codes.index(code), x, y, words, lanes, grid=len(x) // size, block=size
                )
                return y.numpy()

            return run

        return run_fixture


def words(values):
    """The bits of an array, as 32-bit words."""
    return np.ascontiguousarray(values).reshape(-1).view(np.uint32)


def random_words(count=256):
    """Three columns that start with edge values."""
    rng = np.random.default_rng(0)
    edges = [0, 1, 2**31, 2**31 - 1, 2**32 - 1, 0x80008000, 0x7FFF7FFF, 0x80808080, 0x77777777]
    columns = rng.integers(2**32, size=(3, count))
    columns[:, : count // 2] = rng.choice(edges, (3, count // 2))
    return columns.astype(np.uint32)
