"""Sources, flags and paths as users have them."""

import pytest

# Shows a compile-time number in an instance's resources.
MEASURE = """
#define MEASURE(n) { __shared__ volatile char lds[n]; lds[threadIdx.x] = 1; }
"""


def measured(instance):
    return instance.resources.lds_bytes


def test_every_way_to_write_a_kernel(each_shop):
    each_shop.write(
        "k.cpp",
        """
        #include <hip/hip_runtime.h>
        #include <vector>
        #define N 3
        #define Row T
        static __global__ void hidden(int*) {}
        namespace { __global__ void nameless(int*) {} }
        namespace a::b { template <class T> __global__ void nested(T*) {} }
        extern "C" __global__ void plain(int*) {}
        __global__ void overloaded(int*) {}
        __global__ void overloaded(float*) {}
        template <int> __global__ void quiet(int*) noexcept {}
        int main() { std::vector<int> v(1); hidden<<<1, 1>>>(v.data()); nameless<<<1, 1>>>(0); }
        """,
    )
    names = {
        "hidden": "_ZL6hiddenPi",
        "nameless": "_ZN12_GLOBAL__N_18namelessEPi",
        "a::b::nested<uint8_t>": "_ZN1a1b6nestedIhEEvPT_",
        "plain": "plain",
        "&plain": "plain",
        "static_cast<void (*)(float*)>(overloaded)": "_Z10overloadedPf",
        "quiet<N>": "_Z5quietILi3EEvPi",
    }
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Wold-style-cast", "-Werror"]
    built = each_shop.batch(*names, source="k.cpp", flags=flags)
    assert {entry: getattr(i, "linkage_name", i) for entry, i in built.items()} == names


def test_cxx11(shop):
    shop.write("k.cu", "struct S { int a; }; __global__ void k(const float* x, S s) {}")
    instance = shop.get("k", source="k.cu", flags=["-std=c++11"])
    assert instance.parameters[0].type.pointee == "fp32"


def test_defines_do_not_reach_hips_headers(each_shop):
    each_shop.write(
        "k.hip",
        MEASURE
        + """
        #include <hip/hip_runtime.h>
        #include <hip/hip_cooperative_groups.h>
        #include <hip/hip_bfloat16.h>
        #include <pytest_kernels/dtypes.h>
        #if __has_include(<hip/no_such_header.h>)
        #error
        #endif
        __global__ void k(T* y) MEASURE(TWICE(B) + sizeof(TEXT) + size)
        """,
    )
    defines = {"B": "16", "T": "pk::bf16", "TWICE(x)": "2 * x", "TEXT": '"$(a) `b`"', "size": "0"}
    defines |= {"TWISE": "1", "ZZZ": "TWICE(1)"}
    instance = each_shop.get("k", defines=defines)
    assert (measured(instance), instance.parameters[0].type.pointee) == (32 + 9, "bf16")
    assert instance.idle_defines == (("TWISE", "TWICE"), ("ZZZ", None))


@pytest.mark.parametrize("where", ["source", "header", "defines"])
def test_switches_reach_hips_headers(each_shop, where):
    switch = "#define __HIP_NO_HALF_OPERATORS__ 1\n#define N 4\n"
    switch += "#ifndef __has_builtin\n#define __has_builtin(x) 0\n#endif\n"
    each_shop.write("include/config.h", switch)
    first = {
        "source": switch,
        # Only the compiler can follow this.
        "header": '#define CONFIG "config.h"\n#include CONFIG\n',
        "defines": "#define N 4\n",
    }
    each_shop.write(
        "k.hip",
        first[where]
        + MEASURE
        + """
        #include <hip/hip_version.h>
        #include <hip/hip_runtime.h>
        #include <hip/hip_fp16.h>
        template <class T> __device__ auto negates(T x, int) -> decltype(x.operator-(), char());
        template <class T> __device__ int negates(T, ...);
        template <class T> __global__ void k(T*) MEASURE(N * sizeof(negates(__half(), 0)))
        """,
    )
    defines = {"__HIP_NO_HALF_OPERATORS__": "1"} if where == "defines" else {}
    assert measured(each_shop.get("k<pk::bf16>", flags=["-Iinclude"], defines=defines)) == 16


def test_a_source_may_have_its_own_half(each_shop):
    each_shop.write(
        "k.hip",
        """
        #include <hip/hip_runtime.h>
        typedef _Float16 half;
        struct half2 { half x, y; };
        struct bf16 { short bits; };
        struct hip_bfloat16 { short bits; };
        template <class T> __global__ void k(T*, half2, bf16) {}
        """,
    )
    built = each_shop.batch("k<half>", "k<__half>")
    assert [i.parameters[0].spelling for i in built.values()] == ["_Float16*", "__half*"]


def test_headers_on_the_users_path_see_the_defines(shop):
    shop.write("include/hip/tuning.h", "#ifndef B\n#define B 1\n#endif\nconstexpr int size = B;")
    includes = "#include <hip/hip_cooperative_groups.h>\n#include <hip/tuning.h>"
    shop.write("k.hip", f"{includes}{MEASURE}__global__ void k() MEASURE(size)")
    flags = ["-isystem", "include", "-I/usr/include"]
    assert measured(shop.get("k", flags=flags, defines={"B": "9"})) == 9


def test_a_flag_may_force_a_header_in(shop):
    shop.write("forced.hip", "constexpr int size = 7;")
    shop.write("k.hip", MEASURE + "__global__ void k() MEASURE(size)")
    assert measured(shop.get("k", flags=["-include", "forced.hip"])) == 7


def test_awkward_paths_and_text(each_shop, tmp_path):
    awkward = "a b'c\"d $HOME `e` #é世"
    each_shop.folder, each_shop.builddir = tmp_path / awkward, tmp_path / f"build {awkward}"
    header = each_shop.write("in c$lude é/size#1.h", "#define SIZE 5\n")
    text = (
        MEASURE
        + '#include "size#1.h"\ntemplate <class> __global__ void k() MEASURE(SIZE + sizeof(S))'
    )
    name = "my 'kernel' $é.hip"
    (each_shop.folder / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    entry = "k<" + "std::common_type<" * 30 + "int" + ">" * 31
    request = {"source": name, "flags": ["-I", "in c$lude é", '-DS="a; touch \\"b\\" é"']}
    before = set(each_shop.folder.rglob("*"))
    assert measured(each_shop.get(entry, **request)) == 5 + 16
    assert set(each_shop.folder.rglob("*")) == before
    header.write_text("#define SIZE 6\n")
    assert measured(each_shop.get(entry, **request)) == 6 + 16
