"""Ops as users write them, with no bound of their own. Their kernels are in first.hip."""

import math
import re
from pathlib import Path

import numpy as np

from pytest_kernels import In, Kernel, Launch, Op, Out, cdiv

SOURCE = Path(__file__).with_name("first.hip")
NARROW = "fp16 bf16"
erf = np.vectorize(math.erf)


def spec(name, tensors, reference, args, dtypes="fp32 fp16 bf16", blocks=None, **axes):
    """Every variant in the namespace `name`. The grid is a block for each row, or else `blocks`."""
    pattern = rf"namespace {name} {{\nenum Variant {{(.*?)}};"
    (listing,) = re.findall(pattern, SOURCE.read_text(), re.DOTALL)
    variants = re.findall(r"(\w+_\w+),?(?: +// \[(.*?)\])?", listing)
    return Kernel(
        op=Op(tensors, reference),
        source=SOURCE.name,
        entry=f"{name}::kernel<{{dtype}}, {name}::{{variant}}>",
        args=args,
        launch=Launch(blocks, 64) if blocks else by_row if "rows" in axes else by_element,
        smoke=[dict(variant=each, dtype=(own or dtypes).split(), **axes) for each, own in variants],
    )


def by_row(rows):
    return Launch(rows, 64)


def by_element(n):
    return Launch(cdiv(n, 64), 64)


def normal(spread):
    return lambda rng, shape: spread * rng.standard_normal(shape)


def shifted(rng, shape, shift):
    return shift + rng.standard_normal(shape)


def rotated(x, start, t, d):
    angle = np.outer(start + np.arange(t), 10000.0 ** (-np.arange(d) / d))
    a, b, c, s = x[..., 0], x[..., 1], np.cos(angle), np.sin(angle)
    return np.stack([a * c - b * s, a * s + b * c], axis=-1)


def resized(x, m, n):
    at = np.clip((np.arange(n) + 0.5) * m / n - 0.5, 0, m - 1)
    left = at.astype(int)
    return (1 - (at - left)) * x[left] + (at - left) * x[np.minimum(left + 1, m - 1)]


def quantised(x):
    step = np.abs(x).max(axis=1, keepdims=True) / 127
    return np.round(x / step) * step


def decayed(x, rate):
    for column in range(1, x.shape[1]):
        x[:, column] += rate * x[:, column - 1]
    return x


def adam_step(g, m, v, b1, b2, step):
    m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g * g
    return m / (1 - b1**step) / (np.sqrt(v / (1 - b2**step)) + 1e-2)


def attend(q, k, v, t, d):
    weights = np.exp(q @ k.T / math.sqrt(d)) * np.tri(t)
    return weights / weights.sum(axis=1, keepdims=True) @ v


UNARY = {"x": In("n"), "y": Out("n")}
BINARY = {"x": In("n"), "z": In("n"), "y": Out("n")}
ROWS = {"x": In("rows", "cols"), "y": Out("rows", "cols")}
SHIFTED = In("rows", "cols", init=shifted)

