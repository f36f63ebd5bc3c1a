// `built` holds this file's instances in format 1. Neither may change.
__constant__ int step;

template <int Start> __global__ void fill(int* y) { y[threadIdx.x] = Start + step * threadIdx.x; }
