"""Builds the kernels of a source together."""

import re

from pytest_kernels.device.instance import Request


def kernel_of(gpu, source, name, **options):
    """`source` must define each of its kernels for every toolchain and arch."""
    device, folder = gpu._state.device, gpu._preset.folder
    path = folder / source
    device.builder.plan(
        Request(path, entry, gpu.target.arch, folder, device.flags)
        for entry in re.findall(r"^__global__ void (\w+)", path.read_text(), re.MULTILINE)
    )
    return gpu.kernel(path, name, **options)
