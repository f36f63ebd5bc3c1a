#include <hip/hip_runtime.h>

// This is in another translation unit.
__device__ int next();

static __global__ void count(int* y) { *y = next(); }

extern "C" void from_library(int* y) { count<<<1, 1>>>(y); }
