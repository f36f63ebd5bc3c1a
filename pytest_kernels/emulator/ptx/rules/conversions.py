"""Conversions between types."""

from __future__ import annotations

from pytest_kernels.emulator.lower import integers
from pytest_kernels.emulator.ptx.declarations import TYPE_BITS
from pytest_kernels.emulator.ptx.step import Step, lowers

_INTEGERS = [f"{kind}{bits}" for kind in "su" for bits in (8, 16, 32, 64)]


@lowers("cvt", pure=True)
def _convert(step: Step) -> None:
    to, source = step.need(*_INTEGERS), step.need(*_INTEGERS)
    widths = TYPE_BITS[source], TYPE_BITS[to]
    step.set(0, integers.resize(step.code, step.get(1, source), *widths, source[0] == "s"), to)
