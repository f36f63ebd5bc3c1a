// One block to a row.
#include "common.h"

namespace softmax {
enum Variant {
  right_three_passes,
  right_serial,  // [fp32]
  right_online,
  right_fast_math,
  wrong_no_max,
  wrong_max_starts_at_zero,
  wrong_max_starts_at_minus_1e4,
  wrong_max_of_first_wave,
  wrong_max_lost_tail,
  wrong_max_of_first_1024,
  wrong_max_of_magnitudes,
  wrong_narrow_reciprocal,  // [fp16 bf16]
  wrong_mask_is_minus_1e4,
  wrong_online_not_rescaled,
  wrong_online_nan_when_masked,  // -Inf - -Inf
  wrong_sum_lost_tail,
  wrong_padding_is_zero,
  wrong_narrow_sum,         // [fp16 bf16]
  wrong_narrow_difference,  // [fp16 bf16]
  wrong_truncates,          // [fp16 bf16]
  wrong_clamped_exponent,   // [fp32 bf16]
  wrong_short_log2e,        // [fp32]
  wrong_eps_in_sum,         // [fp32]
};

template <class T, Variant V> __global__ void kernel(const T* in, T* out, int cols) {
  auto x = [&](int i) {
    float value = i < cols ? float(in[blockIdx.x * cols + i]) : 0;
    return V == wrong_mask_is_minus_1e4 && value == -kInf ? -1e4f : value;
  };
  auto power = [](float x) {
    if (V == wrong_narrow_difference) x = rounded<T>(x);
    if (V == wrong_clamped_exponent && x < -20) x = -20;
    return V == right_fast_math ? __expf(x) : V == wrong_short_log2e ? exp2f(1.443f * x) : expf(x);
  };
  constexpr bool online =
      V == right_online || V == wrong_online_not_rescaled || V == wrong_online_nan_when_masked;
  int n = V == wrong_padding_is_zero ? round_up(cols, 4) : cols;
  float own = V == wrong_max_starts_at_zero        ? 0
              : V == wrong_max_starts_at_minus_1e4 ? -1e4f
                                                   : -kInf;
  float sum = 0;
  for (int i = threadIdx.x; i < (V == wrong_max_lost_tail ? without_tail(n) : n); i += kBlock) {
    if (V == wrong_max_of_first_1024 && i >= 1024) break;
    float next = Max()(own, V == wrong_max_of_magnitudes ? fabsf(x(i)) : x(i));
    if (online && (next != -kInf || V == wrong_online_nan_when_masked)) {
      sum = sum * (V == wrong_online_not_rescaled ? 1 : power(own - next)) + power(x(i) - next);
    }
    own = next;
  }
  float top =
      V == wrong_no_max ? 0 : block_reduce(own, Max(), V == wrong_max_of_first_wave ? 64 : kBlock);
  auto term = [&](int i) { return power(x(i) - top); };
  using Acc = std::conditional_t<V == wrong_narrow_sum, T, float>;
  sum = online              ? block_reduce(sum * power(own - top), Add())
        : V == right_serial ? serial_sum(n, term)
                            : block_sum<Acc>(V == wrong_sum_lost_tail ? without_tail(n) : n, term);
  if (V == wrong_eps_in_sum) sum += 1e-5f;
  for (int i = threadIdx.x; i < cols; i += kBlock) {
    float y = V == right_fast_math ? term(i) * __fdividef(1, sum) : term(i) / sum;
    if (V == wrong_narrow_reciprocal) y = term(i) * rounded<T>(1 / sum);
    out[blockIdx.x * cols + i] = narrowed<T, V == wrong_truncates>(y);
  }
}
}  // namespace softmax

