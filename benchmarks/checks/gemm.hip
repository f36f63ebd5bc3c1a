// One thread to an element of c, in tiles of 16x16x16.
#include "common.h"

constexpr int kTile = 16;

namespace gemm {
enum Variant {
  right_forward,      // [fp32 fp16 bf16 fp8]
  right_reversed,     // [fp32]
  right_pairwise,     // [fp32]
  right_split,        // [fp32 bf16]
  right_kahan,        // [fp32]
  right_alpha_first,  // [fp32 fp16]
  wrong_lost_k_tail,  // [fp32 fp16 bf16 fp8]
  wrong_k_tail_clamped,
  wrong_k_tail_times_zero,  // only b is zeroed past the end, and Inf · 0 is NaN
  wrong_first_1024_only,
  wrong_odd_tile_lost,    // a loop unrolled by two
  wrong_stale_last_tile,  // b's buffers are not swapped before the last of three or more tiles
  wrong_split_loses_remainder,
  wrong_narrow_accumulator,    // [fp16 bf16]
  wrong_narrow_between_tiles,  // [fp16 bf16]
  wrong_narrow_products,       // [fp16 bf16]
  wrong_fp16_accumulator,      // [fp32 bf16 fp8]
  wrong_truncates,             // [fp16 bf16]
  wrong_saturates,             // [fp16]
  wrong_tf32_inputs,           // [fp32]
  wrong_bf16_inputs,           // [fp32 fp16]
  wrong_fp16_inputs,           // [fp32 bf16]
  wrong_fp8_flavour,           // [fp8 bf8]
  wrong_fp8_subnormals_lost,   // [fp8]
  wrong_b_transposed,
  wrong_lda_ignored,
  wrong_ldb_ignored,
  wrong_skips_zeros,  // 0 · NaN gives 0
  wrong_alpha_ignored,
  wrong_alpha_scales_c,
  wrong_narrow_alpha,  // [fp16 bf16]
  wrong_beta_as_flag,
  wrong_reads_c_at_beta_0,
  wrong_beta_for_each_tile,
  wrong_beta_lost_at_alpha_1,  // a fast path
  wrong_alpha_lost_at_beta_1,  // likewise
  wrong_rounds_before_beta,    // [fp16 bf16]
};

template <class T, Variant V> __device__ float operand(T stored) {
  float x = float(stored);
  if (V == wrong_tf32_inputs) x = tf32(x);
  if (V == wrong_bf16_inputs) x = rounded<pk::bf16>(x);
  if (V == wrong_fp16_inputs) x = rounded<__half>(x);
  if (V == wrong_fp8_flavour) x *= PK_FP8_FNUZ ? 2 : 0.5f;
  if (V == wrong_fp8_subnormals_lost && fabsf(x) < (PK_FP8_FNUZ ? 0x1p-7f : 0x1p-6f)) x = 0;
  return x;
}

template <class T, Variant V, class Term> __device__ float dot(int k, Term term) {
  float sum = 0;
  if constexpr (V == right_kahan) {
    Kahan kahan;
    for (int i = 0; i < k; ++i) kahan.add(term(i));
    return kahan.sum;
  } else if constexpr (V == right_pairwise) {
    auto pair = [&](int i) { return (i < k ? term(i) : 0) + (i + 1 < k ? term(i + 1) : 0); };
    for (int i = 0; i < k; i += 8) sum += (pair(i) + pair(i + 2)) + (pair(i + 4) + pair(i + 6));
  } else if constexpr (V == right_split || V == wrong_split_loses_remainder) {
    int each = V == right_split || k < 4 * kTile ? (k + 3) / 4 : k / 4;
    for (int part = 0; part < 4; ++part) {
      float partial = 0;
      for (int i = part * each; i < min(k, (part + 1) * each); ++i) partial += term(i);
      sum += partial;
    }
  } else {
    int n = k, tiles = (k + kTile - 1) / kTile;
    if (V == wrong_lost_k_tail && k > kTile) n = k / kTile * kTile;
    if (V == wrong_k_tail_clamped) n = round_up(k, 2);
    if (V == wrong_first_1024_only) n = min(k, 1024);
    if (V == wrong_odd_tile_lost && tiles > 1 && tiles % 2) n = (tiles - 1) * kTile;
    for (int i = 0; i < n; ++i) {
      sum += term(V == right_reversed ? k - 1 - i : min(i, k - 1));
      if (V == wrong_narrow_accumulator) sum = rounded<T>(sum);
      if (V == wrong_narrow_between_tiles && i % kTile == kTile - 1) sum = rounded<T>(sum);
      if (V == wrong_fp16_accumulator) sum = rounded<__half>(sum);
    }
  }
  return sum;
}

template <class T, Variant V>
__global__ void kernel(const T* a, const T* b, T* c, int m, int n, int k, int lda, int ldb, int ldc,
                       float alpha, float beta) {
  int row = blockIdx.y * kTile + threadIdx.y, col = blockIdx.x * kTile + threadIdx.x;
  if (row >= m || col >= n) return;
  if (V == wrong_lda_ignored) lda = k;
  if (V == wrong_ldb_ignored) ldb = n;
  if (V == wrong_narrow_alpha) alpha = rounded<T>(alpha);
  if (V == wrong_beta_as_flag) beta = beta != 0;
  if (V == wrong_alpha_scales_c) beta *= alpha;
  if (V == wrong_beta_for_each_tile) beta *= round_up(k, kTile) / kTile;
  if (V == wrong_beta_lost_at_alpha_1 && alpha == 1) beta = 0;
  if (V == wrong_alpha_lost_at_beta_1 && beta == 1) alpha = 1;
  float sum = dot<T, V>(k, [&](int i) {
    bool stale = V == wrong_stale_last_tile && k > 2 * kTile && i / kTile == (k - 1) / kTile;
    int at = V == wrong_b_transposed && ldb == n ? col * k + i : (i - stale * kTile) * ldb + col;
    float left = operand<T, V>(a[row * lda + i]), right = operand<T, V>(b[at]);
    if (V == right_alpha_first) left *= alpha;
    if (V == wrong_skips_zeros && left == 0) return 0.0f;
    return V == wrong_narrow_products ? rounded<T>(left * right) : left * right;
  });
  if (V == wrong_k_tail_times_zero && k % kTile) sum += float(a[row * lda + k - 1]) * 0;
  if (V != right_alpha_first && V != wrong_alpha_ignored) sum *= alpha;
  if (V == wrong_rounds_before_beta) sum = rounded<T>(sum);
  if (beta != 0 || V == wrong_reads_c_at_beta_0) sum += beta * float(c[row * ldc + col]);
  if (V == wrong_saturates && isfinite(sum)) sum = fminf(fmaxf(sum, -65504), 65504);
  c[row * ldc + col] = narrowed<T, V == wrong_truncates>(sum);
}
}  // namespace gemm

