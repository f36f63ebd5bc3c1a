// The kernels over one long array that the emulator's speed is stated for. Blocks have 256 threads.
#include <hip/hip_runtime.h>

__global__ void saxpy(const float* x, float* y, int n) {
  int i = blockIdx.x * 256 + threadIdx.x;
  if (i < n) y[i] = 2 * x[i] + y[i];
}

__global__ void block_sums(const float* x, float* sums, int n) {
  __shared__ float partial[256];
  int t = threadIdx.x, i = blockIdx.x * 256 + t;
  partial[t] = i < n ? x[i] : 0;
  for (int half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (t < half) partial[t] += partial[t + half];
  }
  if (t == 0) sums[blockIdx.x] = partial[0];
}

// Each block counts 4,096 elements in LDS, and then adds its counts to the 256 bins.
__global__ void histogram(const unsigned* x, unsigned* bins, int n) {
  __shared__ unsigned counts[256];
  int t = threadIdx.x;
  counts[t] = 0;
  __syncthreads();
  for (int i = blockIdx.x * 4096 + t; i < min(n, int(blockIdx.x + 1) * 4096); i += 256)
    atomicAdd(&counts[x[i] % 256], 1);
  __syncthreads();
  atomicAdd(&bins[t], counts[t]);
}

__global__ void global_histogram(const unsigned* x, unsigned* bins, int n) {
  int i = blockIdx.x * 256 + threadIdx.x;
  if (i < n) atomicAdd(&bins[x[i] % 256], 1);
}
