// The intrinsics are declared by name, as Composable Kernel declares them.
#include <hip/hip_runtime.h>

template <class T, int N> using vec = T __attribute__((ext_vector_type(N)));
using int4v = vec<int, 4>;
using half2v = vec<_Float16, 2>;
using lds_pointer = __attribute__((address_space(3))) int*;

#define RAW(name) __asm("llvm.amdgcn.raw.buffer." name)
#define STRUCT(name) __asm("llvm.amdgcn.struct.buffer." name)
__device__ char load1(int4v, int, int, int) RAW("load.i8");
__device__ short load2(int4v, int, int, int) RAW("load.i16");
__device__ int load4(int4v, int, int, int) RAW("load.i32");
__device__ int4v load16(int4v, int, int, int) RAW("load.v4i32");
__device__ void store2(short, int4v, int, int, int) RAW("store.i16");
__device__ void store4(int, int4v, int, int, int) RAW("store.i32");
__device__ void store16(int4v, int4v, int, int, int) RAW("store.v4i32");
__device__ void load_lds(int4v, lds_pointer, int, int, int, int, int) RAW("load.lds");
__device__ int swap_if(int, int, int4v, int, int, int) RAW("atomic.cmpswap.i32");
__device__ int load_record(int4v, int, int, int, int) STRUCT("load.i32");
__device__ int add_to_record(int, int4v, int, int, int, int) STRUCT("atomic.add.i32");

// What the test chooses of a descriptor and of the scalar offset.
struct Range {
  int records, stride, flags, skip;
};

__device__ int4v describe(const void* base, Range range) {
  const auto address = reinterpret_cast<unsigned long long>(base);
  return {int(address), int(address >> 32) | range.stride << 16, range.records, range.flags};
}

__global__ void loads(int size, const void* x, Range range, const int* at, int4v* y) {
  const int4v from = describe(x, range);
  const int t = threadIdx.x;
  y[t] = 0;
  if (size == 1) y[t].x = (unsigned char)load1(from, at[t], range.skip, 0);
  if (size == 2) y[t].x = (unsigned short)load2(from, at[t], range.skip, 0);
  if (size == 4) y[t].x = load4(from, at[t], range.skip, 0);
  if (size == 16) y[t] = load16(from, at[t], range.skip, 0);  // at:load
}

__global__ void stores(int size, void* x, Range range, const int* at, const int4v* y) {
  const int4v to = describe(x, range);
  const int t = threadIdx.x;
  if (size == 2) store2(y[t].x, to, at[t], range.skip, 0);
  if (size == 4) store4(y[t].x, to, at[t], range.skip, 0);
  if (size == 16) store16(y[t], to, at[t], range.skip, 0);  // at:store
}

__global__ void records(int* x, Range range, int offset, int* y) {
  const int t = threadIdx.x;
  y[t] = load_record(describe(x, range), t, offset, range.skip, 0);
  add_to_record(1000, describe(x, range), t, offset, range.skip, 0);
}

#define ATOMIC(name) \
  __device__ int atomic_##name(int, int4v, int, int, int) RAW("atomic." #name ".i32");
#define EACH_ATOMIC(f) f(swap) f(add) f(sub) f(smin) f(smax) f(umin) f(umax) f(inc) f(dec)
EACH_ATOMIC(ATOMIC)

__global__ void atomics(int which, int* x, Range range, const int* operand, int* old) {
  const int4v to = describe(x, range);
  const int t = threadIdx.x;
  int n = 0;
#define APPLY(name) \
  if (which == n++) old[t] = atomic_##name(operand[t], to, 4 * t, 0, 0);
  EACH_ATOMIC(APPLY)
  if (which == n) old[t] = swap_if(operand[t], 1, to, 4 * t, 0, 0);
}

// Each wave reads what the other one wrote.
__global__ void exchange(int* x, Range range, bool waits, int* y) {
  const int t = threadIdx.x;
  store4(t, describe(x, range), 4 * t, 0, 0);  // at:exchange
  if (waits) __syncthreads();
  y[t] = load4(describe(x, range), 4 * (t ^ 64), 0, 0);  // at:exchange
}

#ifdef __GFX9__
__device__ float add_float(float, int4v, int, int, int) RAW("atomic.fadd.f32");
__device__ half2v add_halves(half2v, int4v, int, int, int) RAW("atomic.fadd.v2f16");
#endif

__global__ void float_sums(float* x, void* halves, Range range) {
#ifdef __GFX9__
  add_float(0.5f, describe(x, range), threadIdx.x % 4 * 4, 0, 0);
  add_halves(half2v{1, -2}, describe(halves, range), threadIdx.x % 4 * 4, 0, 0);
#endif
}

