"""The measures of a case, and the limits in a spec's `budget`. docs/measuring.md defines them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

from pytest_kernels.findings import SpecError, suggest


@dataclass(frozen=True)
class Metric:
    # True for a measure that only the emulator counts.
    is_counter: bool = False
    more_is_better: bool = False
    is_share: bool = False

    def is_worse(self, value: float, than: float) -> bool:
        return value < than if self.more_is_better else value > than


METRICS = {
    "vgprs": Metric(),
    "sgprs": Metric(),
    "spills": Metric(),
    "lds_bytes": Metric(),
    "scratch_bytes": Metric(),
    "occupancy": Metric(more_is_better=True),
    "instructions": Metric(is_counter=True),
    "lane_utilization": Metric(is_counter=True, more_is_better=True, is_share=True),
    "global_bytes": Metric(is_counter=True),
    "transactions": Metric(is_counter=True),
    "coalescing": Metric(is_counter=True, more_is_better=True, is_share=True),
    "bank_conflicts": Metric(is_counter=True),
    "mfma": Metric(is_counter=True),
}


def check_budget(budget: Mapping[str, object]) -> None:
    for name, limit in budget.items():
        if name not in METRICS:
            raise SpecError(
                f"`budget` names `{name}`, which is not a measure{suggest(str(name), METRICS)}"
            )
        if not callable(limit):
            read_limit(name, limit)


def read_limit(name: str, limit: object) -> float | None:
    """Validate one limit of a budget. None means that there is no limit."""
    if limit is None:
        return None
    most = 1 if METRICS[name].is_share else math.inf
    if isinstance(limit, bool) or not isinstance(limit, Real) or not 0 <= float(limit) <= most:
        wanted = "a fraction from 0 to 1" if METRICS[name].is_share else "a number, 0 or more"
        raise SpecError(f"the budget for `{name}` must be {wanted}, not {limit!r}")
    return float(limit)
