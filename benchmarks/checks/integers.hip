// Kernels whose results are integers, and so must be exact.
#include "common.h"

namespace int_mul {
enum Variant {
  right_wrapping,        // [int8 int32]
  wrong_through_fp32,    // [int32 int64]
  wrong_24_bit_factors,  // [int32]
  wrong_32_bit_product,  // [int64]
  wrong_saturates,       // [int8]
};

template <class T, Variant V> __global__ void kernel(const T* a, const T* b, T* out, int n) {
  EACH(i, n) {
    int64_t left = a[i], right = b[i];
    if (V == wrong_24_bit_factors) left = int(unsigned(left) << 8) >> 8;
    int64_t y = V == wrong_through_fp32 ? int64_t(float(left) * float(right)) : left * right;
    if (V == wrong_32_bit_product) y = int(y);
    if (V == wrong_saturates) y = max(-128, min(int(y), 127));
    out[i] = T(y);
  }
}
}  // namespace int_mul

// From fp32, to nearest and saturating.
namespace quantize {
enum Variant {
  right_rint,
  wrong_truncates,
  wrong_ties_away,
  wrong_adds_a_half,
  wrong_wraps,
  wrong_symmetric_range,
  wrong_nan_is_lowest,
};

template <class T, Variant V> __global__ void kernel(const float* in, T* out, int n) {
  EACH(i, n) {
    float x = in[i], y = rintf(x);
    if (V == wrong_truncates) y = truncf(x);
    if (V == wrong_ties_away) y = roundf(x);
    if (V == wrong_adds_a_half) y = floorf(x + 0.5f);
    if (V != wrong_nan_is_lowest && x != x) y = 0;
    float low = V == wrong_wraps ? -1e9f : V == wrong_symmetric_range ? -127 : -128;
    out[i] = T(int(fminf(fmaxf(y, low), V == wrong_wraps ? 1e9f : 127)));
  }
}
}  // namespace quantize

// Into int64, one block to a row.
namespace int_sum {
enum Variant {
  right_tree,
  wrong_32_bit_accumulator,
  wrong_fp32_accumulator,
  wrong_zero_extends,
};

template <class T, Variant V> __global__ void kernel(const T* in, int64_t* out, int cols) {
  int64_t total = 0;
  for (int i = threadIdx.x; i < cols; i += kBlock) {
    T x = in[blockIdx.x * cols + i];
    total += V == wrong_zero_extends ? int64_t(std::make_unsigned_t<T>(x)) : x;
    if (V == wrong_32_bit_accumulator) total = int(total);
    if (V == wrong_fp32_accumulator) total = int64_t(float(total));
  }
  total = block_reduce(total, Add());
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}
}  // namespace int_sum

// Into int32, one thread to an element.
namespace int_gemm {
enum Variant {
  right_forward,
  wrong_16_bit_accumulator,
  wrong_fp32_accumulator,
  wrong_unsigned_b,
  wrong_lost_k_tail,  // of a dot product of four
};

template <class T, Variant V>
__global__ void kernel(const T* a, const T* b, int* c, int m, int n, int k) {
  EACH(at, m * n) {
    int sum = 0;
    for (int i = 0; i < (V == wrong_lost_k_tail ? without_tail(k) : k); ++i) {
      T right = b[i * n + at % n];
      sum += a[at / n * k + i] * (V == wrong_unsigned_b ? uint8_t(right) : right);
      if (V == wrong_16_bit_accumulator) sum = int16_t(sum);
      if (V == wrong_fp32_accumulator) sum = int(float(sum));
    }
    c[at] = sum;
  }
}
}  // namespace int_gemm

// One block counts everything.
namespace histogram {
enum Variant {
  right_atomics,
  right_scale_first,  // [int32 uint8 fp32 fp16]
  wrong_lost_tail,
  wrong_rounds_to_nearest,
  wrong_truncates_toward_zero,  // just under `lo` counts in the first bin
  wrong_clamps_outliers,
  wrong_counts_upper_edge,
  wrong_lo_ignored,
  wrong_whole_bin_width,   // [int32]
  wrong_nan_in_first_bin,  // [fp32]
  wrong_16_bit_counts,
  wrong_8_bit_index,
  wrong_first_256_bins_only,
  wrong_bin_in_fp16,    // [int32 uint8 fp32 fp16]
  wrong_scale_in_fp16,  // [int32 fp32 fp16]
  wrong_bins_bounded_by_n,
};

constexpr int kMostBins = 2048;

template <class T, Variant V>
__global__ void kernel(const T* in, unsigned* out, int n, int bins, float lo, float hi) {
  __shared__ unsigned counts[kMostBins];
  EACH(bin, bins) counts[bin] = 0;
  __syncthreads();
  EACH(i, (V == wrong_lost_tail ? without_tail(n) : n)) {
    float x = float(in[i]), offset = V == wrong_lo_ignored ? x : x - lo;
    float bin = offset * bins / (hi - lo);
    if (V == wrong_whole_bin_width) bin = offset / floorf((hi - lo) / bins);
    if (V == right_scale_first || V == wrong_bin_in_fp16 || V == wrong_scale_in_fp16) {
      if (!(lo <= x && x < hi)) continue;
      float scale = bins / (hi - lo);
      bin = offset * (V == wrong_scale_in_fp16 ? rounded<__half>(scale) : scale);
      bin = fminf(V == wrong_bin_in_fp16 ? rounded<__half>(bin) : bin, bins - 1);
    }
    bin = V == wrong_rounds_to_nearest       ? rintf(bin)
          : V == wrong_truncates_toward_zero ? truncf(bin)
                                             : floorf(bin);
    if (V == wrong_clamps_outliers && x == x) bin = fminf(fmaxf(bin, 0), bins - 1);
    if (V == wrong_counts_upper_edge && x == hi) bin = bins - 1;
    if (V == wrong_nan_in_first_bin && x != x) bin = 0;
    if (bin >= 0 && bin < bins)
      atomicAdd(&counts[V == wrong_8_bit_index ? int(bin) % 256 : int(bin)], 1u);
  }
  __syncthreads();
  if (V == wrong_bins_bounded_by_n && n > 1) bins = min(bins, n);
  EACH(bin, (V == wrong_first_256_bins_only ? min(bins, 256) : bins)) {
    out[bin] += V == wrong_16_bit_counts ? uint16_t(counts[bin]) : counts[bin];
  }
}
}  // namespace histogram
