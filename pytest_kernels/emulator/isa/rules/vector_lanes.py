"""The vector instructions that name a lane, count lanes, or swap registers."""

from __future__ import annotations

from pytest_kernels.emulator.isa.alu import Alu, computes
from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.isa.syntax import EXEC
from pytest_kernels.emulator.lower import integers, lanes
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg


def _lane(code: Code, number: Reg) -> Reg:
    return code.op("extract", number, imms=(0, 6))


def _own_lane(code: Code) -> Reg:
    """No instruction gives this constant as a value, so a test of it marks a `v_writelane_b32`."""
    return code.per_lane(int)


def _in_lane(code: Code, word: Reg, lane: Reg) -> Reg:
    """The compiler spills SGPRs to lanes, so a lane that was just written is read for nothing."""
    if word in code.literals:
        return word
    own, older = _own_lane(code), word
    while lane in code.literals and (choice := code.made_by(older, "select32")):
        test = code.made_by(choice.ins[0], "eq32")
        if not test or test.ins[0] != own or test.ins[1] not in code.literals:
            break
        if test.ins[1] == lane:
            return choice.ins[1]
        older = choice.ins[2]
    return lanes.gather(code, older, lane)


@lowers("v_readlane_b32")
def _read_lane(step: Step) -> None:
    step.set(0, _in_lane(step.code, step.words_of_all_lanes(1)[0], _lane(step.code, step.get(2))))


@lowers("v_readfirstlane_b32")
def _read_first_lane(step: Step) -> None:
    """If no lane is enabled, it reads lane 0."""
    code = step.code
    first = _lane(code, code.op("low", code.sized("cttz", step.pair(EXEC))))
    step.set(0, _in_lane(code, step.words_of_all_lanes(1)[0], first))


@lowers("v_writelane_b32")
def _write_lane(step: Step) -> None:
    code = step.code
    is_target = code.op("eq32", _own_lane(code), _lane(code, step.get(2)))
    word = code.select(is_target, step.get(1), *step.words_of_all_lanes(0))
    step.registers.write_all_lanes(step.operands[0].registers[0], word)


@computes("v_mbcnt_(lo|hi)_u32_b32", "T = T T")
def _count_below(alu: Alu, part: str, mask: Reg, addend: Reg) -> Reg:
    count = lanes.count_below(alu.code, mask, part == "hi")
    return count if addend == ZERO else alu.code.op("add32", count, addend)


@lowers("v_swap_b32")
def _swap(step: Step) -> None:
    for index, word in enumerate((step.get(1), step.get(0))):
        step.set(index, word)


@lowers("v_permlane(16|32)_swap_b32")
def _swap_groups(step: Step, size: str) -> None:
    code, group = step.code, int(size)
    # AMD does not define the result for a disabled lane, so these flags have nothing to change.
    step.flag("fi", "bound_ctrl")
    has_partner = lanes.gather(code, step.registers.enabled, lanes.partners(code, group))
    text = f"`{step.mnemonic}` from an inactive lane"
    Alu(step, "b32").refuse(text, integers.negate(code, has_partner))
    for index, word in enumerate(lanes.swap_groups(code, step.get(0), step.get(1), group)):
        step.set(index, word)
