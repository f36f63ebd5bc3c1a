// Right and wrong kernels for workloads_specs.py. The template argument V picks the variant.
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#include <type_traits>

enum Variant {
  right_plain,
  right_cached,
  right_erf,
  right_exp2,
  right_factored,
  right_fast,
  right_online,
  right_reordered,
  right_scan,
  wrong_align_corners,
  wrong_boundary,
  wrong_clamped,
  wrong_coarse_weights,
  wrong_constant,
  wrong_count,
  wrong_epsilon,
  wrong_expanded,
  wrong_float_constant,
  wrong_float_function,
  wrong_gamma,
  wrong_lost_carry,
  wrong_lost_tail,
  wrong_lost_term,
  wrong_narrow_intermediate,
  wrong_narrow_sum,
  wrong_off_by_one,
  wrong_polynomial,
  wrong_sigmoid,
  wrong_swapped,
  wrong_tanh,
  wrong_tf32,
  wrong_truncated,
  wrong_unstable,
};

#define KERNEL template <class T, Variant V> __global__ void

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Rounds to T if `Narrow`, as keeping the value in a variable of that type does.
template <class T, bool Narrow = true> __device__ float kept(float x) {
  return Narrow ? float(T(x)) : x;
}

__device__ inline float keep_bits(float x, int fraction_bits) {
  return __uint_as_float(__float_as_uint(x) & ~0u << (23 - fraction_bits));
}

template <class T, Variant V> __device__ T stored(float x) {
  if (V == wrong_truncated) x = keep_bits(x, std::is_same_v<T, __half> ? 10 : 7);
  return T(x);
}

__device__ inline float wave_sum(float x) {
  for (int step = warpSize / 2; step; step /= 2) x += __shfl_xor(x, step);
  return x;
}

__device__ inline float wave_max(float x) {
  for (int step = warpSize / 2; step; step /= 2) x = fmaxf(x, __shfl_xor(x, step));
  return x;
}

KERNEL adamw(T* p, T* m, T* v, const T* g, float lr, float beta1, float beta2, float eps,
             float decay, int step, int n) {
  int i = thread_index();
  if (i >= n) return;
  float t = V == wrong_off_by_one ? step + 1 : step;
  float c1 = 1 - powf(beta1, t), c2 = 1 - powf(beta2, t), w = p[i];
  if (V == right_factored) {
    m[i] = fmaf(1 - beta1, g[i] - m[i], m[i]);
    v[i] = fmaf(g[i] * g[i], 1 - beta2, beta2 * v[i]);
    p[i] = w * (1 - lr * decay) - lr / c1 * m[i] / (sqrtf(v[i]) * rsqrtf(c2) + eps);
    return;
  }
  m[i] = beta1 * m[i] + (1 - beta1) * g[i];
  v[i] = beta2 * v[i] + (1 - beta2) * g[i] * g[i];
  float scale = V == wrong_epsilon ? sqrtf(v[i] / c2 + eps) : sqrtf(v[i] / c2) + eps;
  p[i] = w - lr * (m[i] / c1 / scale + (V == wrong_lost_term ? 0 : decay * w));
}

KERNEL nesterov(T* p, T* buf, const T* g, float lr, float mu, float decay, int n) {
  int i = thread_index();
  if (i >= n) return;
  float w = float(p[i]), d = float(g[i]) + (V == wrong_lost_term ? 0 : decay * w);
  float b = mu * float(buf[i]) + d;
  buf[i] = stored<T, V>(b);
  if (V == right_reordered)
    p[i] = T(fmaf(-lr * mu, b, fmaf(-lr, d, w)));
  else
    p[i] = stored<T, V>(w - lr * (V == wrong_swapped ? b : d + mu * b));
}

