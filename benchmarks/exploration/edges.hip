// Kernels whose bug, if BUG is true, shows only at certain sizes or on certain inputs.
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#include <cfloat>

#define KERNEL template <bool BUG> __global__ void
#define EACH(i, n) for (int i = blockIdx.x * 64 + threadIdx.x; i < n; i += gridDim.x * 64)

// Inputs

// A row of zeros is divided by its length.
KERNEL normalise(const float* x, float* y, int rows, int cols) {
  EACH(r, rows) {
    float sum = 0;
    for (int c = 0; c < cols; ++c) sum += x[r * cols + c] * x[r * cols + c];
    float length = BUG ? sqrtf(sum) : fmaxf(sqrtf(sum), 1e-12f);
    for (int c = 0; c < cols; ++c) y[r * cols + c] = x[r * cols + c] / length;
  }
}

// A block of 32 zeros has a scale of 0.
KERNEL block_scale(const float* x, float* y, int n) {
  EACH(i, n) {
    float top = 0;
    for (int j = i / 32 * 32; j < i / 32 * 32 + 32; ++j) top = fmaxf(top, fabsf(x[j]));
    y[i] = !BUG && top == 0 ? 0 : x[i] / top;
  }
}

// The last of equal maxima wins.
KERNEL argmax(const float* x, int* y, int rows, int cols) {
  EACH(r, rows) {
    int best = 0;
    for (int c = 1; c < cols; ++c)
      if (BUG ? x[r * cols + c] >= x[r * cols + best] : x[r * cols + c] > x[r * cols + best])
        best = c;
    y[r] = best;
  }
}

// Equal values get the same rank.
KERNEL rank_sort(const float* x, float* y, int n) {
  EACH(i, n) {
    int rank = 0;
    for (int j = 0; j < n; ++j) rank += x[j] < x[i] || (!BUG && x[j] == x[i] && j < i);
    y[rank] = x[i];
  }
}

// The one-pass formula cancels when the mean is large.
KERNEL variance(const float* x, float* y, int rows, int cols) {
  EACH(r, rows) {
    float origin = BUG ? 0 : x[r * cols], sum = 0, squares = 0;
    for (int c = 0; c < cols; ++c) {
      float v = x[r * cols + c] - origin;
      sum += v, squares += v * v;
    }
    y[r] = squares / cols - sum / cols * (sum / cols);
  }
}

// The maximum is not subtracted.
KERNEL log_sum_exp(const float* x, float* y, int rows, int cols) {
  EACH(r, rows) {
    float top = BUG ? 0 : x[r * cols], sum = 0;
    for (int c = 0; c < cols && !BUG; ++c) top = fmaxf(top, x[r * cols + c]);
    for (int c = 0; c < cols; ++c) sum += __expf(x[r * cols + c] - top);
    y[r] = top + __logf(sum);
  }
}

// The running maximum starts at the smallest positive float.
KERNEL row_max(const float* x, float* y, int rows, int cols) {
  EACH(r, rows) {
    float top = BUG ? FLT_MIN : -FLT_MAX;
    for (int c = 0; c < cols; ++c) top = fmaxf(top, x[r * cols + c]);
    y[r] = top;
  }
}

// The running minimum starts at a large number that is not the largest.
KERNEL row_min(const float* x, float* y, int rows, int cols) {
  EACH(r, rows) {
    float least = BUG ? 1e30f : FLT_MAX;
    for (int c = 0; c < cols; ++c) least = fminf(least, x[r * cols + c]);
    y[r] = least;
  }
}

// Both exponentials overflow.
KERNEL own_tanh(const float* x, float* y, int n) {
  EACH(i, n) {
    float e = expf(2 * x[i]);
    y[i] = BUG ? (e - 1) / (e + 1) : 1 - 2 / (e + 1);
  }
}

// The squares are taken in fp16.
KERNEL half_rms(const __half* x, __half* y, int rows, int cols) {
  EACH(r, rows) {
    float sum = 0;
    for (int c = 0; c < cols; ++c) {
      float square = float(x[r * cols + c]) * float(x[r * cols + c]);
      sum += BUG ? float(__half(square)) : square;
    }
    y[r] = __half(sqrtf(sum / cols));
  }
}

// Epsilon is added after the root.
KERNEL epsilon(const __half* x, __half* y, int rows, int cols) {
  EACH(r, rows) {
    float sum = 0;
    for (int c = 0; c < cols; ++c) sum += float(x[r * cols + c]) * float(x[r * cols + c]);
    float root = BUG ? sqrtf(sum / cols) + 1e-5f : sqrtf(sum / cols + 1e-5f);
    for (int c = 0; c < cols; ++c) y[r * cols + c] = __half(float(x[r * cols + c]) / root);
  }
}

// A value out of range wraps.
KERNEL saturate(const float* x, int8_t* y, int n) {
  EACH(i, n) {
    int q = rintf(8 * x[i]);
    y[i] = BUG ? q : max(-127, min(q, 127));
  }
}

// Halves are rounded away from zero.
KERNEL nearest(const float* x, float* y, int n) {
  EACH(i, n) y[i] = BUG ? roundf(x[i]) : rintf(x[i]);
}

// The elements past a row's length are multiplied by 0.
KERNEL ragged_sum(const float* x, const int* lengths, float* y, int rows, int cols) {
  EACH(r, rows) {
    float sum = 0;
    for (int c = 0; c < (BUG ? cols : lengths[r]); ++c) sum += x[r * cols + c] * (c < lengths[r]);
    y[r] = sum;
  }
}

// y is read although beta is 0.
KERNEL overwrite(const float* x, float* y, float beta, int n) {
  EACH(i, n) y[i] = BUG || beta != 0 ? 2 * x[i] + beta * y[i] : 2 * x[i];
}

// Sizes

// The tail after the last whole vector has room for only two elements.
KERNEL by_fours(const float* x, float* y, int n) {
  EACH(i, (n + 3) / 4) {
    int count = n - 4 * i >= 4 ? 4 : min(n - 4 * i, BUG ? 2 : 3);
    for (int j = 4 * i; j < 4 * i + count; ++j) y[j] = 2 * x[j];
  }
}

// The stride is right only while the matrix is not wide.
KERNEL column_sum(const float* x, float* y, int rows, int cols) {
  EACH(c, cols) {
    float sum = 0;
    for (int r = 0; r < rows; ++r) sum += x[r * (BUG ? min(rows, cols) : cols) + c];
    y[c] = sum;
  }
}

// A single element has no neighbour.
KERNEL difference(const float* x, float* y, int n) {
  EACH(i, n) y[i] = i + 1 < n ? x[i + 1] - x[i] : !BUG && n == 1 ? x[i] : x[i] - x[i - 1];
}

// The index has 16 bits.
KERNEL narrow_index(const float* x, float* y, int n) { EACH(i, n) y[i] = x[BUG ? uint16_t(i) : i]; }

// A path for rows of whole vectors drops the last vector of a row that ends within a tile.
KERNEL vector_rows(const float* x, float* y, int cols, int ldx) {
  if (threadIdx.x) return;
  bool is_short = BUG && cols % 4 == 0 && cols % 64 != 0;
  float sum = 0;
  for (int c = 0; c < cols - 4 * is_short; ++c) sum += x[size_t(blockIdx.x) * ldx + c];
  y[blockIdx.x] = sum;
}
