// HIP's cross-lane functions. They take no mask: as in a wave, the active lanes take part.
#pragma once

#include <cuda_runtime.h>

// Makes `warpSize` a constant, as in HIP. The macro expands to a name, not to 32, because
// hipDeviceProp_t has a member called `warpSize`.
constexpr int pytest_kernels_warp_size = 32;
#define warpSize pytest_kernels_warp_size

#define PYTEST_KERNELS_SHUFFLE(name, Lane)                                       \
  template <class T>                                                             \
  __device__ __forceinline__ auto name(T value, Lane lane, int width = warpSize) \
      -> decltype(name##_sync(0u, value, lane, width)) {                         \
    return name##_sync(__activemask(), value, lane, width);                      \
  }
PYTEST_KERNELS_SHUFFLE(__shfl, int)
PYTEST_KERNELS_SHUFFLE(__shfl_up, unsigned)
PYTEST_KERNELS_SHUFFLE(__shfl_down, unsigned)
PYTEST_KERNELS_SHUFFLE(__shfl_xor, int)

// CUDA still declares these names for chips that it no longer supports, so macros rename ours.
#define __ballot pytest_kernels_ballot
#define __any pytest_kernels_any
#define __all pytest_kernels_all
__device__ __forceinline__ unsigned long long __ballot(int vote) {
  return __ballot_sync(__activemask(), vote);
}
__device__ __forceinline__ int __any(int vote) { return __any_sync(__activemask(), vote); }
__device__ __forceinline__ int __all(int vote) { return __all_sync(__activemask(), vote); }

template <class T> __device__ __forceinline__ unsigned long long __match_any(T value) {
  return __match_any_sync(__activemask(), value);
}
template <class T> __device__ __forceinline__ unsigned long long __match_all(T value, int* same) {
  return __match_all_sync(__activemask(), value, same);
}

__device__ __forceinline__ unsigned __lane_id() {
  unsigned lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}
__device__ __forceinline__ unsigned long long __lanemask_eq() { return 1ull << __lane_id(); }
__device__ __forceinline__ unsigned long long __lanemask_lt() { return __lanemask_eq() - 1; }
__device__ __forceinline__ unsigned long long __lanemask_gt() { return 0xfffffffeu << __lane_id(); }
