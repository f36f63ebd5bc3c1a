#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

using i64 = long long;

__device__ i64 after_divergence(int x) {
  int steps = 0;
  for (int n = x % 50 + 1; n != 1; ++steps) n = n & 1 ? 3 * n + 1 : n / 2;
  return __shfl_xor(steps, 1);
}

// Each pass serves the lanes that agree with the first one left.
__device__ i64 peers(int key) {
  i64 mask = 0;
  for (bool done = false; !done;) {
    const bool same = __builtin_amdgcn_readfirstlane(key) == key;
    mask = __ballot(same);
    done = same;
  }
  return mask;
}

__device__ i64 across(int which, int x, int by, int width) {
  switch (which) {
    case 0: return __shfl(x, by, width);
    case 1: return __shfl_up(x, by, width);
    case 2: return __shfl_down(x, by, width);
    case 3: return __shfl_xor(x, by, width);
    case 4: return __shfl_xor(i64(x) << 30, by, width) >> 30;
    case 5: return __shfl_xor(x + 0.5, by, width);
    case 6: return __shfl_xor(float(x), by, width);
    case 7: return __ballot(x & 1);
    case 8: return x & 2 ? __ballot(x & 1) : -1;
    case 9: return __any(x % 40 == 0) + 2 * __all(x % 40 != 1);
    case 10: return __lane_id() + 100 * warpSize;
    case 11: return __syncthreads_count(x & 1);
    case 12: return !!__syncthreads_and(x >= 0) + 2 * !!__syncthreads_and(threadIdx.x != 70);
    case 13: return !!__syncthreads_or(x < 0) + 2 * !!__syncthreads_or(threadIdx.x == 70);
    case 14: return after_divergence(x);
    case 15: return __builtin_amdgcn_readlane(x, 3);
    case 16: return __popcll(__ballot(1) & __lanemask_lt());
    case 17: return peers(x % 5);
#if HIP_VERSION_MAJOR >= 6
    case 18: return __match_any(x % 5);
    case 19: return __shfl_xor_sync(__activemask(), x, 1);
#endif
  }
  __builtin_trap();
}

__global__ void lanes(int which, const int* x, i64* y, int by, int width) {
  y[threadIdx.x] = across(which, x[threadIdx.x], by, width);
}
