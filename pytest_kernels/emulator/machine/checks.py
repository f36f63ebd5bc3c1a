"""Runs a launch's checked kernel beside the real one, and chooses which finding to report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from pytest_kernels.device.instance import Instance
from pytest_kernels.emulator.machine.loader import LoadedKernel, LoadedProgram
from pytest_kernels.emulator.machine.native import CHECKED, REAL, SCREEN
from pytest_kernels.findings import KernelFault, NotEmulated

# The findings that the checked kernel passes over, because the real one is the judge of them.
LEFT_TO_REAL_KERNEL = frozenset(
    "out-of-bounds misaligned input-modified uninitialized race barrier-divergence trap "
    "bad-launch missing-wait".split()
)
# The real kernel's findings that say more than a failed check does, or that may have caused it.
_PREFERRED = LEFT_TO_REAL_KERNEL - {"uninitialized", "trap"}

_LOST = (
    "subscripts, unset variables, wide shifts and undefined behaviour that the optimiser removes"
)


@dataclass(frozen=True)
class Stop:
    """The finding that ended a run."""

    error: KernelFault | NotEmulated
    # Whether it is a failed check, or the use of a value that a check made undefined.
    is_from_check: bool = False
    # Whether it is about an undefined value that has no recorded origin.
    is_unexplained: bool = False

    @property
    def kind(self) -> str:
        return self.error.kind if isinstance(self.error, KernelFault) else ""


# Runs a program as REAL, SCREEN or CHECKED.
Runner = Callable[[LoadedProgram, int], Stop | None]


def run_with_checks(kernel: LoadedKernel, run: Runner) -> Stop | None:
    screened = checked = None
    if kernel.screening.has_checks:
        screened = run(kernel.screen, SCREEN) if kernel.screen else None
        if screened or not kernel.screen:
            checked = run(kernel.checked, CHECKED)
    real = run(kernel, REAL)
    if not real and (problem := kernel.instance.checks_problem):
        what = f"{kernel.instance.request.source.name} does not compile with the checks for {_LOST}"
        return Stop(NotEmulated(f"not emulated: {what}\n  {problem}"))
    if not (checked and real):
        return checked or real
    # A screen reads nothing that a race could have changed.
    is_certain = bool(screened and screened.is_from_check and screened.kind == "out-of-bounds")
    return (
        checked if checked.is_from_check and not _is_preferred(real, checked, is_certain) else real
    )


def missing_checks(instance: Instance) -> frozenset[str]:
    """The note for the run's summary, if an instance is from a build directory of release 0.1.0."""
    if not instance.predates_checks:
        return frozenset()
    why = "an earlier release of pytest-kernels built it, so build it again"
    return frozenset({f"{instance.request.source.name} was not checked for {_LOST}: {why}"})


def _is_preferred(real: Stop, checked: Stop, is_certain: bool) -> bool:
    if real.kind == "uninitialized":
        return checked.kind == real.kind and not real.is_unexplained
    return real.kind in _PREFERRED and not (real.kind == "race" and is_certain)
