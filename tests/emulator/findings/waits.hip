// Each kernel copies 128 words, and lacks a wait if `bug` is set.
#include <hip/hip_runtime.h>

using int4v = int __attribute__((ext_vector_type(4)));
using lds_pointer = __attribute__((address_space(3))) int*;
__device__ void load_lds(int4v, lds_pointer, int, int, int, int,
                         int) __asm("llvm.amdgcn.raw.buffer.load.lds");

#ifdef __GFX12__
#define VM(n) "s_wait_loadcnt " n
#define LGKM(n) "s_wait_dscnt " n
#else
#define VM(n) "s_waitcnt vmcnt(" n ")"
#define LGKM(n) "s_waitcnt lgkmcnt(" n ")"
#endif
#define LOAD(to, from) asm volatile("global_load_dword %0, %1, off" : "=v"(to) : "v"(from))
#define WAIT(text, value) asm volatile(text : "+v"(value)::"memory")
#define T int(threadIdx.x)

__global__ void no_wait(int bug, const int* x, int* y) {
  int value;
  LOAD(value, x + T);  // at:no_wait
  if (!bug) WAIT(VM("0"), value);
  y[T] = value;  // at:no_wait
}

__global__ void wrong_counter(int bug, const int* x, int* y) {
  __shared__ int tile[128];
  tile[T] = x[T];
  int value;
  asm volatile("ds_read_b32 %0, %1" : "=v"(value) : "v"(int(size_t(tile + T))) : "memory");
  WAIT(VM("0"), value);
  if (!bug) WAIT(LGKM("0"), value);
  y[T] = value;
}

__global__ void flat_from_lds(int bug, const int* x, int* y) {
  __shared__ int tile[128];
  tile[T] = x[T];
  int value;
  asm volatile("flat_load_dword %0, %1" : "=v"(value) : "v"(tile + T) : "memory");
  WAIT(VM("0"), value);
  if (!bug) WAIT(LGKM("0"), value);
  y[T] = value;
}

__global__ void one_element(int bug, const int* x, int* y) {
  int4v value;
  asm volatile("global_load_dwordx4 %0, %1, off" : "=v"(value) : "v"(x + T / 4 * 4));
  if (!bug) WAIT(VM("0"), value);
  y[T] = value[T % 4];
}

__global__ void moved_in_assembly(int bug, const int* x, int* y) {
  int value, copy;
  LOAD(value, x + T);
  if (!bug) WAIT(VM("0"), value);
  asm volatile("v_mov_b32 %0, %1\n" VM("0") : "=v"(copy) : "v"(value));
  y[T] = copy;
}

__global__ void masked_too_early(int bug, const int* x, int* y) {
  int value;
  LOAD(value, x + T);
  if (!bug) WAIT(VM("0"), value);
  value = T % 127 ? value : T;
  WAIT(VM("0"), value);
  y[T] = value;
}

// Two loads are in flight across the back edge, and each wait covers only the older one.
__global__ void pipelined(int bug, const int* x, int* y) {
  int oldest, middle, newest, sum = 0;
  LOAD(oldest, x + T);
  LOAD(middle, x + T);
#pragma nounroll
  for (int step = 0; step < 100; ++step) {
    LOAD(newest, x + T);
    if (bug && step == 70)
      asm volatile(VM("%1 + 1") : "+v"(oldest) : "n"(2));
    else
      asm volatile(VM("2 * %1") : "+v"(oldest) : "n"(1));
    sum += oldest;
    oldest = middle, middle = newest;
  }
  asm volatile(VM("0"));
  y[T] = sum / 100;
}

// vmcnt counts stores only on gfx9.
__global__ void store_counts(int bug, const int* x, int* y) {
  int value;
  LOAD(value, x + T);
  asm volatile("global_store_dword %0, %1, off" ::"v"(y + T), "v"(0) : "memory");
#ifdef __GFX9__
  WAIT(VM("2"), value);
  if (!bug) WAIT(VM("1"), value);
#else
  WAIT(VM("1"), value);
  if (!bug) WAIT(VM("0"), value);
#endif
  y[T] = value;
}

__device__ __noinline__ void wait_for_all() { asm volatile(VM("0")::: "memory"); }

