"""The errors that NVIDIA documents, as functions of (operands, the GPU's result).

The emulator's own result is rounded too, so the bounds in relative and absolute terms add an ulp.
"""

import numpy as np

from hardware.operands import FORMATS


def ulps(count, name="f32"):
    exponent_bits, mantissa_bits = FORMATS[name]
    least = 2.0 ** (2 - (1 << exponent_bits - 1))
    return lambda _, y: (
        count * np.ldexp(1.0, np.frexp(np.fmax(abs(y), least))[1] - 1 - mantissa_bits)
    )


def relative(power, name="f32"):
    return lambda x, y: 2**power * abs(y) + ulps(1, name)(x, y)


def absolute(power, name="f32"):
    return lambda x, y: 2**power + ulps(1, name)(x, y)


def of_sine(x, y):
    """There is no bound beyond 100π."""
    size = abs(x[0])
    powers = np.select([size <= 2 * np.pi, size <= 100 * np.pi], [-20.5, -14.7], 1)
    return absolute(powers)(x, y)


def of_logarithm(x, y):
    return np.where((x[0] > 0.5) & (x[0] < 2), absolute(-22)(x, y), relative(-22)(x, y))
