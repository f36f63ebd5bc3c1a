// One block to a row, or to the whole of a scan.
#include "common.h"

namespace sum {
enum Variant {
  right_tree,
  right_serial,
  right_reversed,  // [fp32]
  right_chunks,    // [fp32]
  right_kahan,     // [fp32]
  right_atomics,   // [fp32 fp16]
  wrong_lost_tail,
  wrong_tail_clamped,  // lanes past the end add the last element again
  wrong_first_wave_only,
  wrong_first_4096_only,
  wrong_narrow_accumulator,  // [fp16 bf16]
  wrong_narrow_partials,     // [fp16 bf16]
  wrong_truncates,           // [fp16 bf16]
  wrong_tf32_inputs,         // [fp32]
  wrong_skips_nan,
  wrong_kahan_spoils_inf,
  wrong_fp16_partials,  // [fp32 bf16]
  wrong_saturates,      // [fp16]
};

template <class T, Variant V> __global__ void kernel(const T* in, T* out, int cols) {
  auto x = [&](int i) { return float(in[blockIdx.x * cols + i]); };
  float total = 0;
  if constexpr (V == right_serial) {
    total = serial_sum(cols, x);
  } else if constexpr (V == right_chunks) {
    int each = (cols + kBlock - 1) / kBlock, first = threadIdx.x * each;
    for (int i = first; i < min(first + each, cols); ++i) total += x(i);
    total = block_reduce(total, Add());
  } else if constexpr (V == right_kahan) {
    Kahan kahan;
    for (int i = threadIdx.x; i < cols; i += kBlock) kahan.add(x(i));
    total = block_reduce(kahan.sum, Add());
  } else if constexpr (V == wrong_kahan_spoils_inf) {
    float lost = 0;
    for (int i = threadIdx.x; i < cols; i += kBlock) {
      float term = x(i) - lost, next = total + term;
      lost = (next - total) - term, total = next;
    }
    total = block_reduce(total, Add());
  } else if constexpr (V == right_atomics) {
    __shared__ float shared;
    if (threadIdx.x == 0) shared = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < cols; i += kBlock) atomicAdd(&shared, x(i));
    __syncthreads();
    total = shared;
  } else if constexpr (V == wrong_first_wave_only || V == wrong_narrow_partials ||
                       V == wrong_fp16_partials) {
    for (int i = threadIdx.x; i < cols; i += kBlock) total += x(i);
    if (V == wrong_narrow_partials) total = rounded<T>(total);
    if (V == wrong_fp16_partials) total = rounded<__half>(total);
    total = block_reduce(total, Add(), V == wrong_first_wave_only ? 64 : kBlock);
  } else {
    int n = V == wrong_lost_tail         ? without_tail(cols)
            : V == wrong_tail_clamped    ? round_up(cols, 4)
            : V == wrong_first_4096_only ? min(cols, 4096)
                                         : cols;
    total = block_sum<std::conditional_t<V == wrong_narrow_accumulator, T, float>>(n, [&](int i) {
      float term = x(V == right_reversed ? cols - 1 - i : min(i, cols - 1));
      if (V == wrong_skips_nan && term != term) term = 0;
      return V == wrong_tf32_inputs ? tf32(term) : term;
    });
  }
  if (V == wrong_saturates && isfinite(total)) total = fminf(fmaxf(total, -65504), 65504);
  if (threadIdx.x == 0) out[blockIdx.x] = narrowed<T, V == wrong_truncates>(total);
}
}  // namespace sum

namespace maximum {
enum Variant {
  right_tree,
  wrong_starts_at_zero,
  wrong_starts_at_flt_min,
  wrong_starts_at_lowest,  // a row of -Inf
  wrong_starts_at_minus_1e4,
  wrong_fmax_drops_nan,
  wrong_compares_bits,  // as an integer atomicMax does: negative numbers sort backwards
  wrong_lost_tail,
  wrong_skips_first,
  wrong_padding_is_zero,
  wrong_nan_forgotten,  // `!(x <= best)` takes a NaN, and then whatever follows it
  wrong_through_fp16,   // [fp32 bf16]
  wrong_first_wave_only,
};

template <class T, Variant V> __global__ void kernel(const T* in, T* out, int cols) {
  auto larger = [](float a, float b) {
    if (V == wrong_nan_forgotten) return !(b <= a) ? b : a;
    if (V == wrong_fmax_drops_nan) return fmaxf(a, b);
    if (V != wrong_compares_bits || a != a || b != b || a == -kInf || b == -kInf)
      return Max()(a, b);
    return __float_as_int(a) > __float_as_int(b) ? a : b;
  };
  float best = -kInf;
  if (V == wrong_starts_at_zero) best = 0;
  if (V == wrong_starts_at_flt_min) best = FLT_MIN;
  if (V == wrong_starts_at_lowest) best = std::is_same_v<T, __half> ? -65504 : -3.38e38f;
  if (V == wrong_starts_at_minus_1e4) best = -1e4f;
  int n = V == wrong_lost_tail ? without_tail(cols) : cols;
  for (int i = threadIdx.x + (V == wrong_skips_first && cols > 1); i < n; i += kBlock) {
    best = larger(best, float(in[blockIdx.x * cols + i]));
  }
  if (V == wrong_padding_is_zero && cols % 4) best = larger(best, 0);
  if (V == wrong_through_fp16) best = rounded<__half>(best);
  best = block_reduce(best, larger, V == wrong_first_wave_only ? 64 : kBlock);
  if (threadIdx.x == 0) out[blockIdx.x] = T(best);
}
}  // namespace maximum