__global__ void encoded(int bug, const int* x, int* y) {
  int first, second;
  LOAD(first, x + T);
  LOAD(second, x + T);
#if defined(__GFX12__)
  asm volatile("s_wait_loadcnt_dscnt 0x100");
#elif defined(__GFX11__)
  __builtin_amdgcn_s_waitcnt(1 << 10);
#else
  __builtin_amdgcn_s_waitcnt(1);
#endif
  asm volatile("" : "+v"(first));
  y[T] = first;
  if (bug) y[T] = 3 * second;  // the optimiser multiplies whatever `bug` is
  wait_for_all();
  asm volatile("" : "+v"(second));
  y[T] = second;
}

__global__ void counts_the_compilers_load(const int* x, int* y) {
  int value;
  LOAD(value, x + T);
  const int other = *(volatile const int*)&x[T ^ 1];
  WAIT(VM("1"), value);
  y[T] = value + other;
}

#ifdef __GFX9__
__device__ int4v describe(const void* base) {
  return {int(size_t(base)), int(size_t(base) >> 32), 512, 0x20000};
}
#define FETCH(tile) load_lds(describe(x), (lds_pointer) & tile[T / 64 * 64], 4, 4 * T, 0, 0, 0)

__global__ void bare_barrier(int bug, const int* x, int* y) {
  __shared__ int tile[128];
  FETCH(tile);  // at:bare_barrier
  if (bug) __builtin_amdgcn_s_barrier();
  if (!bug) __syncthreads();
  y[T ^ 64] = tile[T ^ 64];  // at:bare_barrier
}

// The first wave has waited by the time that the emulator runs the second, but nothing orders them.
__global__ void wait_after_barrier(int bug, const int* x, int* y) {
  __shared__ int tile[128];
  if (T < 64) FETCH(tile);
  if (!bug) asm volatile(VM("0")::: "memory");
  asm volatile("s_barrier\n" VM("0")::: "memory");
  y[T] = T < 64 ? x[T] : tile[T - 64] + 64;
}

__global__ void double_buffered(int bug, const int* x, int* y) {
  __shared__ int tiles[2][128];
  int sum = 0;
  FETCH(tiles[0]);
#pragma nounroll
  for (int step = 0; step < 10; ++step) {
    FETCH(tiles[~step & 1]);
    if (!bug || step != 7) asm volatile(VM("1")::: "memory");
    asm volatile("s_barrier" ::: "memory");
    sum += tiles[step & 1][T ^ 64];
    asm volatile(LGKM("0") "\n s_barrier" ::: "memory");
  }
  y[T ^ 64] = sum / 10;
}

// The compiler waits before its own read of a builtin's data, but not before one in assembly.
__global__ void own_wave(int bug, const int* x, int* y) {
  __shared__ int tile[128];
  FETCH(tile);
  int value;
  if (bug)
    asm volatile("ds_read_b32 %0, %1\n" LGKM("0") : "=v"(value) : "v"(int(size_t(tile + T))));
  else
    value = tile[T];
  y[T] = value;
}

// `__syncthreads` does not wait for a load in assembly.
__global__ void assembly_to_lds(int bug, const int* x, int* y) {
  __shared__ int tile[128];
  const int first = __builtin_amdgcn_readfirstlane(int(size_t(tile + T)));
  asm volatile("s_mov_b32 m0, %0\n s_nop 0\n buffer_load_dword %1, %2, 0 offen lds" ::"s"(first),
               "v"(4 * T), "s"(describe(x))
               : "memory");
  if (!bug) asm volatile(VM("0")::: "memory");
  __syncthreads();
  y[T ^ 64] = tile[T ^ 64];
}

__global__ void handed_over(int bug, const int* x, int* y) {
  __shared__ int tile[128], is_ready;
  if (T == 0) is_ready = 0;
  __syncthreads();
  if (T < 64) {
    if (bug) __threadfence_block();
    FETCH(tile);
    if (!bug) __threadfence_block();
    if (T == 0) atomicExch(&is_ready, 1);
    y[T] = x[T];
  } else {
    while (!atomicAdd(&is_ready, 0)) continue;
    __threadfence_block();
    y[T] = tile[T - 64] + 64;
  }
}

__global__ void dpp_hazard(int bug, const int* x, int* y) {
  int value = x[T];
  if (bug)
    asm volatile("v_or_b32 %0, 0, %0\n s_nop 0\n v_mov_b32_dpp %0, %0 quad_perm:[0,1,2,3]"
                 : "+v"(value));
  else
    asm volatile("v_or_b32 %0, 0, %0\n s_nop 1\n v_mov_b32_dpp %0, %0 quad_perm:[0,1,2,3]"
                 : "+v"(value));
  y[T] = value;
}
#endif
