"""Branches, returns and traps."""

from __future__ import annotations

from pytest_kernels.device.markers import COVERAGE_PROBE
from pytest_kernels.emulator.lower import bitwise, integers, probes
from pytest_kernels.emulator.lower.code import TRUE, ZERO
from pytest_kernels.emulator.ptx import choices, special_registers
from pytest_kernels.emulator.ptx.frame import names_of
from pytest_kernels.emulator.ptx.step import Step, lowers
from pytest_kernels.emulator.ptx.syntax import Register, Symbol


def _label(step: Step, index: int) -> str:
    if not isinstance(label := step.operand(index), Symbol):
        raise step.unsupported()
    return label.name


@lowers("bra")
def _branch(step: Step) -> None:
    step.take("uni", "guard")
    step.frame.registers.branch(_label(step, 0), step.guard)


@lowers(choices.DOUBT)
def _doubt(step: Step) -> None:
    """A zero that is undefined if the condition is, or an earlier one of the same choice."""
    doubt = bitwise.zero_if_defined(step.code, step.get(1, "pred"))
    step.set(
        0, step.code.op("or32", doubt, step.get(2, "b32")) if step.operands[2:] else doubt, "b32"
    )


@lowers(choices.SETTLE)
def _settle(step: Step) -> None:
    step.set(0, step.code.op("settle", step.get(1, "pred"), imms=(1,)), "pred")


@lowers(choices.SPOIL)
def _spoil(step: Step) -> None:
    code, register = step.code, step.operand(0)
    assert isinstance(register, Register)
    bits = 32 if register.bits == 128 else register.bits
    doubt = integers.resize(code, step.get(2, "b32"), 32, bits, True)
    for name in names_of(register):
        step.assign(name, bits, code.sized("xor", step.frame.registers.read(name, bits), doubt))


@lowers("brx")
def _branch_by_index(step: Step) -> None:
    step.take("uni")
    step.need("idx")
    code, index = step.code, step.get(0, "u32")
    for number, target in enumerate(step.frame.function.branch_targets[_label(step, 1)]):
        step.frame.registers.branch(target, code.op("eq32", index, code.literal(number)))
    step.fail("trap", "the index of a branch is past the end of its table")
    code.emit("return", [TRUE])


@lowers("ret exit")
def _return(step: Step) -> None:
    step.take("uni")
    frame = step.frame
    if step.instruction.opcode == "exit" and not frame.function.is_kernel:
        step.code.emit("exit")
        return
    words = [frame.registers.read(word, 32) for word in frame.words_in(frame.function.results)]
    step.code.emit("return", [TRUE, *words], frame.results)


@lowers("trap brkpt")
def _trap(step: Step) -> None:
    # Cooperative groups trap in a grid sync if the launch gave them no workspace.
    positions = step.instruction.positions
    if step.context.uses_grid_workspace and (
        not positions or any("cooperative_groups" in at.file for at in positions)
    ):
        is_absent = step.code.op("eq32", special_registers.read(step.frame, "%envreg1"), ZERO)
        step.fail("bad-launch", "a grid sync needs `cooperative=True`", is_absent)
    step.fail("trap", "the kernel executed a trap instruction")
    if step.instruction.opcode == "trap":
        step.code.emit("return", [TRUE])


@lowers(COVERAGE_PROBE)
def _probe(step: Step) -> None:
    probes.probe(step.code, step.context.program, step.known(0), step.get(1, "b32"))


@lowers("nanosleep")
def _sleep(step: Step) -> None:
    """This emits nothing, because time is not modelled."""
    step.type()
