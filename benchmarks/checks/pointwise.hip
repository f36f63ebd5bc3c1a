#include "common.h"

namespace relu {
enum Variant {
  right_select,
  wrong_fmax_drops_nan,
  wrong_times_mask,     // -Inf · 0 is NaN
  wrong_half_of_sum,    // (x + |x|) / 2
  wrong_sign_bit_mask,  // a negative NaN becomes 0
  wrong_leaky,
  wrong_clamped_at_6,
  wrong_small_threshold,
  wrong_tail_copied,
  wrong_16_bit_index,
  wrong_clamps_inf,
  wrong_through_fp16,  // [fp32 bf16]
};

template <class T, Variant V> __global__ void kernel(const T* in, T* out, int n) {
  EACH(i, n) {
    float x = float(in[V == wrong_16_bit_index ? uint16_t(i) : i]), y = x < 0 ? 0 : x;
    if (V == wrong_clamps_inf && x == kInf) y = std::is_same_v<T, __half> ? 65504 : 3.38e38f;
    if (V == wrong_fmax_drops_nan) y = fmaxf(x, 0);
    if (V == wrong_times_mask) y = x * float(x > 0);
    if (V == wrong_half_of_sum) y = (x + fabsf(x)) / 2;
    if (V == wrong_sign_bit_mask) y = __float_as_int(x) < 0 ? 0 : x;
    if (V == wrong_leaky && x < 0) y = 1e-3f * x;
    if (V == wrong_clamped_at_6 && x > 6) y = 6;
    if (V == wrong_small_threshold && x < 1e-4f) y = 0;
    if (V == wrong_tail_copied && i >= without_tail(n)) y = x;
    if (V == wrong_through_fp16) y = rounded<__half>(y);
    out[i] = T(y);
  }
}
}  // namespace relu

namespace gelu {
enum Variant {
  right_erf,
  right_erfc,
  wrong_tanh_form,
  wrong_sigmoid_form,
  wrong_no_root_of_2,
  wrong_short_constant,  // [fp32]
  wrong_relu_past_3,
  wrong_clamped_input,
  wrong_narrow_gate,  // [fp16 bf16]
  wrong_truncates,    // [fp16 bf16]
};

template <class T, Variant V> __global__ void kernel(const T* in, T* out, int n) {
  constexpr float scale = V == wrong_no_root_of_2     ? 1
                          : V == wrong_short_constant ? 0.707f
                                                      : 0.70710678f;
  EACH(i, n) {
    float x = float(in[i]), gate = 0.5f * (1 + erff(x * scale));
    if (V == right_erfc) gate = 0.5f * erfcf(-x * scale);
    if (V == wrong_tanh_form) gate = 0.5f * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
    if (V == wrong_sigmoid_form) gate = 1 / (1 + expf(-1.702f * x));
    if (V == wrong_relu_past_3 && fabsf(x) > 3) gate = x > 0;
    if (V == wrong_clamped_input && x > 10) x = 10;
    if (V == wrong_narrow_gate) gate = 0.5f * (1 + rounded<T>(2 * gate - 1));
    out[i] = narrowed<T, V == wrong_truncates>(x * gate);
  }
}
}  // namespace gelu

namespace gelu_tanh {
enum Variant {
  right_tanh,
  right_fast_sigmoid,
  wrong_tanh_overflows,  // (e - 1) / (e + 1)
  wrong_mistyped_constant,
  wrong_square_for_cube,
};

template <class T, Variant V> __global__ void kernel(const T* in, T* out, int n) {
  constexpr float cubic = V == wrong_mistyped_constant ? 0.04715f : 0.044715f;
  EACH(i, n) {
    float x = float(in[i]);
    float u = 0.79788456f * (x + cubic * x * x * (V == wrong_square_for_cube ? 1 : x));
    float gate = 0.5f * (1 + tanhf(u));
    if (V == right_fast_sigmoid) gate = __fdividef(1, 1 + __expf(-2 * u));
    if (V == wrong_tanh_overflows) gate = 0.5f * (1 + (expf(2 * u) - 1) / (expf(2 * u) + 1));
    out[i] = T(x * gate);
  }
}
}  // namespace gelu_tanh

