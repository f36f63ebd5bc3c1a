"""Checking a case's measurements against its spec's `budget`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pytest_kernels.findings import KernelFault
from pytest_kernels.runtime.measurements import spelt
from pytest_kernels.runtime.state import GpuState
from pytest_kernels.spec.call_by_name import call
from pytest_kernels.spec.error_origin import in_keyword
from pytest_kernels.spec.metrics import METRICS, read_limit


def limits_of(budget: Mapping[str, Any], scope: Mapping[str, Any]) -> dict[str, float]:
    with in_keyword("budget"):
        limits = {
            name: read_limit(name, call(limit, scope, "budget") if callable(limit) else limit)
            for name, limit in budget.items()
        }
    return {name: limit for name, limit in limits.items() if limit is not None}


def enforce(limits: Mapping[str, float], state: GpuState) -> None:
    measurements, lines = state.measurements, []
    metrics = measurements.metrics()
    for name, limit in limits.items():
        metric = METRICS[name]
        if name not in metrics:
            # A case that launches nothing, or touches no memory, has nothing to measure.
            if metrics and not (metric.is_share and "instructions" in metrics):
                reason = state.unchecked[name] = _why_not(name, state)
                state.notes.add(f"budgets for `{name}` were not checked: {reason}")
        elif metric.is_worse(metrics[name], limit):
            wanted = f"at {'least' if metric.more_is_better else 'most'} {spelt(limit)}"
            lines.append(f"over budget: {name} is {spelt(metrics[name])}, and must be {wanted}")
            lines += measurements.causes(name)
    if lines:
        state.report(KernelFault("budget", "\n".join(dict.fromkeys(lines))))


def _why_not(name: str, state: GpuState) -> str:
    if not METRICS[name].is_counter:
        return f"this metric is not available for {state.target.arch}"
    if state.device.backend.name == "emulator":
        return "a waived finding ended a launch early, so the counters are incomplete"
    return "only the emulator collects counters"
