// The kernels of build_scale.py.
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

template <int By> __global__ void shift(const float* x, float* y, int n) {
  if (threadIdx.x < n) y[threadIdx.x] = x[threadIdx.x] + By;
}

template <class T, int Rows, int Cols>
__device__ void stage(T (&tile)[Rows][Cols], const T* from, int rows, int cols, int top, int left,
                      int thread, int threads) {
  for (int i = thread; i < Rows * Cols; i += threads) {
    int row = top + i / Cols, col = left + i % Cols;
    tile[i / Cols][i % Cols] = row < rows && col < cols ? from[row * cols + col] : T(0.f);
  }
}

template <class T, int M, int N, int K>
__global__ void gemm(const T* a, const T* b, T* c, int m, int n, int k) {
  __shared__ T a_tile[M][K], b_tile[K][N];
  int top = blockIdx.y * M, left = blockIdx.x * N, thread = threadIdx.y * N + threadIdx.x;
  float sum = 0;
  for (int depth = 0; depth < k; depth += K) {
    stage(a_tile, a, m, k, top, depth, thread, M * N);
    stage(b_tile, b, k, n, depth, left, thread, M * N);
    __syncthreads();
    for (int i = 0; i < K; ++i)
      sum += float(a_tile[threadIdx.y][i]) * float(b_tile[i][threadIdx.x]);
    __syncthreads();
  }
  int row = top + threadIdx.y, col = left + threadIdx.x;
  if (row < m && col < n) c[row * n + col] = T(sum);
}
