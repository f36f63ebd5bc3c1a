// Kernels that take every size, stride and batch, and confuse two of them or overflow an index.
// A `wrong_large_…` kernel is wrong only at the extended tier's large offsets or large batch.
#include "common.h"

enum class Offset { wide, int32, uint32, bytes32 };

template <Offset O> __device__ int64_t offset(int64_t row, int64_t stride) {
  int64_t exact = row * stride;
  if (O == Offset::bytes32) return uint32_t(exact * sizeof(float)) / sizeof(float);
  return O == Offset::int32 ? int32_t(exact) : O == Offset::uint32 ? uint32_t(exact) : exact;
}

constexpr Offset narrow_if(bool is_narrow, Offset narrow) {
  return is_narrow ? narrow : Offset::wide;
}

// One thread to an element of c, in tiles of 8x8.
namespace strided_gemm {
enum Variant {
  right_wide_offsets,
  wrong_a_stride_of_smaller,  // min(m, k) for k
  wrong_b_stride_of_smaller,  // min(n, k) for n
  wrong_b_stride_of_rows,     // min(n, m) for n
  wrong_depth_of_columns,     // a loop that ends at n if that is less
  wrong_smaller_of_two_strides,
  wrong_batch_bounded_by_m,
  wrong_large_signed_a,
  wrong_large_unsigned_b,
  wrong_large_bytes_of_c,
  wrong_large_tile_start,    // only the first row of a tile has a 32-bit offset
  wrong_large_within_tile,   // and here only the others
  wrong_large_matrix_start,  // of a batch's matrix
  wrong_large_16_bit_batch,
};

template <class T, Variant V>
__global__ void kernel(const T* a, const T* b, T* c, int m, int n, int k, int lda, int ldb, int ldc,
                       int batch) {
  int top = blockIdx.z * 8, row = top + threadIdx.y, col = blockIdx.y * 8 + threadIdx.x;
  if (row >= m || col >= n) return;
  if (V == wrong_a_stride_of_smaller && lda == k) lda = min(m, k);
  if (V == wrong_b_stride_of_smaller && ldb == n) ldb = min(n, k);
  if (V == wrong_b_stride_of_rows && ldb == n) ldb = min(n, m);
  if (V == wrong_smaller_of_two_strides && lda > k && ldb > n) lda = min(lda, ldb);
  int64_t index = V == wrong_large_16_bit_batch ? uint16_t(blockIdx.x) : int(blockIdx.x);
  if (V == wrong_batch_bounded_by_m && m > 2) index %= m;
  a += offset<narrow_if(V == wrong_large_matrix_start, Offset::uint32)>(index * m, lda);
  if (V == wrong_large_signed_a) {
    a += offset<Offset::int32>(row, lda);
  } else {
    a += offset<narrow_if(V == wrong_large_tile_start, Offset::uint32)>(top, lda);
    a += offset<narrow_if(V == wrong_large_within_tile, Offset::int32)>(row - top, lda);
  }
  b += index * k * ldb + col;
  float sum = 0;
  for (int i = 0; i < (V == wrong_depth_of_columns ? min(n, k) : k); ++i) {
    sum += a[i] * b[offset<narrow_if(V == wrong_large_unsigned_b, Offset::uint32)>(i, ldb)];
  }
  constexpr Offset kOfC = narrow_if(V == wrong_large_bytes_of_c, Offset::bytes32);
  c[offset<kOfC>(int64_t(blockIdx.x) * m + row, ldc) + col] = sum;
}
}  // namespace strided_gemm

namespace strided_transpose {
enum Variant {
  right_wide_offsets,
  wrong_x_stride_of_smaller,
  wrong_y_stride_of_smaller,
  wrong_smaller_stride_for_x,
  wrong_smaller_stride_for_y,
  wrong_batch_bounded_by_rows,
  wrong_large_signed_x,
  wrong_large_unsigned_y,
  wrong_large_16_bit_batch,
};

template <class T, Variant V>
__global__ void kernel(const T* x, T* y, int rows, int cols, int ldx, int ldy, int batch) {
  int i = blockIdx.y * blockDim.x + threadIdx.x, row = i / cols, col = i % cols;
  if (row >= rows) return;
  bool is_padded = ldx > cols && ldy > rows;
  if (V == wrong_x_stride_of_smaller && ldx == cols) ldx = min(rows, cols);
  if (V == wrong_y_stride_of_smaller && ldy == rows) ldy = min(rows, cols);
  if (V == wrong_smaller_stride_for_x && is_padded) ldx = min(ldx, ldy);
  if (V == wrong_smaller_stride_for_y && is_padded) ldy = min(ldx, ldy);
  int64_t index = V == wrong_large_16_bit_batch ? uint16_t(blockIdx.x) : int(blockIdx.x);
  if (V == wrong_batch_bounded_by_rows) index %= rows;
  x += offset<narrow_if(V == wrong_large_signed_x, Offset::int32)>(index * rows + row, ldx);
  constexpr Offset kOfY = narrow_if(V == wrong_large_unsigned_y, Offset::uint32);
  y[offset<kOfY>(int64_t(blockIdx.x) * cols + col, ldy) + row] = x[col];
}
}  // namespace strided_transpose

