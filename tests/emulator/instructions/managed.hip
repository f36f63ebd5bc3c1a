#include <hip/hip_runtime.h>

__managed__ int counter = 5;
__device__ int plain = 1000;
namespace tables {
static __managed__ int squares[4] = {0, 1, 4, 9};
}

__global__ void count(int at, int* y) {
  y[0] = atomicAdd(&counter, 1) + plain;
  y[1] = tables::squares[at]++;
}
