"""Lowers the three forms of a kernel: the real one, the checked one, and its screen."""

from __future__ import annotations

from pytest_kernels.device.archs import Target
from pytest_kernels.device.markers import PREFIX
from pytest_kernels.emulator.llvm import graphs
from pytest_kernels.emulator.llvm.choices import with_choices
from pytest_kernels.emulator.llvm.context import Context
from pytest_kernels.emulator.llvm.function import lower_kernel
from pytest_kernels.emulator.llvm.ir.module import Module
from pytest_kernels.emulator.llvm.screen import PROBE, screen_of
from pytest_kernels.emulator.program import Program, Screening


def lower_whole(module: Module, name: str, target: Target) -> Program:
    with module.reading(lambda each: with_choices(module, module.parse_function(each))):
        return lower_kernel(module, name, target)


def lower_variable(module: Module, name: str, target: Target) -> Program | None:
    """A program with no code, whose first variable is `name`, or None if there is no such."""
    if not module.has_variable(name):
        return None
    context = Context(module, target, None)
    context.variable(module.variable(name))
    return context.program


def lower_screen(module: Module, name: str, target: Target) -> Screening:
    """Decides what a launch must run to apply the checks of a checked kernel."""
    callees = graphs.reach(module.named_in(name), module.named_in)
    if any(callee.startswith(PREFIX) for each in callees for callee in module.named_in(each)):
        return Screening(has_checks=True)
    if not any(callee.startswith(PREFIX) for callee in callees):
        return Screening(has_checks=False)
    kernel = module.function(name)
    # A line that could not be parsed may be a check, or may lead to one.
    is_parsed = all(each.opcode != "unsupported" for each in graphs.instructions(kernel))
    if not is_parsed or (screen := screen_of(module, kernel)) is None:
        return Screening(has_checks=True)
    called = {graphs.callee(instruction) for instruction in graphs.instructions(screen)}
    if not any(callee.startswith((PREFIX, PROBE)) for callee in called):
        return Screening(has_checks=False)
    called |= graphs.reach(called, module.named_in)
    x, y, z = (f"llvm.amdgcn.workgroup.id.{axis}" in called for axis in "xyz")
    with module.reading(lambda each: screen if each == name else module.parse_function(each)):
        return Screening(True, lower_kernel(module, name, target).to_bytes(), (x, y, z))
