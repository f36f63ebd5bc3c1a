"""A bad instance fails alone, and says why."""

import pytest

from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.device.instance import Instance
from pytest_kernels.findings import SetupError


def assert_clean(message):
    assert len(message.splitlines()) <= 12, message
    for noise in ("pytest_kernels_", "unit.hip", "<entry", "scratch", "included from"):
        assert noise not in message


def test_front_end_errors(each_shop):
    each_shop.write(
        "k.hip",
        """
        template <int N> __device__ void helper() { static_assert(N != 3, "not three"); }
        template <int N, int M = 0> __global__ void saxpy(float*) {
          static_assert(N != 2, "not two");
          helper<N>();
        }
        __device__ void device_only() {}
        class Closed { static __global__ void kernel() {} };
        template <class T> void on_host(T) {}
        template <class T> __global__ void calls_host(T x) { on_host(x); }
        """,
    )
    expected = {
        "saxpy<2>": "not two",
        "saxpy<3>": "not three",
        "saxpy<3, 1>": "not three",
        "saxpy<float>": "does not name one kernel",
        "saxpy": "does not name one kernel",
        "sapxy<1>": "saxpy",
        "saxpy<(1>": "expected",
        "device_only": "not a `__global__` function",
        "calls_host<int>": "on_host",
        "Closed::kernel": "-fno-access-control",
    }
    built = each_shop.batch("saxpy<1>", *expected, "saxpy<4>")
    for entry, words in expected.items():
        title, _, details = built.pop(entry).partition("\n")
        assert title == f"`{entry}` of k.hip does not compile for gfx90a:"
        assert words in details
        assert_clean(details)
    assert [type(result) for result in built.values()] == [Instance, Instance]


def test_back_end_errors(each_shop):
    each_shop.write(
        "k.hip",
        """
        template <int N> __global__ void lds(int* y) {
          __shared__ volatile int tile[N];
          tile[y[0]] = 1;
        }
        __global__ void assembly() { asm volatile("v_no_such_thing v0"); }
        __device__ int undefined();
        __global__ void unlinked(int* y) { y[0] = undefined(); }
        __global__ void declared();
        __global__ void unasked(int* y) { __shared__ volatile int tile[30000]; tile[y[0]] = 1; }
        """,
    )
    expected = {
        "lds<20000>": "(80000) exceeds limit",
        "assembly": "invalid instruction",
        "unlinked": "undefined()",
        "declared": "declared()",
    }
    built = each_shop.batch("lds<4>", *expected, "lds<8>")
    for entry, words in expected.items():
        assert words in built[entry]
        assert_clean(built.pop(entry))
    assert [instance.resources.lds_bytes for instance in built.values()] == [16, 32]


def test_a_broken_source_is_not_compiled_again_and_again(shop, spy):
    shop.write("k.hip", "template <int> __global__ void k() {}\nint broken = ; // out of memory")
    entries = [f"k<{i}>" for i in range(6)]
    for message in shop.batch(*entries).values():
        assert "k.hip:2:14: error: expected expression" in message
    assert spy.entries == entries
    spy.reset()
    assert "expected expression" in shop.error("k<3>")
    assert spy.lines == ["call"]  # it only asks the driver


def test_a_missing_header_is_reported_once_a_run_and_then_found(shop, spy):
    shop.write("k.hip", '#include "late.h"\n__global__ void k() {}')
    for _ in range(2):
        with pytest.raises(Exception, match=r"k\.hip:1:10: fatal error: 'late.h' file not found"):
            shop.builder(run_id="one").get(shop.request("k"))
    assert spy.entries == ["k"]
    shop.write("late.h", "")
    assert shop.get("k").linkage_name == "_Z1kv"


def test_a_define_that_the_source_overrides_is_an_error(shop):
    shop.write("k.hip", "#define BLOCK 256\n__global__ void k() {}")
    message = shop.error("k", defines={"BLOCK": "64"})
    assert "k.hip:1:9" in message
    assert "put `#ifndef` around" in message


def test_bad_requests(shop):
    shop.write("k.hip", "__global__ void k() {}")
    assert "did you mean `k.hip`?" in shop.error("k", source="kk.hip")
    assert "not the name of a macro" in shop.error("k", defines={"A B": "1"})
    assert "--no-such-flag" in shop.error("k", flags=["--no-such-flag"])
    assert "gfx1" in shop.error("k", arch="gfx1")


@pytest.mark.parametrize(
    ("compiler", "words"),
    [("no-such-hipcc", "apt install hipcc"), ("false", "does not work as a HIP compiler")],
)
def test_no_compiler(shop, compiler, words):
    shop.write("k.hip", "__global__ void k() {}")
    builder = Builder(shop.builddir, Hipcc(compiler))
    builder.plan([shop.request("k")])
    with pytest.raises(SetupError, match=words):
        builder.get(shop.request("k"))


def test_a_missing_header_that_lies_near_is_pointed_out(shop):
    shop.write("../common/near.h", "")
    shop.write("k.hip", '#include "near.h"\n__global__ void k() {}')
    assert 'try flags=["-I", "../common"]' in shop.error("k")


def test_a_kernel_that_the_preprocessor_hides(shop):
    shop.write("k.hip", "#ifdef FAST\n__global__ void hidden() {}\n#endif")
    assert "under an `#if` that needs a define" in shop.error("hidden")
