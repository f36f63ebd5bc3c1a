"""The worker's side of a host function's call on a GPU."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from pytest_kernels.backends.gpu.host_calls import CallReply, CallStep, SeenLaunch
from pytest_kernels.backends.protocol import HostCall
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.embedded import kernels_of
from pytest_kernels.cxx.mangling import kernel_name
from pytest_kernels.device.archs import Target, vendor_of
from pytest_kernels.device.instance import Resources
from pytest_kernels.device.program import HostLaunch
from pytest_kernels.findings import KernelFault


def step_of(call: HostCall, arguments: bytes) -> CallStep:
    function = call.function
    return CallStep(
        library=str(function.library.path),
        folder=str(function.request.folder),
        working_folder=str(Path.cwd()),
        environment=dict(os.environ),
        symbol=function.symbol,
        arguments=arguments,
        offsets=[parameter.offset for parameter in function.parameters],
        result_size=function.result.size if function.result else 0,
        returns_error=function.returns_error,
        streams=call.streams,
        blocks={each.key: each.image.tobytes() for each in call.host_addresses},
        host_pointers=[(each.at, each.key, each.offset) for each in call.host_addresses],
    )


def with_moved_pointers(arguments: bytes, places: Sequence[int], moved: Mapping[int, int]) -> bytes:
    """In a replay, a function that returns a pointer may return another than it first did."""
    block = bytearray(arguments)
    for at in places:
        (pointer,) = struct.unpack_from("<Q", block, at)
        struct.pack_into("<Q", block, at, moved.get(pointer, pointer))
    return bytes(block)


def deliver(call: HostCall, reply: CallReply, target: Target, builder: Builder) -> None:
    """Gives the test what the function wrote to host memory, and its observer the launches."""
    for each in call.host_addresses:
        each.image[:] = np.frombuffer(reply.blocks[each.key], np.uint8)
    for seen in reply.launches:
        if not seen.error:
            launch = _described(seen, call, target, builder)
            call.observer.begin(launch)
            call.observer.end(launch, None, seen.seconds)


def unread_errors(call: HostCall, reply: CallReply) -> Iterator[KernelFault]:
    if reply.has_unread_error:
        seen = next(each for each in reversed(reply.launches) if each.error)
        yield KernelFault(
            "bad-launch",
            f"bad-launch of `{kernel_name(seen.linkage_name)}`: {seen.error}, for the grid"
            f" {seen.grid}, the block {seen.block} and {seen.shared} bytes of dynamic LDS\n"
            f"  `{call.function.request.entry}` never asks for this error",
        )


def _described(seen: SeenLaunch, call: HostCall, target: Target, builder: Builder) -> HostLaunch:
    resources, wave_size = None, target.wave_size
    if vendor_of(target.arch) == "nvidia":
        # The runtime does not tell spills from other uses of local memory.
        registers, static_shared, local_bytes, max_block = seen.attributes
        resources = Resources(registers, 0, None, static_shared, local_bytes, max_block)
    elif info := kernels_of(call.function.library.path, target.arch, builder).get(
        seen.linkage_name
    ):
        resources, wave_size = info.resources, info.wave_size
    name = kernel_name(seen.linkage_name)
    return HostLaunch(name, seen.grid, seen.block, seen.shared, resources, wave_size)
