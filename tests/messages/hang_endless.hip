#include <hip/hip_runtime.h>

__global__ void copy(const int* x, int* y) {
  y[threadIdx.x] = 0;
  for (int i = threadIdx.x; i < 128; i += blockDim.y - 1) atomicAdd(y + i, x[i]);
}