// The immediate offset of 8 bytes moves the source and the destination.
__global__ void through_lds(const int* x, Range range, bool waits, int* y) {
  __shared__ int tile[130];
#ifdef __GFX9__
  const int t = threadIdx.x;
  const auto first = (lds_pointer)&tile[t / warpSize * warpSize];
  load_lds(describe(x, range), first, 4, 4 * t, range.skip, 8, 0);  // at:lds
  if (waits) __syncthreads();
  y[t] = tile[2 + (t ^ 64)];  // at:lds
#endif
}

__global__ void opaque(int* x, Range range, int4v* y) {
#if __clang_major__ >= 20
  const auto buffer = __builtin_amdgcn_make_buffer_rsrc(x, 0, range.records, range.flags);
  const int t = threadIdx.x;
  y[t] = (int4v)__builtin_amdgcn_raw_buffer_load_b128(buffer, 16 * t, 0, 0);
  __builtin_amdgcn_raw_buffer_store_b32(-1, buffer, 16 * t, 0, 0);
#endif
}

__global__ void global_to_lds(int4v* x, int4v* y) {
#ifdef __gfx950__
  __shared__ int4v tile[64];
  __builtin_amdgcn_global_load_lds(x + 63 - threadIdx.x, (lds_pointer)tile, 16, 0, 0);
  y[threadIdx.x] = tile[threadIdx.x];
#endif
}

// As Composable Kernel writes them: lanes whose `keeps` is 0 sit out.
__global__ void masked_copy(const int* x, Range range, const int* keeps, int* y) {
#ifdef __GFX9__
  const int t = threadIdx.x;
  int value = -1;
  asm volatile(
      "s_nop 4\n v_cmpx_le_u32 exec, 1, %4\n buffer_load_dword %0, %1, %2, 0 offen offset:%3\n"
      "s_mov_b64 exec %5"
      : "+v"(value)
      : "v"(4 * t), "s"(describe(x, range)), "n"(8), "v"(keeps[t]),
        "s"(__builtin_amdgcn_read_exec())
      : "memory");
  asm volatile("s_waitcnt vmcnt(0)\n buffer_store_dword %0, %1, %2, 0 offen" ::"v"(value),
               "v"(4 * t), "s"(describe(y, range))
               : "memory");
#endif
}

// M0 holds a plain offset from the start of LDS.
__global__ void assembly_through_lds(const int* x, Range range, bool waits, int* y) {
#ifdef __GFX9__
  __shared__ int tile[128];
  const int t = threadIdx.x, wave = __builtin_amdgcn_readfirstlane(t / 64);
  int value;
  asm volatile("s_mov_b32 m0, %0" ::"s"(0) : "memory");
  if (wave) asm volatile("s_add_u32 m0, %0, m0" ::"n"(256) : "memory");
  asm volatile("buffer_load_dword %0, %1, 0 offen lds" ::"v"(4 * t), "s"(describe(x, range))
               : "memory");
  if (waits) asm volatile("s_waitcnt vmcnt(0)\n s_barrier" ::: "memory");
  asm volatile("ds_read_b32 %0, %1 offset:4\n s_waitcnt lgkmcnt(0)"
               : "=v"(value)
               : "v"(int(size_t(&tile[t ^ 64])) - 4)
               : "memory");
  y[t] = value;
#endif
}

__global__ void assembly_copy(const int4v* x, int4v* y) {
  __shared__ int4v tile[64];
  const int t = threadIdx.x;
  int4v value;
  asm volatile("global_load_dwordx4 %0, %1, off offset:-16" : "=v"(value) : "v"(x + t + 1));
  asm volatile("s_waitcnt vmcnt(0)" : "+v"(value));
  asm volatile("ds_write_b128 %0, %1" ::"v"(int(size_t(tile + t))), "v"(value) : "memory");
  asm volatile("flat_load_dwordx4 %0, %1" : "=v"(value) : "v"(tile + warpSize - 1 - t) : "memory");
  asm volatile("s_waitcnt vmcnt(0) lgkmcnt(0)" : "+v"(value));
  asm volatile("global_store_dwordx4 %0, %1, %2" ::"v"(16 * t), "v"(value), "s"(y) : "memory");
}

__global__ void two_arrays(int* y) {
  __shared__ volatile int first[64], second[64];
  first[threadIdx.x] = second[threadIdx.x] = 1;
  asm volatile("ds_read_b32 %0, %1\n s_waitcnt lgkmcnt(0)"
               : "=v"(y[threadIdx.x])
               : "v"(4 * threadIdx.x));
}
