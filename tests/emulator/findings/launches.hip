#include <hip/hip_runtime.h>

__global__ void last_block(unsigned* y) {
  if (blockIdx.y + 1 == gridDim.y && blockIdx.z + 1 == gridDim.z) *y = blockIdx.y + blockIdx.z;
}

__global__ void poke(char* y, long long at) { y[at] = 1; }

__global__ void keep(char** table, char* y) {
  if (y) *table = y;
  if (!y) **table = 1;
}
