"""--kernel-explore: which cases it makes, what they find, and the line that it prints."""

import itertools
import json
import math
import re
import shlex
import shutil
from pathlib import Path

import pytest

from pytest_kernels import ops
from pytest_kernels.ops.exploration import free_axes, zeroed_inputs

EDGES = Path(__file__).parents[2] / "benchmarks/exploration"
GEMM = """
gemm = Kernel(
    op=ops.gemm, source=SOURCE, entry="gemm<{dtype}, {tile}>", args="a, b, c, m, n, k, lda, ldb",
    launch=lambda m, n: Launch((cdiv(n, 16), cdiv(m, 16)), (16, 16)),
    smoke=dict(dtype=["fp32", "fp16"], tile=16), extended=dict(tile=[16, 32]), %s
)
"""
WIDE = "dict(n=range(1, 5000))"


@pytest.fixture
def explored(project):
    def cases(count, *args):
        items = project.items(f"--kernel-explore={count}", *args)
        return [item for item in items if item.get_closest_marker("explored")]

    return cases


def sizes(items, *axes):
    return [tuple(item.case.axes[axis] for axis in axes) for item in items]


def test_each_bug_fails_only_under_exploration(project):
    shutil.copy(EDGES / "edges.hip", project.path)
    shutil.copy(EDGES / "edges_specs.py", project.path / "a_kernelspec.py")
    # Shrinking has its own tests, and the wrong kernels are settled by their first failure.
    project.write(
        "conftest.py",
        """
        import pytest

        failed = set()

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_call(item):
            if item.runner in failed:
                item.runtest = lambda: pytest.skip("settled")
            try:
                return (yield)
            except AssertionError:
                failed.add(item.runner)
                raise

        def pytest_collection_finish(session):
            session.config.pluginmanager.set_blocked("kernels-shrinking")
        """,
    )
    project.run("-m", "smoke", "--kernel-explore=10", "--kernel-json=r.json")
    cases = json.loads((project.path / "r.json").read_text())["cases"]
    failed = {c["spec"].split("::")[1]: c for c in cases if c["verdict"] == "failed"}
    wrong = set(re.findall(r"wrong_\w+", (EDGES / "edges_specs.py").read_text()))
    assert failed.keys() == wrong
    assert all("explored" in case["nodeid"] and case["findings"] for case in failed.values())
    assert {case["findings"][0]["kind"] for case in failed.values()} == {
        "mismatch",
        "unwritten-output",
        "out-of-bounds",
    }
    assert failed["wrong_normalise"]["axes"]["hard_inputs"] == "zero_rows"
    assert failed["wrong_ragged_sum"]["axes"]["hard_inputs"] == "ignored_nan"


PASTED = """
import enum
class Mode(enum.Enum):
    FAST = 1

def unit(x, mode):
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)

common = dict(source="edges.hip", launch=Launch(2, 64))
tail = Kernel(
    op=Op({"x": In("n"), "y": Out("n")}, lambda x: x + x), entry="narrow_index<false>",
    args="x, y, n", smoke=dict(n=64), where=lambda n: n % 3 == 1,
    explore=dict(n=range(10, 5000, 2)), **common,  # tail
)
zero = Kernel(
    op=Op({"x": In("rows", "cols"), "y": Out("rows", "cols")}, unit), entry="normalise<true>",
    args="x, y, rows, cols", smoke=dict(mode=Mode.FAST, rows=[2, 8], cols=48), **common,  # zero
)
suite = Kernel(
    op=ops.reduce, source="edges.hip", entry="vector_rows<true>", args="x, y, cols, ldx",
    launch=lambda rows: Launch(rows, 64), smoke=dict(block=64),  # suite
)
"""


