// Each kernel computes with undefined values in some lanes, and stores only lane `kept`'s result.
#include <hip/hip_bfloat16.h>

// Lane 0 has no lane to its left.
__device__ float from_left(float value) {
  return __int_as_float(__builtin_amdgcn_mov_dpp(__float_as_int(value), 0x111, 15, 15, false));
}

__device__ float from_lds(const float* x) {
  __shared__ float staged[64];
  staged[threadIdx.x + 1] = x[threadIdx.x];
  __syncthreads();
  return staged[threadIdx.x];
}

// The shuffle keeps the compiler from moving the computation into the branch.
__device__ void keep(float value, float* y, int kept) {
  value = __shfl(value, kept);
  if (threadIdx.x == 0) y[0] = value;
}

// Rounding to bf16 and `tanhf` both branch on their operand.
__global__ void rounds(const float* x, float* y, int kept) {
  keep(float(hip_bfloat16(from_lds(x))), y, kept);
}

__global__ void calls_math(const float* x, float* y, int kept) {
  keep(tanhf(from_lds(x)), y, kept);
}

__global__ void branches_on_dpp(const float* x, float* y, int kept) {
  float value = from_left(x[threadIdx.x]);
  if (value > 0) value = tanhf(value);
  keep(value, y, kept);
}
