#include <hip/hip_runtime.h>

__device__ __noinline__ float twice(float a) { return a * 2; }

// `x` holds a subnormal, the smallest normal number, 0.5, and the largest power of two.
__global__ void compute(const float* x, const double* wide, float* y, double* wide_y) {
  y[0] = x[0] + x[1];
  y[1] = x[1] * x[2];
  y[2] = x[0] > 0;
  y[3] = twice(x[0]);
  y[4] = float(wide[0]);
  y[5] = -x[0];
  y[6] = x[3] / x[4];
  wide_y[0] = x[0];
  wide_y[1] = wide[1] * 2;
}