def test_a_failure_is_shrunk_and_its_line_reproduces_it(project, write):
    shutil.copy(EDGES / "edges.hip", project.path)
    path = write(PASTED)
    listed = [item.name for item in project.items("-m", "smoke")]
    output = project.run("-m", "explored", "--kernel-explore=3", "--kernel-seed=5").stdout.str()
    failures = dict(re.findall(r"_ (\w+)\[\S+ _+\n(.*?rerun: .*?)\n", output, re.S))
    lines = {name: re.search(r"examples=.*", text)[0] for name, text in failures.items()}
    assert lines["tail"].startswith("examples=[dict(n=10, ")
    assert 'mode="FAST", rows=' in lines["zero"]
    assert "rows=1, cols=4, block=64, input_seed" in lines["suite"]

    again = project.run(*shlex.split(re.search(r"rerun: pytest (.*)", failures["suite"])[1]))
    again.assert_outcomes(failed=1)
    assert lines["suite"] in again.stdout.str()

    text = path.read_text()
    for name, line in lines.items():
        text = text.replace(f"# {name}", line)
    path.write_text(text)
    assert set(listed) < {item.name for item in project.items("-m", "smoke")}
    pasted = project.run("-m", "smoke", "-k", "input_seed")
    assert pasted.parseoutcomes()["failed"] == 3
    for text in failures.values():
        assert re.findall(r"mismatch in .*\n.*", text)[-1].split("\n")[1].strip() in str(
            pasted.stdout
        )


def test_sizes_take_turns_round_the_launch_s_boundaries(write, saxpy, explored):
    write(saxpy(launch="lambda n: Launch(cdiv(n, 192), 64)", explore="dict(n=range(1, 10**30))"))
    found = [n for (n,) in sizes(explored(11), "n")]
    assert len(set(found)) == 11
    assert {0, 1, 191} <= {n % 192 for n in found if n > 1}
    assert {1} < set(found)
    assert any(n % 4 == 0 and n % 192 for n in found)
    assert any(n % 4 == 2 for n in found)
    assert any(n > 7 and all(n % factor for factor in range(2, n)) for n in found)
    assert 2**16 < max(found) <= 2**17


def test_a_suite_gets_each_order_paddings_and_its_hard_inputs(write, explored):
    write(GEMM % 'unsupported={"nan": "no"}')
    items = explored(30, "-m", "fp32 and smoke")
    shapes = sizes(items, "m", "n", "k")
    orders = {tuple(sorted(range(3), key=each.__getitem__)) for each in shapes[:7]}
    assert orders == set(itertools.permutations(range(3)))
    assert max(map(math.prod, shapes)) <= 2**17
    pads = {(lda - k, ldb - n) for lda, k, ldb, n in sizes(items, "lda", "k", "ldb", "n")}
    assert {a > b for a, b in pads if a and b} == {True, False}
    assert (0, 0) in pads
    assert {each for (each,) in sizes(items, "inputs")} == {
        *("random", "positive", "integers", "scaled", "inf")
    }


def test_every_suite_says_what_may_vary():
    for name in ops.__all__:
        op = getattr(ops, name)
        assert free_axes(op)
        assert zeroed_inputs(op) or op is ops.histogram


def test_the_cases_depend_only_on_the_seed(project, write, saxpy, explored):
    tier = 'dict(dtype="fp32", block=[64, 128], alpha=[1.0, 2.0], n=[100, 200])'
    write(GEMM % "", saxpy(smoke=tier, explore=WIDE))

    def described(*args):
        return {item.name: (item.case.axes, item.case.explored) for item in explored(*args)}

    whole = described(6)
    # There are four instances of `gemm`, two of them in both tiers, and two of `saxpy`.
    assert len(whole) == 6 * 6
    last = list(whole)[-1]
    for args, count in [
        ((3,), 18),
        ((6, "-m", "extended"), 12),
        ((6, "-m", "kernel(block=128)"), 6),
        ((6, "-m", "kernel(alpha=2)"), 6),
        ((6, f"a_kernelspec.py::{last}"), 1),
    ]:
        some = described(*args)
        assert len(some) == count
        assert some.items() <= whole.items()
    shards = [described(6, f"--kernel-shard={each}/2") for each in (1, 2)]
    assert shards[0] | shards[1] == whole
    assert described(6, "--kernel-seed=1").keys() != whole.keys()
    # Another process, such as a worker, has another hash seed.
    output = project.spawn("--collect-only", "-qm", "explored", "--kernel-explore=6").stdout.str()
    assert re.findall(r"::(.*)", output) == list(whole)


