"""Branches, calls, barriers, and the instructions that only give hints."""

from __future__ import annotations

from pytest_kernels.emulator.isa.addresses import CODE_APERTURE, branch_target
from pytest_kernels.emulator.isa.blocks import label
from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.isa.syntax import EXEC, SCC, VCC
from pytest_kernels.emulator.lower import integers, waits
from pytest_kernels.emulator.lower.code import TRUE, Reg
from pytest_kernels.emulator.lower.types import I64

# The handler returns from the trap that `llvm.debugtrap` makes.
_DEBUG_TRAP = 3


def _code_address(step: Step, address: int) -> Reg:
    return step.code.literal(CODE_APERTURE << 32 | address, wide=True)


def _jump(step: Step, address: int, condition: Reg = TRUE) -> None:
    step.registers.values.branch(label(address), condition)


@lowers("s_branch")
def _branch(step: Step) -> None:
    _jump(step, branch_target(step.instruction))


@lowers("s_cbranch_(scc|vcc|exec)(0|1|z|nz)")
def _branch_if(step: Step, register: str, test: str) -> None:
    is_scc = register == "scc"
    holds = step.registers.read(SCC) if is_scc else step.is_zero(VCC if register == "vcc" else EXEC)
    condition = holds if test in ("1", "z") else integers.negate(step.code, holds)
    _jump(step, branch_target(step.instruction), condition)


@lowers("s_getpc_b64")
def _program_counter(step: Step) -> None:
    step.set(0, _code_address(step, step.instruction.next))


@lowers("s_call_b64")
def _call(step: Step) -> None:
    _program_counter(step)
    _branch(step)


@lowers("s_(set|swap)pc_b64")
def _jump_through_register(step: Step, verb: str) -> None:
    code, address = step.code, step.get(-1, I64)
    if verb == "swap":
        _program_counter(step)
    for target in step.context.graph.blocks[step.registers.values.block].successors:
        _jump(step, target, code.op("eq64", address, _code_address(step, target)))
    # A null pointer is a fault, but another address may be code that the search did not find.
    is_in_code = code.op("eq32", code.op("high", address), code.literal(CODE_APERTURE))
    step.fail("not-emulated", "a jump to an address that is computed in an unknown way", is_in_code)
    step.fail("trap", "the kernel called an address that holds no function")
    code.emit("return", [TRUE])


@lowers("s_endpgm")
def _end(step: Step) -> None:
    step.code.emit("return", [TRUE])


@lowers("s_trap")
def _trap(step: Step) -> None:
    if step.instruction.immediate != _DEBUG_TRAP:
        step.fail("trap", "the kernel executed `s_trap`")
        _end(step)


@lowers("s_barrier")
def _barrier(step: Step) -> None:
    step.code.emit("barrier", imms=[0])


@lowers("s_waitcnt")
def _wait(step: Step) -> None:
    step.modifiers.clear()  # the encoding has the counts
    vm, _ = waits.gfx9_counts(step.instruction.immediate)
    if vm < waits.gfx9_counts(-1)[waits.VMEM]:
        step.code.emit("await_writes", imms=[vm])


@lowers("s_mem(?:real)?time")
def _clock(step: Step) -> None:
    now = step.code.register(wide=True)
    step.code.emit("clock", outs=[now])
    step.set(0, now)


@lowers("[sv]_nop|s_(?:sleep|wakeup|setprio|icache_inv|(?:in|de)cperflevel|ttracedata)")
def _hint(step: Step) -> None:
    """These change only when instructions run."""
