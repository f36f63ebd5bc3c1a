"""Kernels that use tensor cores. test_hardware.py checks each instruction's bits."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault, NotEmulated

SOURCE = "tensor_cores.cu"
A, B = np.random.default_rng(0).integers(-8, 9, (2, 16, 24)).astype("f2")


def fragments(gpu, bug=0, stride=24):
    y = gpu.out((16, 16), "fp32")
    kernel_of(gpu, SOURCE, "fragments").launch(A, B, y, stride, bug, grid=1, block=32)
    return y.numpy()


def instructions(gpu, bug=0, rows=16, a=A[:, :16], b=B[:8, :16]):
    y = gpu.out((rows, 8), "fp32")
    kernel_of(gpu, SOURCE, "instructions").launch(
        a.copy(), b.copy(), y, rows, bug, grid=1, block=32
    )
    return y.numpy()


@on("nvcc sm_80")
def test_wmma(gpu):
    assert (fragments(gpu) == 2 * A[:, :16] @ B[:, :16]).all()


@on("nvcc sm_80")
@pytest.mark.parametrize("rows", [16, 11])
def test_rows_that_were_never_written_spoil_only_their_own_results(gpu, rows):
    assert (instructions(gpu, rows=rows) == A[:rows, :16] @ B[:8, :16].T).all()


@on("nvcc sm_80", "nvcc sm_90a")
def test_small_terms_are_truncated_as_the_architecture_does(gpu):
    """Beside 1, sm_80 keeps terms of 2^-24 and sm_90 also those of 2^-25. Sums round to zero."""
    a, b = np.zeros((16, 16), "f2"), np.zeros((8, 16), "f2")
    a[:, 0], b[:, 0], b[:, 1:5] = 1, 1, 2.0**-12
    a[0, 1:5], a[1, 1:5], a[2, 1:4] = 2.0**-12, 2.0**-13, 2.0**-12
    ulps = (instructions(gpu, a=a, b=b)[:3, 0] - 1) * 2**23
    assert ulps.tolist() == [2, gpu.target.arch != "sm_80", 1]


@on("nvcc sm_80")
@pytest.mark.parametrize(
    ("kernel", "options", "kind", "words"),
    [
        (fragments, dict(bug=1), "barrier-divergence", "all 32 lanes"),
        (fragments, dict(bug=2), "misaligned", "alignment of 16 bytes"),
        (fragments, dict(stride=20), "misaligned", "alignment of 16 bytes"),
        (fragments, dict(stride=32), "out-of-bounds", "past the end"),
        (fragments, dict(bug=3), "barrier-divergence", "different addresses"),
        (fragments, dict(bug=4), "barrier-divergence", "mma_sync"),
        (fragments, dict(bug=5), "race", "__syncwarp"),
        (instructions, dict(bug=1), "uninitialized", r"`right` \+ 366"),
        (instructions, dict(bug=2), "race", "__syncwarp"),
        (instructions, dict(bug=3), "misaligned", "alignment of 16 bytes"),
        (instructions, dict(bug=4), "out-of-bounds", r"thread \(7, 0, 0\)"),
    ],
)
def test_wrong(gpu, kernel, options, kind, words):
    with pytest.raises(KernelFault, match=words) as caught:
        kernel(gpu, **options)
    assert caught.value.kind == kind
    assert f"{SOURCE}:" in str(caught.value)


@on("nvcc sm_90a")
@pytest.mark.parametrize(
    ("which", "name"), [*enumerate(["wgmma", "cp.async.bulk", "barrier.cluster"])]
)
def test_what_hopper_adds_is_refused_by_name(gpu, which, name):
    with pytest.raises(NotEmulated, match=name):
        kernel_of(gpu, SOURCE, "hopper").launch(which, grid=1, block=128)
