"""`--kernel-shard`: machines that are given the same selection divide it identically."""

from __future__ import annotations

from collections.abc import Sequence

import pytest

from pytest_kernels.device.instance import Request
from pytest_kernels.plugin.collect.items import CaseItem
from pytest_kernels.plugin.names import function_of
from pytest_kernels.plugin.options.parsers import Shard
from pytest_kernels.plugin.session.run import Run

Group = tuple[str, ...]


def keep_shard(run: Run, shard: Shard, items: list[pytest.Item]) -> None:
    """Deselects the items of other shards.

    Groups are assigned round-robin, not by size, because sizes may depend on the machine's GPU.
    """
    groups = [_group(run, item) for item in items]
    ours = set(sorted(set(groups))[shard.number - 1 :: shard.total])
    kept = [item for item, group in zip(items, groups, strict=True) if group in ours]
    others = [item for item, group in zip(items, groups, strict=True) if group not in ours]
    run.config.hook.pytest_deselected(items=others)
    run.tally.notes.add(f"shard {shard} has {len(kept):,} of {len(items):,} tests")
    run.tally.shard_is_empty = bool(others) and not kept
    run.other_shards = others
    items[:] = kept


def _group(run: Run, item: pytest.Item) -> Group:
    """Returns a key that is the same for all cases of one instance, or else of one function.

    Names come before paths in the key, because paths can sort differently on another machine.
    """
    if isinstance(item, CaseItem) and (requests := _requests(item)):
        request = run.builder.portable(requests[0])
        what = request.entry, request.arch, repr(request.defines), repr(request.flags)
        return "instance", request.source.name, *what, str(request.source), str(request.folder)
    return "other", item.path.name, *function_of(item), str(item.path)


def _requests(item: CaseItem) -> Sequence[Request]:
    return [] if item.case.rejection else item.runner.plan(item.case)
