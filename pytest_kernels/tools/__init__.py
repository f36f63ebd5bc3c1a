"""Listeners to a run's events. Each is imported only when it is named."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

SAMPLER = "sampler"
TOOLS = {
    "logger": "logger:Logger",
    "timer": "timer:Timer",
    "memory": "memory:HighWater",
    "trace": "trace:Trace",
    "roctx": "connectors:Roctx",
    "nvtx": "connectors:Nvtx",
    "vtune": "connectors:Vtune",
    "kokkos": "kokkos:Kokkos",
}


@dataclass(frozen=True)
class Sampling:
    every: int = 1
    percent: float = 100
    names: re.Pattern[str] | None = None
    seed: int = 0


@dataclass(frozen=True)
class Toolbox:
    """The tools that a run asks for, and their options."""

    names: tuple[str, ...]
    sampling: Sampling | None
    trace: Path
