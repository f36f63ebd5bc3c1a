"""What an instance says of its parameters, symbols and resources."""

import shutil
import subprocess

import pytest

from pytest_kernels.build.toolchain import INCLUDE
from pytest_kernels.device import stored_ir
from pytest_kernels.device.instance import CPointer, CScalar, CStruct
from pytest_kernels.emulator.llvm.ir.module import parse_module

F32, I32, U32 = CScalar("fp32", 4), CScalar("int32", 4), CScalar("uint32", 4)


def types(instance):
    return {parameter.name: parameter.type for parameter in instance.parameters}


def test_numbers_and_pointers(each_shop):
    each_shop.write(
        "k.hip",
        """
        #include <hip/hip_runtime.h>
        #include <hip/hip_bfloat16.h>
        #include <cstddef>
        enum class Mode : short { a };
        struct Incomplete;
        __global__ void numbers(bool b, size_t n, char c, Mode mode, double d, __half h,
                                unsigned char u, pk::bf16 bf, _Float16 f16, const int) {}
        __global__ void pointers(const float* __restrict__ x, volatile long long* flag, void* any,
                                 const char* bytes, int8_t* small, float4* wide, Incomplete* who,
                                 const float (*rows)[4], float** table, hip_bfloat16* old,
                                 pk::bf16* bf, pk::fp8* e4, const pk::bf8* e5, std::byte* raw) {}
        __global__ void nothing() {}
        """,
    )
    built = each_shop.batch("numbers", "pointers", "nothing")
    assert [(p.name, p.type.dtype, p.offset) for p in built["numbers"].parameters] == [
        ("b", "bool", 0),
        ("n", "uint64", 8),
        ("c", "int8", 16),
        ("mode", "int16", 18),
        ("d", "fp64", 24),
        ("h", "fp16", 32),
        ("u", "uint8", 34),
        ("bf", "bf16", 36),
        ("f16", "fp16", 38),
        ("arg10", "int32", 40),
    ]
    assert types(built["pointers"]) == {
        "x": CPointer("fp32", True),
        "flag": CPointer("int64", False),
        "any": CPointer(None, False),
        "bytes": CPointer(None, True),
        "small": CPointer("int8", False),
        "wide": CPointer(None, False),
        "who": CPointer(None, False),
        "rows": CPointer("fp32", True),
        "table": CPointer(None, False),
        "old": CPointer("bf16", False),
        "bf": CPointer("bf16", False),
        "e4": CPointer("fp8", False),
        "e5": CPointer("bf8", True),
        "raw": CPointer(None, False),
    }
    spellings = {p.name: p.spelling for p in built["pointers"].parameters}
    assert (spellings["x"], spellings["wide"]) == ("const float*", "float4*")
    assert built["nothing"].parameters == ()


