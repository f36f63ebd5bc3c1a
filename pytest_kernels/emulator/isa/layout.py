"""The memory that the runtime gives a kernel: its arguments, LDS and scratch."""

from __future__ import annotations

from pytest_kernels.device.archs import KIB, Architecture
from pytest_kernels.device.disassembly import Disassembly
from pytest_kernels.emulator.isa.descriptor import Descriptor
from pytest_kernels.emulator.program import MAX_LOCAL_BYTES, Program, Unsupported

# As the runtime makes it: swizzled for 64 lanes, each of which adds its own index.
SCRATCH_DESCRIPTOR = (0, 1 << 31, 0xFFFFFFFF, 0x00EA4FAC)
# What older compilers reserve when they cannot bound the stack, as with recursion.
_DYNAMIC_STACK_BYTES = 16 * KIB

# The offset of each hidden argument in the layout of code object version 5, which the core fills.
_IMPLICIT_OFFSETS = {
    **{f"block_count_{axis}": 4 * n for n, axis in enumerate("xyz")},
    **{f"group_size_{axis}": 12 + 2 * n for n, axis in enumerate("xyz")},
    "grid_dims": 64,
    "printf_buffer": 72,
    "hostcall_buffer": 80,
    "multigrid_sync_arg": 88,
    "heap_v1": 96,
    "dynamic_lds_size": 120,
}


def new_program(
    disassembly: Disassembly, name: str, descriptor: Descriptor, architecture: Architecture
) -> Program:
    scratch_bytes = descriptor.scratch_bytes + descriptor.has_dynamic_stack * _DYNAMIC_STACK_BYTES
    if scratch_bytes > MAX_LOCAL_BYTES:
        raise Unsupported(f"{scratch_bytes} bytes of scratch memory for each thread")
    listed = disassembly.kernels[name].hidden_arguments
    hidden = [(kind.removeprefix("hidden_"), at, size) for kind, at, size in listed]
    buffers_printf = any(kind == "printf_buffer" for kind, _, _ in hidden)
    return Program(
        sets_exec=True,
        code_object_version=5,
        lds_arrays=[("", descriptor.lds_bytes)],
        scratch_bytes=scratch_bytes,
        hidden_arguments=[
            (at, size, _IMPLICIT_OFFSETS[kind])
            for kind, at, size in hidden
            if kind in _IMPLICIT_OFFSETS
        ],
        printf_formats=list(disassembly.printf_formats) if buffers_printf else None,
        writes_through=not architecture.has_scope_bits,
    )