namespace layernorm {
enum Variant {
  right_two_passes,
  right_serial,  // [fp32]
  right_welford,
  right_folded_scale,  // [fp32 fp16] x · scale + shift
  wrong_bessel_variance,
  wrong_eps_outside_root,
  wrong_no_eps,
  wrong_fixed_eps,
  wrong_mean_of_squares,  // E[x²] - E[x]² cancels
  wrong_uncentred_variance,
  wrong_welford_without_delta,
  wrong_welford_equal_shares,  // right if each thread has as many elements
  wrong_ldx_ignored,
  wrong_padded_count,
  wrong_padding_in_variance,
  wrong_lost_tail,
  wrong_bias_before_weight,
  wrong_weight_by_lane,
  wrong_narrow_sums,  // [fp16 bf16]
  wrong_narrow_mean,  // [fp16 bf16]
  wrong_truncates,    // [fp16 bf16]
};

struct Moments {
  float count, mean, squares;
};

template <Variant V> __device__ Moments merge(Moments a, Moments b) {
  if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
  float count = a.count + b.count, delta = b.mean - a.mean, share = b.count / count;
  if (V == wrong_welford_equal_shares) share = 0.5f;
  if (V == wrong_welford_without_delta)
    return {count, a.mean + delta * share, a.squares + b.squares};
  return {count, a.mean + delta * share, a.squares + b.squares + delta * delta * a.count * share};
}

template <class T, Variant V>
__global__ void kernel(const T* in, const T* weight, const T* bias, T* out, int cols, int ldx,
                       float eps) {
  if (V == wrong_ldx_ignored) ldx = cols;
  auto x = [&](int i) { return i < cols ? float(in[blockIdx.x * ldx + i]) : 0; };
  auto average = [&](int n, auto term) {
    using Acc = std::conditional_t<V == wrong_narrow_sums, T, float>;
    float sum = V == right_serial ? serial_sum(n, term) : block_sum<Acc>(n, term);
    return sum / (V == wrong_padded_count ? round_up(cols, 4) : cols);
  };
  int n = V == wrong_lost_tail ? without_tail(cols) : cols;
  float mean, variance;
  if constexpr (V == right_welford || V == wrong_welford_without_delta ||
                V == wrong_welford_equal_shares) {
    Moments own{};
    for (int i = threadIdx.x; i < n; i += kBlock) own = merge<right_welford>(own, {1, x(i), 0});
    own = block_reduce(own, [](Moments a, Moments b) { return merge<V>(a, b); });
    mean = own.mean, variance = own.squares / cols;
  } else {
    mean = average(n, x);
    if (V == wrong_narrow_mean) mean = rounded<T>(mean);
    float centre = V == wrong_mean_of_squares || V == wrong_uncentred_variance ? 0 : mean;
    if (V == wrong_padding_in_variance) n = round_up(n, 4);
    variance = average(n, [&](int i) { return (x(i) - centre) * (x(i) - centre); });
  }
  if (V == wrong_mean_of_squares) variance = Max()(variance - mean * mean, 0);
  if (V == wrong_bessel_variance && cols > 1) variance *= cols / (cols - 1.0f);
  if (V == wrong_fixed_eps) eps = 1e-5f;
  if (V == wrong_no_eps) eps = 1e-30f;
  float scale = V == wrong_eps_outside_root ? 1 / (sqrtf(variance) + eps) : rsqrtf(variance + eps);
  for (int i = threadIdx.x; i < cols; i += kBlock) {
    float w = float(weight[V == wrong_weight_by_lane ? threadIdx.x : i]), b = float(bias[i]);
    float y = (x(i) - mean) * scale * w + b;
    if (V == right_folded_scale) y = x(i) * (scale * w) + (b - mean * (scale * w));
    if (V == wrong_bias_before_weight) y = ((x(i) - mean) * scale + b) * w;
    out[blockIdx.x * cols + i] = narrowed<T, V == wrong_truncates>(y);
  }
}
}  // namespace layernorm

namespace rmsnorm {
enum Variant {
  right_rsqrt,
  right_serial_divide,  // [fp32]
  wrong_eps_outside_root,
  wrong_eps_before_mean,
  wrong_eps_as_floor,
  wrong_fixed_eps,
  wrong_subtracts_mean,
  wrong_one_plus_weight,
  wrong_weight_before_norm,
  wrong_first_4096_only,
  wrong_lost_tail,
  wrong_padded_count,
  wrong_squares_overflow,  // [fp16]
  wrong_narrow_sum,        // [fp16 bf16]
  wrong_narrow_scale,      // [fp16 bf16]
  wrong_rough_rsqrt,       // [fp32 fp16] the bit trick, with one Newton step
};

template <class T, Variant V>
__global__ void kernel(const T* in, const T* weight, T* out, int cols, float eps) {
  auto raw = [&](int i) { return float(in[blockIdx.x * cols + i]); };
  float mean = V == wrong_subtracts_mean && cols > 1 ? block_sum(cols, raw) / cols : 0;
  auto square = [&](int i) {
    float x = V == wrong_weight_before_norm ? raw(i) * float(weight[i]) : raw(i) - mean;
    float result = V == wrong_first_4096_only && i >= 4096 ? 0 : x * x;
    return V == wrong_squares_overflow && result > 65504 ? kInf : result;
  };
  using Acc = std::conditional_t<V == wrong_narrow_sum, T, float>;
  int n = V == wrong_lost_tail ? without_tail(cols) : cols;
  float power = V == right_serial_divide ? serial_sum(n, square) : block_sum<Acc>(n, square);
  power /= V == wrong_padded_count ? round_up(cols, 4) : cols;
  if (V == wrong_fixed_eps) eps = 1e-5f;
  if (V == wrong_eps_before_mean) eps /= cols;
  float scale = rsqrtf(V == wrong_eps_as_floor ? Max()(power, eps) : power + eps);
  if (V == wrong_eps_outside_root) scale = 1 / (sqrtf(power) + eps);
  if (V == wrong_narrow_scale) scale = rounded<T>(scale);
  if (V == wrong_rough_rsqrt && isfinite(power)) {
    scale = __uint_as_float(0x5f3759df - __float_as_uint(power + eps) / 2);
    scale *= 1.5f - 0.5f * (power + eps) * scale * scale;
  }
  for (int i = threadIdx.x; i < cols; i += kBlock) {
    float y = V == right_serial_divide ? raw(i) / sqrtf(power + eps) : (raw(i) - mean) * scale;
    out[blockIdx.x * cols + i] = T(y * (float(weight[i]) + (V == wrong_one_plus_weight)));
  }
}
}  // namespace rmsnorm