// One wave for each row.
KERNEL cross_entropy(const T* x, const int* label, T* loss, float smoothing, int k) {
  x += blockIdx.x * k;
  float top = -INFINITY, sum = 0, total = 0;
  if (V == right_online) {
    for (int j = threadIdx.x; j < k; j += warpSize) {
      float value = float(x[j]), next = fmaxf(top, value);
      sum = sum * __expf(top - next) + __expf(value - next);
      top = next;
    }
    float all = wave_max(top);
    sum = wave_sum(sum * __expf(top - all));
    top = all;
  } else {
    for (int j = threadIdx.x; j < k; j += warpSize) top = fmaxf(top, float(x[j]));
    top = wave_max(top);
    if (V == wrong_narrow_sum) {
      for (int j = 0; j < k; ++j) sum = kept<T>(sum + expf(float(x[j]) - top));
    } else {
      int end = V == wrong_lost_tail ? k / 16 * 16 : k;
      for (int j = threadIdx.x; j < end; j += warpSize) sum += expf(float(x[j]) - top);
      sum = wave_sum(sum);
    }
  }
  for (int j = threadIdx.x; j < k; j += warpSize) total += float(x[j]);
  total = wave_sum(total);
  float own = float(x[label[blockIdx.x]]);
  float mean = V == wrong_count ? (total - own) / (k - 1) : total / k;
  float lse = top + (V == right_online ? __logf(sum) : logf(sum));
  if (threadIdx.x == 0) loss[blockIdx.x] = T(lse - (1 - smoothing) * own - smoothing * mean);
}

KERNEL binary_cross_entropy(const T* x, const T* t, T* loss, int n) {
  int i = thread_index();
  if (i >= n) return;
  float z = float(x[i]), y = float(t[i]), tail = log1pf(expf(-fabsf(z)));
  float p = 1 / (1 + expf(-z)), out = fmaxf(z, 0) - z * y + tail;
  if (V == right_reordered) out = (1 - y) * z - (fminf(z, 0) - tail);
  if (V == wrong_clamped) p = fminf(fmaxf(p, 1e-4f), 1 - 1e-4f);
  if (V == wrong_unstable || V == wrong_clamped) out = -y * logf(p) - (1 - y) * logf(1 - p);
  loss[i] = T(out);
}

// One thread for each group of `c` channels with `hw` pixels.
KERNEL group_norm(const T* x, const T* gamma, const T* beta, T* y, int groups, int c, int hw) {
  int g = thread_index(), n = c * hw;
  if (g >= groups) return;
  x += g * n, y += g * n;
  constexpr bool narrow = V == wrong_narrow_sum;
  float mean = 0, squares = 0;
  if (V == right_online) {
    for (int j = 0; j < n; ++j) {
      float delta = float(x[j]) - mean;
      mean += delta / (j + 1);
      squares += delta * (float(x[j]) - mean);
    }
  } else {
    for (int j = 0; j < n; ++j) mean = kept<T, narrow>(mean + float(x[j]));
    mean /= n;
    for (int j = 0; j < n; ++j)
      squares = kept<T, narrow>(squares + (float(x[j]) - mean) * (float(x[j]) - mean));
  }
  float r = rsqrtf(squares / (V == wrong_count ? n - 1 : n) + (V == wrong_epsilon ? 1e-6f : 1e-5f));
  for (int j = 0; j < n; ++j) {
    float a = r * float(gamma[g * c + j / hw]), b = float(beta[g * c + j / hw]);
    y[j] = T(V == right_online ? fmaf(float(x[j]), a, b - mean * a) : (float(x[j]) - mean) * a + b);
  }
}

// One wave for each row.
KERNEL rms_norm_backward(const T* x, const T* w, const T* dy, T* dx, int d) {
  x += blockIdx.x * d, dy += blockIdx.x * d, dx += blockIdx.x * d;
  constexpr bool serial = V == right_reordered;
  float squares = 0, dot = 0;
  for (int j = serial ? 0 : threadIdx.x; j < d; j += serial ? 1 : warpSize) {
    squares += float(x[j]) * float(x[j]);
    dot += float(x[j]) * float(w[j]) * float(dy[j]);
  }
  if (!serial) squares = wave_sum(squares), dot = wave_sum(dot);
  float r = rsqrtf(squares / d + 1e-6f);
  if (V == wrong_narrow_intermediate) r = kept<__half>(r);
  float c = V == wrong_lost_term ? 0 : dot * r * r / (V == wrong_count ? d - 1 : d);
  for (int j = threadIdx.x; j < d; j += warpSize)
    dx[j] = stored<T, V>(r * (float(dy[j]) * float(w[j]) - float(x[j]) * c));
}

