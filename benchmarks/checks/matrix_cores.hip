// One wave to a tile of 16x16x16: MFMA on AMD, and tensor cores on NVIDIA.
#include "common.h"

#ifdef __HIP_PLATFORM_NVIDIA__
#include <mma.h>

// sums += a @ b
template <class T> __device__ void multiply(const T* a, const T* b, float* sums) {
  using namespace nvcuda::wmma;
  using Element = std::conditional_t<std::is_same_v<T, __half>, __half, __nv_bfloat16>;
  fragment<matrix_a, 16, 16, 16, Element, row_major> left;
  fragment<matrix_b, 16, 16, 16, Element, row_major> right;
  fragment<accumulator, 16, 16, 16, float> acc;
  load_matrix_sync(left, reinterpret_cast<const Element*>(a), 16);
  load_matrix_sync(right, reinterpret_cast<const Element*>(b), 16);
  load_matrix_sync(acc, sums, 16, mem_row_major);
  mma_sync(acc, left, right, acc);
  store_matrix_sync(sums, acc, 16, mem_row_major);
}
#else
template <class E> using Four = E __attribute__((ext_vector_type(4)));

template <class T> __device__ void multiply(const T* a, const T* b, float* sums) {
  using Element = std::conditional_t<std::is_same_v<T, __half>, _Float16, short>;
  int across = threadIdx.x % 16, first = threadIdx.x / 16 * 4;
  Four<Element> left, right;
  Four<float> acc;
  for (int i = 0; i < 4; ++i) {
    left[i] = reinterpret_cast<const Element*>(a)[across * 16 + first + i];
    right[i] = reinterpret_cast<const Element*>(b)[(first + i) * 16 + across];
    acc[i] = sums[(first + i) * 16 + across];
  }
  if constexpr (std::is_same_v<T, __half>) {
    acc = __builtin_amdgcn_mfma_f32_16x16x16f16(left, right, acc, 0, 0, 0);
  } else {
    acc = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(left, right, acc, 0, 0, 0);
  }
  for (int i = 0; i < 4; ++i) sums[(first + i) * 16 + across] = acc[i];
}
#endif

namespace matrix_cores {
enum Variant {
  right_forward,
  right_reversed,
};

template <class T, class C, Variant V>
__global__ void kernel(const T* a, const T* b, C* c, int m, int n, int k) {
  __shared__ __attribute__((aligned(32))) T a_tile[256], b_tile[256];
  __shared__ __attribute__((aligned(32))) float sums[256];
  int row = blockIdx.y * 16, col = blockIdx.x * 16, padded = round_up(k, 16);
  for (int i = threadIdx.x; i < 256; i += blockDim.x) sums[i] = 0;
  for (int step = 0; step < padded; step += 16) {
    int at = V == right_reversed ? padded - 16 - step : step;
    for (int i = threadIdx.x; i < 256; i += blockDim.x) {
      int y = i / 16, x = i % 16;
      a_tile[i] = row + y < m && at + x < k ? a[(row + y) * k + at + x] : T(0.0f);
      b_tile[i] = at + y < k && col + x < n ? b[(at + y) * n + col + x] : T(0.0f);
    }
    __syncthreads();
    multiply(a_tile, b_tile, sums);
    __syncthreads();
  }
  for (int i = threadIdx.x; i < 256; i += blockDim.x) {
    if (row + i / 16 < m && col + i % 16 < n) c[(row + i / 16) * n + col + i % 16] = C(sums[i]);
  }
}
}  // namespace matrix_cores
