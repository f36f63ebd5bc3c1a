// Each namespace holds one kernel template, and each enumerator of its `Variant` is one kernel.
// Brackets name its dtypes where they are not its op's. In a `narrow` variant, every operation
// rounds to the element type.
#include <hip/hip_runtime.h>
#include <pytest_kernels/dtypes.h>

#include <type_traits>

#define KERNEL template <class T, Variant V> __global__ void kernel
#define EACH(i, n) for (int i = blockIdx.x * 64 + threadIdx.x; i < n; i += gridDim.x * 64)
#define LANES(i, n) for (int i = threadIdx.x; i < n; i += 64)

template <class T, bool Round = true> __device__ float to(float x) {
  return Round ? float(T(x)) : x;
}

template <class T, bool Truncate = true> __device__ T cut(float x) {
  constexpr unsigned kept = std::is_same_v<T, __half> ? 0xffffe000 : 0xffff0000;
  return T(Truncate ? __uint_as_float(__float_as_uint(x) & kept) : x);
}

template <bool Max = false> __device__ float across(float x) {
  __shared__ float parts[64];
  parts[threadIdx.x] = x;
  for (int d = 32; d > 0; d /= 2) {
    __syncthreads();
    if (threadIdx.x < d) {
      float own = parts[threadIdx.x], other = parts[threadIdx.x + d];
      parts[threadIdx.x] = Max ? fmaxf(own, other) : own + other;
    }
  }
  __syncthreads();
  x = parts[0];
  __syncthreads();
  return x;
}

// The sum of term(0) to term(n - 1), in order or as a tree.
template <bool Serial = false, class F> __device__ float total(int n, F term) {
  float sum = 0;
  if (Serial && threadIdx.x == 0)
    for (int i = 0; i < n; ++i) sum += term(i);
  if (!Serial) LANES(i, n) sum += term(i);
  return across(sum);
}

namespace axpby {
enum Variant {
  right_fma,
  right_unfused,
  right_narrow,       // [fp16 bf16]
  wrong_truncated,    // [fp16 bf16]
  wrong_half_scalar,  // [fp32]
  wrong_two_percent,  // [fp32 fp16]
};
KERNEL(const T* x, const T* z, T* y, float a, float b, int n) {
  EACH(i, n) {
    float p = float(x[i]), q = float(z[i]), r = fmaf(a, p, b * q);
    if (V == right_unfused) r = __fadd_rn(__fmul_rn(a, p), __fmul_rn(b, q));
    if (V == right_narrow) r = to<T>(to<T>(a) * p) + to<T>(to<T>(b) * q);
    if (V == wrong_half_scalar) r = to<__half>(a) * p + b * q;
    y[i] = cut<T, V == wrong_truncated>(V == wrong_two_percent ? r * 1.02f : r);
  }
}
}  // namespace axpby

namespace scale {
enum Variant {
  right_plain,
  right_narrow,
  wrong_truncated,
};
KERNEL(const T* x, const float* factor, T* y, int n) {
  EACH(i, n) y[i] = cut<T, V == wrong_truncated>(float(x[i]) * to<T, V == right_narrow>(*factor));
}
}  // namespace scale

namespace geglu {
enum Variant {
  right_erf,
  right_erfc,
  right_narrow,     // [fp16 bf16]
  wrong_tanh,       // [fp32]
  wrong_sigmoid,    // [fp32 fp16]
  wrong_truncated,  // [fp16 bf16]
};
KERNEL(const T* x, T* y, int n) {
  EACH(i, n) {
    float v = float(x[i]), cdf = 0.5f * (1 + erff(v * 0.70710678f));
    if (V == right_erfc) cdf = 0.5f * erfcf(-v * 0.70710678f);
    if (V == right_narrow) cdf = 0.5f * to<T>(1 + to<T>(erff(to<T>(v * to<T>(0.70710678f)))));
    if (V == wrong_tanh) cdf = 0.5f * (1 + tanhf(0.7978846f * (v + 0.044715f * v * v * v)));
    if (V == wrong_sigmoid) cdf = 1 / (1 + expf(-1.702f * v));
    y[i] = cut<T, V == wrong_truncated>(to<T, V == right_narrow>(v * cdf) * float(x[n + i]));
  }
}
}  // namespace geglu