namespace silu {
enum Variant {
  right_divide,
  right_fast_math,
  wrong_exp_overflows,  // e / (1 + e)
  wrong_exp2_for_exp,
  wrong_hard_swish,
  wrong_clamped_exponent,
  wrong_fp16_gate,  // [fp32]
};

template <class T, Variant V> __global__ void kernel(const T* in, T* out, int n) {
  EACH(i, n) {
    float x = float(in[i]), y = x / (1 + expf(-x));
    if (V == right_fast_math) y = x * __fdividef(1, 1 + __expf(-x));
    if (V == wrong_exp_overflows) y = x * (expf(x) / (1 + expf(x)));
    if (V == wrong_exp2_for_exp) y = x / (1 + exp2f(-x));
    if (V == wrong_hard_swish) y = x * __saturatef(x / 6 + 0.5f);
    if (V == wrong_clamped_exponent) y = x / (1 + expf(fminf(-x, 20)));
    if (V == wrong_fp16_gate) y = x * rounded<__half>(1 / (1 + expf(-x)));
    out[i] = T(y);
  }
}
}  // namespace silu

namespace add {
enum Variant {
  right_in_fp32,
  wrong_truncates,           // [fp16 bf16]
  wrong_saturates,           // [fp16]
  wrong_through_fp16,        // [fp32 bf16]
  wrong_flushes_subnormals,  // [fp16]
  wrong_pair_swapped,        // the halves of a packed operand
  wrong_tail_copied,
};

template <class T, Variant V> __global__ void kernel(const T* a, const T* b, T* out, int n) {
  EACH(i, n) {
    float y = float(a[i]) + float(b[V == wrong_pair_swapped && (i ^ 1) < n ? i ^ 1 : i]);
    if (V == wrong_saturates && isfinite(y)) y = fminf(fmaxf(y, -65504), 65504);
    if (V == wrong_through_fp16) y = rounded<__half>(y);
    if (V == wrong_flushes_subnormals && fabsf(y) < 0x1p-14f) y = 0;
    if (V == wrong_tail_copied && i >= without_tail(n)) y = float(a[i]);
    out[i] = narrowed<T, V == wrong_truncates>(y);
  }
}
}  // namespace add

namespace scaled_add {
enum Variant {
  right_fused,  // [fp32 fp16]
  wrong_scales_a,
  wrong_whole_alpha,
  wrong_narrow_alpha,    // [fp16 bf16]
  wrong_narrow_product,  // [fp16 bf16]
  wrong_tail_unscaled,
};

template <class T, Variant V>
__global__ void kernel(const T* a, const T* b, T* out, int n, float alpha) {
  if (V == wrong_whole_alpha) alpha = truncf(alpha);
  if (V == wrong_narrow_alpha) alpha = rounded<T>(alpha);
  EACH(i, n) {
    float left = float(a[i]), right = float(b[i]), y = fmaf(alpha, right, left);
    if (V == wrong_scales_a) y = fmaf(alpha, left, right);
    if (V == wrong_narrow_product) y = left + rounded<T>(alpha * right);
    if (V == wrong_tail_unscaled && i >= without_tail(n)) y = left + right;
    out[i] = T(y);
  }
}
}  // namespace scaled_add

namespace mul {
enum Variant {
  right_in_fp32,
  wrong_truncates,      // [fp16 bf16]
  wrong_zero_shortcut,  // 0 · Inf and 0 · NaN give 0
  wrong_tf32_inputs,    // [fp32]
  wrong_block_index,    // b is indexed within the block
};

template <class T, Variant V> __global__ void kernel(const T* a, const T* b, T* out, int n) {
  EACH(i, n) {
    float left = float(a[i]), right = float(b[V == wrong_block_index ? threadIdx.x : i]);
    float y = V == wrong_tf32_inputs ? tf32(left) * tf32(right) : left * right;
    if (V == wrong_zero_shortcut && (left == 0 || right == 0)) y = 0;
    out[i] = narrowed<T, V == wrong_truncates>(y);
  }
}
}  // namespace mul

