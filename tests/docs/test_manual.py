"""The manual's examples, links and table of options. Some pages' examples are in other tests."""

import re
import shutil
import textwrap
from pathlib import Path

import pytest

from pytest_kernels.plugin import options

ROOT = Path(__file__).parents[2]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    ROOT / "benchmarks/README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
]
HEAD = "import numpy as np, pytest\nfrom pytest_kernels import *\n"


@pytest.fixture
def passes(project):
    shutil.copy(Path(__file__).with_name("manual.hip"), project.path / "scan.hip")

    def passes(text):
        project.write("a_kernelspec.py", HEAD + text)
        result = project.run("-m", "not unit")
        assert result.ret == 0
        return result.parseoutcomes()["passed"]

    return passes


@pytest.mark.parametrize("page", ["../README.md", "specs.md"])
def test_saxpy(project, passes, manual, page):
    for name in ("saxpy.hip", "example.hip"):
        project.write(name, manual("../README.md", "cpp"))
    assert passes(manual(page, "python")) == 12


def test_plain_tests_and_regions(passes, manual):
    test, finding = (manual("plain-tests.md", "python", word) for word in ("test_scan", "raises"))
    assert passes(test + textwrap.indent(finding, "    ") + manual("tools.md", "python")) == 3


def test_a_bound_and_a_budget(passes, manual):
    spec = f"""{manual("tolerances.md", "python")}
k = Kernel(
    op=row_sum, source="scan.hip", entry="row_sum", args="x, y, cols",
    launch=Launch(3, 1), smoke=dict(dtype="fp32", rows=3, cols=500),
    {manual("measuring.md", "python")})"""
    assert passes(spec) == 1


def test_several_launches(passes, manual):
    spec = f"""{manual("specs.md", "python", "two_passes")}
k = Kernel(
    op=Op(dict(x=In("n"), partials=Scratch(4), y=Out(1)), lambda x: x.sum()),
    source="scan.hip", entry="partial_sums", run=two_passes, smoke=dict(dtype="fp32", n=99),
)"""
    assert passes(spec) == 1


def test_arguments(passes, manual):
    derived, nested, named, symbols = manual("specs.md", "python", "null pointer").splitlines()
    spec = f"""
one = dict(source="scan.hip", smoke=dict(dtype="fp32", heads=2, d=3, n=5))
a = Kernel(op=Op(dict(q=InOut(6)), lambda q: [*q[:5], 1]), entry="strided", launch=Launch(1, 1),
    {derived}
    **one)
b = Kernel(op=Op(dict(x=In("n"), y=Out(1)), lambda x: x[-1]), entry="last", launch=Launch(1, 1),
    {nested}
    **one)
c = Kernel(op=Op(dict(mask=In(4), y=Out(64)), lambda mask: np.tile(mask, 16)), entry="masked",
    {symbols}
    args="y", **one)
d = Kernel(op=Op(dict(x=In("n"), y=Out(1)), lambda x: x.sum(), bound=lambda: 1e-6), entry="row_sum",
    {named}
    launch=Launch(1, 1), **one)
"""
    assert passes(spec) == 4


def test_a_sparse_gemm_over_size_ranges(passes, manual):
    ranges = manual("specs.md", "python", "size_ranges").replace("fp16", "fp32")
    spec = f"""k = Kernel(
    source="scan.hip", entry="sparse_gemm", launch=lambda m, n: Launch((n, m), 1),
    where=lambda k: k < 100, {manual("suites/gemm.md", "python")} {ranges})"""
    assert passes(spec) == 3 * 2 * 3


def test_a_key(project, manual):
    rest = """source="g.hip", entry="g<{dtype}, {tile}, {waves}, {persistent}>", args="a, b, c",
        launch=Launch(1, 1),
        smoke=dict(dtype="fp16", tile=(64, 64, 32), waves=(2, 2, 1), persistent=True))"""
    project.write("g.hip", "")
    project.write(
        "a_kernelspec.py",
        HEAD + manual("suites/gemm.md", "python", "def key").replace("...)", rest),
    )
    assert "64x64x32_2x2x1_32x32x16_persist" in project.items("-m", "smoke")[0].name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    text = page.read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_manual_has_every_option_and_no_other():
    real = {name.replace("_", "-") for name in options._OPTIONS}
    rows = re.findall(
        r"^\| `--kernel-([\w-]+)", (ROOT / "docs/options.md").read_text(), re.MULTILINE
    )
    assert set(rows) == real
    for page in PAGES:
        assert set(re.findall(r"--kernel-(\w[\w-]*)", page.read_text(encoding="utf-8"))) <= real
