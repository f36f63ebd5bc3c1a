"""Groups instances into translation units. Every worker must compute the same batches."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from pytest_kernels.device.instance import Request

Batch = tuple[Request, ...]

# The most instances in a batch. It limits the compiler's memory, and the size of the module that a
# worker must load to run one instance.
LARGEST = 64
# For fewer instances than this, starting another compiler costs more time than it saves.
SMALLEST = 8


def split(requests: Iterable[Request], cores: int) -> list[Batch]:
    groups: dict[object, list[Request]] = {}
    for request in dict.fromkeys(requests):
        shared = request.source, request.folder, request.arch, request.flags, request.defines
        groups.setdefault((*shared, request.linked, bool(request.entry)), []).append(request)
    total = sum(map(len, groups.values()))
    batches = []
    for group in groups.values():
        share_of_cores = min(round(cores * len(group) / total), len(group) // SMALLEST)
        count = max(math.ceil(len(group) / LARGEST), share_of_cores)
        bounds = [len(group) * i // count for i in range(count + 1)]
        batches += [tuple(group[bounds[i] : bounds[i + 1]]) for i in range(count)]
    return batches


class BatchProgress(NamedTuple):
    name: str
    source: str
    # The number of instances.
    size: int
    finished: bool