// One block for each head, and one thread for each of its `d` features. At most 256 keys.
KERNEL alibi_decode(const T* q, const T* k, const T* v, T* o, int heads, int s, int d) {
  __shared__ float scores[256];
  int h = blockIdx.x, f = threadIdx.x;
  q += h * d, k += h * s * d, v += h * s * d;
  float slope = exp2f(-8.f * (V == wrong_off_by_one ? h : h + 1) / heads);
  for (int j = f; j < s; j += d) {
    float dot = 0;
    for (int e = 0; e < d; ++e) dot += float(q[e]) * float(k[j * d + e]);
    if (V == wrong_narrow_intermediate) dot = kept<__half>(dot);
    scores[j] = dot * rsqrtf(d) - slope * (s - 1 - j);
  }
  __syncthreads();
  float top = -INFINITY, sum = 0, acc = 0;
  if (V == right_online) {
    for (int j = 0; j < s; ++j) {
      float next = fmaxf(top, scores[j]), old = __expf(top - next), p = __expf(scores[j] - next);
      sum = sum * old + p, acc = acc * old + p * float(v[j * d + f]), top = next;
    }
  } else {
    for (int j = 0; j < s; ++j) top = fmaxf(top, scores[j]);
    for (int j = V == wrong_lost_tail ? 1 : 0; j < s; ++j) {
      float p = expf(scores[j] - top);
      sum += p, acc = kept<T, V == wrong_narrow_sum>(acc + p * float(v[j * d + f]));
    }
  }
  o[h * d + f] = T(acc / sum);
}

KERNEL rotary(const T* x, const int* position, T* y, int tokens, int d) {
  int i = thread_index(), half = d / 2, t = i / half, j = i % half;
  if (t >= tokens) return;
  float power = -2.f * j / (V == wrong_count ? d - 2 : d);
  float rate = V == right_exp2 ? exp2f(power * log2f(10000.f)) : powf(10000.f, power);
  float angle = position[t] * (V == wrong_narrow_intermediate ? kept<__half>(rate) : rate);
  float c = cosf(angle), s = sinf(angle), a = float(x[t * d + j]), b = float(x[t * d + j + half]);
  if (V == wrong_coarse_weights) c = kept<hip_bfloat16>(c), s = kept<hip_bfloat16>(s);
  y[t * d + j] = T(a * c - b * s);
  y[t * d + j + half] = T(b * c + a * s);
}

KERNEL causal_conv_silu(const T* x, const T* w, const T* bias, T* y, int c, int s) {
  int i = thread_index(), ch = i / s, t = i % s;
  if (ch >= c) return;
  float acc = V == right_fast ? 0 : float(bias[ch]);
  for (int j = 0; j < 4; ++j) {
    int at = t - 3 + j;
    if (V == wrong_boundary) at = max(at, 0);
    if (at >= 0) acc += float(w[ch * 4 + j]) * float(x[ch * s + at]);
  }
  if (V == right_fast) {
    acc += float(bias[ch]);
    y[i] = T(__fdividef(acc, 1 + __expf(-acc)));
  } else if (V == wrong_constant) {
    y[i] = T(acc / (1 + exp2f(-1.44f * acc)));
  } else {
    y[i] = stored<T, V>(acc / (1 + expf(-acc)));
  }
}

