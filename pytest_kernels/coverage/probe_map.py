"""What each probe of a build stands for. It is stored with the build."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_kernels.coverage.data import Item


class Entry(NamedTuple):
    """An item is reached if the probe of any of its entries is."""

    # As in `Node.file`.
    file: str
    item: Item
    probe: int
    # If it is not None, the item counts only once this probe is reached.
    gate: int | None


@dataclass
class ProbeMap:
    digests: dict[str, str] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    # The probe of a statement, and those in one of its expressions. If the statement ran and none
    # of them did, the compiler evaluated that expression, and they count as reached.
    foldable: list[tuple[int, list[int]]] = field(default_factory=list)
    # Each is a file and a reason.
    unmeasured: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_bytes(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @staticmethod
    def from_bytes(content: bytes) -> ProbeMap:
        fields = json.loads(content)
        entries = [Entry(file, Item(*item), *rest) for file, item, *rest in fields.pop("entries")]
        return ProbeMap(entries=entries, **fields)
