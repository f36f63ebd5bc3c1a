"""nvcc behind the same builder as hipcc. These compile, and need no GPU."""

import shutil

import pytest

from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.nvidia import flags
from pytest_kernels.build.compilers.nvidia.nvcc import Nvcc
from pytest_kernels.device.instance import CPointer, CScalar, CStruct
from pytest_kernels.findings import SetupError

FILL = "template <class T, int N> __global__ void fill(T* y) { y[0] = T(float(N)); }\n"


@pytest.fixture
def shop(shop):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not on PATH")
    request = shop.request
    shop.builder = lambda **options: Builder(shop.builddir, Nvcc(), **options)
    shop.request = lambda entry, arch="sm_90", **rest: request(entry, arch=arch, **rest)
    return shop


def test_the_structs_that_pointers_point_to(shop):
    shop.write(
        "k.hip",
        """
        struct Block { __half d; int sum; signed char qs[8]; };
        struct Either { union { __half2 both; int bits; }; char qs[4]; };
        struct Pair { char c; double d; };
        struct Incomplete;
        template <class T> struct Broken { typename T::missing member; };
        __global__ void k(const Block* __restrict__ blocks, Incomplete* who, uint4* wide) {}
        __global__ void either(Either* blocks, Pair pair) {}
        __global__ void broken(Broken<int>* blocks, Pair pair) {}
        """,
    )
    built = shop.batch("k", "either", "broken")
    block, who, wide = (each.type.struct for each in built["k"].parameters)
    assert (block.size, who, wide.is_vector) == (16, None, True)
    assert [(at, part.size) for at, _, part in block.parts] == [(0, 2), (4, 4), (8, 8)]
    for name in ("either", "broken"):
        assert len(built[name].parameters[1].type.members) == 2


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_signature_symbols_and_resources(shop, arch):
    shop.write(
        "k.hip",
        """
        struct View { const __half* data; short rows; double scale[2]; };
        static __constant__ int mask[4];
        namespace { __device__ float bias = 1; }
        template <int N>
        static __global__ void __launch_bounds__(128) k(char c, View view, float4 v, pk::bf16* y) {
          __shared__ float tile[N];
          tile[threadIdx.x] = mask[c] + bias;
          __syncthreads();
          y[0] = tile[view.rows] + v.x;
        }
        """,
    )
    instance = shop.get("k<100>", arch=arch, symbols=["mask", "bias"])
    fp32, fp64 = CScalar("fp32", 4), CScalar("fp64", 8)
    scale = CStruct(((0, fp64), (8, fp64)), 16)
    view = CStruct(((0, CPointer("fp16", True)), (8, CScalar("int16", 2)), (16, scale)), 32)
    assert [(p.name, p.offset, p.type) for p in instance.parameters] == [
        ("c", 0, CScalar("int8", 1)),
        ("view", 8, view),
        ("v", 48, CStruct(tuple((4 * i, fp32) for i in range(4)), 16)),
        ("y", 64, CPointer("bf16", False)),
    ]
    assert [(s.size, s.element) for s in instance.symbols.values()] == [(16, "int32"), (4, "fp32")]
    resources = instance.resources
    assert (resources.lds_bytes, resources.max_block, resources.spills) == (400, 128, 0)
    assert 0 < resources.vgprs < 32


def test_every_dtype_in_one_unit_and_then_from_the_cache(shop):
    shop.write("k.hip", FILL)
    types = {"double": "fp64", "__half": "fp16", "pk::bf16": "bf16", "pk::fp8": "fp8"}
    types |= {"pk::bf8": "bf8", "bool": "bool", "int8_t": "int8", "uint64_t": "uint64"}
    built = shop.batch(*(f"fill<{name}, 1>" for name in types))
    assert [i.parameters[0].type.pointee for i in built.values()] == list(types.values())
    assert len({instance.code_object for instance in built.values()}) < len(types)
    builder = shop.builder()
    builder.get(shop.request("fill<bool, 1>"))
    assert (len(builder.statistics.built), len(builder.statistics.reused)) == (0, 1)


def test_private_variables_have_one_name_in_all_units(shop):
    shop.write("k.hip", "namespace { __device__ int n; __global__ void k(int* y) { *y = ++n; } }")
    first, second = (shop.get(entry, symbols=["n"]) for entry in ("k", "(k)"))
    assert first.code_object != second.code_object
    assert first.symbols == second.symbols


