#include <hip/hip_runtime.h>

// A block is a square of kSide x kSide threads.
constexpr int kSide = 16;
constexpr int kThreads = kSide * kSide;

// Copies the tile of `matrix` at (row0, col0) to LDS, with zeros for what lies outside the matrix.
template <class T, int Rows, int Cols>
__device__ void load_tile(T (&tile)[Rows][Cols], const T* matrix, int stride, int row0, int col0,
                          int rows, int cols) {
  for (int i = threadIdx.y * kSide + threadIdx.x; i < Rows * Cols; i += kThreads) {
    int row = row0 + i / Cols, col = col0 + i % Cols;
    tile[i / Cols][i % Cols] =
        row < rows && col < cols ? matrix[size_t(row) * stride + col] : T(0.f);
  }
}

// c = alpha * a @ b + beta * c, all row-major, with fp32 accumulation. Each thread holds every
// kSide-th row and column of its block's tile in registers.
template <class T, int TileM, int TileN, int TileK>
__global__ void __launch_bounds__(kThreads)
    gemm(const T* a, const T* b, T* c, int m, int n, int k, int lda, int ldb, int ldc, float alpha,
         float beta) {
  static_assert(TileM % kSide == 0 && TileN % kSide == 0, "the threads must divide the tile");
  constexpr int kRows = TileM / kSide, kCols = TileN / kSide;
  __shared__ T a_tile[TileM][TileK];
  __shared__ T b_tile[TileK][TileN];
  int m0 = blockIdx.y * TileM, n0 = blockIdx.x * TileN;
  int ty = threadIdx.y, tx = threadIdx.x;

  float acc[kRows][kCols] = {};
  // mutate: equivalent `<= k`, `< lda`: further tiles hold only zeros
  for (int k0 = 0; k0 < k; k0 += TileK) {
    load_tile(a_tile, a, lda, m0, k0, m, k);
    // mutate: equivalent `k, ldb)`: the padding would reach only columns that are not stored
    load_tile(b_tile, b, ldb, k0, n0, k, n);
    __syncthreads();  // The tiles are complete.
    for (int d = 0; d < TileK; ++d) {
      for (int i = 0; i < kRows; ++i) {
        for (int j = 0; j < kCols; ++j) {
          acc[i][j] += float(a_tile[i * kSide + ty][d]) * float(b_tile[d][j * kSide + tx]);
        }
      }
    }
    __syncthreads();  // No wave still reads the tiles.
  }

  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < kCols; ++j) {
      int row = m0 + i * kSide + ty, col = n0 + j * kSide + tx;
      if (row >= m || col >= n) continue;
      T& out = c[size_t(row) * ldc + col];
      float result = alpha * acc[i][j];
      // With beta = 0, c may hold anything, NaN included.
      if (beta != 0) result += beta * float(out);
      out = T(result);
    }
  }
}
