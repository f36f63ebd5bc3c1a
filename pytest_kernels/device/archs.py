"""The table of architectures."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_kernels.findings import SpecError, suggest

KIB = 1024


@dataclass(frozen=True)
class Target:
    """What a kernel runs on. Callables receive it as `target`."""

    arch: str
    wave_size: int
    cus: int
    lds_bytes: int
    # The 8-bit floats come in two flavours, in which one byte differs by a factor of 2.
    fnuz: bool = False


# The emulator models few compute units, so that sizes derived from `target.cus` stay small.
EMULATED_CUS = 8

# arch: wave size, LDS a block, FNUZ
_AMD = {
    "gfx900": (64, 64 * KIB, True),
    "gfx906": (64, 64 * KIB, True),
    "gfx908": (64, 64 * KIB, True),
    "gfx90a": (64, 64 * KIB, True),
    "gfx940": (64, 64 * KIB, True),
    "gfx941": (64, 64 * KIB, True),
    "gfx942": (64, 64 * KIB, True),
    "gfx950": (64, 160 * KIB, False),
    **{
        f"gfx{number}": (32, 64 * KIB, False)
        for number in (1010, 1030, 1031, 1032, 1100, 1101, 1102, 1103, 1150, 1151, 1200, 1201)
    },
}


def amd_target(arch: str) -> Target:
    """The emulator's model of `arch`, which may carry feature suffixes (`gfx942:xnack-`)."""
    name = arch.partition(":")[0].strip().lower()
    if name not in _AMD:
        raise SpecError(f"unknown architecture `{arch}`{suggest(name, _AMD)}")
    wave_size, lds_bytes, fnuz = _AMD[name]
    return Target(name, wave_size, EMULATED_CUS, lds_bytes, fnuz)


# compute capability: shared memory a block, if the kernel asks for it
_NVIDIA = {
    75: 64 * KIB,
    **dict.fromkeys((80, 87), 163 * KIB),
    **dict.fromkeys((86, 89, 120, 121), 99 * KIB),
    **dict.fromkeys((90, 100, 103, 110), 227 * KIB),
}


NAMES = (*_AMD, *(f"sm_{number}" for number in _NVIDIA))


def nvidia_target(arch: str) -> Target:
    """A model of `arch`, such as `sm_90` or `sm_90a`, for when there is no card to ask."""
    name = arch.strip().lower()
    known = {f"sm_{number}": lds_bytes for number, lds_bytes in _NVIDIA.items()}
    if name.rstrip("af") not in known:
        raise SpecError(f"unknown architecture `{arch}`{suggest(name, known)}")
    return Target(name, 32, EMULATED_CUS, known[name.rstrip("af")])
