"""24 ops from common workloads, written and labelled by a model that had not seen the rule."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pytest_kernels import In, InOut, Kernel, Launch, Op, Out, cdiv

erfc = np.vectorize(math.erfc)


def normal(*dims, mean=0.0, std=1.0, kind=In):
    return kind(*dims, init=lambda rng: rng.normal(mean, std, dims))


def uniform(*dims, low=0.0, high=1.0, kind=In):
    return kind(*dims, init=lambda rng: rng.uniform(low, high, dims))


def integers(*dims, high, dtype="int32"):
    return In(*dims, dtype=dtype, init=lambda rng: rng.integers(0, high, dims))


def threads(count):
    return Launch(cdiv(count, 64), 64)


def waves(count):
    return lambda target: Launch(count, target.wave_size)


def spec(reference, tensors, args, launch, dtypes, right, wrong, **axes):
    """`wrong` gives each bug the dtypes in which it exceeds a right kernel's rounding errors."""
    variants = {f"right_{name}": dtypes for name in ("plain", right)}
    variants |= {f"wrong_{name}": where for name, where in wrong.items()}
    return Kernel(
        op=Op(tensors=tensors, reference=reference),
        source="workloads.hip",
        entry=reference.__name__ + "<{dtype}, {variant}>",
        args=args,
        launch=launch,
        smoke=[dict(variant=name, dtype=where.split(), **axes) for name, where in variants.items()],
    )


def log_softmax(x):
    shifted = x - x.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def adamw(p, m, v, g, lr, beta1, beta2, eps, decay, step):
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g**2
    update = m / (1 - beta1**step) / (np.sqrt(v / (1 - beta2**step)) + eps)
    return dict(p=p - lr * (update + decay * p), m=m, v=v)


adamw_step = spec(
    adamw,
    dict(
        p=normal(2000, std=0.05, kind=InOut),
        m=normal(2000, std=0.003, kind=InOut),
        v=uniform(2000, low=1e-6, high=2e-5, kind=InOut),
        g=normal(2000, std=0.01),
    ),
    "p, m, v, g, lr, beta1, beta2, eps, decay, step, n",
    threads(2000),
    "fp32",
    "factored",
    dict(epsilon="fp32", lost_term="fp32", off_by_one="fp32"),
    **dict(lr=1e-3, beta1=0.9, beta2=0.999, eps=1e-8, decay=0.01, step=100, n=2000),
)


def nesterov(p, buf, g, lr, mu, decay):
    g = g + decay * p
    buf = mu * buf + g
    return dict(p=p - lr * (g + mu * buf), buf=buf)


nesterov_step = spec(
    nesterov,
    dict(
        p=normal(2000, std=0.1, kind=InOut),
        buf=normal(2000, std=0.05, kind=InOut),
        g=normal(2000, std=0.02),
    ),
    "p, buf, g, lr, mu, decay, n",
    threads(2000),
    "fp32 bf16",
    "reordered",
    dict(swapped="fp32 bf16", lost_term="fp32", truncated="bf16"),
    **dict(lr=0.1, mu=0.9, decay=1e-4, n=2000),
)


def cross_entropy(x, label, smoothing):
    logp = log_softmax(x)
    return -(1 - smoothing) * logp[np.arange(len(x)), label] - smoothing * logp.mean(axis=1)


smoothed_loss = spec(
    cross_entropy,
    dict(x=normal(32, 1000, std=2), label=integers(32, high=1000), loss=Out(32)),
    "x, label, loss, smoothing, k",
    waves(32),
    "fp32 fp16",
    "online",
    dict(count="fp32", lost_tail="fp32 fp16", narrow_sum="fp16"),
    smoothing=0.1,
    k=1000,
)


def binary_cross_entropy(x, t):
    return np.logaddexp(0, x) - x * t


binary_loss = spec(
    binary_cross_entropy,
    dict(x=uniform(2000, low=-14, high=14), t=uniform(2000), loss=Out(2000)),
    "x, t, loss, n",
    threads(2000),
    "fp32 fp16",
    "reordered",
    dict(unstable="fp32 fp16", clamped="fp32 fp16"),
    n=2000,
)


def group_norm(x, gamma, beta):
    mean, var = x.mean(axis=(1, 2), keepdims=True), x.var(axis=(1, 2), keepdims=True)
    return (x - mean) / np.sqrt(var + 1e-5) * gamma[..., None] + beta[..., None]


