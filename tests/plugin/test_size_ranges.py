import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_kernels import SpecError, size_ranges


def sizes(written):
    (tier,) = size_ranges(n=written)
    return list(tier["n"])


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ([0], [0]),
        ([7], [7]),
        ([16, 70], [16, 32, 48, 64]),
        ([63, 1, 65], [63, 64, 65]),
        ([16, 16, 16, 176], [16, 32, 64, 112, 176]),
    ],
)
def test_forms(written, expected):
    assert sizes(written) == expected


@settings(max_examples=40)
@given(st.integers(0, 50), st.integers(1, 9), st.integers(0, 9), st.integers(0, 99))
def test_a_growing_step_is_a_quadratic(low, step, growth, span):
    every = [low + i * step + growth * i * (i - 1) // 2 for i in range(span + 1)]
    assert sizes([low, step, growth, low + span]) == [n for n in every if n <= low + span]


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        (dict(n=0), "ambiguous"),
        (dict(n=[]), "must be"),
        (dict(n=[1, 2.5]), "whole numbers"),
        (dict(n=[9, 3]), "is empty"),
        (dict(n=[0, 8]), "step of 0"),
        (dict(n=[1, 1, 1, 10**30]), "more than 10,000"),
        (dict(m=[1, 10**30], n="m"), "at most 10,000"),
        (dict(rows=[1], n="row"), "did you mean `rows`"),
        (dict(m="n", n="m"), "copy each other"),
    ],
)
def test_mistakes(ranges, message):
    with pytest.raises(SpecError, match=message):
        size_ranges(**ranges)


def test_in_specs_and_plain_tests(write, names):
    write("""
        gemm = Kernel(
            op=Op({"c": Out("m", "n", "k")}, lambda: 0),
            run=lambda: None,
            smoke=size_ranges(dict(dtype="fp16"), m=[2, 4], n="m", k=[1, 2, 3]),
            extended=size_ranges(k=[5]),
        )

        @pytest.mark.smoke(size_ranges(m="n", n=[8, 16]))
        def test_plain(gpu, m, n): ...
    """)
    assert names("-m", "not unit") == [
        *(f"gemm[fp16-m{m}-n{m}-k{k}]" for m in (2, 4) for k in (1, 3)),
        *(f"gemm[fp16-m{m}-n{m}-k5]" for m in (2, 4)),
        "test_plain[m8-n8]",
        "test_plain[m16-n16]",
    ]


def test_tensiles_patterns_reach_a_suite(write, project):
    write("""
        PATTERNS = "zero one integers nan inf serial identity trig max denormal".split()
        gemm = Kernel(
            op=ops.gemm,
            run=lambda: None,
            smoke=size_ranges(dict(dtype=["fp32", "fp16"], inputs=PATTERNS), m=[4], n="m", k="m"),
        )
    """)
    project.run("-m", "unit").assert_outcomes(passed=3)