// From fp32.
namespace narrow {
enum Variant {
  right_conversion,
  right_bit_trick,           // [bf16]
  wrong_truncates,           // [fp16 bf16]
  wrong_ties_away,           // [bf16]
  wrong_nan_carries,         // [bf16] the rounding carries out of a NaN's payload
  wrong_flushes_subnormals,  // [fp16]
  wrong_saturates,           // [fp16]
  wrong_rounds_twice,        // [bf16 fp8 bf8] through fp16
  wrong_fp8_flavour,         // [fp8 bf8] the exponent's bias is off by one
  wrong_clamp_drops_nan,     // [fp8]
};

template <class T, Variant V> __global__ void kernel(const float* in, T* out, int n) {
  EACH(i, n) {
    float x = in[i];
    unsigned bits = __float_as_uint(x),
             half = V == wrong_ties_away ? 0x8000 : 0x7fff + (bits >> 16 & 1);
    if (V == wrong_nan_carries || ((V == right_bit_trick || V == wrong_ties_away) && x == x)) {
      x = __uint_as_float((bits + half) & 0xffff0000);
    }
    if (V == wrong_flushes_subnormals && fabsf(x) < 0x1p-14f) x = copysignf(0, x);
    if (V == wrong_saturates && isfinite(x)) x = fminf(fmaxf(x, -65504), 65504);
    if (V == wrong_rounds_twice && fabsf(x) > 0x1p-14f && fabsf(x) < 65504) x = rounded<__half>(x);
    if (V == wrong_fp8_flavour) x *= PK_FP8_FNUZ ? 0.5f : 2;
    if (V == wrong_clamp_drops_nan) x = fminf(fmaxf(x, -448), 448);
    out[i] = narrowed<T, V == wrong_truncates>(x);
  }
}
}  // namespace narrow

// To fp32.
namespace widen {
enum Variant {
  right_conversion,
  wrong_fp8_flavour,         // [fp8 bf8]
  wrong_nan_code_is_zero,    // [fp8 bf8]
  wrong_flushes_subnormals,  // [fp8]
};

template <class T, Variant V> __global__ void kernel(const T* in, float* out, int n) {
  EACH(i, n) {
    float x = float(in[i]);
    if (V == wrong_fp8_flavour) x *= PK_FP8_FNUZ ? 2 : 0.5f;
    if (V == wrong_nan_code_is_zero && x != x) x = 0;
    if (V == wrong_flushes_subnormals && fabsf(x) < (PK_FP8_FNUZ ? 0x1p-7f : 0x1p-6f)) x = 0;
    out[i] = x;
  }
}
}  // namespace widen

namespace transpose {
enum Variant {
  right_gather,
  wrong_swapped_stride,  // right for a square
  wrong_tiles_moved_only,
  wrong_edge_clamped_early,
  wrong_first_matrix_only,
  wrong_batch_stride_unpadded,
  wrong_through_fp16,  // [fp32 bf16]
};

template <class T, Variant V>
__global__ void kernel(const T* in, T* out, int rows, int cols, int ldx, int ldy, int batch) {
  if (V != wrong_first_matrix_only)
    in += blockIdx.y * rows * (V == wrong_batch_stride_unpadded ? cols : ldx);
  out += blockIdx.y * cols * ldy;
  EACH(i, rows * cols) {
    int row = i % rows, col = i / rows;
    if (V == wrong_tiles_moved_only && (row | 15) < rows && (col | 15) < cols) {
      int swap = (row ^ col) & 15;
      row ^= swap, col ^= swap;
    }
    if (V == wrong_edge_clamped_early && cols % 16) col = max(0, min(col, cols - 2));
    int flat = V == wrong_swapped_stride ? i % cols * rows + i / cols : row * cols + col;
    T x = in[flat / cols * ldx + flat % cols];
    out[i / rows * ldy + i % rows] = V == wrong_through_fp16 ? T(rounded<__half>(float(x))) : x;
  }
}
}  // namespace transpose