// c = relu(a @ b + bias), in batches.
namespace fused {
enum Variant {
  right_bias_first,  // [fp16]
  wrong_bias_by_row,
  wrong_bias_within_tile,
  wrong_relu_before_bias,
  wrong_relu_drops_nan,
  wrong_one_b_for_all,
  wrong_batch_stride_of_a,
};

template <class T, Variant V>
__global__ void kernel(const T* a, const T* b, const T* bias, T* c, int m, int n, int k,
                       int batch) {
  int row = blockIdx.y * kTile + threadIdx.y, col = blockIdx.x * kTile + threadIdx.x;
  if (row >= m || col >= n) return;
  a += blockIdx.z * m * (V == wrong_batch_stride_of_a ? min(n, k) : k);
  if (V != wrong_one_b_for_all) b += blockIdx.z * k * n;
  float shift = float(bias[V == wrong_bias_by_row        ? row % n
                           : V == wrong_bias_within_tile ? threadIdx.x
                                                         : col]);
  float sum = V == wrong_relu_before_bias ? 0 : shift;
  for (int i = 0; i < k; ++i) sum += float(a[row * k + i]) * float(b[i * n + col]);
  if (V == wrong_relu_drops_nan) sum = fmaxf(sum, 0);
  c[(blockIdx.z * m + row) * n + col] =
      T(Max()(sum, 0) + (V == wrong_relu_before_bias ? shift : 0));
}
}  // namespace fused
