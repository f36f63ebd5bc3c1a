"""Tensors of structs."""

import json

import ml_dtypes
import numpy as np
import pytest
from support.check_models import problem
from support.struct_specs import STRUCT_SPECS

from pytest_kernels import In, InOut, Op, Out
from pytest_kernels.findings import KernelFault, SpecError

PAIR = np.dtype([("a", ml_dtypes.bfloat16), ("n", "u1")], align=True)
NESTED = np.dtype([("pairs", PAIR, 2), ("", "V4"), ("big", "i8")])


def test_quantised_blocks(judge, project):
    failed = judge(STRUCT_SPECS, "--kernel-json=r.json", "--kernel-dump=dumps")
    assert "mismatch in `blocks.d`" in failed["wrong_scale"]
    assert "mismatch in `blocks.qs`" in failed["wrong_exact"]
    assert "unwritten-output in `blocks`" in failed["wrong_unwritten"]
    assert "an all-zero `blocks.d` would pass" in failed["wrong_loose"]
    cases = json.loads((project.path / "r.json").read_text())["cases"]
    assert [(each["name"], each["shape"]) for each in cases[0]["outputs"]] == [
        ("blocks.d", [5]),
        ("blocks.sum", [5]),
        ("blocks.qs", [5, 8]),
    ]
    dumped = np.load(next((project.path / "dumps").glob("wrong_unpack*")))
    assert dumped["input_blocks.qs"].shape == (5, 8)


def test_the_manuals_example(judge, manual):
    judge(f"""{manual("specs.md", "python", "align=True")}
right = Kernel(op=block_sum, source=SOURCE, entry="unpack", args=lambda blocks, y: (blocks, y, 0),
               launch=Launch(1, 9), smoke=dict(n=9))""")


def test_the_dtype_must_match_the_cpp_struct(project):
    project.write(
        "k.hip",
        """
        #include <hip/hip_fp16.h>
        #include <hip/hip_runtime.h>
        struct Block { __half d; int sum; char qs[4]; };
        struct alignas(16) Wide { float x[3]; };
        struct Outer { Block blocks[2]; Outer* next; };
        struct Bits { int a : 3; int b; };
        template <class T> struct Broken { typename T::missing member; };
        struct Pair { char c; double d; };
        __global__ void k(const Block* __restrict__, Wide*, Outer*, Bits*, uint4*, void*, uint8_t*,
                          float*) {}
        __global__ void broken(Broken<int>* p, Pair pair) {}
        """,
    )
    project.write(
        "test_it.py",
        """
        import numpy as np, pytest
        from pytest_kernels import *
        D, SUM, QS = ("d", "f2"), ("sum", "i4"), ("qs", "u1", 4)
        BLOCK = np.dtype([D, SUM, QS], align=True)

        @pytest.mark.parametrize(("ctype", "fields", "align", "words"), [
            ("Block", [D, SUM, QS], True, None),
            ("Block", [("d", "f2"), ("pad", "u1", 2), SUM, ("", "V4")], False, None),
            ("Block", [D, SUM, QS], False, "structs of 10 bytes, but `Block` has 12; .*align=True"),
            ("Block", [D, QS, SUM], True, "`int` at byte 4, but the dtype has `qs`, of uint8"),
            ("Block", [D, ("sum", "f4"), QS], True, "has `sum`, of float32"),
            ("Block", [D, SUM, ("qs", "u1", 3)], True, "`char` at byte 11, where no field"),
            ("Wide", [("x", "f4", 3)], True, '12 bytes, but `Wide` has 16; .*"V4"'),
            ("Wide", [("x", "f4", 3), ("", "V4")], True, None),
            ("Outer", [("blocks", BLOCK, 2), ("next", "u8")], True, None),
            ("Outer", [("next", "u8"), ("blocks", BLOCK, 2)], True, "`__half` at byte 0"),
            ("Bits", [("a", "u4"), SUM], True, None),
            ("Bits", [SUM], True, "`Bits` has 8"),
            ("uint4", [("x", "f8", 4)], True, None),
            ("void", [D], True, None),
            ("uint8_t", [D], True, None),
            ("float", [("x", "f4")], True, "where float32 is expected"),
        ])
        def test_layout(gpu, ctype, fields, align, words):
            kernel = gpu.kernel("k.hip", "k")
            buffer = gpu.out(2, np.dtype(fields, align=align))
            types = "Block Wide Outer Bits uint4 void uint8_t float".split()
            args = [buffer if each == ctype else None for each in types]
            if words is None:
                kernel.launch(*args, grid=1, block=1)
            else:
                with pytest.raises(SpecError, match=words):
                    kernel.launch(*args, grid=1, block=1)

        def test_a_pointee_that_cannot_be_instantiated_costs_no_other_struct_its_members(gpu):
            gpu.kernel("k.hip", "broken").launch(gpu.out(1, BLOCK), (1, 2.0), grid=1, block=1)
        """,
    )
    project.run().assert_outcomes(passed=17)


def test_nested_fields_are_filled_widened_and_compared():
    def reference(s):
        assert (s["pairs"]["a"].dtype, s["pairs"]["n"].dtype) == (np.float64, np.int64)
        s["pairs"]["a"] *= 2
        return s

    made = problem(Op({"s": InOut(3, dtype=NESTED, init={"big": 2**60 + 1})}, reference))
    s = made.tensors["s"].values.copy()
    assert s["big"].tolist() == [2**60 + 1] * 3
    s["pairs"]["a"] *= 2
    made.verify({"s": s}, None)
    s["pairs"]["n"][2, 1] ^= 1
    with pytest.raises(KernelFault, match=r"worst  s\.pairs\.n\[2, 1\]"):
        made.verify({"s": s}, None)


@pytest.mark.parametrize(
    ("dtype", "init", "result", "message"),
    [
        (PAIR, {"b": "one"}, {}, "`init` gives `b`, which is not a field of `x`"),
        (PAIR, "nan", {}, "needs a floating-point dtype"),
        (PAIR, None, {"a": 1}, "returns nothing for the output `y.n`"),
        (PAIR, None, np.zeros(1, [("a", "f4"), ("m", "i4")]), "`m`, which is not a field of `y`"),
        (np.dtype([("z", "c8")]), None, {}, "in the field `x.z`, `complex64` is not a supported"),
        (np.dtype([("z", ">f4")]), None, {}, "in the field `x.z`"),
        (np.dtype([("z", "V4")]), None, {}, "no fields that hold numbers"),
        ([("z", "f4")], None, {}, r"write `np.dtype\("),
    ],
)
def test_mistakes(dtype, init, result, message):
    tensors = {"x": In(1, dtype=dtype, init=init), "y": Out(1, dtype=dtype)}
    with pytest.raises(SpecError, match=message):
        problem(Op(tensors, lambda: result)).rejects_zeros(None)