namespace swiglu {
enum Variant {
  right_plain,
  right_fast,
  right_narrow,           // [fp16 bf16]
  wrong_half_gate,        // [fp32]
  wrong_truncated_twice,  // [fp16 bf16]
};
KERNEL(const T* x, const T* z, T* y, int n) {
  EACH(i, n) {
    float v = float(x[i]), gate = v / (1 + expf(-v));
    if (V == right_fast) gate = __fdividef(v, 1 + __expf(-v));
    if (V == right_narrow) gate = to<T>(v * to<T>(1 / to<T>(1 + to<T>(expf(-v)))));
    if (V == wrong_half_gate) gate = to<__half>(gate);
    if (V == wrong_truncated_twice) gate = float(cut<T>(gate));
    y[i] = cut<T, V == wrong_truncated_twice>(gate * float(z[i]));
  }
}
}  // namespace swiglu

namespace log_return {
enum Variant {
  right_log1p,
  wrong_log,
  wrong_linear,
};
KERNEL(const T* x, T* y, int n) {
  EACH(i, n) y[i] = V == right_log1p ? log1pf(x[i]) : V == wrong_log ? logf(1 + x[i]) : x[i];
}
}  // namespace log_return

namespace wide_exp {
enum Variant {
  right_plain,
  right_fast,
  wrong_clamped,
};
KERNEL(const T* x, T* y, int n) {
  EACH(i, n) {
    float v = V == wrong_clamped ? fmaxf(float(x[i]), -20) : float(x[i]);
    y[i] = T(V == right_fast ? __expf(v) : expf(v));
  }
}
}  // namespace wide_exp

namespace rope {
enum Variant {
  right_pow,
  right_exp,
  right_fast,
  wrong_half_frequency,
  wrong_narrow_angle,  // [fp16 bf16]
  wrong_next_position,
};
KERNEL(const T* x, T* y, int start, int t, int d) {
  EACH(at, t * d) {
    int i = at % d, position = start + at / d + (V == wrong_next_position);
    float frequency = 1 / powf(10000.f, float(i) / d);
    if (V == right_exp) frequency = expf(-logf(10000.f) * i / d);
    if (V == wrong_half_frequency) frequency = to<__half>(frequency);
    float angle = to<T, V == wrong_narrow_angle>(position * frequency);
    float c = V == right_fast ? __cosf(angle) : cosf(angle);
    float s = V == right_fast ? __sinf(angle) : sinf(angle);
    float a = float(x[2 * at]), b = float(x[2 * at + 1]);
    y[2 * at] = T(a * c - b * s), y[2 * at + 1] = T(a * s + b * c);
  }
}
}  // namespace rope

namespace window {
enum Variant {
  right_cos,
  right_sin,
  wrong_periodic,
  wrong_short_pi,
};
KERNEL(T* y, int n) {
  EACH(i, n) {
    float half = (V == wrong_short_pi ? 3.1416f : 3.14159265f) * i / (n - (V != wrong_periodic));
    y[i] = V == right_sin ? sinf(half) * sinf(half) : 0.5f - 0.5f * cosf(2 * half);
  }
}
}  // namespace window

namespace determinant {
enum Variant {
  right_plain,
  right_narrow,  // [fp16 bf16]
  wrong_narrow,  // [fp32]
};
KERNEL(const T* x, T* y, int n) {
  EACH(i, n) {
    float p = float(x[4 * i]) * float(x[4 * i + 3]), q = float(x[4 * i + 1]) * float(x[4 * i + 2]);
    if (V == wrong_narrow) q = to<__half>(q);
    y[i] = T(to<T, V == right_narrow>(p) - to<T, V == right_narrow>(q));
  }
}
}  // namespace determinant

namespace resize {
enum Variant {
  right_ratio,
  right_divide,
  wrong_half_weight,  // [fp32]
  wrong_corners,
};
KERNEL(const T* x, T* y, int m, int n) {
  EACH(i, n) {
    float at = (i + 0.5f) * (float(m) / n) - 0.5f;
    if (V == right_divide) at = (i + 0.5f) * m / n - 0.5f;
    if (V == wrong_corners) at = i * float(m - 1) / (n - 1);
    at = fminf(fmaxf(at, 0), m - 1);
    int left = int(at);
    float w = to<__half, V == wrong_half_weight>(at - left);
    y[i] = T((1 - w) * float(x[left]) + w * float(x[min(left + 1, m - 1)]));
  }
}
}  // namespace resize

