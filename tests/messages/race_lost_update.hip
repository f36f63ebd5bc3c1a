#include <hip/hip_runtime.h>

__global__ void copy(const int* x, int* y) {
  __shared__ int copied;
  if (threadIdx.x == 0) copied = 0;
  __syncthreads();
  y[threadIdx.x] = x[threadIdx.x];
  if (threadIdx.x < 2) copied += 1;
  __syncthreads();
  if (!copied) y[threadIdx.x] = 0;
}
