// For sources that run both on the emulator and, as its judge, on the host. Each defines `program`.
#pragma once

#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

#define CALLED __device__ __attribute__((noinline))

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

__device__ u32 program(int which, u32 x);

#ifdef __HIP__
__global__ void run(int which, const u32* x, u32* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = program(which, x[i]);
}
#else
extern "C" u32 on_host(int which, u32 x) { return program(which, x); }
#endif
