"""Lowers a function: its parameters, its blocks in order, and the edges between them."""

from __future__ import annotations

import functools

from pytest_kernels.device.archs import Target
from pytest_kernels.emulator.llvm.context import Context
from pytest_kernels.emulator.llvm.evaluator import Evaluator
from pytest_kernels.emulator.llvm.instruction_counts import counted
from pytest_kernels.emulator.llvm.ir.module import Module
from pytest_kernels.emulator.llvm.ir.syntax import Function, Instruction, Operand
from pytest_kernels.emulator.llvm.sites import Sites
from pytest_kernels.emulator.lower import types, values
from pytest_kernels.emulator.lower.code import TRUE, Code, Reg, WaitRecords
from pytest_kernels.emulator.lower.function import FunctionBuilder
from pytest_kernels.emulator.lower.values import Value
from pytest_kernels.emulator.program import Program, Unsupported


def lower_kernel(module: Module, linkage_name: str, target: Target) -> Program:
    module.require_known_layout()
    kernel = module.function(linkage_name)
    context = Context(module, target, kernel)
    context.function(linkage_name)
    # Lowering a call appends its callee to the list, so the loop visits every function reached.
    for name in context.function_names:
        function = kernel if name == linkage_name else context.module_of(name).function(name)
        _Lowering(context, function, function is kernel).run()
        context.program.has_own_waits |= module.manages_waits(name)
    return context.program


def _may_wait(instruction: Instruction) -> bool:
    callee = str(instruction.callee.payload) if instruction.callee else "llvm."
    text = instruction.assembly[0] if instruction.assembly else ""
    return "s_barrier" in text or "s.barrier" in callee or not callee.startswith("llvm.")


class _Lowering:
    def __init__(self, context: Context, function: Function, is_kernel: bool) -> None:
        self._context = context
        self._function = function
        self._is_kernel = is_kernel
        self._code = Code(context.target.wave_size, context.flushing)
        if context.module.has_own_waits:
            self._code.waits = WaitRecords(context.target.architecture.generation == 9)
        self._evaluator = Evaluator(context, self._code)
        self._sites = Sites(context, function)
        blocks = function.blocks
        self._builder = FunctionBuilder(
            self._code,
            {label: block[-1].labels for label, block in blocks.items()},
            {label for label, block in blocks.items() if any(map(_may_wait, block))},
        )
        self._phis = {
            label: [instruction for instruction in block if instruction.opcode == "phi"]
            for label, block in blocks.items()
        }
        self._results = values.parts(self._code, values.fresh(self._code, function.result))

    def run(self) -> None:
        code = self._code
        parameters = self._define_parameters()
        for phi in (phi for phis in self._phis.values() for phi in phis):
            self._evaluator.locals[phi.result] = values.fresh(code, phi.type)
        for label in self._builder.blocks():
            self._block(label)
        self._builder.finish(self._context.program, parameters, self._results, self._phi_registers)

    def _define_parameters(self) -> list[Reg]:
        regs = []
        for index, parameter in enumerate(self._function.parameters):
            if not self._is_kernel:
                value = values.fresh(self._code, parameter.type)
                regs += values.parts(self._code, value)
            elif parameter.by_reference:
                value = Value(parameter.type, [self._uniform(8, "argument_address", index)])
            else:
                leaves = (self._argument(index, *leaf) for leaf in types.leaves(parameter.type))
                value = values.from_leaves(parameter.type, leaves)
            self._evaluator.locals[parameter.name] = value
        return regs

    def _uniform(self, size: int, *description: object) -> Reg:
        return self._context.uniform(self._code, *description, wide=size > 4)

    def _argument(self, index: int, offset: int, type_: types.Plain) -> Value:
        size = -(-type_.bits // 8)
        if isinstance(type_, types.Scalar) and size <= 8:
            return Value(type_, [self._uniform(size, "argument", index, offset, size)])
        words = [
            self._uniform(4, "argument", index, offset + at, min(4, size - at))
            for at in range(0, size, 4)
        ]
        return Value(type_, words=words)

    def _fail(self, kind: str, text: str) -> None:
        self._code.emit("fail", [TRUE], imms=[self._context.note(kind, text)])

    def _block(self, label: str) -> None:
        block = self._function.blocks[label]
        sited = []
        try:
            for index in range(len(self._phis[label]), len(block)):
                instruction = block[index]
                self._code.site = self._sites.of(label, index)
                sited.append((self._code.site, instruction))
                if instruction is block[-1]:
                    self._terminate(label, instruction)
                else:
                    self._evaluator.locals[instruction.result] = self._evaluator.run(instruction)
        except Unsupported as unsupported:
            self._fail("not-emulated", str(unsupported))
            self._code.emit("return", [TRUE])
        self._builder.count(label, counted(sited))

    def _terminate(self, label: str, instruction: Instruction) -> None:
        code, labels = self._code, instruction.labels
        operands = list(map(self._evaluator.value, instruction.operands))
        if instruction.opcode == "ret":
            returned = [reg for value in operands for reg in values.parts(code, value)]
            code.emit("return", [TRUE, *returned], self._results)
        elif instruction.opcode == "br":
            if operands:
                self._edge(label, labels[0], values.element(code, operands[0]))
            self._edge(label, labels[-1], TRUE)
        elif instruction.opcode == "switch":
            chosen, *cases = (values.parts(code, value) for value in operands)
            for case, target in zip(cases, labels[1:], strict=True):
                same = (code.sized("eq", *p, wide=False) for p in zip(chosen, case, strict=True))
                self._edge(
                    label, target, functools.reduce(functools.partial(code.op, "and32"), same)
                )
            self._edge(label, labels[0], TRUE)
        elif instruction.opcode == "unreachable":
            self._fail("trap", "the kernel reached code that the compiler assumed was unreachable")
            code.emit("return", [TRUE])
        elif instruction.opcode == "unsupported":
            raise Unsupported(instruction.flags[0])
        else:
            raise Unsupported(f"the instruction `{instruction.opcode}`")

    def _phi_registers(self, label: str) -> list[Reg]:
        held = (self._evaluator.locals[phi.result] for phi in self._phis[label])
        return [reg for value in held for reg in values.parts(self._code, value)]

    def _edge(self, source: str, target: str, condition: Reg) -> None:
        code, phis = self._code, self._phi_registers(target)
        incoming: list[Operand] = [p.operands[p.labels.index(source)] for p in self._phis[target]]
        regs = [
            reg for value in incoming for reg in values.parts(code, self._evaluator.value(value))
        ]
        branch = self._builder.branch(source, target, condition)
        self._builder.assign_phis(source, branch, dict(zip(phis, regs, strict=True)))