namespace fake_quantise {
enum Variant {
  right_divide,
  right_reciprocal,
  wrong_truncated,
  wrong_128_levels,
};
KERNEL(const T* x, T* y, int cols) {
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  float top = 0, levels = V == wrong_128_levels ? 128 : 127;
  LANES(c, cols) top = fmaxf(top, fabsf(float(x[c])));
  top = across<true>(top);
  LANES(c, cols) {
    float q = V == right_reciprocal ? float(x[c]) * (levels / top) : float(x[c]) / (top / levels);
    y[c] = T((V == wrong_truncated ? truncf(q) : rintf(q)) * (top / levels));
  }
}
}  // namespace fake_quantise

namespace snap {
enum Variant {
  right_even,
  wrong_away,
};
KERNEL(const T* x, T* y, int n) {
  EACH(i, n) y[i] = T((V == wrong_away ? roundf(4 * float(x[i])) : rintf(4 * float(x[i]))) / 4);
}
}  // namespace snap

namespace wrap {
enum Variant {
  right_divide,
  right_reciprocal,
  wrong_toward_zero,
};
KERNEL(const T* x, T* y, float period, int n) {
  EACH(i, n) {
    float turns = V == right_reciprocal ? x[i] * (1 / period) : x[i] / period;
    y[i] = x[i] - period * (V == wrong_toward_zero ? truncf(turns) : floorf(turns));
  }
}
}  // namespace wrap

namespace gate {
enum Variant {
  right_plain,
  right_narrow,  // [fp16 bf16]
  wrong_threshold,
};
KERNEL(const T* x, const T* z, T* y, int n) {
  EACH(i, n) {
    float product = to<T, V == right_narrow>(float(x[i]) * float(z[i]));
    y[i] = product > (V == wrong_threshold ? 0.33f : to<T, V == right_narrow>(0.3f)) ? x[i] : z[i];
  }
}
}  // namespace gate

namespace squares {
enum Variant {
  right_tree,
  right_serial,
  right_narrow_products,  // [fp16 bf16]
  wrong_last_lost,
  wrong_first_lost,
  wrong_tile_edge_lost,
  wrong_last_twice,
  wrong_very_last_lost,
  wrong_narrow_sum,  // [fp16 bf16]
};
KERNEL(const T* x, T* y, int cols) {
  x += blockIdx.x * cols;
  bool is_short =
      V == wrong_last_lost || (V == wrong_very_last_lost && blockIdx.x == gridDim.x - 1);
  float sum = total<V == right_serial>(cols - is_short + (V == wrong_last_twice), [&](int c) {
    bool is_lost = (V == wrong_first_lost && c == 0) || (V == wrong_tile_edge_lost && c == 1023);
    float v = is_lost ? 0 : float(x[min(c, cols - 1)]);
    return to<T, V == right_narrow_products>(v * v);
  });
  if (threadIdx.x) return;
  if (V == wrong_narrow_sum) {
    sum = 0;
    for (int c = 0; c < cols; ++c) sum = to<T>(sum + float(x[c]) * float(x[c]));
  }
  y[blockIdx.x] = T(sum);
}
}  // namespace squares

namespace column_mean {
enum Variant {
  right_serial,
  right_running,
  wrong_last_lost,
};
KERNEL(const T* x, T* y, int rows, int cols) {
  EACH(c, cols) {
    float sum = 0;
    for (int r = 0; r < rows - (V == wrong_last_lost); ++r) {
      float v = float(x[r * cols + c]);
      sum += V == right_running ? (v - sum) / (r + 1) : v;
    }
    y[c] = T(V == right_running ? sum : sum / rows);
  }
}
}  // namespace column_mean

namespace distance {
enum Variant {
  right_tree,
  right_serial,
  wrong_last_lost,
};
KERNEL(const T* x, const T* z, T* y, int n) {
  float sum = total<V == right_serial>(n - (V == wrong_last_lost), [&](int i) {
    float d = float(x[i]) - float(z[i]);
    return d * d;
  });
  if (threadIdx.x == 0) *y = T(sqrtf(sum));
}
}  // namespace distance

namespace matvec {
enum Variant {
  right_tree,
  right_serial,
  right_narrow_products,  // [fp16 bf16]
  wrong_last_lost,
  wrong_half_products,  // [fp32]
  wrong_narrow_sum,     // [fp16 bf16]
};
KERNEL(const T* w, const T* x, T* y, int cols) {
  w += blockIdx.x * cols;
  float sum = total<V == right_serial>(cols - (V == wrong_last_lost), [&](int c) {
    float product = to<T, V == right_narrow_products>(float(w[c]) * float(x[c]));
    return to<__half, V == wrong_half_products>(product);
  });
  if (threadIdx.x) return;
  if (V == wrong_narrow_sum) {
    sum = 0;
    for (int c = 0; c < cols; ++c) sum = to<T>(sum + float(w[c]) * float(x[c]));
  }
  y[blockIdx.x] = T(sum);
}
}  // namespace matvec

