"""The tests of a `Program`.

A spec file gives one item for each case of a program, because its GoogleTest cases are unknown
until it is built. Once every file is collected, the programs that may be selected are built, and
each item is replaced with one for each GoogleTest case.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pytest

# pytest has no public way to evaluate `skipif`, or to match `-k`.
from _pytest.mark import KeywordMatcher
from _pytest.skipping import evaluate_skip_marks

from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.plugin.collect.items import ProgramCase, ProgramItem
from pytest_kernels.plugin.collect.shards import programs_of_other_shards
from pytest_kernels.plugin.session.run import Run


class Group(pytest.Collector):
    """Lets pytest find an argument such as `file.py::spec::Suite.Name` before any build."""

    def __init__(self, *, content: Callable[[Group], pytest.Item | Group], **keywords: Any) -> None:
        super().__init__(**keywords)
        self._content = content

    def collect(self) -> list[pytest.Item | Group]:
        return [self._content(self)]


def nested(
    parent: pytest.Collector, names: Sequence[str], make: Callable[..., pytest.Item]
) -> pytest.Item | Group:
    """Returns an item, made as by `from_parent`, whose node id ends in `names`."""
    if len(names) == 1:
        return make(parent, name=names[0])
    return Group.from_parent(
        parent, name=names[0], content=lambda group: nested(group, names[1:], make)
    )


def program_nodes(run: Run, program: ProgramCase) -> Iterator[pytest.Item | Group]:
    """Yields the program's item, and nodes that lead pytest to its GoogleTest cases."""
    whole = program.item()
    yield whole
    spec, prefix = program.runner.spec.name, f"{program.prefix}::"
    routes = [(spec, *names) for names in run.prefilter.below(program.module.path, spec)]
    # `--lf` drops a file's items that did not fail themselves, but keeps its collectors.
    failed = map(str, _last_failed(run) if run.config.getoption("lf", False) else ())
    if any(each.startswith(whole.prefix_id) for each in failed):
        yield Group.from_parent(program.module, name=program.name, content=lambda _: program.item())
    for names in routes:
        if (text := "::".join([*names, ""])).startswith(prefix):
            gtest_case = text.removeprefix(prefix).removesuffix("::") or None
            make = functools.partial(
                ProgramItem.from_parent, program=program, gtest_case=gtest_case
            )
            yield nested(program.module, names, make)


def expand_programs(run: Run, items: list[pytest.Item]) -> None:
    """Call this before pytest selects tests, so that `-k` and hooks see the GoogleTest cases."""
    items[:] = _without_groups(items)
    programs = [item for item in items if isinstance(item, ProgramItem)]
    wanted = [item for item in programs if _may_be_selected(run, item)]
    if run.settings.shard:
        others = programs_of_other_shards(run, run.settings.shard, wanted)
        run.other_shards += [item for item in wanted if item in others]
        items[:] = [item for item in items if item not in others]
        wanted = [item for item in wanted if item not in others]
    _expand(run, items, wanted)


def expand_remaining(run: Run, items: list[pytest.Item]) -> None:
    """Expands the programs that were selected only through marks that a hook added."""
    _expand(run, items, [item for item in items if isinstance(item, ProgramItem)])


def _without_groups(items: Sequence[pytest.Item]) -> Iterator[pytest.Item]:
    """Gives every test of a program its file as its parent, and drops the repeats."""
    programs = [item for item in items if isinstance(item, ProgramItem)]
    whole = {item.program for item in programs if item.gtest_case is None}
    seen = set()
    for item in items:
        if not isinstance(item, ProgramItem):
            yield item
        elif (key := (item.program, item.gtest_case)) not in seen:
            seen.add(key)
            if item.gtest_case is None or item.program not in whole:
                is_direct = item.parent is item.program.module
                yield item if is_direct else item.program.item(item.gtest_case)


def _expand(run: Run, items: list[pytest.Item], programs: Sequence[ProgramItem]) -> None:
    programs = [item for item in programs if not (item.is_expanded or _is_skipped(item))]
    if not (programs and run.settings.runs):
        return
    # With a plan, a worker builds another program while it waits for the one that it needs.
    run.builder.plan(request for item in programs for request in item.runner.plan(item.case))
    listings = {each: _listing(run, each) for each in dict.fromkeys(i.program for i in programs)}
    replacements: dict[pytest.Item, list[ProgramItem]] = {
        item: _replacements(run, item, listings[item.program]) for item in programs
    }
    items[:] = [each for item in items for each in replacements.get(item, [item])]
    run.unlisted += [item for item in programs if item.error]


def _listing(run: Run, program: ProgramCase) -> list[str] | Exception | None:
    try:
        return program.runner.list_cases(program.case, run.device(program.case.target))
    except Exception as error:
        return error


def _replacements(
    run: Run, item: ProgramItem, listing: list[str] | Exception | None
) -> list[ProgramItem]:
    item.is_expanded = True
    if isinstance(listing, Exception):
        item.error = listing
    elif item.gtest_case is None and listing:
        return _members(run, item, listing)
    elif item.gtest_case is not None and item.gtest_case not in (listing or ()):
        hint = suggest(item.gtest_case, listing or ())
        item.error = SpecError(
            f"`{item.runner.spec.name}` has no GoogleTest case `{item.gtest_case}`"
            + (hint if hint.endswith("?") else "")
        )
    return [item]


def _members(run: Run, whole: ProgramItem, names: Sequence[str]) -> list[ProgramItem]:
    members = [whole.program.item(name) for name in names]
    for member in members:
        member.is_expanded = True
        member.own_markers[:] = whole.own_markers  # A hook may have added some.
    # If the program failed to build last time, `--lf` must now run all its cases. Its keys are
    # strings before pytest 9.2.
    failed, keys = _last_failed(run), [getattr(i, "id", i.nodeid) for i in (whole, *members)]
    if failed.pop(keys[0], None):
        failed.update(dict.fromkeys(keys[1:], True))
    # pytest has already counted `whole`, which stands for the first.
    report = pytest.CollectReport(whole.nodeid, "passed", None, [*members[1:]])
    whole.ihook.pytest_collectreport(report=report)
    return members


def _may_be_selected(run: Run, item: ProgramItem) -> bool:
    """Whether the command line selects the program, or could select one of its cases."""
    deselected = tuple(run.config.getoption("deselect") or ())
    if item.nodeid.startswith(deselected):
        return False

    def has_mark(name: str, keywords: Mapping[str, object]) -> bool:
        marks = item.iter_markers(name)
        return any(
            all(k in m.kwargs and m.kwargs[k] == keywords[k] for k in keywords) for m in marks
        )

    has_keyword = KeywordMatcher.from_item(item)
    return run.prefilter.may_match(has_mark) and run.prefilter.may_match_keywords(
        lambda word, _: has_keyword(word) or None
    )


def _is_skipped(item: pytest.Item) -> bool:
    # A `skipif` that cannot be evaluated is reported when the test runs.
    with contextlib.suppress(Exception, pytest.fail.Exception):
        return evaluate_skip_marks(item) is not None
    return True


def _last_failed(run: Run) -> dict[object, bool]:
    return getattr(run.config.pluginmanager.get_plugin("lfplugin"), "lastfailed", {})
