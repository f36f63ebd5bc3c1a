"""When a launch's progress is first reported, and the words for its stages."""

from __future__ import annotations

import math

from pytest_kernels.device.launch import ProgressListener
from pytest_kernels.emulator.machine import native

DELAY_SECONDS = 3.0
_FORMS = {
    native.PROBED: "coverage trial",
    native.SCREEN: "screening trial",
    native.CHECKED: "checked trial",
    native.SECOND_LEVEL: "machine code",
}


def delay(listener: ProgressListener | None) -> float:
    return float(DELAY_SECONDS) if listener else math.inf


def stage(form: int, replay: int) -> str:
    """The first pass of the real kernel needs no word."""
    return ", ".join(filter(None, [_FORMS.get(form), f"replay {replay}" if replay else ""]))