KERNEL conv3x3(const T* x, const T* w, T* y, int filters, int c, int size) {
  int i = thread_index(), f = i / (size * size), row = i / size % size, col = i % size;
  if (f >= filters) return;
  float acc = 0;
  for (int j = 0; j < 9 * c; ++j) {
    int ch = V == right_reordered ? j % c : j / 9, tap = V == right_reordered ? j / c : j % 9;
    int r = row + tap / 3 - 1, s = col + tap % 3 - 1;
    if (r < 0 || s < 0 || r >= size || s >= size) continue;
    if (V == wrong_lost_tail && j == 9 * c - 1) continue;
    float a = float(x[(ch * size + r) * size + s]), b = float(w[(f * c + ch) * 9 + tap]);
    if (V == wrong_tf32) a = keep_bits(a, 10), b = keep_bits(b, 10);
    acc = kept<T, V == wrong_narrow_sum>(acc + a * b);
  }
  y[i] = T(acc);
}

KERNEL heat_step(const T* u, T* next, int size) {
  int i = thread_index(), r = i / size, c = i % size;
  if (r >= size) return;
  T rate = V == wrong_float_constant ? T(0.1f) : T(0.1);
  T north = u[max(r - 1, 0) * size + c], south = u[min(r + 1, size - 1) * size + c];
  T west = u[r * size + max(c - 1, 0)], east = u[r * size + min(c + 1, size - 1)];
  if (V == wrong_boundary && c == size - 1) east = west;
  T laplacian = north + south + west + east - 4 * u[i];
  if (V == wrong_narrow_intermediate)
    laplacian = sizeof(T) == 8 ? float(laplacian) : kept<hip_bfloat16>(laplacian);
  if (V == right_factored)
    next[i] = (1 - 4 * rate) * u[i] + rate * ((north + south) + (west + east));
  else
    next[i] = u[i] + rate * laplacian;
}

// A 5 x 5 window with stride 2, whose padding does not count.
KERNEL average_pool(const T* x, T* y, int c, int size) {
  int out = size / 2, i = thread_index(), ch = i / (out * out), row = i / out % out, col = i % out;
  if (ch >= c) return;
  int r0 = max(2 * row - 2, 0), r1 = min(2 * row + 3, size);
  int s0 = max(2 * col - 2, 0), s1 = min(2 * col + 3, size);
  float count = V == wrong_count ? 25 : (r1 - r0) * (s1 - s0), acc = 0;
  for (int r = r0; r < r1; ++r)
    for (int s = s0; s < s1; ++s) {
      float value = float(x[(ch * size + r) * size + s]);
      if (V == right_factored)
        acc = fmaf(value, 1 / count, acc);
      else
        acc = kept<T, V == wrong_narrow_sum>(acc + value);
    }
  y[i] = stored<T, V>(V == right_factored ? acc : acc / count);
}

template <Variant V> __device__ float source_coordinate(int at, int size, int out) {
  if (V == wrong_align_corners) return at * float(size - 1) / (out - 1);
  float where = fmaxf((at + 0.5f) * (float(size) / out) - 0.5f, 0);
  if (V == wrong_coarse_weights) return rintf(where * 256) / 256;
  return kept<__half, V == wrong_narrow_intermediate>(where);
}

KERNEL bilinear_resize(const T* x, T* y, int size, int out) {
  int i = thread_index();
  if (i >= out * out) return;
  float fr = source_coordinate<V>(i / out, size, out),
        fc = source_coordinate<V>(i % out, size, out);
  int r = fr, c = fc, r1 = min(r + 1, size - 1), c1 = min(c + 1, size - 1);
  float p = fr - r, q = fc - c, a = float(x[r * size + c]), b = float(x[r * size + c1]);
  float e = float(x[r1 * size + c]), f = float(x[r1 * size + c1]);
  float upper = fmaf(q, b - a, a), lower = fmaf(q, f - e, e);
  if (V == right_factored)
    y[i] = T(fmaf(p, lower - upper, upper));
  else
    y[i] = T((1 - p) * ((1 - q) * a + q * b) + p * ((1 - q) * e + q * f));
}