def test_structs(each_shop):
    many = " ".join(f"int m{i};" for i in range(64))
    each_shop.write(
        "k.hip",
        """
        #include <array>
        struct Inner { char c; double d; };
        struct View { View(const float* p) : data(p) {} const float* __restrict__ data; int n; };
        struct Outer { short dims[3]; Inner pair[2]; View view; alignas(32) __half h; };
        struct __attribute__((packed)) Packed { char c; int i; };
        struct Derived : Inner {};
        struct Bits { int a : 3; int b; };
        class Private { int a; public: int b; };
        union Either { int i; float f; };
        struct Empty {};
        struct Many { MANY };
        typedef float Native __attribute__((ext_vector_type(2)));
        __global__ void known(Outer outer, float3 v, dim3 d, Packed packed, Derived derived,
                              Native native, std::array<int, 2> array, Many many) {}
        __global__ void unknown(Bits bits, Private hidden, Either either, Empty empty, int last) {}

        // Its tuple protocol does not compile.
        struct Odd { int a; };
        template <> struct std::tuple_size<Odd> : std::integral_constant<size_t, 1> {};
        template <> struct std::tuple_element<0, Odd> { using type = int; };
        template <size_t I> auto get(Odd& odd) { return odd.a + int(sizeof(char[I - 1])); }
        __global__ void odd(Odd value) {}
        """.replace("MANY", many),
    )
    built = each_shop.batch("known", "unknown", "odd")
    inner = CStruct(((0, CScalar("int8", 1)), (8, CScalar("fp64", 8))), 16)
    outer = (
        (0, CStruct(tuple((at, CScalar("int16", 2)) for at in (0, 2, 4)), 6)),
        (8, CStruct(((0, inner), (16, inner)), 32)),
        (40, CStruct(((0, CPointer("fp32", True)), (8, I32)), 16)),
        (64, CScalar("fp16", 2)),
    )
    assert types(built["known"]) == {
        "outer": CStruct(outer, 96),
        "v": CStruct(((0, F32), (4, F32), (8, F32)), 12),
        "d": CStruct(((0, U32), (4, U32), (8, U32)), 12),
        "packed": CStruct(((0, CScalar("int8", 1)), (1, I32)), 5),
        "derived": inner,
        "native": CStruct(((0, F32), (4, F32)), 8),
        "array": CStruct(((0, I32), (4, I32)), 8),
        "many": CStruct(tuple((4 * i, I32) for i in range(64)), 256),
    }
    assert [(p.name, p.type, p.offset) for p in built["unknown"].parameters] == [
        ("bits", CStruct(None, 8), 0),
        ("hidden", CStruct(None, 8), 8),
        ("either", CStruct(None, 4), 16),
        ("empty", CStruct(None, 1), 20),
        ("last", I32, 24),
    ]
    assert types(built["odd"]) == {"value": CStruct(None, 4)}


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_can_describe_a_signature_too(tmp_path):
    source = tmp_path / "k.cu"
    source.write_text(
        "#include <pytest_kernels/detail/signature.h>\n"
        "struct Pair { char c; double d; };\n"
        "__global__ void k(Pair pair) {}\n"
        'extern "C" __device__ const auto table = pytest_kernels_describe<decltype(+k)>();\n'
    )
    command = ["nvcc", "-std=c++17", "-isystem", INCLUDE, "-ptx", source, "-o", tmp_path / "k.ptx"]
    subprocess.run(command, check=True)
    (table,) = [line for line in (tmp_path / "k.ptx").read_text().splitlines() if "table" in line]
    words = table.partition("{")[2].split(", ")
    rows = [list(map(int, words[i : i + 4])) for i in range(0, len(words), 5)]
    assert rows == [[8, 0, 0, 1], [8, 16, 0, 2], [2, 1, 0, 0], [4, 8, 8, 0]]


def test_symbols(each_shop):
    each_shop.write(
        "k.hip",
        """
        static __constant__ float mask[3][3];
        namespace ns { __device__ int counter = 5; }
        __constant__ const int fixed = 1;
        int on_host;
        template <int> static __global__ void k(float* y) { y[0] = mask[1][1] + ns::counter; }
        """,
    )
    instance = each_shop.get("k<0>", symbols=["mask", "ns::counter"])
    assert {name: (s.linkage_name, s.size, s.element) for name, s in instance.symbols.items()} == {
        "mask": ("_ZL4mask", 36, "fp32"),
        "ns::counter": ("_ZN2ns7counterE", 4, "int32"),
    }
    module = parse_module(stored_ir.load(instance.ir))
    assert "_ZL4mask" in module.named_in(instance.linkage_name)
    assert "no symbol `maks`; did you mean `mask`?" in each_shop.error("k<1>", symbols=["maks"])
    assert "`fixed` is const" in each_shop.error("k<2>", symbols=["fixed"])
    assert "on_host" in each_shop.error("k<3>", symbols=["on_host"])
    assert "`k<0>` is not a `__device__`" in each_shop.error("k<4>", symbols=["k<0>"])


def test_resources_and_files(each_shop):
    each_shop.write(
        "sub/k.hip",
        """
        __global__ void __launch_bounds__(128) k(float* y, int n) {
          __shared__ float tile[100];
          volatile float stack[50];
          stack[n] = tile[threadIdx.x] = y[n];
          __syncthreads();
          y[0] = expf(tile[n]) + stack[n + 1];
        }
        """,
    )
    instance = each_shop.get("k", source="sub/k.hip")
    resources = instance.resources
    assert (resources.lds_bytes, resources.max_block, resources.spills) == (400, 128, 0)
    assert resources.private_bytes >= 200
    assert min(resources.vgprs, resources.sgprs) > 0
    assert instance.code_object.read_bytes().startswith(b"\x7fELF")
    text = stored_ir.load(instance.ir).decode()
    assert 'sub/k.hip", directory: "."' in text
    assert str(each_shop.folder) not in text
    assert "declare" not in "".join(line for line in text.splitlines() if "__ocml" in line)
