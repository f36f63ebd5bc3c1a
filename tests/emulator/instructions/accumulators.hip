// Accumulators that may not share a register with their products. Each product adds 4 * step.
#include <hip/hip_runtime.h>

using Sums = float __attribute__((ext_vector_type(4)));

__device__ Sums add(Sums sums, float step) {
  return __builtin_amdgcn_mfma_f32_16x16x4f32(step, 1.f, sums, 0, 0, 0);
}

#define LOOP(i) _Pragma("nounroll") for (int i = 0; i < n; ++i)

__global__ void keeps_the_last(float* y, int n) {
  Sums sums = {}, last = {};
  LOOP(i) last = sums, sums = add(sums, 1);
  y[threadIdx.x] = 1000 * sums[1] + last[1];
}

__global__ void swaps(float* y, int n) {
  Sums a = {}, b = {};
  LOOP(i) {
    const Sums next = add(a, i + 1);
    a = b, b = next;
  }
  y[threadIdx.x] = 1000 * a[2] + b[2];
}

__global__ void forks(float* y, int n) {
  Sums a = {}, b = {};
  LOOP(i) b = add(a, 10), a = add(a, 1);
  y[threadIdx.x] = 1000 * a[0] + b[0];
}

__global__ void restarts(float* y, int n) {
  Sums outer = {};
  LOOP(i) {
    Sums inner = outer;
    LOOP(j) inner = add(inner, 1);
    outer = add(outer, inner[3]);
  }
  y[threadIdx.x] = outer[3];
}

__global__ void starts_unset(float* y, int n) {
  __shared__ Sums unset[64];
  if (n < 0) unset[threadIdx.x] = 0;
  __syncthreads();
  Sums sums = unset[threadIdx.x];
  LOOP(i) sums = add(sums, 1);
  y[threadIdx.x] = sums[0];
}