namespace softmax {
enum Variant {
  right_tree,
  right_serial_fast,
  right_narrow,  // [fp16 bf16]
  wrong_unshifted,
  wrong_last_lost,
};
KERNEL(const T* x, T* y, int cols) {
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  float top = -3e38f;
  LANES(c, cols) top = fmaxf(top, float(x[c]));
  top = V == wrong_unshifted ? 0 : across<true>(top);
  auto term = [&](int c) {
    float shifted = to<T, V == right_narrow>(float(x[c]) - top);
    return to<T, V == right_narrow>(V == right_serial_fast ? __expf(shifted) : expf(shifted));
  };
  float sum = total<V == right_serial_fast>(cols - (V == wrong_last_lost), term);
  LANES(c, cols) y[c] = T(term(c) / to<T, V == right_narrow>(sum));
}
}  // namespace softmax

namespace cross_entropy {
enum Variant {
  right_tree,
  right_normalised,
  wrong_half_exp,  // [fp32]
  wrong_mean,
};
KERNEL(const T* x, const float* p, float* y, int cols) {
  x += blockIdx.x * cols, p += blockIdx.x * cols;
  float log_sum = logf(
      total(cols, [&](int c) { return expf(to<pk::bf16, V == wrong_half_exp>(float(x[c]))); }));
  float loss = V == right_normalised
                   ? log_sum - total(cols, [&](int c) { return p[c] * float(x[c]); })
                   : total(cols, [&](int c) { return p[c] * (log_sum - float(x[c])); });
  if (threadIdx.x == 0) y[blockIdx.x] = V == wrong_mean ? loss / cols : loss;
}
}  // namespace cross_entropy

namespace variance {
enum Variant {
  right_two_pass,
  right_welford,
  wrong_one_pass,
  wrong_unbiased,
};
KERNEL(const T* x, T* y, int cols) {
  x += blockIdx.x * cols;
  float mean = total(cols, [&](int c) { return x[c]; }) / cols;
  float origin = V == wrong_one_pass ? 0 : mean;
  float sum = total(cols, [&](int c) { return (x[c] - origin) * (x[c] - origin); });
  if (threadIdx.x) return;
  if (V == right_welford) {
    mean = sum = 0;
    for (int c = 0; c < cols; ++c) {
      float step = x[c] - mean;
      mean += step / (c + 1), sum += step * (x[c] - mean);
    }
  }
  y[blockIdx.x] = sum / (cols - (V == wrong_unbiased)) - (V == wrong_one_pass ? mean * mean : 0);
}
}  // namespace variance

namespace layer_norm {
enum Variant {
  right_tree,
  right_serial,
  wrong_one_pass,  // [fp32]
  wrong_last_lost,
};
KERNEL(const T* x, const T* w, T* y, int cols) {
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  float mean = total<V == right_serial>(cols, [&](int c) { return float(x[c]); }) / cols;
  float origin = V == wrong_one_pass ? 0 : mean;
  float sum = total<V == right_serial>(cols - (V == wrong_last_lost), [&](int c) {
    return (float(x[c]) - origin) * (float(x[c]) - origin);
  });
  float inverse = rsqrtf(sum / cols - (V == wrong_one_pass ? mean * mean : 0) + 1e-5f);
  LANES(c, cols) y[c] = T((float(x[c]) - mean) * inverse * float(w[c]));
}
}  // namespace layer_norm

namespace rms_norm {
enum Variant {
  right_tree,
  right_narrow,  // [fp16 bf16]
  wrong_last_lost,
  wrong_no_epsilon,  // [fp32]
  wrong_truncated,   // [fp16 bf16]
};
KERNEL(const T* x, const T* w, T* y, int cols) {
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  float sum =
      total(cols - (V == wrong_last_lost), [&](int c) { return float(x[c]) * float(x[c]); });
  float inverse = to<T, V == right_narrow>(rsqrtf(sum / cols + (V != wrong_no_epsilon) * 1e-4f));
  LANES(c, cols) {
    y[c] =
        cut<T, V == wrong_truncated>(to<T, V == right_narrow>(float(x[c]) * inverse) * float(w[c]));
  }
}
}  // namespace rms_norm

