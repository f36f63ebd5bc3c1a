"""The kinds of operand, and their edge and random values. Every machine makes the same ones."""

import functools
import itertools
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# For each float: the bits of its exponent and of its mantissa.
FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}


@dataclass(frozen=True)
class Kind:
    """`random(rng, count)` gives bit patterns. `rng` is a RandomState, whose stream is fixed."""

    register: str
    random: Callable
    edges: tuple = ()
    # The type of a kind that a form in CUDA C++ uses, such as "f32".
    name: str = ""


def _bits(rng, count, width):
    return rng.randint(0, 1 << width, count, dtype=np.uint64)


def _integer(width):
    def random(rng, count):
        short = _bits(rng, count, width) >> rng.randint(0, width, count, dtype=np.uint64)
        choices = _bits(rng, count, width), short, short ^ np.uint64(ones)
        return np.choose(rng.randint(0, 3, count), choices)

    ones, edges = (1 << width) - 1, [0, 1, 2, 3, -1, -2, 0x5555555555555555, 0x80FF7F01FF80007F]
    for power in (7, 8, 15, 16, 23, 31, 32, 63):
        edges += [1 << power, (1 << power) - 1, -1 << power] if power < width else []
    # These lie just beside a tie between two floats.
    edges += [(1 << width - 2) + (1 << width - 2 - p) + 1 for p in (8, 11, 24, 53) if p < width - 2]
    return Kind(f"b{width}", random, tuple(dict.fromkeys(edge & ones for edge in edges)))


def between(low, high, *edges):
    """32-bit integers from `low` to `high` inclusive."""
    return Kind(
        "b32",
        lambda rng, count: rng.randint(low, high + 1, count).astype(np.uint32),
        tuple(edge % (1 << 32) for edge in (low, high, *edges)),
    )


def encode(name, values):
    """Floats as the bit patterns of a format."""
    if name == "bf16":
        return encode("f32", values) >> np.uint64(16)
    size = int(name[1:]) // 8
    return np.asarray(values, f"f{size}").view(f"u{size}").astype(np.uint64)


def decode(name, bits):
    if name == "bf16":
        return decode("f32", bits << np.uint64(16))
    size = int(name[1:]) // 8
    with np.errstate(invalid="ignore"):
        return bits.astype(f"u{size}").view(f"f{size}").astype(np.float64)


def _float(name):
    exponent_bits, mantissa_bits = FORMATS[name]
    width, bias = 1 + exponent_bits + mantissa_bits, (1 << exponent_bits - 1) - 1
    normal, sign = 1 << mantissa_bits, 1 << width - 1
    one, infinity = bias * normal, (2 * bias + 1) * normal

    def random(rng, count):
        """Most exponents are near 0 or near a format's limit. Short mantissas make ties."""
        limits = [e for e in (-126, -24, -14, -7, 8, 15, 31, 63, 127) if abs(e) <= bias]
        centres = np.array([0] * 12 + limits + [-bias, -bias // 2, bias // 2, bias])
        near = bias + centres[rng.randint(0, len(centres), count)] + rng.randint(-3, 4, count)
        exponent = np.where(rng.randint(0, 8, count), near, rng.randint(0, 2 * bias + 1, count))
        cut = (rng.randint(0, mantissa_bits + 1, count) * rng.randint(0, 2, count)).astype("u8")
        mantissa = _bits(rng, count, mantissa_bits) >> cut << cut
        fields = exponent.clip(0, 2 * bias).astype("u8") * np.uint64(normal) | mantissa
        return fields | _bits(rng, count, 1) * np.uint64(sign)

    both = [0, 1, normal - 1, normal, one, one + normal // 2, one - normal, infinity - 1, infinity]
    positive = [normal + 1, one - 1, one - 2, one + 1, one + normal + normal // 4]
    # The products of these with the least normal number round up to it, but only as subnormals.
    positive += [2 * normal - 1, one - normal + 1]
    nans = [infinity + normal // 2, sign + infinity + normal // 2 + 5, infinity + 3, sign - 1]
    # Ties at the limits of the narrower formats and of the integers.
    ties = [65520.0, 464.0, 61440.0, 2.0**-25, 2.0**31, -(2.0**31), 2.0**63, 255.5]
    if name == "f64":
        ties += [2.0**128 - 2.0**103, 2.0**-126 - 2.0**-150, 2.0**-126 - 2.0**-151, 2.0**31 - 0.5]
    positive += encode(name, ties).tolist() if width > 16 else []
    return Kind(f"b{width}", random, (*both, *(sign | x for x in both), *positive, *nans))


def uniform(name, low, high):
    """Floats from `low` to `high`, with no edge values."""
    register = f"b{1 + sum(FORMATS[name])}"
    return Kind(register, lambda rng, count: encode(name, rng.uniform(low, high, count)), (), name)


def pair(kind):
    """Two 16-bit values in a word. Each edge value occurs in both halves."""
    edges = zip(kind.edges, kind.edges[5:] + kind.edges[:5], strict=True)
    return Kind(
        "b32",
        lambda rng, count: kind.random(rng, count) | kind.random(rng, count) << np.uint64(16),
        tuple(low | high << 16 for low, high in edges),
    )


def without(kind, *excluded):
    """The same kind with 1 in place of some values."""

    def random(rng, count):
        values = kind.random(rng, count)
        return np.where(np.isin(values, np.array(excluded, "u8")), np.uint64(1), values)

    return Kind(kind.register, random, tuple(e for e in kind.edges if e not in excluded))


KINDS = {
    "pred": Kind("pred", lambda rng, count: _bits(rng, count, 1), (0, 1)),
    **{f"{letter}{n}": _integer(max(n, 16)) for letter in "bsu" for n in (8, 16, 32, 64)},
    **{name: _float(name) for name in FORMATS},
    **{f"{name}x2": pair(_float(name)) for name in ("f16", "bf16")},
    **dict.fromkeys(("s16x2", "u16x2"), pair(_integer(16))),
    **dict.fromkeys(("e4m3x2", "e5m2x2"), Kind("b16", lambda rng, n: _bits(rng, n, 16))),
    "tf32": _float("f32"),
    "amount": between(0, 70, 1, 8, 15, 16, 31, 32, 33, 63, 64, 255, 256, 259, -1),
}


def kind_of(kind):
    return KINDS[kind] if isinstance(kind, str) else kind


@functools.cache
def columns(kinds, count):
    """A row of `count` values for each kind. Up to three quarters of the cases are all edges."""
    kinds = [kind_of(kind) for kind in kinds]
    rng = np.random.RandomState(zlib.crc32(repr([kind.edges for kind in kinds]).encode()))
    rows = np.array([kind.random(rng, count) for kind in kinds], "u8").reshape(len(kinds), count)
    most, edges = count * 3 // 4, [kind.edges for kind in kinds]
    if kinds and 0 < math.prod(map(len, edges)) <= most:
        combinations = np.array([*itertools.product(*edges)], "u8").T
        rows[:, : combinations.shape[1]] = combinations
    else:
        for row, choices in zip(rows, edges, strict=True):
            if choices:
                row[: count // 2] = np.array(choices, "u8")[
                    rng.randint(0, len(choices), count // 2)
                ]
    return np.ascontiguousarray(rows[:, rng.permutation(count)])
