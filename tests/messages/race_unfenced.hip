#include <hip/hip_runtime.h>

__global__ void copy(const int* x, int* y) {
  __shared__ volatile int first, ready;
  if (threadIdx.x == 0) ready = 0;
  __syncthreads();
  if (threadIdx.x == 0) {
    first = x[0];
    ready = 1;
  } else {
    y[threadIdx.x] = x[threadIdx.x];
  }
  if (threadIdx.x != 64) return;
  while (!ready) {
  }
  y[0] = first;
}
