"""The device library's allocator, which the core's own heap replaces."""

from __future__ import annotations

from pytest_kernels.emulator.llvm.step import Rule, Step
from pytest_kernels.emulator.lower.code import Reg
from pytest_kernels.emulator.lower.values import Value
from pytest_kernels.emulator.program import Unsupported


def _argument(step: Step) -> Reg:
    if not step.operands:
        raise Unsupported(f"a call to `{step.callee}` whose argument the optimiser removed")
    return step.reg(0)


def _malloc(step: Step) -> Value | None:
    address = step.code.register(wide=True)
    step.code.emit("malloc", [_argument(step)], [address], imms=[True])
    # The optimiser removes the result if no caller uses it.
    return step.result(address) if step.instruction.result else None


def _free(step: Step) -> None:
    step.code.emit("free", [_argument(step)])


FUNCTIONS: dict[str, Rule] = {"__ockl_dm_alloc": _malloc, "__ockl_dm_dealloc": _free}
