#include <hip/hip_runtime.h>

// Recent compilers inline a source's only `malloc` if its size is a large constant.
__global__ void large(int* y, int index) {
  volatile int* cells = (int*)malloc(5000);
  cells[index] = threadIdx.x;  // at:large
  y[threadIdx.x] = cells[index];
  free((void*)cells);
}
