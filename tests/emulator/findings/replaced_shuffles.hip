// Clang 23 replaces a shuffle's ds_bpermute with a cheaper move. These stand in for its output.
#include <hip/hip_runtime.h>

template <int kMove> __device__ int __shfl_from_lane_1(int value);

// Only lane 0 uses its result, so any lane but 1 may leave early.
template <int kMove> __global__ void reads_lane_1(const int* x, int* y, int leaves) {
  if (threadIdx.x == leaves) return;
  int best = x[threadIdx.x];
  const int other = __shfl_from_lane_1<kMove>(best);
  if (other > best) best = other / x[63];
  if (threadIdx.x == 0) y[0] = best;
}

#line 1 "/opt/include/hip/amd_detail/stand_in.h"
template <int kMove> __device__ int __shfl_from_lane_1(int value) {
  if (kMove == 0) return __builtin_amdgcn_readlane(value, 1);
  if (kMove == 1) return __builtin_amdgcn_update_dpp(0, value, 0xB1, 15, 15, true);
  if (kMove == 2) return __builtin_amdgcn_ds_swizzle(value, 0x41F);
  if (kMove == 3) return __builtin_amdgcn_mov_dpp8(value, 067452301);
  return __builtin_amdgcn_permlane16(0, value, 0x67452301, 0xEFCDAB89, false, false);
}
