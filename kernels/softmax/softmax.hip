#include <hip/hip_runtime.h>

// Combines a value from every thread, and gives the result to all. `partials` holds a float for
// each wave. A second call needs an array of its own, as slower waves may still read this one.
template <int Block, class Combine>
__device__ float block_reduce(float value, float* partials, Combine combine) {
  for (int mask = warpSize / 2; mask > 0; mask /= 2) {
    value = combine(value, __shfl_xor(value, mask));
  }
  // mutate: equivalent guard, `!=`, `== 1`: every lane of a wave holds the same value
  // mutate: equivalent `threadIdx.y % warpSize`, `% (warpSize / 2)`: any lane may store it
  if (threadIdx.x % warpSize == 0) partials[threadIdx.x / warpSize] = value;
  __syncthreads();
  value = partials[0];
  for (int wave = 1; wave < Block / warpSize; ++wave) value = combine(value, partials[wave]);
  return value;
}

// y[row, :] = softmax(x[row, :]), with one block for each row.
template <class T, int Block>
__global__ void __launch_bounds__(Block) softmax(const T* x, T* y, int cols) {
  static_assert(Block % 64 == 0, "a block is whole waves, of either width");
  __shared__ float maxima[Block / 32], sums[Block / 32];
  x += size_t(blockIdx.x) * cols;
  y += size_t(blockIdx.x) * cols;

  float top = -INFINITY;
  for (int col = threadIdx.x; col < cols; col += Block) top = fmaxf(top, float(x[col]));
  top = block_reduce<Block>(top, maxima, [](float a, float b) { return fmaxf(a, b); });

  float sum = 0;
  for (int col = threadIdx.x; col < cols; col += Block) sum += expf(float(x[col]) - top);
  sum = block_reduce<Block>(sum, sums, [](float a, float b) { return a + b; });

  for (int col = threadIdx.x; col < cols; col += Block) y[col] = T(expf(float(x[col]) - top) / sum);
}
