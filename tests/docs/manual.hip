// The kernels that the manual's examples name.
#include <hip/hip_runtime.h>

template <class T, int Block> __global__ void scan(const T* x, T* y, int n) {
  T sum = 0;
  for (int i = 0; i <= threadIdx.x && threadIdx.x < n; ++i) sum += x[i];
  if (threadIdx.x < n) y[threadIdx.x] = sum;
}

__global__ void row_sum(const float* x, float* y, int cols) {
  float sum = 0;
  for (int i = 0; i < cols; ++i) sum += x[blockIdx.x * cols + i];
  y[blockIdx.x] = sum;
}

__global__ void partial_sums(const float* x, float* y, int n) {
  float sum = 0;
  for (int i = blockIdx.x; i < n; i += gridDim.x) sum += x[i];
  if (threadIdx.x == 0) y[blockIdx.x] = sum;
}

__global__ void sparse_gemm(const float* values, const uint8_t* indices, const float* b, float* c,
                            int m, int n, int k) {
  int row = blockIdx.y, col = blockIdx.x, kept = (k + 3) / 4 * 2;
  float sum = 0;
  for (int i = 0; i < kept; ++i) {
    int at = i / 2 * 4 + (indices[row * ((k + 7) / 8) + i / 4] >> i % 4 * 2 & 3);
    if (at < k) sum += values[row * kept + i] * b[at * n + col];
  }
  c[row * n + col] = sum;
}

struct Span {
  const float* data;
  int size;
};

struct Job {
  Span from;
  float* to;
};

__constant__ float d_mask[4];

__global__ void strided(float* q, const float* optional, int size) { q[size - 1] = !optional; }
__global__ void last(Job job) { *job.to = job.from.data[job.from.size - 1]; }
__global__ void masked(float* y) { y[threadIdx.x] = d_mask[threadIdx.x % 4]; }