// One block of 128 threads for each row of 256 complex numbers.
KERNEL fft256(const T* x, T* y) {
  __shared__ T re[256], im[256];
  int t = threadIdx.x;
  x += blockIdx.x * 512, y += blockIdx.x * 512;
  for (int j = t; j < 256; j += 128)
    re[__brev(j) >> 24] = x[2 * j], im[__brev(j) >> 24] = x[2 * j + 1];
  for (int span = 1; span < 256; span *= 2) {
    __syncthreads();
    int j = t % span, a = t / span * 2 * span + j, b = a + span;
    T angle = -T(V == wrong_constant ? 3.14159 : M_PI) * j / span, c = cos(angle), s = sin(angle);
    if (V == right_cached) c = cos(-M_PI * j / span), s = sin(-M_PI * j / span);
    if (V == wrong_float_function) c = cosf(angle), s = sinf(angle);
    if (V == wrong_coarse_weights) c = kept<__half>(c), s = kept<__half>(s);
    T pr = re[b] * c - im[b] * s, pi = re[b] * s + im[b] * c;
    re[b] = re[a] - pr, im[b] = im[a] - pi, re[a] += pr, im[a] += pi;
  }
  __syncthreads();
  for (int j = t; j < 256; j += 128) y[2 * j] = re[j], y[2 * j + 1] = im[j];
}

KERNEL gravity(const T* at, const T* mass, T* a, int n) {
  int i = thread_index();
  if (i >= n) return;
  T sum[3] = {}, softening = V == wrong_epsilon ? T(1e-6) : T(1e-4);
  for (int step = 0; step < (V == wrong_lost_tail ? n - 1 : n); ++step) {
    int j = V == right_fast ? (i + step) % n : step;
    T d[3], r2 = softening;
    for (int e = 0; e < 3; ++e) d[e] = at[3 * j + e] - at[3 * i + e], r2 += d[e] * d[e];
    T r = V == wrong_float_function ? T(rsqrtf(r2)) : T(rsqrt(r2));
    T pull = V == right_plain ? mass[j] / (r2 * sqrt(r2)) : mass[j] * r * r * r;
    for (int e = 0; e < 3; ++e) sum[e] += pull * d[e];
  }
  for (int e = 0; e < 3; ++e) a[3 * i + e] = sum[e];
}

template <class T, Variant V> __device__ T normal_cdf(T x) {
  if (V == right_erf) return T(0.5) * (1 + erf(x * T(M_SQRT1_2)));
  if (V == wrong_tanh) return T(0.5) * (1 + tanh(T(0.7978845608) * (x + T(0.044715) * x * x * x)));
  if (V == wrong_sigmoid) return 1 / (1 + exp(T(-1.702) * x));
  if (V == wrong_polynomial) {  // Abramowitz and Stegun 26.2.17, which is good to 7.5e-8.
    T k = 1 / (1 + 0.2316419 * fabs(x));
    T sum = k * (0.31938153 +
                 k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))));
    T tail = exp(-x * x / 2) * 0.3989422804014327 * sum;
    return x > 0 ? 1 - tail : tail;
  }
  return T(0.5) * erfc(-x * T(V == wrong_constant ? 0.707 : M_SQRT1_2));
}

KERNEL black_scholes(const T* spot, const T* strike, const T* years, T* call, T rate, T vol,
                     int n) {
  int i = thread_index();
  if (i >= n) return;
  T t = years[i], spread = vol * sqrt(t);
  T d1 = (log(spot[i] / strike[i]) + (rate + vol * vol / 2) * t) / spread;
  T discount = V == wrong_lost_term ? 1 / (1 + rate * t) : exp(-rate * t);
  call[i] = spot[i] * normal_cdf<T, V>(d1) - strike[i] * discount * normal_cdf<T, V>(d1 - spread);
}

