"""One process's data for the summary. xdist workers send theirs to the controller to merge."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Tally:
    # Descriptions of the back end, architectures and compiler. Remote workers may differ.
    setups: set[str] = field(default_factory=set)
    # `built` and `reused` hold pairs of a build directory and an instance's key.
    built: set[tuple[str, str]] = field(default_factory=set)
    reused: set[tuple[str, str]] = field(default_factory=set)
    seconds: float = 0
    # Every worker collects every test, so the results of collection are merged by key, not summed.
    dropped: dict[str, int] = field(default_factory=dict)
    rejected: set[str] = field(default_factory=set)
    notes: set[str] = field(default_factory=set)
    # Usage errors that were found during collection, and that stop the run.
    refusals: set[str] = field(default_factory=set)
    shard_is_empty: bool = False
    # With --kernel-build-only: the files that the build read, and the tests that ended early.
    inputs: set[str] = field(default_factory=set)
    cut_short: set[str] = field(default_factory=set)
    # For each waiver and its reason, how many tests had it, and how many needed it.
    allowed: dict[tuple[str, str], int] = field(default_factory=dict)
    waived: dict[tuple[str, str], int] = field(default_factory=dict)

    # Maps each tool's name to its results, one per process.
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
