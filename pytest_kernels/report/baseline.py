"""The baseline file, and what counts as a regression from it. docs/reports.md gives the format."""

from __future__ import annotations

import contextlib
import fcntl
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

from pytest_kernels.device import levels
from pytest_kernels.findings import SetupError
from pytest_kernels.report.output_files import BASELINE, is_stream, write_whole
from pytest_kernels.runtime.measurements import spelt
from pytest_kernels.spec.metrics import METRICS

FORMAT, VERSION = "pytest-kernels-baseline", 1
TIME = ("median_us", "spread_us")
# A time regresses if it grows by more than the sum of three margins: a fraction of the old time,
# a number of interquartile ranges, and the resolution of the GPU's event timer.
_SLOWER, _SPREADS, _RESOLUTION_US = 0.05, 3, 1.0

# The order in which `nearest` compares setups. The device is first, because another device
# reports different measures altogether.
_MATCH_ORDER = ("device", "level", "toolchain", "seed")

Figures = Mapping[str, float]


@dataclass(frozen=True, order=True)
class Setup:
    """The conditions that measurements depend on, besides the kernel."""

    arch: str
    toolchain: str
    device: str
    seed: int
    # What the emulator's counters were taken from. A setup without counters has the default.
    level: str = levels.IR


Baseline = dict[Setup, dict[str, Figures]]


def setup_of(described: Mapping[str, Any]) -> Setup:
    """Reads a report's environment, or a baseline's section. Release 0.1.0 saved no level."""
    known = {**described, "level": described.get("level") or levels.IR}
    return Setup(*(known[field.name] for field in fields(Setup)))


def load(path: Path) -> Baseline:
    try:
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise SetupError(f"{path} is not a pytest-kernels baseline")
        if (version := document["version"]) != VERSION:
            raise SetupError(
                f"the baseline {path} has version {version!r}, but this pytest-kernels reads"
                f" version {VERSION}; upgrade pytest-kernels"
            )
        return dict(map(_section, document["setups"]))
    except OSError as error:
        raise SetupError(f"cannot read the baseline {path}: {error.strerror}") from None
    except KeyError as error:
        raise SetupError(f"the baseline {path} is damaged: {error} is missing") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise SetupError(f"the baseline {path} is damaged: {error}") from None


def _section(section: Mapping[str, Any]) -> tuple[Setup, dict[str, Figures]]:
    setup = setup_of(section)
    if [*map(type, astuple(setup))] != [str, str, str, int, str]:
        raise ValueError(f"{astuple(setup)} is not a valid arch, toolchain, device, seed and level")
    for case, figures in section["cases"].items():
        for name, value in figures.items():
            if type(value) not in (int, float) or not 0 <= value < math.inf:
                raise ValueError(f"`{name}` of {case} is {value!r}")
        if (TIME[0] in figures) != (TIME[1] in figures):
            raise ValueError(f"{case} has only one of `{TIME[0]}` and `{TIME[1]}`")
    return setup, dict(section["cases"])


def load_to_update(path: Path) -> Baseline:
    """Like `load`, but a missing or empty file, or a pipe, is a baseline without cases."""
    return {} if is_stream(path) or not (path.exists() and path.stat().st_size) else load(path)


def save(path: Path, measured: Baseline) -> None:
    """Updates the measured cases and keeps all others, including those of concurrent runs."""
    with contextlib.nullcontext() if is_stream(path) else _locked(path.resolve().parent):
        baseline = load_to_update(path)
        for setup, cases in measured.items():
            known = baseline.setdefault(setup, {})
            # A run without --kernel-time keeps the times that were saved earlier.
            known |= {case: {**known.get(case, {}), **new} for case, new in cases.items()}
        setups = [
            {**vars(setup), "cases": dict(sorted(cases.items()))}
            for setup, cases in sorted(baseline.items())
        ]
        document = {"format": FORMAT, "version": VERSION, "setups": setups}
        write_whole(path, f"{json.dumps(document, indent=1)}\n".encode(), BASELINE)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


def figures_of(measurements: Mapping[str, Any]) -> Figures:
    known = {**measurements, **measurements.get("time", {})}
    return {name: known[name] for name in (*METRICS, *TIME) if name in known}


def nearest(baseline: Baseline, setup: Setup, case: str) -> Setup | None:
    """Returns the saved setup most like `setup` that has the same arch and contains `case`."""
    return max(
        (other for other, cases in baseline.items() if other.arch == setup.arch and case in cases),
        key=lambda other: [vars(other)[name] == vars(setup)[name] for name in _MATCH_ORDER],
        default=None,
    )


def differences(then: Setup, now: Setup) -> Iterator[str]:
    for name, value in vars(then).items():
        if name == "level" and value != now.level:
            yield f"counters were not compared: the baseline's are from {value}, not {now.level}"
        elif value != vars(now)[name]:
            yield f"the baseline is from another {name}: {value}, not {vars(now)[name]}"


def worse_metrics(then: Figures, now: Figures, threshold: float) -> Iterable[tuple[str, str]]:
    """Yields the name and message of each metric that regressed. `threshold` is a fraction."""
    for name, metric in METRICS.items():
        if name in then and name in now:
            allowed = then[name] * (1 - threshold if metric.more_is_better else 1 + threshold)
            if metric.is_worse(now[name], allowed):
                yield name, f"regression: {name} {_change(then[name], now[name])}"


def slowdown(then: Figures, now: Figures) -> str | None:
    if not ("median_us" in then and "median_us" in now):
        return None
    noise = _SPREADS * max(then["spread_us"], now["spread_us"]) + _RESOLUTION_US
    allowed = then["median_us"] * (1 + _SLOWER) + noise
    if now["median_us"] <= allowed:
        return None
    change = _change(then["median_us"], now["median_us"])
    return f"regression: the median time in µs {change}; the limit, with noise, is {spelt(allowed)}"


def _change(then: float, now: float) -> str:
    share = f" ({now / then - 1:+.1%})" if then else ""
    return f"went from {spelt(then)} to {spelt(now)}{share}"