group_normalisation = spec(
    group_norm,
    dict(
        x=normal(16, 4, 64, mean=0.2, std=0.5),
        gamma=normal(16, 4, mean=1, std=0.1),
        beta=normal(16, 4, std=0.1),
        y=Out(16, 4, 64),
    ),
    "x, gamma, beta, y, groups, c, hw",
    threads(16),
    "fp32 fp16 bf16",
    "online",
    dict(count="fp32 fp16", epsilon="fp32", narrow_sum="fp16 bf16"),
    **dict(groups=16, c=4, hw=64),
)


def rms_norm_backward(x, w, dy):
    r = 1 / np.sqrt((x**2).mean(axis=1, keepdims=True) + 1e-6)
    return r * (dy * w - x * r**2 * (dy * w * x).mean(axis=1, keepdims=True))


rms_gradient = spec(
    rms_norm_backward,
    dict(
        x=normal(8, 512),
        w=normal(512, mean=1, std=0.1),
        dy=normal(8, 512, std=0.1),
        dx=Out(8, 512),
    ),
    "x, w, dy, dx, d",
    waves(8),
    "fp32 bf16",
    "reordered",
    dict(lost_term="fp32 bf16", count="fp32", narrow_intermediate="fp32", truncated="bf16"),
    d=512,
)


def alibi_decode(q, k, v, heads, s, d):
    slopes = 2.0 ** (-8 * np.arange(1, heads + 1) / heads)
    scores = np.einsum("hd,hsd->hs", q, k) / np.sqrt(d) - slopes[:, None] * np.arange(s)[::-1]
    return np.einsum("hs,hsd->hd", np.exp(log_softmax(scores)), v)


alibi_attention = spec(
    alibi_decode,
    dict(q=normal(8, 64), k=normal(8, 200, 64), v=normal(8, 200, 64), o=Out(8, 64)),
    "q, k, v, o, heads, s, d",
    Launch(8, 64),
    "fp32 fp16 bf16",
    "online",
    dict(
        off_by_one="fp32 bf16",
        lost_tail="fp32 fp16",
        narrow_intermediate="fp32",
        narrow_sum="fp16 bf16",
    ),
    **dict(heads=8, s=200, d=64),
)


def rotary(x, position, d):
    angle = position[:, None] * 10000.0 ** (-np.arange(0, d, 2) / d)
    a, b = np.split(x, 2, axis=1)
    cos, sin = np.cos(angle), np.sin(angle)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=1)


rotary_embedding = spec(
    rotary,
    dict(x=normal(48, 64), position=integers(48, high=512), y=Out(48, 64)),
    "x, position, y, tokens, d",
    threads(48 * 32),
    "fp32 fp16 bf16",
    "exp2",
    dict(count="fp32 bf16", narrow_intermediate="fp32 fp16 bf16", coarse_weights="fp32 fp16"),
    tokens=48,
    d=64,
)


def causal_conv_silu(x, w, bias):
    windows = sliding_window_view(np.pad(x, ((0, 0), (3, 0))), 4, axis=1)
    z = (windows * w[:, None]).sum(axis=2) + bias[:, None]
    return z / (1 + np.exp(-z))


causal_convolution = spec(
    causal_conv_silu,
    dict(x=normal(16, 128), w=normal(16, 4, std=0.5), bias=normal(16, std=0.1), y=Out(16, 128)),
    "x, w, bias, y, c, s",
    threads(16 * 128),
    "fp32 fp16 bf16",
    "fast",
    dict(boundary="fp32 bf16", constant="fp32 fp16", truncated="fp16 bf16"),
    c=16,
    s=128,
)


def conv3x3(x, w):
    windows = sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1))), (3, 3), axis=(1, 2))
    return np.einsum("crsij,fcij->frs", windows, w)


convolution = spec(
    conv3x3,
    dict(x=normal(32, 12, 12), w=normal(4, 32, 3, 3, std=0.06), y=Out(4, 12, 12)),
    "x, w, y, filters, c, size",
    threads(4 * 144),
    "fp32 fp16 bf16",
    "reordered",
    dict(lost_tail="fp32 bf16", tf32="fp32", narrow_sum="fp16 bf16"),
    **dict(filters=4, c=32, size=12),
)


