// The two GEMMs that the emulator's speed is stated for. Row-major, C = A B.
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

template <class T, int TileM, int TileN, int TileK>
__global__ void gemm(const T* a, const T* b, T* c, int m, int n, int k) {
  __shared__ T a_tile[TileM][TileK];
  __shared__ T b_tile[TileK][TileN];
  int m0 = blockIdx.y * TileM, n0 = blockIdx.x * TileN;
  int row = threadIdx.y, col = threadIdx.x, t = row * TileN + col;
  float acc = 0;
  for (int k0 = 0; k0 < k; k0 += TileK) {
    for (int i = t; i < TileM * TileK; i += TileM * TileN) {
      int r = m0 + i / TileK, d = k0 + i % TileK;
      a_tile[i / TileK][i % TileK] = r < m && d < k ? a[r * k + d] : T(0.f);
    }
    for (int i = t; i < TileK * TileN; i += TileM * TileN) {
      int d = k0 + i / TileN, s = n0 + i % TileN;
      b_tile[i / TileN][i % TileN] = d < k && s < n ? b[d * n + s] : T(0.f);
    }
    __syncthreads();
    for (int d = 0; d < TileK; ++d) acc += float(a_tile[row][d]) * float(b_tile[d][col]);
    __syncthreads();
  }
  if (m0 + row < m && n0 + col < n) c[(m0 + row) * n + n0 + col] = T(acc);
}

#ifdef __HIP_PLATFORM_AMD__
using Half4 = _Float16 __attribute__((ext_vector_type(4)));
using Half8 = _Float16 __attribute__((ext_vector_type(8)));
using Float16 = float __attribute__((ext_vector_type(16)));

// 128x128x32 tiles, and four waves of 2x2 MFMAs each. Sizes are multiples of the tile.
__global__ __launch_bounds__(256) void mfma_gemm(const _Float16* a, const _Float16* b, _Float16* c,
                                                 int n, int k) {
  constexpr int kTile = 128, kDepth = 32, kPitch = kDepth + 8;
  __shared__ __align__(16) _Float16 a_tile[kTile][kPitch], b_tile[kTile][kPitch];
  int t = threadIdx.x, lane = t % 64, m0 = blockIdx.y * kTile, n0 = blockIdx.x * kTile;
  int wave_m = t / 128 * 64, wave_n = t / 64 % 2 * 64;
  Float16 sums[2][2] = {};
  for (int k0 = 0; k0 < k; k0 += kDepth) {
    for (int i = t; i < kTile * kDepth / 8; i += 256) {
      *(Half8*)&a_tile[i / 4][i % 4 * 8] = *(const Half8*)&a[(m0 + i / 4) * k + k0 + i % 4 * 8];
      Half8 row = *(const Half8*)&b[(k0 + i / 16) * n + n0 + i % 16 * 8];
      for (int j = 0; j < 8; ++j) b_tile[i % 16 * 8 + j][i / 16] = row[j];
    }
    __syncthreads();
    for (int d = lane / 32 * 4; d < kDepth; d += 8)
      for (int i = 0; i < 2; ++i)
        for (int j = 0; j < 2; ++j)
          sums[i][j] = __builtin_amdgcn_mfma_f32_32x32x8f16(
              *(Half4*)&a_tile[wave_m + 32 * i + lane % 32][d],
              *(Half4*)&b_tile[wave_n + 32 * j + lane % 32][d], sums[i][j], 0, 0, 0);
    __syncthreads();
  }
  for (int i = 0; i < 2; ++i)
    for (int j = 0; j < 2; ++j)
      for (int r = 0; r < 16; ++r) {
        int row = m0 + wave_m + 32 * i + r / 4 * 8 + lane / 32 * 4 + r % 4;
        c[row * n + n0 + wave_n + 32 * j + lane % 32] = sums[i][j][r];
      }
}
#endif
