"""`--kernel-shard`: machines that are given the same selection divide it identically."""

from __future__ import annotations

from collections.abc import Sequence

import pytest

from pytest_kernels.device.instance import Request
from pytest_kernels.plugin.collect.items import CaseItem, ProgramItem
from pytest_kernels.plugin.names import function_of
from pytest_kernels.plugin.options.parsers import Shard
from pytest_kernels.plugin.session.run import Run

Group = tuple[str, ...]


def keep_shard(run: Run, shard: Shard, items: list[pytest.Item]) -> None:
    """Deselects the items of other shards.

    Groups are assigned round-robin, not by size, because sizes may depend on the machine's GPU.
    """
    groups = [None if _is_assigned(run, item) else _group(run, item) for item in items]
    ours = {None, *sorted(set(filter(None, groups)))[shard.number - 1 :: shard.total]}
    kept = [item for item, group in zip(items, groups, strict=True) if group in ours]
    others = [item for item, group in zip(items, groups, strict=True) if group not in ours]
    others += run.other_shards
    run.config.hook.pytest_deselected(items=others)
    run.tally.notes.add(f"shard {shard} has {len(kept):,} of {len(kept) + len(others):,} tests")
    run.tally.shard_is_empty = bool(others) and not kept
    run.other_shards = others
    items[:] = kept


def programs_of_other_shards(
    run: Run, shard: Shard, programs: Sequence[ProgramItem]
) -> set[pytest.Item]:
    """Assigns programs before they are built, so that a machine builds only its own.

    They are dealt from the last shard backwards, since `keep_shard` gives the first ones more.
    """
    groups = {item: _group(run, item) for item in programs}
    ours = set(sorted(set(groups.values()))[shard.total - shard.number :: shard.total])
    run.own_programs = {item.prefix_id for item, group in groups.items() if group in ours}
    return {item for item, group in groups.items() if group not in ours}


def _is_assigned(run: Run, item: pytest.Item) -> bool:
    return isinstance(item, ProgramItem) and item.prefix_id in run.own_programs


def _group(run: Run, item: pytest.Item) -> Group:
    """Returns a key that is the same for all cases of one instance, or else of one function.

    Names come before paths in the key, because paths can sort differently on another machine.
    """
    if isinstance(item, CaseItem) and callable(item.runner.spec.kernel.source):
        # Only the machine that gets the case calls its generator.
        spec = item.path.name, *function_of(item)
        return "generated", *spec, item.runner.variant(item.case), str(item.path)
    if isinstance(item, CaseItem | ProgramItem) and (requests := _requests(item)):
        request = run.builder.portable(requests[0])
        what = request.entry, request.arch, repr(request.defines), repr(request.flags)
        return "instance", request.source.name, *what, str(request.source), str(request.folder)
    return "other", item.path.name, *function_of(item), str(item.path)


def _requests(item: CaseItem | ProgramItem) -> Sequence[Request]:
    return [] if item.case.rejection else item.runner.plan(item.case)
