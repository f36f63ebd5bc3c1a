#include <hip/hip_runtime.h>

// y = max(x, 0). The loop strides by the grid, so any number of blocks covers all of x.
template <class T, int Block>
__global__ void __launch_bounds__(Block) relu(const T* x, T* y, int n) {
  for (int i = blockIdx.x * Block + threadIdx.x; i < n; i += gridDim.x * Block) {
    float value = float(x[i]);
    // Not fmaxf, which would turn NaN into 0.
    y[i] = T(value < 0 ? 0.f : value);
  }
}
