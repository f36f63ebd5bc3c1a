"""Chooses which finding to report, of those of a launch's real kernel and its checked one."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_kernels.device.instance import Instance
from pytest_kernels.emulator.machine.code import KernelCode
from pytest_kernels.emulator.machine.messages import FindingMessage
from pytest_kernels.findings import KernelFault, NotEmulated

# The findings that the checked kernel passes over, because the real one is the judge of them.
LEFT_TO_REAL_KERNEL = frozenset(
    "out-of-bounds misaligned input-modified uninitialized race barrier-divergence trap "
    "bad-launch missing-wait use-after-free bad-pointer".split()
)
# The real kernel's findings that say more than a failed check does, or that may have caused it.
_PREFERRED = LEFT_TO_REAL_KERNEL - {"uninitialized", "trap"}

_LOST = (
    "subscripts, unset variables, wide shifts and undefined behaviour that the optimiser removes"
)


@dataclass(frozen=True)
class Stop:
    """The finding that ended a run, and what a failed assertion printed."""

    message: FindingMessage
    printed: str


def choose(
    code: KernelCode, screened: Stop | None, checked: Stop | None, real: Stop | None
) -> KernelFault | NotEmulated | None:
    if not real and code.checks_problem:
        what = f"{code.origin} does not compile with the checks for {_LOST}"
        return NotEmulated(f"not emulated: {what}\n  {code.checks_problem}")
    stop = checked or real
    if checked and real:
        # A screen reads nothing that a race could have changed.
        screen = screened.message if screened else None
        is_certain = bool(screen and screen.is_from_check and screen.kind == "out-of-bounds")
        is_preferred = _is_preferred(real.message, checked.message, is_certain)
        stop = checked if checked.message.is_from_check and not is_preferred else real
    return stop.message.error(stop.printed) if stop else None


def missing_checks(instance: Instance) -> frozenset[str]:
    """The note for the run's summary, if an instance is from a build directory of release 0.1.0."""
    if not instance.predates_checks:
        return frozenset()
    why = "an earlier release of pytest-kernels built it, so build it again"
    return frozenset({f"{instance.request.source.name} was not checked for {_LOST}: {why}"})


def _is_preferred(real: FindingMessage, checked: FindingMessage, is_certain: bool) -> bool:
    if real.kind == "uninitialized":
        return checked.kind == real.kind and not real.is_unexplained
    return real.kind in _PREFERRED and not (real.kind == "race" and is_certain)