// Weights have 4 bits, a zero point of 8 and one scale for every 32.
KERNEL int4_gemv(const unsigned char* w, const T* scale, const T* x, T* y, int m, int k) {
  int row = thread_index();
  if (row >= m) return;
  w += row * k / 2, scale += row * k / 32;
  float acc = 0, part = 0;
  for (int j = 0; j < k; ++j) {
    float q = (w[j / 2] >> j % 2 * 4 & 15) - 8;
    if (V == wrong_clamped) q = fmaxf(q, -7);
    float s = float(scale[(V == wrong_off_by_one ? max(j - 1, 0) : j) / 32]);
    if (V == right_factored) {
      part += q * float(x[j]);
      if (j % 32 == 31) acc += s * part, part = 0;
    } else {
      acc = kept<T, V == wrong_narrow_sum>(acc + q * s * float(x[j]));
    }
  }
  y[row] = T(acc);
}

// h[t] = a[t] h[t - 1] + b[t], with one wave for each row. `s` is a multiple of 64.
KERNEL linear_recurrence(const T* a, const T* b, T* h, int s) {
  a += blockIdx.x * s, b += blockIdx.x * s, h += blockIdx.x * s;
  float state = 0;
  if (V == right_plain || V == wrong_narrow_sum) {
    if (threadIdx.x) return;
    for (int t = 0; t < s; ++t)
      h[t] = T(state = kept<T, V == wrong_narrow_sum>(float(a[t]) * state + float(b[t])));
    return;
  }
  for (int t = threadIdx.x; t < s; t += warpSize) {
    float gain = float(a[t]), sum = float(b[t]);
    for (int step = 1; step < warpSize; step *= 2) {
      float g = __shfl_up(gain, step), u = __shfl_up(sum, step);
      if (threadIdx.x >= step) sum += gain * u, gain *= g;
    }
    float value = gain * state + sum;
    h[t] = T(value);
    state = __shfl(V == wrong_lost_carry ? sum : value, warpSize - 1);
    if (V == wrong_narrow_intermediate) state = kept<__half>(state);
  }
}

KERNEL pairwise_distance(const T* a, const T* b, T* y, int n, int d) {
  int i = thread_index();
  if (i >= n * n) return;
  a += i / n * d, b += i % n * d;
  float parts[4] = {}, aa = 0, bb = 0, ab = 0;
  for (int j = 0; j < d; ++j) {
    float p = float(a[j]), q = float(b[j]), &part = parts[V == right_reordered ? j % 4 : 0];
    part = kept<T, V == wrong_narrow_sum>(part + (p - q) * (p - q));
    aa += p * p, bb += q * q, ab += p * q;
  }
  float sum =
      V == wrong_expanded ? aa + bb - 2 * ab : (parts[0] + parts[1]) + (parts[2] + parts[3]);
  y[i] = stored<T, V>(sqrtf(fmaxf(sum, 0)));
}

KERNEL srgb_to_lab(const T* rgb, T* lab, int n) {
  int i = thread_index();
  if (i >= n) return;
  const float to_xyz[3][3] = {{0.4124564f, 0.3575761f, 0.1804375f},
                              {0.2126729f, 0.7151522f, 0.0721750f},
                              {0.0193339f, 0.1191920f, 0.9503041f}};
  const float white[3] = {0.95047f, 1, 1.08883f};
  float linear[3], f[3];
  for (int e = 0; e < 3; ++e) {
    float c = float(rgb[3 * i + e]), base = (c + 0.055f) / 1.055f;
    float curve = V == right_exp2 ? exp2f(2.4f * log2f(base)) : powf(base, 2.4f);
    linear[e] = V == wrong_gamma ? powf(c, 2.2f) : c <= 0.04045f ? c / 12.92f : curve;
  }
  for (int e = 0; e < 3; ++e) {
    float t =
        (to_xyz[e][0] * linear[0] + to_xyz[e][1] * linear[1] + to_xyz[e][2] * linear[2]) / white[e];
    float root = V == wrong_constant ? powf(t, 0.333f) : cbrtf(t);
    f[e] = kept<T, V == wrong_narrow_intermediate>(t > 0.008856f ? root : 7.787f * t + 16.f / 116);
  }
  lab[3 * i] = T(116 * f[1] - 16);
  lab[3 * i + 1] = T(500 * (f[0] - f[1]));
  lab[3 * i + 2] = T(200 * (f[1] - f[2]));
}