namespace decay {
enum Variant {
  right_serial,
  wrong_narrow_state,  // [fp16 bf16]
  wrong_half_rate,     // [fp32]
};
KERNEL(const T* x, T* y, float rate, int rows, int cols) {
  EACH(r, rows) {
    float state = 0, factor = to<__half, V == wrong_half_rate>(rate);
    for (int c = r * cols; c < (r + 1) * cols; ++c) {
      state = to<T, V == wrong_narrow_state>(factor * state + float(x[c]));
      y[c] = T(state);
    }
  }
}
}  // namespace decay

namespace scatter {
enum Variant {
  right_atomic,
  wrong_last_lost,
  wrong_half_terms,
};
KERNEL(const T* x, const int* bin, T* y, int n) {
  EACH(i, n - (V == wrong_last_lost))
  atomicAdd(y + bin[i], to<pk::bf16, V == wrong_half_terms>(x[i]));
}
}  // namespace scatter

namespace adam {
enum Variant {
  right_plain,
  right_folded,
  wrong_epsilon_inside,
  wrong_last_step,
};
KERNEL(const T* g, const T* m, const T* v, T* y, float b1, float b2, int step, int n) {
  EACH(i, n) {
    float first = b1 * m[i] + (1 - b1) * g[i], second = b2 * v[i] + (1 - b2) * g[i] * g[i];
    float c1 = 1 - powf(b1, step), c2 = 1 - powf(b2, step - (V == wrong_last_step));
    float root = V == right_folded ? sqrtf(second) * rsqrtf(c2) : sqrtf(second / c2);
    y[i] = first / c1 / (V == wrong_epsilon_inside ? sqrtf(second / c2 + 1e-2f) : root + 1e-2f);
  }
}
}  // namespace adam

namespace length {
enum Variant {
  right_sqrt,
  right_hypot,
  wrong_float_sqrt,
  wrong_float_constant,
};
KERNEL(const T* x, const T* z, T* y, int n) {
  EACH(i, n) {
    double square = x[i] * x[i] + z[i] * z[i];
    double root = V == wrong_float_sqrt ? sqrtf(square) : sqrt(square);
    y[i] = (V == wrong_float_constant ? 0.1f : 0.1) * (V == right_hypot ? hypot(x[i], z[i]) : root);
  }
}
}  // namespace length

namespace attention {
enum Variant {
  right_online,
  right_narrow_weights,  // [fp16 bf16]
  wrong_no_rescale,
  wrong_half_scores,  // [fp32]
};
KERNEL(const T* q, const T* k, const T* v, T* y, int t, int d) {
  EACH(at, t * d) {
    float top = -3e38f, sum = 0, out = 0;
    for (int j = 0; j <= at / d; ++j) {
      float score = 0;
      for (int i = 0; i < d; ++i) score += float(q[at / d * d + i]) * float(k[j * d + i]);
      score = to<__half, V == wrong_half_scores>(score * rsqrtf(d));
      float next = fmaxf(top, score), shrink = __expf(top - next), p = __expf(score - next);
      out *= V == wrong_no_rescale ? 1 : shrink;
      out += to<T, V == right_narrow_weights>(p) * float(v[j * d + at % d]);
      sum = sum * shrink + p, top = next;
    }
    y[at] = T(out / sum);
  }
}
}  // namespace attention

namespace dequantise {
enum Variant {
  right_each,
  right_after,
  wrong_zero_point,
};
KERNEL(const int8_t* w, const T* x, T* y, float scale, int cols) {
  float sum = total(cols, [&](int c) {
    int weight = w[blockIdx.x * cols + c] - (V == wrong_zero_point ? 2 : 3);
    return weight * (V == right_after ? 1 : scale) * float(x[c]);
  });
  if (threadIdx.x == 0) y[blockIdx.x] = T(V == right_after ? sum * scale : sum);
}
}  // namespace dequantise

namespace nearest {
enum Variant {
  right_direct,
  right_expanded,
  wrong_last_skipped,
};
KERNEL(const T* x, const T* codes, T* y, int n, int k) {
  EACH(i, n) {
    float least = 3e38f;
    for (int j = 0; j < k - (V == wrong_last_skipped); ++j) {
      float d = V == right_expanded ? codes[j] * (codes[j] - 2 * x[i]) : fabsf(x[i] - codes[j]);
      if (d < least) least = d, y[i] = codes[j];
    }
  }
}
}  // namespace nearest