axpby = spec(
    "axpby",
    BINARY,
    lambda x, z, a, b: a * x + b * z,
    "x, z, y, a, b, n",
    a=1.7,
    b=-0.3,
    n=[1, 4000],
)
scale = spec(
    "scale",
    UNARY | {"factor": In(1, dtype="fp32")},
    lambda x, factor: x * factor,
    "x, factor, y, n",
    NARROW,
    n=[30, 100, 1000],
)
geglu = spec(
    "geglu",
    UNARY | {"x": In(2, "n", init=normal(3))},
    lambda x: x[0] / 2 * (1 + erf(x[0] / math.sqrt(2))) * x[1],
    "x, y, n",
    n=2000,
)
swiglu = spec("swiglu", BINARY, lambda x, z: x / (1 + np.exp(-x)) * z, "x, z, y, n", n=4000)
log_return = spec(
    "log_return",
    UNARY | {"x": In("n", init=normal(1e-4))},
    lambda x: np.log(1 + x),
    "x, y, n",
    "fp32",
    n=500,
)
wide_exp = spec(
    "wide_exp",
    UNARY | {"x": In("n", init=lambda rng, n: rng.uniform(-60, 60, n))},
    lambda x: np.exp(x),
    "x, y, n",
    "fp32 bf16",
    n=1000,
)
rope = spec(
    "rope",
    {"x": In("t", "d", 2), "y": Out("t", "d", 2)},
    rotated,
    "x, y, start, t, d",
    blocks=4,
    start=[0, 4096, 100_000],
    t=16,
    d=48,
)
window = spec(
    "window",
    {"y": Out("n")},
    lambda n: 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(n) / (n - 1)),
    "y, n",
    "fp32",
    n=[9, 1000],
)
determinant = spec(
    "determinant",
    UNARY | {"x": In("n", 4)},
    lambda x: x[:, 0] * x[:, 3] - x[:, 1] * x[:, 2],
    "x, y, n",
    n=20_000,
)
resize = spec("resize", UNARY | {"x": In("m")}, resized, "x, y, m, n", m=1080, n=[700, 2500])
fake_quantise = spec("fake_quantise", ROWS, quantised, "x, y, cols", rows=32, cols=256)
snap = spec("snap", UNARY, lambda x: np.round(4 * x) / 4, "x, y, n", NARROW, n=20_000)
wrap = spec(
    "wrap",
    UNARY | {"x": In("n", init=normal(1000))},
    lambda x, period: x - period * np.floor(x / period),
    "x, y, period, n",
    "fp32",
    period=0.7,
    n=50_000,
)
gate = spec("gate", BINARY, lambda x, z: np.where(x * z > 0.3, x, z), "x, z, y, n", n=10_000)
squares = spec(
    "squares",
    ROWS | {"y": Out("rows")},
    lambda x: (x * x).sum(axis=1),
    "x, y, cols",
    rows=4,
    cols=4096,
)
column_mean = spec(
    "column_mean",
    {"x": In("rows", "cols", init=lambda rng, shape: rng.random(shape)), "y": Out("cols")},
    lambda x: x.mean(axis=0),
    "x, y, rows, cols",
    blocks=1,
    rows=3000,
    cols=10,
)
distance = spec(
    "distance",
    BINARY | {"y": Out(1)},
    lambda x, z: np.linalg.norm(x - z),
    "x, z, y, n",
    blocks=1,
    n=[3, 5000],
)
matvec = spec(
    "matvec",
    {"w": In("rows", "cols"), "x": In("cols"), "y": Out("rows")},
    lambda w, x: w @ x,
    "w, x, y, cols",
    rows=16,
    cols=[5, 2048],
)
softmax = spec(
    "softmax",
    ROWS | {"x": SHIFTED},
    lambda x: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True),
    "x, y, cols",
    rows=2,
    cols=4096,
    shift=[0, 86],
)
cross_entropy = spec(
    "cross_entropy",
    {
        "x": In("rows", "cols"),
        "p": In(
            "rows",
            "cols",
            dtype="fp32",
            init=lambda rng, rows, cols: rng.dirichlet([1] * cols, rows),
        ),
        "y": Out("rows", dtype="fp32"),
    },
    lambda x, p: (p * (np.log(np.exp(x).sum(axis=1, keepdims=True)) - x)).sum(axis=1),
    "x, p, y, cols",
    rows=8,
    cols=[10, 2000],
)
variance = spec(
    "variance",
    {"x": SHIFTED, "y": Out("rows")},
    lambda x: (x * x).mean(axis=1) - x.mean(axis=1) ** 2,
    "x, y, cols",
    "fp32",
    rows=2,
    cols=1000,
    shift=[0, 1000, 100_000],
)
layer_norm = spec(
    "layer_norm",
    ROWS | {"x": SHIFTED, "w": In("cols")},
    lambda x, w: (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * w,
    "x, w, y, cols",
    rows=4,
    cols=1024,
    shift=[0, 1000],
)
rms_norm = spec(
    "rms_norm",
    ROWS | {"w": In("cols")},
    lambda x, w: x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-4) * w,
    "x, w, y, cols",
    rows=[1, 3],
    cols=4096,
)
decay = spec(
    "decay", ROWS, decayed, "x, y, rate, rows, cols", blocks=1, rate=0.999, rows=8, cols=1000
)
scatter = spec(
    "scatter",
    {
        "x": In("n", init="positive"),
        "bin": In("n", dtype="int32", init=lambda rng, n: np.minimum(rng.zipf(2, n), 200) - 1),
        "y": Out(200, init="zero"),
    },
    lambda x, bin: np.bincount(bin, x, 200),
    "x, bin, y, n",
    "fp32",
    n=10_000,
)
adam = spec(
    "adam",
    {"g": In("n"), "m": In("n"), "v": In("n", init="positive"), "y": Out("n")},
    adam_step,
    "g, m, v, y, b1, b2, step, n",
    "fp32",
    b1=0.9,
    b2=0.999,
    step=[2, 1000],
    n=1000,
)
length = spec("length", BINARY, lambda x, z: 0.1 * np.hypot(x, z), "x, z, y, n", "fp64", n=1000)
attention = spec(
    "attention",
    {name: In("t", "d") for name in "qkv"} | {"y": Out("t", "d")},
    attend,
    "q, k, v, y, t, d",
    blocks=4,
    t=40,
    d=16,
)
dequantise = spec(
    "dequantise",
    {"w": In("rows", "cols", dtype="int8"), "x": In("cols"), "y": Out("rows")},
    lambda w, x, scale: (w - 3) * scale @ x,
    "w, x, y, scale, cols",
    "fp32 fp16",
    scale=0.013,
    rows=32,
    cols=512,
)
nearest = spec(
    "nearest",
    UNARY | {"codes": In("k")},
    lambda x, codes: codes[np.abs(x[:, None] - codes).argmin(axis=1)],
    "x, codes, y, n, k",
    "fp32",
    n=20_000,
    k=8,
)
