"""Instructions that wait for a wave's own memory accesses."""

from __future__ import annotations

import re
from collections.abc import Mapping

from pytest_kernels.emulator.llvm.inline_asm.statement import Statement
from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import waits

# The most accesses that a wait leaves in flight, for each counter that it names.
Counts = Mapping[str, int]

_GFX12_NAMES = {"loadcnt": "vmcnt", "dscnt": "lgkmcnt", "storecnt": "vscnt"}
_IDLE = dict.fromkeys(_GFX12_NAMES.values(), 0)
_NAMED_COUNT = re.compile(r"([a-z]+cnt)(?:_sat)?\s*\(((?:[^()]|\([^()]*\))*)\)")


def _generation(step: Step) -> int:
    return step.context.target.architecture.generation


def _wait(step: Step, counts: Counts) -> None:
    for counter, name in ((waits.VMEM, "vmcnt"), (waits.LDS, "lgkmcnt")):
        if name in counts:
            waits.wait(step.code, counter, counts[name])
    # A volatile or atomic store that has completed needs no fence to be seen. After gfx9, vmcnt
    # counts only loads.
    stores = counts.get("vmcnt" if _generation(step) == 9 else "vscnt") == 0
    if stores or counts.get("lgkmcnt") == 0:
        step.code.emit("drain", imms=[stores])


def _decode(step: Step, name: str, bits: int) -> Counts:
    """The counts in an instruction's operand. `name` is the instruction's, without `s_wait`."""
    if name.endswith("_dscnt"):
        return {_GFX12_NAMES[name.removesuffix("_dscnt")]: bits >> 8 & 63, "lgkmcnt": bits & 63}
    if name != "cnt":
        return {_GFX12_NAMES.get(name, name.removeprefix("cnt_")): bits}
    if (generation := _generation(step)) <= 10:
        vm, lgkm = waits.gfx9_counts(bits)
        return {"vmcnt": vm, "lgkmcnt": lgkm if generation == 9 else bits >> 8 & 63}
    # gfx12 keeps `s_waitcnt` only as a wait for everything.
    return {"vmcnt": bits >> 10 & 63, "lgkmcnt": bits >> 4 & 63} if generation == 11 else _IDLE


def _counts(s: Statement) -> Counts:
    name, operands = s.mnemonic.removeprefix("s_wait").removeprefix("_"), " ".join(s.rest)
    if name in ("alu", "event", "cnt_depctr"):
        return {}
    if name == "idle":
        return _IDLE
    if named := _NAMED_COUNT.findall(operands):
        counts = {counter: s.expression(count) for counter, count in named}
        return counts if _generation(s.step) < 12 else _IDLE
    return _decode(s.step, name, s.expression(operands.removeprefix("null")))


def wait_in_assembly(s: Statement) -> None:
    _wait(s.step, _counts(s))


@lowers("s.waitcnt s.wait.loadcnt s.wait.storecnt s.wait.dscnt", "llvm.amdgcn.")
def _wait_builtin(step: Step) -> None:
    name = step.name.removeprefix("llvm.amdgcn.s.wait").removeprefix(".")
    # Libraries such as rocPRIM use it as a fence, for which IR is the better judge.
    step.context.program.has_own_waits |= step.context.is_users(step.instruction.location)
    _wait(step, _decode(step, name, step.known(0)))