KERNEL geglu(const T* gate, const T* up, T* y, int n) {
  int i = thread_index();
  if (i >= n) return;
  float g = float(gate[i]);
  y[i] = stored<T, V>(g * normal_cdf<float, V>(g) * float(up[i]));
}

// The divergence of the student's distribution from the teacher's, with one wave for each row.
KERNEL distillation(const T* teacher, const T* student, T* loss, float temperature, int k) {
  teacher += blockIdx.x * k, student += blockIdx.x * k;
  auto log_sum = [&](const T* x) {
    float top = -INFINITY, sum = 0;
    for (int j = threadIdx.x; j < k; j += warpSize) top = fmaxf(top, float(x[j]) / temperature);
    top = wave_max(top);
    for (int j = threadIdx.x; j < k; j += warpSize) sum += expf(float(x[j]) / temperature - top);
    return top + logf(wave_sum(sum));
  };
  float lt = log_sum(teacher), ls = log_sum(student), sum = 0;
  if (V == wrong_narrow_intermediate) lt = kept<T>(lt), ls = kept<T>(ls);
  for (int j = threadIdx.x; j < k; j += warpSize) {
    float p = float(teacher[j]) / temperature - lt, q = float(student[j]) / temperature - ls;
    if (V == right_fast)
      sum += __expf(p) * (float(teacher[j]) - float(student[j])) / temperature;
    else if (V == wrong_epsilon)
      sum += expf(p) * (p - logf(expf(q) + 1e-6f));
    else if (V == wrong_swapped)
      sum += expf(q) * (q - p);
    else
      sum += expf(p) * (p - q);
  }
  sum = wave_sum(sum) + (V == right_fast ? ls - lt : 0);
  if (threadIdx.x == 0) loss[blockIdx.x] = T(sum * temperature * temperature);
}

// Each point is a latitude and a longitude, in degrees.
KERNEL haversine(const T* a, const T* b, T* km, int n) {
  int i = thread_index();
  if (i >= n) return;
  T unit = V == wrong_float_constant ? T(float(M_PI) / 180) : T(M_PI / 180);
  T p = a[2 * i] * unit, q = b[2 * i] * unit, east = (b[2 * i + 1] - a[2 * i + 1]) * unit;
  T u = sin((b[2 * i] - a[2 * i]) * unit / 2), v = sin(east / 2),
    h = u * u + cos(p) * cos(q) * v * v;
  T angle = V == right_reordered ? 2 * atan2(sqrt(h), sqrt(1 - h)) : 2 * asin(sqrt(h));
  if (V == wrong_unstable) angle = acos(fmin(sin(p) * sin(q) + cos(p) * cos(q) * cos(east), T(1)));
  km[i] = T(V == wrong_constant ? 6378.137 : 6371) * angle;
}

// One wave for each row.
KERNEL cosine_similarity(const T* a, const T* b, T* y, int d) {
  a += blockIdx.x * d, b += blockIdx.x * d;
  constexpr bool narrow = V == wrong_narrow_sum, serial = narrow || V == right_reordered;
  float aa = 0, bb = 0, ab = 0;
  int end = V == wrong_lost_tail ? d / 8 * 8 : d;
  for (int j = serial ? 0 : threadIdx.x; j < end; j += serial ? 1 : warpSize) {
    float p = float(a[j]), q = float(b[j]);
    aa = kept<T, narrow>(aa + p * p), bb = kept<T, narrow>(bb + q * q),
    ab = kept<T, narrow>(ab + p * q);
  }
  if (!serial) aa = wave_sum(aa), bb = wave_sum(bb), ab = wave_sum(ab);
  if (threadIdx.x) return;
  if (V == wrong_epsilon)
    y[blockIdx.x] = T(ab * rsqrtf(aa * bb + 1e-4f));
  else
    y[blockIdx.x] = T(serial ? ab / fmaxf(sqrtf(aa) * sqrtf(bb), 1e-8f) : ab * rsqrtf(aa * bb));
}
