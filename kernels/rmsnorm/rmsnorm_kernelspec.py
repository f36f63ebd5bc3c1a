"""The suite allows an extra rounding to the narrow type only if `roundings` declares it."""

from pytest_kernels import Kernel, Launch, cdiv, ops

rmsnorm = Kernel(
    op=ops.rmsnorm.using(roundings=lambda round_first: int(round_first)),
    source="rmsnorm.hip",
    entry="rmsnorm<{dtype}, {round_first}>",
    args="x, weight, y, rows, cols, eps",
    launch=lambda rows, block, target: Launch(cdiv(rows * target.wave_size, block), block),
    smoke=dict(dtype="bf16", round_first=[False, True], block=128),
    extended=dict(dtype=["fp32", "fp16", "bf16"], block=256),
)
