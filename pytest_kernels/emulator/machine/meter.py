"""Chooses the mutant that a test's launches run, limits their work, and records what they reach.

The core asks the meter before and after each launch, so it serves launchers and programs too.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pytest_kernels.emulator.machine.code import KernelCode
from pytest_kernels.findings import KernelFault

# The device variables of instrumented code: the number of the active mutant, and an array of
# 32-bit words in which each probe sets its own.
SELECTOR, PROBES = "pytest_kernels_mutant", "pytest_kernels_probes"


@dataclass
class Meter:
    """Work is counted in ticks. A wave takes one when it resumes, calls or repeats a loop."""

    mutant: int = 0
    budget: int = 1 << 62
    ticks: int = 0
    reached: set[int] = field(default_factory=set)
    # The kernels that were launched, by their `id`.
    kernels: dict[int, KernelCode] = field(default_factory=dict)

    @property
    def is_exhausted(self) -> bool:
        return self.ticks >= self.budget

    def settings(self) -> dict[str, int | str]:
        left = max(self.budget - self.ticks, 0)
        return {"mutant": self.mutant, "ticks_left": left, "selector": SELECTOR, "probes": PROBES}

    def add(self, kernel: KernelCode, ticks: int, probes: Sequence[bytes]) -> None:
        self.kernels[id(kernel)] = kernel
        self.ticks += ticks
        for words in probes:
            import numpy as np  # `pytest-kernels run` must start without it.

            self.reached.update(np.flatnonzero(np.frombuffer(words, np.uint32)).tolist())
        if self.is_exhausted:
            raise KernelFault("hang", f"hang: `{kernel.name}` ran past its instruction budget")


_active: list[Meter] = []


@contextlib.contextmanager
def metering(meter: Meter) -> Iterator[None]:
    """A kernel is metered only if it is first launched inside such a context."""
    _active.append(meter)
    try:
        yield
    finally:
        _active.pop()


def is_on() -> bool:
    return bool(_active)


def current() -> Meter:
    return _active[-1] if _active else Meter()
