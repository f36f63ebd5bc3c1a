"""PTX's special registers, such as `%tid.x`."""

from __future__ import annotations

from collections.abc import Callable

from pytest_kernels.emulator.lower.code import Reg
from pytest_kernels.emulator.program import Unsupported
from pytest_kernels.emulator.ptx.frame import Frame

_INDICES = {"%tid": "thread_id", "%ctaid": "block_id"}
_SIZES = {"%ntid": "block_size", "%nctaid": "grid_size"}
_CLOCKS = {"%clock64": "", "%globaltimer": "", "%clock": "low", "%globaltimer_lo": "low"}
# What cooperative groups expect of the driver: the address of a workspace for a grid's barrier, and
# shared memory for tiles of several warps.
_WORKSPACE_HALVES = {"%envreg1": "high", "%envreg2": "low"}
_GROUP_SCRATCH_BYTES = 288
_PER_LANE: dict[str, Callable[[int], int]] = {
    "%laneid": lambda lane: lane,
    "%lanemask_eq": lambda lane: 1 << lane,
    "%lanemask_lt": lambda lane: (1 << lane) - 1,
    "%lanemask_le": lambda lane: (2 << lane) - 1,
    "%lanemask_ge": lambda lane: -1 << lane,
    "%lanemask_gt": lambda lane: -2 << lane,
}


def read(frame: Frame, name: str) -> Reg:
    code, (vector, _, axis) = frame.code, name.partition(".")
    if vector in _INDICES and axis in ("x", "y", "z"):
        return code.op(_INDICES[vector], imms=("xyz".index(axis),))
    if vector in _SIZES and axis in ("x", "y", "z"):
        return frame.uniform(_SIZES[vector], "xyz".index(axis), wide=False)
    if name in _PER_LANE:
        return code.per_lane(_PER_LANE[name])
    if name in _CLOCKS:
        now = code.register(wide=True)
        code.emit("clock", outs=[now])
        return code.op(_CLOCKS[name], now) if _CLOCKS[name] else now
    if name == "%dynamic_smem_size":
        return frame.uniform("dynamic_lds", wide=False)
    if name == "%nsmid":
        return code.literal(frame.context.target.cus)
    if name == "%smid":
        return code.op("urem32", _linear(frame, "%ctaid", "%nctaid"), read(frame, "%nsmid"))
    if name == "%warpid":
        return code.op("lshr_by32", _linear(frame, "%tid", "%ntid"), imms=(5,))
    if name in _WORKSPACE_HALVES:
        return code.op(_WORKSPACE_HALVES[name], _grid_workspace(frame))
    if name == "%reserved_smem_offset_1":
        return code.literal(frame.context.reserved_lds(_GROUP_SCRATCH_BYTES))
    raise Unsupported(f"the special register `{name}`")


def _grid_workspace(frame: Frame) -> Reg:
    """Null unless the launch is cooperative. The workspace holds its size and then the barrier."""
    code, barrier = frame.code, frame.uniform("grid_barrier")
    frame.context.uses_grid_workspace = True
    is_absent = code.op("eq64", barrier, code.like(barrier, 0))
    return code.select(is_absent, barrier, code.sized("sub", barrier, code.like(barrier, 4)))


def _linear(frame: Frame, index: str, size: str) -> Reg:
    code, total = frame.code, read(frame, f"{index}.z")
    for axis in "yx":
        scaled = code.op("mul32", total, read(frame, f"{size}.{axis}"))
        total = code.op("add32", scaled, read(frame, f"{index}.{axis}"))
    return total