def test_managed_variables_are_symbols(shop):
    shop.write(
        "k.hip",
        """
        __device__ int plain;
        __managed__ int counter = 5;
        namespace tables { __managed__ float squares[4]; }
        __global__ void k(float* y) { *y = tables::squares[counter + plain]; }
        """,
    )
    symbols = shop.get("k", symbols=["counter", "plain", "tables::squares"]).symbols
    assert [(s.linkage_name, s.size) for s in symbols.values()] == [
        ("counter", 4),
        ("plain", 4),
        ("_ZN6tables7squaresE", 16),
    ]


def test_a_bad_instance_fails_alone(shop):
    shop.write(
        "k.hip",
        """
        template <int N> __device__ void check() { static_assert(N != 3, "not three"); }
        template <int N> __global__ void tiled(float* y) {
          check<N>();
          __shared__ float tile[N];
          tile[threadIdx.x] = y[0];
          __syncthreads();
          if (N == 5) asm volatile("v_nop;");
          asm volatile("{\\n.reg .b32 t;\\n}\\n");
          y[1] = tile[int(y[2])];
        }
        __device__ void helper() {}
        """,
    )
    entries = "tiled<8> tiled<3> tiled<20000> tiled<5> tilde<8> tiled<float> tiled helper tiled<9>"
    built = shop.batch(*entries.split())
    assert [built[f"tiled<{n}>"].resources.lds_bytes for n in (8, 9)] == [32, 36]
    assert "k.hip:1: error: static assertion failed" in built["tiled<3>"]
    assert "template <int N> __device__ void check()" in built["tiled<3>"]
    assert "'tiled<20000>(float*)' uses too much shared data" in built["tiled<20000>"]
    assert "v_nop" in built["tiled<5>"]
    assert "did you mean `tiled`?" in built["tilde<8>"]
    assert "does not name one kernel" in built["tiled<float>"]
    assert "does not name one kernel" in built["tiled"]
    assert "not a `__global__` function" in built["helper"]


def test_errors_of_the_whole_source(shop):
    shop.write("k.hip", "#define N 4\n__device__ int bias;\n__global__ void k(int* y) { *y = N; }")
    assert "put `#ifndef` around" in shop.error("k", defines={"N": "8"})
    assert "no symbol `bais`; did you mean `bias`?" in shop.error("k", symbols=["bais"])
    assert "sm_11" in shop.error("k", arch="sm_11")
    assert "-fnonsense" in shop.error("k", flags=["-fnonsense"])
    shop.write("k.hip", '#include "absent.h"\n')
    assert "absent.h: No such file" in shop.error("k")


def test_odd_paths_flags_and_an_edited_header(shop):
    shop.folder = shop.folder / "a b,$c é"
    shop.builddir = shop.folder / "build $HOME, 'x'"
    header = shop.write("in c,$d/size.h", "#define SIZE 16\n")
    shop.write("k.hip", "").write_bytes(
        b'\xef\xbb\xbf#include <hip/hip_runtime.h>\r\n#include "size.h"\r\n'
        b"__global__ void __launch_bounds__(SIZE * B + sizeof(TEXT)) k() {}\r\n"
    )
    flags = ["-I", "in c,$d", '-DTEXT="a, $b"', "-munsafe-fp-atomics", "-Wall", "-std=c++20"]
    assert shop.get("k", flags=flags, defines={"B": "2"}).resources.max_block == 38
    header.write_text("#define SIZE 32\n")
    assert shop.get("k", flags=flags, defines={"B": "2"}).resources.max_block == 70


