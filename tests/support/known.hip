// Kernels whose counts can be worked out on paper.
#include <hip/hip_runtime.h>

template <int Pad> __global__ void transpose(const float* x, float* y) {
  __shared__ float tile[32][32 + Pad];
  tile[threadIdx.y][threadIdx.x] = x[threadIdx.y * 32 + threadIdx.x];
  __syncthreads();
  y[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

__global__ void gather(const float* x, float* y, int stride, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i * stride];
}

template <int Words> using Vector = int __attribute__((ext_vector_type(Words)));

// Each lane reads the element of LDS that it is told to. Filling LDS has no conflict.
template <int Words> __global__ void pick(const int* index, int* y) {
  __shared__ Vector<Words> lds[256];
  for (int i = threadIdx.x; i < 256; i += 64) lds[i] = i;
  __syncthreads();
  reinterpret_cast<Vector<Words>*>(y)[threadIdx.x] = lds[index[threadIdx.x]];
}

// Only the first `lanes` lanes loop.
__global__ void chain(float* y, int steps, int lanes) {
  float value = threadIdx.x;
  if (threadIdx.x < lanes) {
#pragma nounroll
    for (int i = 0; i < steps; ++i) value = value * 0.5f + 1;
  }
  y[threadIdx.x] = value;
}

__global__ void multiply(float* y, int steps) {
  using Floats = float __attribute__((ext_vector_type(4)));
  Floats sum = 0;
#ifdef __gfx90a__
  for (int i = 0; i < steps; ++i) sum = __builtin_amdgcn_mfma_f32_16x16x4f32(1, 1, sum, 0, 0, 0);
#endif
  y[threadIdx.x] = sum[0];
}

// Blocks that take tickets make the emulator run the launch more than once.
__global__ void ticket(int* counter, int* y) {
  y[blockIdx.x] = 1;
  __threadfence();
  if (atomicAdd(counter, 1) == gridDim.x - 1) {
    __threadfence();
    y[0] = y[1] + 1;
  }
}
