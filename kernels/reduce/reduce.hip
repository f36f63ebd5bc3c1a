#include <hip/hip_runtime.h>

// The sum over a wave, in its first lane.
__device__ inline float wave_sum(float value) {
  for (int offset = warpSize / 2; offset > 0; offset /= 2) value += __shfl_down(value, offset);
  return value;
}

// y[row] = the sum of x[row, :], with one block for each row.
template <class T, int Block>
__global__ void __launch_bounds__(Block) row_sum(const T* x, T* y, int cols) {
  static_assert(Block % 64 == 0, "a block is whole waves, of either width");
  // Sized for waves of 32, since the width is not a constant in every toolchain.
  __shared__ float partials[Block / 32];
  const T* row = x + size_t(blockIdx.x) * cols;
  int lane = threadIdx.x % warpSize, wave = threadIdx.x / warpSize;

  float sum = 0;
  for (int col = threadIdx.x; col < cols; col += Block) sum += float(row[col]);
  sum = wave_sum(sum);
  if (lane == 0) partials[wave] = sum;
  __syncthreads();

  if (wave != 0) return;
  sum = wave_sum(lane < Block / warpSize ? partials[lane] : 0.f);
  if (lane == 0) y[blockIdx.x] = T(sum);
}
