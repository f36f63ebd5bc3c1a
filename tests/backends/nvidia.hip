#include <hip/hip_cooperative_groups.h>
#include <hip/hip_runtime.h>

template <class T> __global__ void fill(T* y, int first, int last) {
  for (int i = first + int(threadIdx.x); i < last; i += blockDim.x) y[i] = T(float(i % 100));
}

__global__ void __launch_bounds__(64) bounded(int* y) { y[0] = 1; }

__global__ void store(char* base, long long offset) { *(volatile int*)(base + offset) = 1; }

__global__ void insist(int value) { assert(value == 42); }

__global__ void greet(int value) { printf("hello %d\n", value); }

__global__ void is_specific(int* y) {
#ifdef __CUDA_ARCH_SPECIFIC__
  y[0] = 1;
#else
  y[0] = 0;
#endif
}

__global__ void reverse(int* y, int n) {
  HIP_DYNAMIC_SHARED(int, tile)
  for (int i = threadIdx.x; i < n; i += blockDim.x) tile[i] = i;
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = tile[n - 1 - i];
}

__global__ void rotate(int* scratch, int* y) {
  scratch[blockIdx.x] = blockIdx.x;
  cooperative_groups::this_grid().sync();
  y[blockIdx.x] = scratch[(blockIdx.x + 1) % gridDim.x];
}

static __constant__ int mask[2] = {1, 2};
namespace {
__device__ int calls;
}
__global__ void count(int* y) { y[0] = mask[0] + mask[1] + 100 * ++calls; }

struct View {
  const float* data;
  short at;
  double scale;
};
__global__ void pick(char c, View view, float4 v, double* y) {
  y[0] = c + view.data[view.at] * view.scale + v.w;
}