def test_hip_source_compiles_unedited(shop):
    shop.write(
        "k.hip",
        """
        #include <hip/hip_runtime.h>
        #include <hip/hip_bf16.h>
        #include <hip/hip_bfloat16.h>
        #include <hip/hip_cooperative_groups.h>
        #include <hip/hip_fp16.h>
        #include <hip/hip_fp8.h>
        #include <hip/hip_math_constants.h>
        #include <algorithm>
        #include <iostream>
        #include <vector>

        __constant__ float scale;
        template <class T, int N> __global__ void k(T* y, uint64_t* count, float4* v, __half* h) {
          HIP_DYNAMIC_SHARED(float, dynamic)
          __shared__ int partial[256 / warpSize];
          partial[0] = __popcll(__ballot(y[0] > 0)) + __any(1) + __all(0) + __lane_id();
          y[hipThreadIdx_x] = __shfl(y[0], 1) + __shfl_up(y[1], 1, 16) + __shfl_xor(partial[1], 2);
          h[0] = __shfl_down(h[1], 1);
          atomicAdd(count, 1), atomicMax(y, std::min(y[1], HIP_INF_F)), unsafeAtomicAdd(y, 1.f);
          atomicAdd(h, h[1]), atomicCAS(count, 1, 2), atomicOr(partial, 1u);
          uint64_t seen = __hip_atomic_load(count, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);
          __hip_atomic_compare_exchange_strong(count, &seen, 2, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                               __HIP_MEMORY_SCOPE_AGENT);
          __hip_atomic_fetch_add(y, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_WORKGROUP);
          v[0] += -v[1] * 2 + scale * v[2];
          y[2] = hip_bfloat16(y[3]) * hip_bfloat16(2.f) + float(__hip_bfloat16(dynamic[0]));
          y[3] = __hip_fp8_e4m3_fnuz(y[4]);
          cooperative_groups::this_grid().sync();
          assert(y[0] > 0);
          static_assert(__builtin_ctz(40) == 3 && __builtin_ctzll(1ull << 40) == 40);
          if (__builtin_ctzll(*count) == 9) abort();
          if (y[5] < 0) __builtin_trap();
          printf("%d", N);
        }

        int main() {
          hipDeviceProp_t properties;
          hipError_t error = hipGetDeviceProperties(&properties, 0);
          if (error != hipSuccess) std::cerr << hipGetErrorString(error) << properties.gcnArchName;
          if (properties.warpSize < 0) std::abort();
          std::vector<float> host(properties.warpSize);
          float* y;
          hipStream_t stream;
          hipStreamCreate(&stream);
          hipMalloc(&y, 4);
          hipMemcpy(y, host.data(), 4, hipMemcpyHostToDevice);
          hipMemcpyToSymbol(HIP_SYMBOL(scale), host.data(), 4);
          k<float, 1><<<dim3(1), dim3(64), 0, hipStreamDefault>>>(y, nullptr, nullptr, nullptr);
          hipLaunchKernelGGL(HIP_KERNEL_NAME(k<float, 2>), 1, 64, 0, stream, y, 0, 0, 0);
          hipLaunchKernelGGL((k<float, 3>), dim3(1), dim3(64), 0, 0, y, 0, 0, 0);
          return hipDeviceSynchronize();
        }
        """,
    )
    assert [p.name for p in shop.get("k<float, 4>").parameters] == ["y", "count", "v", "h"]


def test_a_struct_that_resists_description_is_opaque(shop):
    shop.write(
        "k.hip",
        """
        struct Bits { int low : 4, high : 4; };
        struct Base { int a; };
        struct Derived : Base { int b; };
        template <class T> __global__ void k(T value, int* y) {}
        """,
    )
    built = shop.batch("k<Bits>", "k<Derived>", "k<Base>", "k<dim3>")
    assert built["k<Bits>"].parameters[0].type == CStruct(None, 4)
    assert built["k<Derived>"].parameters[0].type == CStruct(None, 8)
    assert built["k<Base>"].parameters[0].type == CStruct(((0, CScalar("int32", 4)),), 4)
    assert len(built["k<dim3>"].parameters[0].type.members) == 3


def test_flags_are_sorted_out():
    given = ["-Iinc", "-D", "A=1", "-mllvm", "-x", "-ffast-math", "-O2", "-Xptxas", "-O1"]
    assert flags.sort(given) == flags.Flags(
        ("-std=c++17", "--use_fast_math", "-Xptxas", "-O1"), (("-I", "inc"), ("-D", "A=1"))
    )


@pytest.mark.parametrize(("path", "said"), [("absent", "CUDA toolkit"), ("true", "does not work")])
def test_no_compiler(shop, path, said):
    shop.write("k.hip", FILL)
    with pytest.raises(SetupError, match=said):
        Builder(shop.builddir, Nvcc(path)).get(shop.request("fill<int, 1>"))


def test_a_build_is_reused_until_the_commands_or_their_files_change(shop, monkeypatch):
    def built():
        builder = shop.builder()
        size = builder.get(shop.request("k", flags=["-isystem", "link"])).resources.lds_bytes
        return size, bool(builder.statistics.built)

    shop.write(
        "k.hip",
        """
        #include <size.h>
        __global__ void k(char* y) { __shared__ volatile char lds[SIZE]; *y = lds[threadIdx.x]; }
        """,
    )
    link = shop.folder / "link"
    for size in 16, 32:
        shop.write(f"{size}/size.h", f"#ifndef SIZE\n#define SIZE {size}\n#endif")
        link.unlink(missing_ok=True)
        link.symlink_to(str(size))
        assert [built(), built()] == [(size, True), (size, False)]
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-DSIZE=48")
    assert built() == (48, True)
