import dataclasses

import numpy as np
import pytest
from support.check_models import TARGET, problem

from pytest_kernels import ops
from pytest_kernels.check.input_patterns import PATTERNS, generate
from pytest_kernels.check.locations import describe
from pytest_kernels.findings import KernelFault, SpecError
from pytest_kernels.spec.dtypes import FLOATS, NAMES, numpy_dtype
from pytest_kernels.spec.op import In, InOut, Op, Out, Scratch, Tolerance


def copy(reference=lambda x: x, n=4, dtype="fp32", seed=0, **keywords):
    op = Op({"x": In("n", **keywords), "y": Out("n")}, reference)
    return problem(op, seed, n=n, dtype=dtype)


def two_outputs(reference):
    return problem(Op({"x": In(3), "low": Out(1), "high": Out(1)}, reference))


def test_the_message_places_the_error_and_advises():
    made = problem(ops.gemm, dtype="fp16", tile=(64, 64, 16), m=65, n=64, k=48, inputs="one")
    c = np.full((65, 64), 48, np.float16)
    c[64], c[64, 17] = 47, 0
    with pytest.raises(KernelFault) as caught:
        made.verify({"c": c}, None)
    assert caught.value.kind == "mismatch"
    assert str(caught.value).splitlines() == [
        "mismatch in `c`: 64 of 4160 elements, all in the last tile row (m = 64)",
        "  worst  c[64, 17] = 0.0, expected 48.0, allowed ±0",
        "  map (each cell is 8x1 elements: # all wrong, + some wrong)",
        *(f"{row:8} {'.' * 64}" for row in range(0, 64, 8)),
        f"      64 {'#' * 64}",
        "  would pass with tolerance=Tolerance(atol=48)",
    ]
    made.verify({"c": c}, Tolerance(atol=48))


@pytest.mark.parametrize(
    ("where", "text"),
    [
        (np.s_[:], "400 of 400 elements"),
        (np.s_[:0], "0 of 400 elements"),
        (np.s_[:, 16:], "80 of 400 elements, all in the last tile column (n = 16..19)"),
        (
            np.s_[9, 0],
            "1 of 400 elements, in tile row 1 (m = 9) and in the first tile column (n = 0)",
        ),
        (np.s_[:, 1::4], "100 of 400 elements, all in every 4th column (n = 1, 5, ..., 17)"),
        (np.s_[[0, 3, 4, 9, 19]], "100 of 400 elements"),
    ],
)
def test_regions(where, text):
    mask = np.zeros((20, 20), bool)
    mask[where] = True
    assert describe(mask, ("m", "n"), (8, 8)) == text


def test_advice_covers_every_output():
    made = two_outputs(lambda: {"low": 1.0, "high": 2.0})
    with pytest.raises(KernelFault, match=r"(?s)`low`.*`high`.*Tolerance\(atol=5\)"):
        made.verify({"low": np.float32([6]), "high": np.float32([3])}, None)


def test_a_tolerance_replaces_the_bound():
    made = copy(init="one")
    nudged = {"y": np.full(4, np.nextafter(np.float32(1), 2))}
    made.verify(nudged, None)
    with pytest.raises(KernelFault, match=r"Tolerance\(ulps=1\)"):
        made.verify(nudged, Tolerance())


def test_inf_never_stands_for_the_largest_finite_number():
    with pytest.raises(KernelFault, match="inf, expected 65500"):
        copy(dtype="fp16", init="max").verify({"y": np.full(4, np.inf, np.float16)}, None)


def test_rejects_zeros():
    assert copy().rejects_zeros(None)
    assert not copy().rejects_zeros(Tolerance(atol=100))
    assert not copy(init="zero").rejects_zeros(None)


def test_a_dimension_may_depend_on_a_tensors_values():
    tensors = {"y": Out(lambda x: (x > 0).sum()), "x": In(9)}
    made = problem(Op(tensors, lambda x: x[x > 0]))
    x = made.tensors["x"].values
    assert list(made.tensors) == ["y", "x"]
    made.verify({"y": x[x > 0]}, None)
    with pytest.raises(KernelFault):
        made.verify({"y": x[x > 0] * np.float32(1.001)}, None)


def test_numpys_functions_and_unhashable_objects_are_callables():
    @dataclasses.dataclass
    class Scale:
        factor: float

        def __call__(self, x):
            return self.factor * x

    assert copy(np.negative, init=np.ones).expected["y"].tolist() == [-1] * 4
    assert copy(Scale(3), init="one").expected["y"].tolist() == [3] * 4


def test_a_reference_gets_rounded_fp64_copies():
    def reference(x):
        assert x.dtype == np.float64
        x *= 2
        return x

    made = copy(reference, dtype="fp16", init=lambda: 0.1)
    assert made.expected["y"].tolist() == [2 * float(np.float16(0.1))] * 4
    assert made.tensors["x"].values.tolist() == [float(np.float16(0.1))] * 4


