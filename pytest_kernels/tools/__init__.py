"""Tools that listen to a run's events. Each is imported only when it is enabled."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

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


# These classes are named tuples because every pytest run imports them, and defining a dataclass
# takes a millisecond.
class Sampling(NamedTuple):
    every: int = 1
    percent: float = 100
    names: re.Pattern[str] | None = None
    seed: int = 0


class Toolbox(NamedTuple):
    """The tools that a run asks for, and their options."""

    names: tuple[str, ...]
    sampling: Sampling | None
    trace: Path
