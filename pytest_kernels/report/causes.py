"""Failures, grouped by their cause."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pytest_kernels.findings import BuildError, KernelFault
from pytest_kernels.report.words import count

_MOST_GROUPS, _MOST_PROPERTIES = 10, 3

# A failure has the keys `cause`, `spec`, `test`, `properties` and `features`. The last two come
# from plugin/failures/shared_properties.py.
Failure = Mapping[str, Any]


def cause_of(error: BaseException, spec: str) -> str:
    """Returns a description that is equal for failures that probably have the same fix."""
    first = str(error).partition("\n")[0]
    if isinstance(error, KernelFault):
        if error.lines:
            return f"{error.kind} at {' and '.join(sorted(set(map(str, error.lines))))}"
        return f"{re.split(r': [0-9]| is | went ', first)[0]} of {spec}"
    if isinstance(error, BuildError) and (said := re.search(r"\S+ error: .*", str(error))):
        return said[0]
    return f"{type(error).__name__}: {first}"


def grouped(failures: Iterable[Failure]) -> Iterator[str]:
    """Yields the summary's lines about causes, or nothing if no two failures share a cause."""
    groups: dict[str, list[Failure]] = {}
    for failure in sorted(failures, key=lambda failure: failure["test"]):
        groups.setdefault(failure["cause"], []).append(failure)
    total = sum(map(len, groups.values()))
    if total == len(groups):
        return
    yield f"kernels: {count(total, 'failure')} with {count(len(groups), 'cause')}"
    for cause, members in sorted(groups.items(), key=lambda pair: -len(pair[1]))[:_MOST_GROUPS]:
        yield f"  {len(members):,} × {cause}"
        if len(members) > 1 and (shared := _shared(members)):
            yield f"      all with {shared}"
        yield f"      {'such as ' if len(members) > 1 else ''}{members[0]['test']}"
    if len(groups) > _MOST_GROUPS:
        yield f"  and {count(len(groups) - _MOST_GROUPS, 'more cause')}"


def _shared(members: Sequence[Failure]) -> str:
    """Picks properties that all these failures have, and that exclude the most other cases."""
    properties = [
        t for t in members[0]["properties"] if all(t in each["properties"] for each in members)
    ]
    by_spec = {each["spec"]: each["properties"] for each in members}
    ruled_out = dict.fromkeys(by_spec, 0)

    def gain(name: str) -> int:
        return sum((by_spec[spec][name] & ~bits).bit_count() for spec, bits in ruled_out.items())

    chosen: list[str] = []
    while properties and len(chosen) < _MOST_PROPERTIES and gain(best := max(properties, key=gain)):
        chosen.append(best)
        ruled_out = {spec: bits | by_spec[spec][best] for spec, bits in ruled_out.items()}
    return ", ".join(chosen)
