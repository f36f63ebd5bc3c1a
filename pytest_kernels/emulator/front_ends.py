"""Chooses the front end for a target's code. Each is slow to import, so that happens late."""

from __future__ import annotations

import functools

from pytest_kernels.device.archs import Target
from pytest_kernels.device.disassembly import Disassembly
from pytest_kernels.emulator.program import Program, Screening


def lower_kernel(text: bytes, linkage_name: str, target: Target) -> Program:
    if target.architecture.vendor == "nvidia":
        from pytest_kernels.emulator.ptx import function, module

        return function.lower_kernel(module.parse_module(text), linkage_name, target)
    from pytest_kernels.emulator.llvm import kernels
    from pytest_kernels.emulator.llvm.ir.module import parse_module

    return kernels.lower_whole(parse_module(text), linkage_name, target)


@functools.lru_cache(maxsize=2)
def _disassembly(stored: bytes) -> Disassembly:
    """Cached, because the kernels of a code object tend to be lowered in turn."""
    return Disassembly.from_bytes(stored)


def lower_machine_code(stored: bytes, linkage_name: str, target: Target) -> Program:
    from pytest_kernels.emulator.isa import function

    return function.lower_kernel(_disassembly(stored), linkage_name, target)


def lower_variable_of_machine_code(stored: bytes, linkage_name: str) -> Program | None:
    from pytest_kernels.emulator.isa import variables

    return variables.lower_variable(_disassembly(stored), linkage_name)


def lower_variable(text: bytes, linkage_name: str, target: Target) -> Program | None:
    """A program with no code, whose first variable is the named one, if the module has it."""
    if target.architecture.vendor == "nvidia":
        from pytest_kernels.emulator.ptx import function, module

        return function.lower_variable(module.parse_module(text), linkage_name, target)
    from pytest_kernels.emulator.llvm import kernels
    from pytest_kernels.emulator.llvm.ir.module import parse_module

    return kernels.lower_variable(parse_module(text), linkage_name, target)


def lower_screen(text: bytes, linkage_name: str, target: Target) -> Screening:
    """Only LLVM IR has a checked form."""
    from pytest_kernels.emulator.llvm import kernels
    from pytest_kernels.emulator.llvm.ir.module import parse_module

    return kernels.lower_screen(parse_module(text), linkage_name, target)
