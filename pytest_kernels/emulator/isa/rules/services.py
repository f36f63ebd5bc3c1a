"""What the device library asks of the runtime: hostcalls, the grid's barrier and the heap."""

from __future__ import annotations

from pytest_kernels.emulator.isa import accesses
from pytest_kernels.emulator.isa.grid_barrier import FUNCTION
from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.lower import lanes
from pytest_kernels.emulator.lower.types import I64

_INTERRUPT = 1


@lowers("s_sendmsg")
def _hostcall(step: Step) -> None:
    if step.instruction.immediate != _INTERRUPT:
        raise step.unsupported()
    step.context.program.uses_hostcalls = True
    step.code.emit("hostcall")


@lowers("ds_gws_(init|barrier)")
def _grid_barrier(step: Step, name: str) -> None:
    step.flag("gds")
    if name == "init":
        return
    code, arrivals = step.code, step.uniform("grid_barrier")
    is_absent = code.op("eq64", arrivals, code.like(arrivals, 0))
    step.fail("bad-launch", "a grid sync needs `cooperative=True`", is_absent)
    lane, is_first = accesses.first_enabled_lane(step)
    others = lanes.gather(code, step.get(0), lane)
    code.emit("call", [is_first, arrivals, others], imms=[FUNCTION])


@lowers("v_malloc")
def _allocate(step: Step) -> None:
    address = step.code.register(wide=True)
    step.code.emit("malloc", [step.get(1, I64)], [address], imms=[True])
    step.set(0, address)


@lowers("v_free")
def _free(step: Step) -> None:
    step.code.emit("free", [step.get(0, I64)])
