// Functions that HIP has on the device, and CUDA only on the host or not at all.
#pragma once

#include <cuda_runtime.h>
#include <stdlib.h>

#include <cstdlib>

// nvcc cannot overload a host function for the device, so macros redirect the calls to new names.
[[noreturn]] __host__ __device__ inline void pytest_kernels_abort() {
#ifdef __CUDA_ARCH__
  __trap();
  __builtin_unreachable();
#else
  abort();
#endif
}
namespace std {
using ::pytest_kernels_abort;
}
#define abort pytest_kernels_abort
#define __builtin_trap pytest_kernels_abort

__host__ __device__ constexpr int pytest_kernels_ctz(unsigned long long bits) {
  return __builtin_popcountll(~bits & (bits - 1));
}
#define __builtin_ctz pytest_kernels_ctz
#define __builtin_ctzl pytest_kernels_ctz
#define __builtin_ctzll pytest_kernels_ctz