// One block to a row. All the row suites share these kernels.
namespace strided_rows {
enum Variant {
  right_wide_offsets,
  wrong_stride_of_smaller,
  wrong_row_bounded_by_cols,
  wrong_smaller_stride_for_x,
  wrong_large_signed_x,
  wrong_large_unsigned_x,
  wrong_large_unsigned_y,
};

enum Suite { reduce, softmax, layernorm, rmsnorm };

template <Suite S, Variant V>
__global__ void kernel(const float* x, float* y, int rows, int cols, int ldx, int ldy) {
  if (V == wrong_stride_of_smaller && ldx == cols) ldx = min(rows, cols);
  if (V == wrong_smaller_stride_for_x) ldx = min(ldx, ldy);
  constexpr Offset kOfX = V == wrong_large_signed_x
                              ? Offset::int32
                              : narrow_if(V == wrong_large_unsigned_x, Offset::uint32);
  x += offset<kOfX>(V == wrong_row_bounded_by_cols ? blockIdx.x % cols : blockIdx.x, ldx);
  float shift = block_sum(cols, [&](int i) { return x[i]; });
  if (S == reduce) {
    if (threadIdx.x == 0) y[blockIdx.x] = shift;
    return;
  }
  shift = S == layernorm ? shift / cols : 0;
  if (S == softmax) {
    shift = -kInf;
    for (int i = threadIdx.x; i < cols; i += kBlock) shift = Max()(shift, x[i]);
    shift = block_reduce(shift, Max());
  }
  auto term = [&](int i) { return S == softmax ? expf(x[i] - shift) : x[i] - shift; };
  float sum = block_sum(cols, [&](int i) { return S == softmax ? term(i) : term(i) * term(i); });
  float divisor = S == softmax ? sum : sqrtf(sum / cols + 1e-5f);
  y += offset<narrow_if(V == wrong_large_unsigned_y, Offset::uint32)>(blockIdx.x, ldy);
  for (int i = threadIdx.x; i < cols; i += kBlock) y[i] = term(i) / divisor;
}
}  // namespace strided_rows

// One block to a query, and one thread to a dimension of its output.
namespace strided_attention {
enum Variant {
  right_wide_offsets,
  wrong_keys_stride_of_queries,  // min(seq_q, seq_k) for seq_k
  wrong_keys_stride_of_head_dim,
  wrong_queries_stride_of_head_dim,
  wrong_batch_bounded_by_head_dim,
  wrong_head_bounded_by_head_dim,
  wrong_smaller_stride_for_k,
  wrong_large_signed_q,
  wrong_large_unsigned_k,
  wrong_large_head_start_of_v,
  wrong_large_bytes_of_o,
  wrong_large_16_bit_batch,
};

constexpr int kDim = 16;

template <class T, Variant V>
__global__ void kernel(const T* q, const T* k, const T* v, T* o, int heads, int seq_q, int seq_k,
                       int ldq, int ldk, int ldv, int ldo) {
  int index = V == wrong_large_16_bit_batch ? uint16_t(blockIdx.x) : int(blockIdx.x);
  if (V == wrong_batch_bounded_by_head_dim) index %= kDim;
  int64_t head =
      int64_t(index) * heads + blockIdx.y % (V == wrong_head_bounded_by_head_dim ? kDim : heads);
  int queries = V == wrong_queries_stride_of_head_dim ? min(seq_q, kDim) : seq_q;
  int keys = V == wrong_keys_stride_of_queries    ? min(seq_q, seq_k)
             : V == wrong_keys_stride_of_head_dim ? min(seq_k, kDim)
                                                  : seq_k;
  if (V == wrong_smaller_stride_for_k) ldk = min(ldk, ldv);
  q +=
      offset<narrow_if(V == wrong_large_signed_q, Offset::int32)>(head * queries + blockIdx.z, ldq);
  v += offset<narrow_if(V == wrong_large_head_start_of_v, Offset::uint32)>(head * seq_k, ldv);
  float top = -kInf, total = 0, sum = 0;
  for (int key = 0; key < seq_k; ++key) {
    constexpr Offset kOfK = narrow_if(V == wrong_large_unsigned_k, Offset::uint32);
    float score = q[threadIdx.x] * k[offset<kOfK>(head * keys + key, ldk) + threadIdx.x];
    for (int mask = kDim / 2; mask > 0; mask /= 2) score += __shfl_xor(score, mask);
    score *= rsqrtf(kDim);
    float next = Max()(top, score), rescale = expf(top - next), weight = expf(score - next);
    total = total * rescale + weight;
    sum = sum * rescale + weight * v[int64_t(key) * ldv + threadIdx.x];
    top = next;
  }
  int64_t row = (int64_t(blockIdx.x) * heads + blockIdx.y) * seq_q + blockIdx.z;
  o[offset<narrow_if(V == wrong_large_bytes_of_o, Offset::bytes32)>(row, ldo) + threadIdx.x] =
      sum / total;
}
}  // namespace strided_attention
