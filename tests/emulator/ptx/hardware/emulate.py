"""Runs forms on the emulator. PTX goes straight to the front end, with no compiler."""

from pathlib import Path

import numpy as np

from hardware.forms import ARCH, SCRATCH_BYTES, batches, ptx_of
from pytest_kernels.device.archs import modelled_target
from pytest_kernels.device.instance import Resources
from pytest_kernels.emulator.machine.code import KernelCode
from pytest_kernels.emulator.machine.launches import LaunchRequest, Machine
from pytest_kernels.emulator.machine.loader import LoadedKernel
from pytest_kernels.emulator.machine.native import DEFINED

_TARGET = modelled_target(ARCH, "nvidia")


def _run(ptx, name, form):
    code = KernelCode(
        name=form.name,
        origin="forms.ptx",
        linkage_name=name,
        wave_size=32,
        resources=Resources(32, 0, 0, 0, 0, 1024),
        parameters=[(0, 8), (8, 8), (16, 8)],
        folder=Path(),
        module=name,
        ir=lambda: ptx,
        checked_ir=None,
        cached=lambda _, make: make(),
    )
    machine, buffers = Machine(_TARGET), []
    sizes = form.inputs.nbytes, 8 * len(form.results) * form.cases, SCRATCH_BYTES * form.cases
    for label, size in zip(("inputs", "outputs", "scratch"), sizes, strict=True):
        buffers.append(machine.allocate(label, 1, size, size))
        buffers[-1].data()[:] = form.inputs.view("u1").ravel() if label == "inputs" else 0
        buffers[-1].all_defined = True
    arguments = np.array([buffer.address for buffer in buffers], "u8").tobytes()
    shape = (form.cases // form.block, 1, 1), (form.block, 1, 1)
    machine.launch(
        LaunchRequest(LoadedKernel(code, _TARGET), *shape, arguments, 0, False, {}, (), 60)
    )
    outputs, shape = buffers[1], (len(form.results), form.cases)
    undefined = np.zeros(shape, "u8")
    if not outputs.all_defined:
        undefined = ((outputs.states() != DEFINED) * np.uint8(0xFF)).view("u8").reshape(shape)
    return outputs.data().view("u8").reshape(shape).copy(), undefined


def emulate(forms):
    """Yields each form, its outputs, and a mask of their undefined bytes."""
    for batch in batches(forms, 64):
        ptx = ptx_of(batch).encode()
        for n, form in enumerate(batch):
            yield form, *_run(ptx, f"form{n}", form)