@pytest.mark.parametrize(
    ("source", "value", "reference", "output", "expected"),
    [
        ("int8", 100, lambda x: x * x, "int32", 10_000),
        ("int8", 100, lambda x: x + x, "int8", -56),
        ("uint8", 200, lambda x: (x + x) // 2, "uint8", 200),
        ("uint8", 1, lambda x: x - 2, "uint8", 255),
        ("uint32", 2**31 + 8, lambda x: (x * 2) >> 1, "uint32", 8),
        ("int32", 2**30, lambda x: x * x, "int64", 2**60),
        ("uint64", 2**64 - 1, lambda x: x - 1, "uint64", 2**64 - 2),
        ("int16", -20_000, lambda x: 2.0 * x, "int16", 25_536),
    ],
)
def test_integers_promote_and_wrap_as_in_cpp(source, value, reference, output, expected):
    tensors = {"x": In(1, dtype=source, init=lambda: value), "y": Out(1, dtype=output)}
    assert problem(Op(tensors, reference)).expected["y"].tolist() == [expected]


def test_inputs_follow_the_seed_and_the_name():
    def inputs(seed, *names):
        tensors = {name: In(8) for name in names} | {"y": Out(8)}
        return problem(Op(tensors, lambda x: x), seed).tensors

    first = inputs(1, "x", "w")
    assert np.array_equal(first["x"].values, inputs(1, "v", "x")["x"].values)
    assert not np.array_equal(first["x"].values, inputs(-2, "x")["x"].values)
    assert not np.array_equal(first["x"].values, first["w"].values)


def test_tensors():
    tensors = {
        "twice": In("n", init=lambda x: 2 * x),
        "x": In("n", dtype="index_dtype", init="serial"),
        "y": InOut(lambda n, target: target.wave_size // n, 2, dtype=np.float16, pad="n"),
        "total": Out(1, init="zero"),
        "work": Scratch("n", dtype=lambda: "FP8"),
    }
    data = problem(Op(tensors, lambda: None), n=4, index_dtype="int16").tensors
    assert data["twice"].values.tolist() == [0, 2, 4, 6]
    assert [each.dtype.name for each in data.values()] == [
        "float32", "int16", "float16", "float32", "float8_e4m3fnuz"
    ]  # fmt: skip
    assert (data["y"].shape, data["y"].pad) == ((16, 2), 4)
    assert data["total"].values.tolist() == [0]
    assert data["work"].values is None


@pytest.mark.parametrize("dtype", NAMES)
def test_every_pattern_fills_any_shape_or_is_refused(dtype):
    stored, refused = numpy_dtype(dtype, TARGET.fnuz), set()
    for name in PATTERNS:
        for shape in ((3, 5), (0, 2), (2, 1, 300)):
            try:
                values = generate(name, np.random.default_rng(0), shape, stored)
            except SpecError:
                refused.add(name)
            else:
                assert (values.shape, values.dtype) == (shape, stored)
    assert bool(refused) == (dtype not in FLOATS)


@pytest.mark.parametrize("name", ["random", "uniform", "sin", "denormal", "wide"])
def test_fp16_subnormals_come_only_when_asked_for(name):
    values = np.abs(generate(name, np.random.default_rng(0), (200_000,), np.dtype(np.float16)))
    assert ((values > 0) & (values < 2.0**-14)).any() == (name in ("denormal", "wide"))


def test_pattern_values():
    def values(name, dtype="fp16", shape=(2, 2)):
        made = generate(name, np.random.default_rng(0), shape, numpy_dtype(dtype, False))
        return made.ravel().tolist()

    assert values("Serial") == [0, 1, 2, 3]
    assert values("identity") == [1, 0, 0, 1]
    assert values("max") == [65504] * 4
    assert values("max", "uint64") == [2**64 - 1] * 4
    assert values("trig", "fp64") == np.sin([0, 1, 2, 3]).tolist()
    assert all(0 < abs(each) < 2**-14 for each in values("denormal"))
    assert set(values("wide", "int8", (256,))) == set(range(-128, 128))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: copy(lambda x: x[:-1]), r"returns shape \(3,\) for `y`, which has shape \(4,\)"),
        (lambda: copy(lambda x: x[:, None]), r"returns shape \(4, 1\)"),
        (lambda: copy(lambda x: x.sum()), r"returns shape \(\)"),
        (lambda: copy(lambda x: None), "the `reference` of `y` is None"),
        (lambda: copy(lambda xx: xx), "asks for `xx`.*did you mean `x`"),
        (lambda: copy(lambda y: y), "asks for `y`, which has no initial values"),
        (lambda: copy(lambda x: x / 2, dtype="int32", init="one"), "returns 0.5 for `y`"),
        (lambda: copy(init="zeroes"), "unknown pattern `zeroes`; did you mean `zeros`"),
        (lambda: copy(init=lambda: np.zeros(3)), r"`init` of `x` has shape \(3,\)"),
        (lambda: copy(init=lambda: None), "the `init` of `x` is None"),
        (lambda: copy(pad="nn"), "is `nn`, which is not an axis; did you mean `n`"),
        (lambda: copy(n=-1), "must be an integer, 0 or more, not -1"),
        (lambda: copy(n=2.5), "must be an integer, 0 or more, not 2.5"),
        (lambda: two_outputs(lambda x: (x, x)), "must return a dict of low, high"),
        (lambda: two_outputs(lambda x: {"low": 0, "hihg": 0}), "did you mean `high`"),
        (lambda: two_outputs(lambda x: {"low": 0}), "returns nothing for the output `high`"),
        (lambda: problem(Op({"x": In(1)}, lambda x: x)), "no `Out` or `InOut`"),
        (
            lambda: problem(Op({"y": Out(1, dtype="c_dtype")}, lambda: 1)),
            "`c_dtype`, which is not an axis",
        ),
        (lambda: problem(Op({"y": Out(1)}, lambda: 1, bound=lambda: -1)), "is negative"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises(SpecError, match=message):
        make().rejects_zeros(None)