@pytest.mark.parametrize(
    ("where", "holds"),
    [
        ("lambda k: k % 8 == 0", lambda m, n, k: k % 8 == 0),
        ("lambda m, n: m == n", lambda m, n, k: m == n),
        ("lambda m, k: m % 3 == 0 and k < 20", lambda m, n, k: m % 3 == 0 and k < 20),
    ],
)
def test_where_filters_the_sizes(write, explored, where, holds):
    write(GEMM % f"where={where}")
    shapes = sizes(explored(12, "-m", "smoke and fp32"), "m", "n", "k")
    assert len(set(shapes)) == 12
    assert all(holds(*each) for each in shapes)


def test_sizes_that_are_built_given_or_set_stay(project, write, saxpy, explored):
    write(
        saxpy("built", defines='{"N": "{n}"}', explore="dict(n=range(1, 99), block=[32])"),
        saxpy("given"),
        saxpy("filtered", explore=WIDE, where="lambda n: n == 100"),
        GEMM.replace("{tile}>", "{tile}, {lda}>") % "",
    )
    items = explored(5, "-m", "smoke")
    assert set(sizes(items[:15], "n", "block")) == {(100, 64)}
    listed = {item.runner.describe(item.case) for item in project.items("-m", "smoke")}
    assert {item.runner.describe(item.case) for item in items} == listed
    project.run("--collect-only", "--kernel-explore=2").stdout.fnmatch_lines(
        [
            "*built was not explored along `n`, because each value needs its own build",
            "*filtered was explored only at listed sizes*",
        ]
    )
    write(saxpy(explore=WIDE))
    assert set(sizes(explored(5, "--kernel-set=n=7"), "n")) == {(7,)}


def test_budgets_marks_and_empty_checks(project, write, saxpy):
    tight = saxpy("tight", explore=WIDE, budget="dict(global_bytes=1200)")
    known = saxpy("known", marks="pytest.mark.xfail(strict=True)")
    loose = saxpy("loose", tolerance="Tolerance(atol=100)")
    write(tight, known, loose, saxpy("off", marks="pytest.mark.skip"))
    result = project.run("-m", "explored", "--kernel-explore=4")
    result.assert_outcomes(passed=4, xpassed=4, failed=4, skipped=4, deselected=16)
    result.stdout.fnmatch_lines(["*an all-zero `y` would pass every smoke case*"])


def test_mistakes(project, write, saxpy):
    mistakes = {
        "explore=range(9)": "`explore` must be a dict of axes",
        "explore=dict(nn=range(9))": "`explore` names `nn`, which is not an axis; did you mean `n`",
        "explore=dict(n=range(0))": "`explore` offers no value of `n`",
        "explore=dict(n=(1, 9))": "`explore` offers (1, 9) for `n`, which takes sizes",
        "explore=dict(n=range(-1, 9))": "`explore` offers -1 for `n`",
        "explore=dict(hard_inputs='tie')": "has no kind `tie`; did you mean `ties`",
        "examples=[dict(m=1)]": "`examples` names `m`, which is not an axis",
        "examples=dict(n=range(10**9))": "`examples` has more than 1,000 cases",
        "extended=dict(hard_inputs='nan')": "has no kind `nan`",
    }
    pairs = (text.split("=", 1) for text in mistakes)
    write(*(saxpy(f"k{at}", **{key: value}) for at, (key, value) in enumerate(pairs)))
    errors = [str(item.error) for item in project.items()]
    for error, words in zip(errors, mistakes.values(), strict=True):
        assert words in error
    write(saxpy())
    for count, words in (("-1", "not a number of cases"), ("1000000000", "at most 100,000 cases")):
        result = project.run(f"--kernel-explore={count}")
        assert result.ret == pytest.ExitCode.USAGE_ERROR
        assert words in result.stderr.str()
