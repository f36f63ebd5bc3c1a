#include <hip/hip_runtime.h>

__device__ int launches;

// DPP needs two wait states after its register is written. IR cannot count them between two
// statements of assembly, since the compiler may put anything there.
__global__ void own_waits(int is_wrong, const int* x, int* y) {
  int value, t = threadIdx.x;
  asm volatile("global_load_dword %0, %1, off\n s_waitcnt vmcnt(0)" : "=&v"(value) : "v"(x + t));
  if (is_wrong) {
    asm volatile("v_mov_b32 %0, %0" : "+v"(value));
    asm volatile("v_mov_b32_dpp %0, %0 quad_perm:[0,1,2,3] row_mask:0xf bank_mask:0xf"
                 : "+v"(value));
  }

  y[t] += value;
  if (t == 0) ++launches;
}

// `s_icache_inv` is modelled only in machine code, and `s_sendmsghalt` at neither level.
__global__ void only_machine_code(int is_wrong, const int* x, int* y) {
  int t = threadIdx.x;
  y[t] += x[t];
  if (t == 0) ++launches;
  asm volatile("s_icache_inv" ::: "memory");
  if (is_wrong == 1) y[t + 1] = 0;
  if (is_wrong == 2) asm volatile("s_sendmsghalt 1");
}

__global__ void count(int, const int*, int* y) { y[0] = launches; }

__global__ void prints(int, const int*, int*) {
  if (threadIdx.x == 0) printf("once\n");
  asm volatile("s_waitcnt vmcnt(0)");
}

#line 1 "/opt/rocm/include/library.h"
__device__ __attribute__((noinline)) void store(int* to) { *to = 1; }
__device__ __attribute__((noinline)) void clear(int* to) { *to = 0; }
#line 41 "levels.hip"

__global__ void calls_once(int, const int*, int* y) { store(y + 64); }
__global__ void calls_twice(int, const int*, int* y) {
  clear(y + 64);
  clear(y);
}

__global__ void bare_barrier(int is_wrong, const int* x, int* y) {
  __shared__ int tile[128];
  int t = threadIdx.x;
  tile[t] = x[t % 64];
  if (!is_wrong) __syncthreads();
  __builtin_amdgcn_s_barrier();
  if (t < 64) y[t] += tile[t + 64];
}
