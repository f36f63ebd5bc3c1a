"""Merging and storing coverage."""

from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_kernels import cli
from pytest_kernels.coverage.data import BRANCH, LINE, Count, Coverage, FileCoverage, Item

ROOT = Path("/a project")
ITEMS = st.builds(Item, st.sampled_from([LINE, BRANCH]), st.integers(1, 4))
FILES = st.builds(FileCoverage, st.just("text"), st.dictionaries(ITEMS, st.booleans()))
PATHS = st.sampled_from([ROOT / "k.hip", ROOT / "é/k.h", Path("/outside/k.h")])


@settings(max_examples=30)
@given(st.lists(st.builds(Coverage, st.dictionaries(PATHS, FILES)), max_size=4))
def test_an_item_is_reached_if_any_stored_run_reached_it(runs):
    merged = Coverage()
    for run in runs:
        assert merged.merge(Coverage.from_json(run.to_json(ROOT), ROOT, "data")) == []

    def triples(coverage):
        return {(p, *pair) for p, file in coverage.files.items() for pair in file.items.items()}

    given_ = set().union(*map(triples, runs))
    assert triples(merged) == {(p, item, (p, item, True) in given_) for p, item, _ in given_}


def test_a_percentage_is_0_or_100_only_if_it_is_exact():
    assert [str(Count(n, 1000)) for n in (0, 1, 999, 1000)] == ["0%", "1%", "99%", "100%"]


def test_version_1_opens_and_unmeasured_code_fails_a_limit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = ["coverage", str(Path(__file__).with_name("data_v1.json")), "--fail-under=50"]
    assert cli.main([*command, "--report=term-missing"]) == 1
    printed = " ".join(capsys.readouterr().out.split())
    assert "k.hip 3 1 2 1 50% 67% 2->false, 4 " in printed
    assert "k.co has code that is not measured" in printed
    assert cli.main([*command, "--omit=*.co"]) == 0
