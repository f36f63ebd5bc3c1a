"""The selected tests as plain data for `pytest-kernels list`. docs/ci.md gives the format."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import pytest

from pytest_kernels.build.builder import Builder
from pytest_kernels.device.instance import Request
from pytest_kernels.plugin.collect.items import BrokenItem, CaseItem, ProgramItem, builds_something
from pytest_kernels.plugin.names import TIERS, axes_of, function_of, tier_of
from pytest_kernels.plugin.session import RUN
from pytest_kernels.plugin.session.paths import users_python_files
from pytest_kernels.plugin.session.run import Run

VERSION = 1
_NOT_LABELS = {*TIERS, "kernel", "parametrize", "usefixtures", "skip", "skipif", "xfail"}


def listing(session: pytest.Session, brief: bool) -> dict[str, Any]:
    config, items = session.config, session.items
    document = {
        "format": "pytest-kernels-list",
        "version": VERSION,
        "python": sys.executable,
        "rootdir": str(config.rootpath),
        "patterns": config.getini("python_files"),
        "dependencies": sorted(users_python_files(config)),
        "builds": any(map(builds_something, items)),
        "errors": [f"{i.nodeid}: {i.error}" for i in items if isinstance(i, BrokenItem)],
        "groups": _groups(items, config.getoption("markexpr")),
    }
    if brief:
        return document
    run = config.stash.get(RUN, None)
    numbers = {request: number for number, request in enumerate(run.planned if run else ())}
    return document | {
        "cases": [_case(item, numbers) for item in items],
        "instances": [_instance(request) for request in numbers],
        "units": _units(run, numbers) if run else [],
    }


def _case(item: pytest.Item, numbers: Mapping[Request, int]) -> dict[str, Any]:
    skip = item.get_closest_marker("skip")
    planned: Sequence[Request] = []
    if isinstance(item, CaseItem | ProgramItem) and not skip:
        planned = item.runner.plan(item.case)
    return {
        "nodeid": item.nodeid,
        "tier": tier_of(item),
        "axes": axes_of(item),
        "skip": skip and str(skip.kwargs.get("reason", "".join(skip.args[:1]))),
        "instances": [numbers[request] for request in planned if request in numbers],
    }


def _instance(request: Request) -> dict[str, Any]:
    return {
        "source": str(request.source),
        "entry": request.entry,
        "arch": request.arch,
        "flags": request.flags,
        "defines": dict(request.defines),
    }


def _units(run: Run, numbers: Mapping[Request, int]) -> list[dict[str, Any]]:
    """Returns the batches that a single process would compile. This needs no compiler."""
    builder = Builder(run.builddir, *run.toolchains, compiles=False, checkout=run.config.rootpath)
    written = {builder.portable(request): number for request, number in numbers.items()}
    units = []
    for batch in builder.plan(numbers):
        built = [builder.stored(request) for request in batch]
        files = {file for each in built if each for file in each.files}
        units.append(
            {
                "source": str(batch[0].source),
                "arch": batch[0].arch,
                "instances": [written[request] for request in batch],
                "built": sum(each is not None for each in built),
                "files": sorted(map(str, files)),
            }
        )
    return units


def _groups(items: Sequence[pytest.Item], expression: str) -> list[dict[str, Any]]:
    """Returns one group for each tier of each spec or test function."""
    members: dict[tuple[str, tuple[str, ...], str | None], list[pytest.Item]] = {}
    for item in items:
        members.setdefault((str(item.path), function_of(item), tier_of(item)), []).append(item)
    groups = []
    for (path, names, tier), tests in members.items():
        marks = {mark.name for test in tests for mark in test.iter_markers()} - _NOT_LABELS
        own = tier or f"not ({' or '.join(TIERS)})"
        selected = f"({expression}) and {own}" if expression else own
        stem = os.path.relpath(path, tests[0].config.rootpath).removesuffix(".py")
        groups.append(
            {
                "name": ".".join(filter(None, [stem.removesuffix("_kernelspec"), *names, tier])),
                "tier": tier,
                "labels": [*filter(None, [tier]), *sorted(marks)],
                "cases": len(tests),
                "nodeid": "::".join([path, *names]),
                "markexpr": selected,
            }
        )
    return groups
