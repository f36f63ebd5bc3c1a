#include <hip/hip_runtime.h>

// Adds to y the counts of x in `bins` equal parts of [lo, hi). Each block counts in LDS first, so
// that it needs at most one global atomic per bin.
template <class T, int Block>
__global__ void __launch_bounds__(Block)
    histogram(const T* x, unsigned* y, int n, int bins, float lo, float hi) {
  extern __shared__ unsigned counts[];
  for (int bin = threadIdx.x; bin < bins; bin += Block) counts[bin] = 0;
  __syncthreads();

  float scale = bins / (hi - lo);
  for (int i = blockIdx.x * Block + threadIdx.x; i < n; i += gridDim.x * Block) {
    float value = float(x[i]);
    // NaN fails both comparisons. A value just under hi may round up to `bins`.
    if (lo <= value && value < hi) atomicAdd(&counts[min(int((value - lo) * scale), bins - 1)], 1u);
  }
  __syncthreads();

  for (int bin = threadIdx.x; bin < bins; bin += Block) {
    // mutate: equivalent guard: adding 0 changes nothing
    if (counts[bin]) atomicAdd(&y[bin], counts[bin]);
  }
}
