"""Builds the kernels of a source together."""

import re

from variants import FOLDER

from pytest_kernels.device.instance import Request


def kernel_of(gpu, source, name):
    """`source` must define each of its kernels for every toolchain and arch."""
    device, path = gpu._state.device, FOLDER / source
    device.builder.plan(
        Request(path, entry, gpu.target.arch, FOLDER, device.flags)
        for entry in re.findall(r"^__global__ void (\w+)", path.read_text(), re.MULTILINE)
    )
    return gpu.kernel(path, name)