def heat_step(u):
    p = np.pad(u, 1, mode="edge")
    return u + 0.1 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u)


heat_stencil = spec(
    heat_step,
    dict(u=normal(40, 40, mean=300, std=5), next=Out(40, 40)),
    "u, next, size",
    threads(1600),
    "fp32 fp64",
    "factored",
    dict(boundary="fp32 fp64", float_constant="fp64", narrow_intermediate="fp32 fp64"),
    size=40,
)


def average_pool(x):
    def sums(image):
        padded = np.pad(image, ((0, 0), (2, 2), (2, 2)))
        return sliding_window_view(padded, (5, 5), axis=(1, 2))[:, ::2, ::2].sum(axis=(3, 4))

    return sums(x) / sums(np.ones_like(x))


pooling = spec(
    average_pool,
    dict(x=uniform(8, 24, 24, high=6), y=Out(8, 12, 12)),
    "x, y, c, size",
    threads(8 * 144),
    "fp32 fp16 bf16",
    "factored",
    dict(count="fp32 bf16", narrow_sum="fp16 bf16", truncated="fp16 bf16"),
    c=8,
    size=24,
)


def bilinear_resize(x, size, out):
    at = np.maximum((np.arange(out) + 0.5) * size / out - 0.5, 0)
    low = at.astype(int)
    high, part = np.minimum(low + 1, size - 1), at - low
    rows = x[low] * (1 - part[:, None]) + x[high] * part[:, None]
    return rows[:, low] * (1 - part) + rows[:, high] * part


resize = spec(
    bilinear_resize,
    dict(x=uniform(37, 37), y=Out(50, 50)),
    "x, y, size, out",
    threads(2500),
    "fp32 fp16",
    "factored",
    dict(align_corners="fp32 fp16", coarse_weights="fp32 fp16", narrow_intermediate="fp32 fp16"),
    size=37,
    out=50,
)


def fft256(x):
    y = np.fft.fft(x[..., 0] + 1j * x[..., 1])
    return np.stack([y.real, y.imag], axis=-1)


fft = spec(
    fft256,
    dict(x=normal(4, 256, 2), y=Out(4, 256, 2)),
    "x, y",
    Launch(4, 128),
    "fp32 fp64",
    "cached",
    dict(constant="fp32 fp64", float_function="fp64", coarse_weights="fp32"),
)


def gravity(at, mass):
    d = at[None] - at[:, None]
    return (mass[:, None] * d / ((d**2).sum(axis=2, keepdims=True) + 1e-4) ** 1.5).sum(axis=1)


n_body = spec(
    gravity,
    dict(at=normal(200, 3), mass=uniform(200, low=0.5, high=2), a=Out(200, 3)),
    "at, mass, a, n",
    threads(200),
    "fp32 fp64",
    "fast",
    dict(epsilon="fp32 fp64", lost_tail="fp32 fp64", float_function="fp64"),
    n=200,
)


def normal_cdf(x):
    return erfc(-x / math.sqrt(2)) / 2


def black_scholes(spot, strike, years, rate, vol):
    spread = vol * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + vol**2 / 2) * years) / spread
    return spot * normal_cdf(d1) - strike * np.exp(-rate * years) * normal_cdf(d1 - spread)


option_price = spec(
    black_scholes,
    dict(
        spot=uniform(1000, low=50, high=150),
        strike=uniform(1000, low=50, high=150),
        years=uniform(1000, low=0.1, high=2),
        call=Out(1000),
    ),
    "spot, strike, years, call, rate, vol, n",
    threads(1000),
    "fp32 fp64",
    "erf",
    dict(polynomial="fp64", constant="fp32 fp64", lost_term="fp32"),
    **dict(rate=0.02, vol=0.3, n=1000),
)


def int4_gemv(w, scale, x):
    q = np.stack([w & 15, w >> 4], axis=-1).reshape(len(w), -1).astype(float) - 8
    return (q * np.repeat(scale, 32, axis=1)) @ x


dequantised_gemv = spec(
    int4_gemv,
    dict(
        w=integers(128, 512, high=256, dtype="uint8"),
        scale=uniform(128, 32, low=0.005, high=0.01),
        x=normal(1024),
        y=Out(128),
    ),
    "w, scale, x, y, m, k",
    threads(128),
    "fp16 bf16",
    "factored",
    dict(narrow_sum="fp16 bf16", off_by_one="fp16 bf16", clamped="fp16 bf16"),
    m=128,
    k=1024,
)


