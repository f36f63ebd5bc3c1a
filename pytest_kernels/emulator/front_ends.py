"""Chooses the front end for a target's code. Each is slow to import, so that happens late."""

from __future__ import annotations

from pytest_kernels.device.archs import Target
from pytest_kernels.emulator.program import Program, Screening


def lower_kernel(text: bytes, linkage_name: str, target: Target) -> Program:
    if target.architecture.vendor == "nvidia":
        from pytest_kernels.emulator.ptx import function, module

        return function.lower_kernel(module.parse_module(text), linkage_name, target)
    from pytest_kernels.emulator.llvm import kernels
    from pytest_kernels.emulator.llvm.ir.module import parse_module

    return kernels.lower_whole(parse_module(text), linkage_name, target)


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
