"""Lowers a kernel's machine code, with its callees, as one function."""

from __future__ import annotations

from pytest_kernels.device.archs import Target
from pytest_kernels.device.disassembly import Disassembly
from pytest_kernels.emulator.isa import allocation, choices, entry, grid_barrier, heap, rules
from pytest_kernels.emulator.isa.blocks import ENTRY, label
from pytest_kernels.emulator.isa.context import Context
from pytest_kernels.emulator.isa.register_file import RegisterFile
from pytest_kernels.emulator.isa.sites import Sites
from pytest_kernels.emulator.isa.step import Step
from pytest_kernels.emulator.isa.syntax import Instruction
from pytest_kernels.emulator.isa.waits import WaitChecks
from pytest_kernels.emulator.lower.code import TRUE, Code, Flushing
from pytest_kernels.emulator.lower.function import FunctionBuilder
from pytest_kernels.emulator.program import Program, Unsupported


def lower_kernel(disassembly: Disassembly, linkage_name: str, target: Target) -> Program:
    if not target.architecture.cdna:
        raise Unsupported(f"the machine code of {target.arch}")
    return _Lowering(Context(heap.with_own_allocator(disassembly), linkage_name, target)).run()


class _Lowering:
    def __init__(self, context: Context) -> None:
        self._context, self._graph = context, context.graph
        self._code = Code(context.target.wave_size, Flushing(frozenset(), frozenset()))
        self._builder = FunctionBuilder(self._code, self._graph.successors(), ())
        self._registers = RegisterFile(self._builder, self._graph)
        self._sites = Sites(context)
        self._choices = choices.starts_in(context)
        self._waits = WaitChecks(context)

    def run(self) -> Program:
        values = self._registers.values
        for name in self._builder.blocks():
            self._registers.start(name)
            if name == ENTRY:
                entry.start_wave(self._context, self._code, self._registers)
            self._block(name)
        self._waits.finish(self._code)
        values.connect()
        self._builder.finish(self._context.program, [], [], values.phis_of)
        if ("grid_barrier",) in self._context.program.uniforms:
            grid_barrier.add_to(self._context.program, self._code.wave_size)
        return self._context.program

    def _block(self, name: str) -> None:
        block, code = self._graph.blocks[name], self._code
        counted: list[tuple[int, bool]] = []
        last_change = None
        try:
            for instruction in block.instructions:
                code.site = self._sites.of(instruction)
                counted.append((code.site, "mfma" in instruction.mnemonic))
                earlier = self._registers.exec_change
                self._instruction(instruction)
                # Lanes are counted under the mask that each instruction runs with.
                if self._registers.exec_change is not earlier:
                    self._builder.count(name, counted, after=last_change)
                    counted, last_change = [], self._registers.exec_change
            self._fall_through(block.successors)
        except Unsupported as unsupported:
            code.emit("fail", [TRUE], imms=[self._context.note("not-emulated", str(unsupported))])
            code.emit("return", [TRUE])
        self._builder.count(name, counted, after=last_change)

    def _instruction(self, instruction: Instruction) -> None:
        step = Step(self._context, self._code, self._registers, instruction)
        allocation.check(step)
        self._waits.before(step)
        rules.lower(step)
        if instruction.address in self._choices:
            self._registers.settle_exec()
        self._waits.after(step)

    def _fall_through(self, successors: list[int]) -> None:
        code = self._code
        last = code.blocks[-1][-1] if code.blocks[-1] else None
        if last and last.name in ("branch", "return") and last.ins[0] == TRUE:
            return
        if successors:
            self._registers.values.branch(label(successors[-1]), TRUE)
            return
        note = self._context.note("trap", "the wave ran past the end of the code; add `s_endpgm`")
        code.emit("fail", [TRUE], imms=[note])
        code.emit("return", [TRUE])
