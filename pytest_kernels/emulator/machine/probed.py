"""A kernel's code with coverage probes, which runs as a trial before the real code."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_kernels.coverage.recorder import Probes


@dataclass(frozen=True)
class ProbedCode:
    file: Path
    # Returns the file's IR, in which kernels and variables have the names of the real code's.
    ir: Callable[[], bytes]
    probes: Probes
