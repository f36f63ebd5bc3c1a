// One block to a query, and then one thread to a dimension of its output.
#include "common.h"

namespace attention {
enum Variant {
  right_online,
  right_two_passes,     // [fp32]
  right_reversed_exp2,  // [fp32]
  wrong_no_max,
  wrong_max_starts_at_zero,
  wrong_max_starts_at_minus_1e4,
  wrong_output_not_rescaled,
  wrong_total_not_rescaled,
  wrong_nan_if_tile_masked,  // -Inf - -Inf
  wrong_nan_if_row_masked,
  wrong_padding_scores_zero,
  wrong_lost_key_tail,
  wrong_fixed_scale,
  wrong_scales_mask,
  wrong_mask_as_flag,
  wrong_mask_lost_if_causal,
  wrong_mask_stride_of_queries,
  wrong_hidden_is_minus_1e4,
  wrong_causal_hides_diagonal,
  wrong_causal_sees_one_more,
  wrong_causal_by_whole_tiles,
  wrong_causal_bottom_right,
  wrong_kv_heads_interleaved,
  wrong_one_kv_for_all_batches,
  wrong_eps_in_total,       // [fp32]
  wrong_tf32_inputs,        // [fp32]
  wrong_narrow_scores,      // [fp16 bf16]
  wrong_narrow_output_sum,  // [fp16 bf16]
  wrong_narrow_total,       // [fp16 bf16]
  wrong_truncates,          // [fp16 bf16]
};

constexpr int kDim = 32, kKeys = 16, kMostKeys = 2048;

template <Variant V> __device__ int last_seen(int query, int seq_q, int seq_k) {
  if (V == wrong_causal_hides_diagonal) return max(query - 1, 0);
  if (V == wrong_causal_sees_one_more) return query + 1;
  if (V == wrong_causal_by_whole_tiles) return query | (kKeys - 1);
  return V == wrong_causal_bottom_right ? query + seq_k - seq_q : query;
}

template <class T, Variant V>
__device__ float weighted(const float* scores, const T* v, int seq_k) {
  auto power = [](float x) { return V == right_reversed_exp2 ? exp2f(kLog2e * x) : expf(x); };
  int step = V == right_two_passes ? seq_k : kKeys, padded = round_up(seq_k, step);
  int keys = V == wrong_padding_scores_zero ? padded
             : V == wrong_lost_key_tail     ? without_tail(seq_k)
                                            : seq_k;
  float top = V == wrong_no_max || V == wrong_max_starts_at_zero ? 0 : -kInf, total = 0, sum = 0;
  if (V == wrong_max_starts_at_minus_1e4) top = -1e4f;
  for (int done = 0; done < padded; done += step) {
    int first = V == right_reversed_exp2 ? padded - step - done : done,
        end = min(first + step, keys);
    float old_top = top;
    for (int key = first; V != wrong_no_max && key < end; ++key) top = Max()(top, scores[key]);
    if (top == -kInf && V != wrong_nan_if_tile_masked) continue;
    if (V != wrong_output_not_rescaled) sum *= power(old_top - top);
    if (V != wrong_total_not_rescaled) total *= power(old_top - top);
    for (int key = first; key < end; ++key) {
      float weight = power(scores[key] - top);
      total += weight;
      if (key < seq_k) sum += weight * float(v[key * kDim]);
    }
    if (V == wrong_narrow_output_sum) sum = rounded<T>(sum);
    if (V == wrong_narrow_total) total = rounded<T>(total);
  }
  if (V == wrong_eps_in_total) total += 1e-4f;
  return top == -kInf && V != wrong_nan_if_row_masked ? 0 : sum / total;
}

template <class T, Variant V>
__global__ void kernel(const T* q, const T* k, const T* v, const T* mask, T* o, int heads,
                       int kv_heads, int seq_q, int seq_k, float scale, bool causal) {
  __shared__ float scores[kMostKeys];
  int query = blockIdx.x, mine = ((blockIdx.z * heads + blockIdx.y) * seq_q + query) * kDim;
  int kv_head =
      V == wrong_kv_heads_interleaved ? blockIdx.y % kv_heads : blockIdx.y / (heads / kv_heads);
  if (V != wrong_one_kv_for_all_batches) kv_head += blockIdx.z * kv_heads;
  k += kv_head * seq_k * kDim, v += kv_head * seq_k * kDim;
  mask += query * (V == wrong_mask_stride_of_queries ? min(seq_q, seq_k) : seq_k);
  if (V == wrong_fixed_scale) scale = rsqrtf(kDim);
  auto operand = [](T x) { return V == wrong_tf32_inputs ? tf32(float(x)) : float(x); };
  for (int key = threadIdx.x; key < round_up(seq_k, kKeys); key += kDim) scores[key] = 0;
  for (int key = threadIdx.x; key < seq_k; key += kDim) {
    float score = 0, bias = float(mask[key]);
#pragma unroll 1
    for (int d = 0; d < kDim; ++d) score += operand(q[mine + d]) * operand(k[key * kDim + d]);
    if (V == wrong_scales_mask) bias *= scale;
    if (V == wrong_mask_as_flag && bias != -kInf) bias = 0;
    if (V == wrong_mask_lost_if_causal && causal) bias = 0;
    score = V == wrong_narrow_scores ? rounded<T>(score * scale) : score * scale;
    bool hidden = causal && key > last_seen<V>(query, seq_q, seq_k);
    scores[key] = !hidden ? score + bias : V == wrong_hidden_is_minus_1e4 ? -1e4f : -kInf;
  }
  __syncthreads();
  o[mine + threadIdx.x] =
      narrowed<T, V == wrong_truncates>(weighted<T, V>(scores, v + threadIdx.x, seq_k));
}
}  // namespace attention