def linear_recurrence(a, b):
    state, states = np.zeros(len(a)), []
    for t in range(a.shape[1]):
        state = a[:, t] * state + b[:, t]
        states.append(state)
    return np.stack(states, axis=1)


recurrence = spec(
    linear_recurrence,
    dict(a=uniform(8, 256, low=0.9, high=1), b=normal(8, 256), h=Out(8, 256)),
    "a, b, h, s",
    waves(8),
    "fp32 fp16 bf16",
    "scan",
    dict(narrow_sum="fp16 bf16", lost_carry="fp32 bf16", narrow_intermediate="fp32"),
    s=256,
)


def pairwise_distance(a, b):
    return np.linalg.norm(a[:, None] - b[None], axis=2)


distances = spec(
    pairwise_distance,
    dict(a=normal(32, 64, mean=20), b=normal(32, 64, mean=20), y=Out(32, 32)),
    "a, b, y, n, d",
    threads(1024),
    "fp32 fp16",
    "reordered",
    dict(expanded="fp32", narrow_sum="fp16", truncated="fp16"),
    n=32,
    d=64,
)

TO_XYZ = np.array(
    [
        [0.4124564, 0.3575761, 0.1804375],
        [0.2126729, 0.7151522, 0.0721750],
        [0.0193339, 0.1191920, 0.9503041],
    ]
)


def srgb_to_lab(rgb):
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    t = linear @ TO_XYZ.T / [0.95047, 1, 1.08883]
    x, y, z = np.where(t > 0.008856, np.cbrt(t), 7.787 * t + 16 / 116).T
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=1)


colour_conversion = spec(
    srgb_to_lab,
    dict(rgb=uniform(1000, 3), lab=Out(1000, 3)),
    "rgb, lab, n",
    threads(1000),
    "fp32 fp16",
    "exp2",
    dict(gamma="fp32 fp16", constant="fp32", narrow_intermediate="fp16"),
    n=1000,
)


def geglu(gate, up):
    return gate * normal_cdf(gate) * up


gated_gelu = spec(
    geglu,
    dict(gate=normal(3000, std=1.5), up=normal(3000), y=Out(3000)),
    "gate, up, y, n",
    threads(3000),
    "fp32 fp16 bf16",
    "erf",
    dict(tanh="fp32", sigmoid="fp16 bf16", truncated="fp16 bf16"),
    n=3000,
)


def distillation(teacher, student, temperature):
    p, q = log_softmax(teacher / temperature), log_softmax(student / temperature)
    return (np.exp(p) * (p - q)).sum(axis=1) * temperature**2


distillation_loss = spec(
    distillation,
    dict(teacher=normal(32, 500, std=2), student=normal(32, 500, std=2), loss=Out(32)),
    "teacher, student, loss, temperature, k",
    waves(32),
    "fp32 bf16",
    "fast",
    dict(epsilon="fp32", swapped="fp32 bf16", narrow_intermediate="bf16"),
    temperature=2.0,
    k=500,
)


def haversine(a, b):
    (p, west), (q, east) = np.radians(a).T, np.radians(b).T
    h = np.sin((q - p) / 2) ** 2 + np.cos(p) * np.cos(q) * np.sin((east - west) / 2) ** 2
    return 2 * 6371 * np.arcsin(np.sqrt(h))


great_circle = spec(
    haversine,
    dict(a=uniform(1000, 2, low=40, high=42), b=uniform(1000, 2, low=40, high=42), km=Out(1000)),
    "a, b, km, n",
    threads(1000),
    "fp32 fp64",
    "reordered",
    dict(unstable="fp32", constant="fp32 fp64", float_constant="fp64"),
    n=1000,
)


def cosine_similarity(a, b):
    return (a * b).sum(axis=1) / (np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1))


similarity = spec(
    cosine_similarity,
    dict(a=normal(64, 300, mean=0.02, std=0.05), b=normal(64, 300, mean=0.02, std=0.05), y=Out(64)),
    "a, b, y, d",
    waves(64),
    "fp32 fp16 bf16",
    "reordered",
    dict(narrow_sum="fp16 bf16", lost_tail="fp32 bf16", epsilon="fp32"),
    d=300,
)
