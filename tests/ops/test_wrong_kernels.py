"""Wrong copies of the kernels in kernels/ fail their own specs, and say why."""

import shutil
import sys
from pathlib import Path

import pytest

KERNELS = Path(__file__).parents[2] / "kernels"
ADVICE = "*would pass with tolerance=Tolerance(*)"

# name: folder, the axes to run, the right text, the wrong text, lines of the failure
MUTANTS = {
    "relu drops NaN": (
        "relu",
        "block=64",
        "Number(value) < 0 ? T(0.f) : value",
        "T(fmaxf(Number(value), 0.f))",
        ["*mismatch in `y`: * of 71 elements*", "*worst  y[[]*] = 0.0, expected nan"],
    ),
    "relu reads past the end": (
        "relu",
        "block=64",
        "i < n;",
        "i <= n;",
        ["*out-of-bounds*`x`*", "*relu.hip:*"],
    ),
    "saxpy subtracts": (
        "saxpy",
        "tile='64x1'",
        "+ float(y[i])",
        "- float(y[i])",
        ["*mismatch in `y`: *", "*worst  y[[]*] = *, expected *, allowed ±*", ADVICE],
    ),
    "saxpy loses the last element": (
        "saxpy",
        "tile='128x4'",
        "i < n)",
        "i < n - 1)",
        ["*mismatch in `y`: 1 of * element*", ADVICE],
    ),
    "reduce assumes waves of 32": (
        "reduce",
        "block=64",
        "offset = warpSize / 2",
        "offset = 16",
        ["*mismatch in `y`: 9 of 9 elements", ADVICE],
    ),
    "reduce accumulates in fp16": (
        "reduce",
        "block=64",
        "return {value + other.value}",
        "return {float(_Float16(value + other.value))}",
        ["*mismatch in `y`: *", ADVICE],
    ),
    "softmax starts its maximum from 0": (
        "softmax",
        "block=64",
        "top = -INFINITY",
        "top = 0",
        ["*mismatch in `y`: * elements, all at rows = 0, 2*", "*NaN and Inf must match"],
    ),
    "transpose loses the last row": (
        "transpose",
        "tile='32x32'",
        "row0 + r < rows",
        "row0 + r < rows - 1",
        ["*`y`*in the last tile column (rows = 66)*"],
    ),
    "transpose does not transpose": (
        "transpose",
        "tile='32x32'",
        "y[size_t(col0 + c) * ldy + row0 + r]",
        "y[size_t(row0 + r) * ldx + col0 + c]",
        ["*mismatch in `y`: *", ADVICE],
    ),
    "gemm loses the last row of a": (
        "gemm",
        "tile='16x16x16'",
        "m0, k0, m, k)",
        "m0, k0, m - 1, k)",
        [
            "*mismatch in `c`: 17 of 289 elements, all in the last tile row (m = 16)",
            "*worst  c[[]16, *] = 0.0, expected *, allowed ±*",
            ADVICE,
        ],
    ),
    "gemm ignores a stride": (
        "gemm",
        "tile='16x16x16'",
        "b, ldb, k0",
        "b, n, k0",
        ["FAILED *-ldb*"],
    ),
}


@pytest.mark.parametrize("name", MUTANTS)
def test_wrong_copy_fails(project, monkeypatch, name):
    folder, axis, right, wrong, lines = MUTANTS[name]
    # The outer run may have collected the original, whose module has the copy's name.
    monkeypatch.delitem(sys.modules, f"{folder}_kernelspec", raising=False)
    source = shutil.copytree(KERNELS / folder, project.path / folder) / f"{folder}.hip"
    assert right in source.read_text()
    source.write_text(source.read_text().replace(right, wrong))

    result = project.run("-m", f"smoke and kernel(dtype='fp16', {axis})")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(lines)
    result.stdout.no_fnmatch_line("*pytest_kernels/*.py*")
