"""The figures of one process's run. Workers send theirs as plain data, to be merged."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Tally:
    # Which back end, archs and compiler; workers on other machines may differ.
    setups: set[str] = field(default_factory=set)
    # Each is a build directory and an instance's key.
    built: set[tuple[str, str]] = field(default_factory=set)
    reused: set[tuple[str, str]] = field(default_factory=set)
    seconds: float = 0
    # Every worker collects everything, so what collection finds is keyed, never summed.
    dropped: dict[str, int] = field(default_factory=dict)
    rejected: set[str] = field(default_factory=set)
    notes: set[str] = field(default_factory=set)
    refusals: set[str] = field(default_factory=set)
    shard_is_empty: bool = False
    # Of a run that only builds: the files that it read, and the tests that ended early.
    inputs: set[str] = field(default_factory=set)
    cut_short: set[str] = field(default_factory=set)
    # For each waiver and its reason, how many tests had it, and how many needed it.
    allowed: dict[tuple[str, str], int] = field(default_factory=dict)
    waived: dict[tuple[str, str], int] = field(default_factory=dict)

    # Each tool's result in each process.
    tools: dict[str, list[Any]] = field(default_factory=dict)

    def count_waiver(self, waiver: str, reason: str, needed: bool) -> None:
        key = (waiver, reason)
        self.allowed[key] = self.allowed.get(key, 0) + 1
        self.waived[key] = self.waived.get(key, 0) + needed

    def plain(self) -> dict[str, Any]:
        return dict(vars(self))

    def merge(self, plain: dict[str, Any]) -> None:
        other = Tally(**plain)
        for name, theirs in plain.items():
            if isinstance(theirs, set):
                getattr(self, name).update(theirs)
        for tool, results in other.tools.items():
            self.tools.setdefault(tool, []).extend(results)
        self.seconds += other.seconds
        self.dropped |= other.dropped
        self.shard_is_empty |= other.shard_is_empty
        for mine, theirs in ((self.allowed, other.allowed), (self.waived, other.waived)):
            for key, count in theirs.items():
                mine[key] = mine.get(key, 0) + count