namespace argmax {
enum Variant {
  right_tree,
  wrong_last_of_ties,
  wrong_ties_by_lane,  // the tree keeps its left side, whatever the indices
  wrong_ties_within_lane,
  wrong_starts_at_zero,
  wrong_ignores_nan,
  wrong_last_nan,
  wrong_minus_1_if_masked,  // nothing beats the -Inf that it starts from
  wrong_16_bit_index,
  wrong_lane_for_index,
  wrong_index_in_fp16,
  wrong_compares_in_fp16,  // [fp32]
  wrong_lost_tail,
};

struct Best {
  float value;
  int index;
};

template <class T, class Index, Variant V>
__global__ void kernel(const T* in, Index* out, int cols) {
  auto better = [](Best a, Best b, bool in_tree) {
    if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
    bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
    if (a_is_nan != b_is_nan) return a_is_nan != (V == wrong_ignores_nan) ? a : b;
    if (!a_is_nan && a.value != b.value) return a.value > b.value ? a : b;
    if (V == wrong_ties_by_lane) return a;
    bool last = V == wrong_last_of_ties || (V == wrong_ties_within_lane && !in_tree) ||
                (V == wrong_last_nan && a_is_nan);
    return (a.index < b.index) != last ? a : b;
  };
  Best best{0, V == wrong_starts_at_zero ? 0 : -1};
  for (int i = threadIdx.x; i < (V == wrong_lost_tail ? without_tail(cols) : cols); i += kBlock) {
    float x = float(in[blockIdx.x * cols + i]);
    if (V == wrong_minus_1_if_masked && x == -kInf) continue;
    best = better(best, {V == wrong_compares_in_fp16 ? rounded<__half>(x) : x, i}, false);
  }
  int index = block_reduce(best, [&](Best a, Best b) { return better(a, b, true); }).index;
  if (V == wrong_lane_for_index) index %= kBlock;
  if (V == wrong_16_bit_index) index = uint16_t(index);
  if (V == wrong_index_in_fp16) index = rounded<__half>(min(index, 65504));
  if (threadIdx.x == 0) out[blockIdx.x] = index;
}
}  // namespace argmax

namespace scan {
enum Variant {
  right_hillis_steele,
  right_serial,  // [fp32]
  wrong_ignores_exclusive,
  wrong_exclusive_by_subtracting,  // Inf - Inf is NaN
  wrong_exclusive_restarts,        // each chunk begins with 0
  wrong_no_carry,
  wrong_carries_one_chunk,
  wrong_carry_lacks_last,
  wrong_within_waves,
  wrong_narrow_carry,          // [fp16 bf16] read back from the output
  wrong_truncates,             // [fp16 bf16]
  wrong_masks_by_multiplying,  // 0 · Inf spoils the elements before it
};

template <class T, Variant V> __global__ void kernel(const T* in, T* out, int n, bool exclusive) {
  int lane = threadIdx.x;
  float carry = 0;
  if (V == right_serial) {
    for (int i = 0; lane == 0 && i < n; carry += float(in[i++])) {
      out[i] = T(exclusive ? carry : carry + float(in[i]));
    }
    return;
  }
  __shared__ float sums[kBlock];
  for (int i = lane; i < round_up(n, kBlock); i += kBlock) {
    float x = sums[lane] = i < n ? float(in[i]) : 0;
    __syncthreads();
    for (int step = 1; step < kBlock; step *= 2) {
      bool takes = (V == wrong_within_waves ? lane % 64 : lane) >= step;
      float before = sums[(lane + kBlock - step) % kBlock];
      __syncthreads();
      sums[lane] += V == wrong_masks_by_multiplying ? before * float(takes) : takes ? before : 0;
      __syncthreads();
    }
    float y = carry + sums[lane];
    if (exclusive && V != wrong_ignores_exclusive) {
      y = V == wrong_exclusive_by_subtracting ? y - x : carry + (lane ? sums[lane - 1] : 0);
      if (V == wrong_exclusive_restarts && lane == 0) y = 0;
    }
    if (i < n) out[i] = narrowed<T, V == wrong_truncates>(y);
    if (V == wrong_carries_one_chunk) carry = 0;
    if (V != wrong_no_carry) carry += sums[kBlock - 1 - (V == wrong_carry_lacks_last)];
    if (V == wrong_narrow_carry) carry = rounded<T>(carry);
    __syncthreads();
  }
}
}  // namespace scan
