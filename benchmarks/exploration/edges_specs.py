"""A right and a wrong form of each kernel in edges.hip. Both pass the cases that are listed."""

import numpy as np

from pytest_kernels import In, InOut, Kernel, Launch, Op, Out, cdiv, ops

VECTOR = {"x": In("n"), "y": Out("n")}
MATRIX = {"x": In("rows", "cols"), "y": Out("rows", "cols")}
PER_ROW = MATRIX | {"y": Out("rows")}
ANY_LENGTH = dict(n=range(1, 5000))


def pair(name, op, args, launch=None, explore=None, **axes):
    return [
        Kernel(
            op=op,
            source="edges.hip",
            entry=f"{name}<{bug}>",
            args=args,
            launch=launch or Launch(2, 64),
            smoke={"dtype": "fp32", **axes},
            explore=explore,
        )
        for bug in ("false", "true")
    ]


def vector(name, reference, tensors=VECTOR, args="x, y, n", **others):
    return pair(name, Op(tensors, reference), args, **{"n": 256, **others})


def matrix(name, reference, tensors=PER_ROW, args="x, y, rows, cols", **others):
    return pair(name, Op(tensors, reference), args, **{"rows": 8, "cols": 48, **others})


def blocks_scaled(x):
    top = np.abs(x).reshape(-1, 32).max(axis=1).repeat(32)
    return np.where(top > 0, x / top, 0)


def log_sum_exp(x):
    top = x.max(axis=1)
    return top + np.log(np.exp(x - top[:, None]).sum(axis=1))


def row_lengths(rng, rows, cols):
    return rng.integers(1, cols, rows)


def mean_square(x):
    return (x * x).mean(axis=1)


right_normalise, wrong_normalise = matrix(
    "normalise", lambda x: x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12), MATRIX
)
right_block_scale, wrong_block_scale = vector("block_scale", blocks_scaled)
right_argmax, wrong_argmax = matrix(
    "argmax", lambda x: x.argmax(axis=1), PER_ROW | {"y": Out("rows", dtype="int32")}
)
right_rank_sort, wrong_rank_sort = vector("rank_sort", lambda x: np.sort(x), n=64)
right_variance, wrong_variance = matrix("variance", lambda x: x.var(axis=1))
right_log_sum_exp, wrong_log_sum_exp = matrix("log_sum_exp", log_sum_exp)
right_row_max, wrong_row_max = matrix("row_max", lambda x: x.max(axis=1))
right_row_min, wrong_row_min = matrix("row_min", lambda x: x.min(axis=1))
right_tanh, wrong_tanh = vector("own_tanh", np.tanh)
right_half_rms, wrong_half_rms = matrix("half_rms", lambda x: np.sqrt(mean_square(x)), dtype="fp16")
right_epsilon, wrong_epsilon = matrix(
    "epsilon", lambda x: x / np.sqrt(mean_square(x)[:, None] + 1e-5), MATRIX, dtype="fp16"
)
right_saturate, wrong_saturate = vector(
    "saturate", lambda x: np.rint(8 * x).clip(-127, 127), VECTOR | {"y": Out("n", dtype="int8")}
)
right_nearest, wrong_nearest = vector("nearest", np.rint)
right_ragged_sum, wrong_ragged_sum = matrix(
    "ragged_sum",
    lambda x, lengths, cols: np.where(np.arange(cols) < lengths[:, None], x, 0).sum(axis=1),
    PER_ROW | {"lengths": In("rows", dtype="int32", init=row_lengths)},
    "x, lengths, y, rows, cols",
)
right_overwrite, wrong_overwrite = vector(
    "overwrite",
    lambda x, y, beta: 2 * x + beta * y if beta else 2 * x,
    VECTOR | {"y": InOut("n")},
    "x, y, beta, n",
    beta=0.0,
)

right_by_fours, wrong_by_fours = vector(
    "by_fours", lambda x: 2 * x, launch=lambda n: Launch(cdiv(n, 256), 64), explore=ANY_LENGTH
)
right_column_sum, wrong_column_sum = matrix(
    "column_sum",
    lambda x: x.sum(axis=0),
    MATRIX | {"y": Out("cols")},
    rows=64,
    explore=dict(rows=range(1, 300), cols=range(1, 300)),
)
right_difference, wrong_difference = vector(
    "difference", lambda x, n: np.diff(x)[[*range(n - 1), -1]] if n > 1 else x, explore=ANY_LENGTH
)
right_narrow_index, wrong_narrow_index = vector(
    "narrow_index", lambda x: x, explore=dict(n=range(1, 10**12))
)
right_vector_rows, wrong_vector_rows = pair(
    "vector_rows", ops.reduce, "x, y, cols, ldx", lambda rows: Launch(rows, 64), block=64
)
