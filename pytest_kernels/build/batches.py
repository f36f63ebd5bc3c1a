"""Groups instances into translation units. Every worker must compute the same batches."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import replace
from typing import NamedTuple

from pytest_kernels.cxx.declarations import declarations, launchers
from pytest_kernels.cxx.find import is_machine_code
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
        groups.setdefault(
            (*shared, request.linked, request.edited, bool(request.entry)), []
        ).append(request)
    total = sum(map(len, groups.values()))
    batches = []
    for group in groups.values():
        share_of_cores = min(round(cores * len(group) / total), len(group) // SMALLEST)
        count = max(math.ceil(len(group) / LARGEST), share_of_cores)
        bounds = [len(group) * i // count for i in range(count + 1)]
        batches += [tuple(group[bounds[i] : bounds[i + 1]]) for i in range(count)]
    return batches


def unplanned(request: Request, planned: Container[Request]) -> Batch:
    """The batch of a request that no plan foresaw, such as a plain test's.

    Every unit compiles all of its source's kernels that are not templates, so they share one. So
    do its launchers.
    """
    if request.symbols or "<" in request.entry or is_machine_code(request.source):
        return (request,)
    find = launchers if request.linked else declarations
    try:
        found = list(find(request.source.read_text("utf-8-sig", "replace")))
    except OSError:
        return (request,)  # the compiler will say what is wrong
    # The bare name of an overloaded kernel is no entry.
    counts = Counter(kernel.name for kernel in found)
    names = [kernel.name for kernel in found if not kernel.template and counts[kernel.name] == 1]
    requests = (replace(request, entry=name) for name in names)
    batches = split((each for each in requests if each not in planned), cores=1)
    return next((batch for batch in batches if request in batch), (request,))


class BatchProgress(NamedTuple):
    name: str
    source: str
    # The number of instances.
    size: int
    finished: bool
