"""Lowers a PTX kernel and the functions that it calls."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from pytest_kernels.device.archs import Target
from pytest_kernels.emulator.lower.code import TRUE, Code, Flushing
from pytest_kernels.emulator.lower.function import FunctionBuilder
from pytest_kernels.emulator.lower.registers import Registers
from pytest_kernels.emulator.program import Program, Unsupported
from pytest_kernels.emulator.ptx import blocks, choices, fusion, rules, skipped_collectives
from pytest_kernels.emulator.ptx.context import Context
from pytest_kernels.emulator.ptx.frame import Frame, names_of, words_of
from pytest_kernels.emulator.ptx.module import Module
from pytest_kernels.emulator.ptx.step import RULES, Step
from pytest_kernels.emulator.ptx.syntax import (
    Address,
    Function,
    Group,
    Instruction,
    Register,
    Symbol,
)

# In PTX each instruction says for itself whether it flushes subnormals.
_NO_FLUSHING = Flushing(frozenset(), frozenset())
_MATRIX = ("mma", "wmma")
_MAY_WAIT = (
    "bar",
    "barrier",
    "call",
    *_MATRIX,
    "ldmatrix",
    "stmatrix",
    *skipped_collectives.COLLECTIVES,
)


def lower_kernel(module: Module, linkage_name: str, target: Target) -> Program:
    if not module.has_wide_addresses:
        raise Unsupported("PTX with 32-bit addresses")
    kernel = module.function(linkage_name)
    first = next((i for i in kernel.body if isinstance(i, Instruction) and i.positions), None)
    context = Context(module, target, first.positions if first else ())
    context.function(linkage_name)
    # Lowering a call appends its callee to the list, so the loop visits every function reached.
    for name in context.function_names:
        _lower(context, kernel if name == linkage_name else module.function(name))
    return context.program


def lower_variable(module: Module, name: str, target: Target) -> Program | None:
    """A program with no code, whose first variable is `name`, or None if there is no such."""
    if name not in module.variables:
        return None
    context = Context(module, target, ())
    context.variable(module.variables[name])
    return context.program


def _lower(context: Context, function: Function) -> None:
    code, split = Code(context.target.wave_size, _NO_FLUSHING), blocks.split(function)
    fusion.mark_fused_sums([block.instructions for block in split.values()])
    choices.rewrite(split)
    waiting = {
        at for at, block in split.items() if any(i.opcode in _MAY_WAIT for i in block.instructions)
    }
    builder = FunctionBuilder(code, {at: block.successors for at, block in split.items()}, waiting)
    assigned = {
        label: {name for each in block.instructions for name in _assigned(function, each)}
        for label, block in split.items()
    }
    received = [] if function.is_kernel else list(Frame.words_in(function.parameters))
    assigned[next(iter(split))].update(received)
    frame = Frame(context, code, function, Registers(builder, assigned))
    parameters = [code.register() for _ in received]
    for name, register in zip(received, parameters, strict=True):
        frame.registers.write(name, register)
    skipped = skipped_collectives.find(builder, split)
    for label in builder.blocks():
        frame.registers.block = label
        builder.count(label, list(_lower_block(frame, split[label], skipped)))
    frame.registers.connect()
    builder.finish(context.program, parameters, frame.results, frame.registers.phis_of)


def _lower_block(
    frame: Frame, block: blocks.Block, skipped: Mapping[int, list[skipped_collectives.Positions]]
) -> Iterator[tuple[int, bool]]:
    """Yields what the counters count of each instruction."""
    code, context = frame.code, frame.context
    try:
        for instruction in block.instructions:
            code.site = context.site(instruction.positions)
            if "guard" not in instruction.modifiers and instruction.opcode[0] != "#":
                yield (
                    code.site,
                    instruction.opcode in _MATRIX and "mma" in str(instruction).split("."),
                )
            if instruction.problem:
                raise Unsupported(instruction.problem)
            if calls := skipped.get(id(instruction)):
                code.emit("skipped", imms=sorted(set(map(context.site, calls))))
            step = Step(frame, instruction)
            RULES.get(instruction.opcode, rules.unknown)(step)
            if step.modifiers:
                raise step.unsupported()
        if block.following:
            frame.registers.branch(block.following, TRUE)
    except Unsupported as unsupported:
        code.emit("fail", [TRUE], imms=[context.note("not-emulated", str(unsupported))])
        code.emit("return", [TRUE])


def _assigned(function: Function, instruction: Instruction) -> Iterator[str]:
    """The registers that an instruction may assign. In PTX, the results come first."""
    first = instruction.operands[0] if instruction.operands else None
    for operand in first.items if isinstance(first, Group) else [first]:
        named = operand.base if isinstance(operand, Address) else operand
        variable = function.variables.get(named.name) if isinstance(named, Symbol) else None
        if isinstance(operand, Register):
            yield from names_of(operand)
        elif isinstance(named, Symbol) and variable and variable.space == "param":
            yield from words_of(named.name, variable.size or 0)
    if "cc" in instruction.modifiers:
        yield rules.CARRY
