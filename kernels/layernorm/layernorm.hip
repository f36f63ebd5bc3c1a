#include <hip/hip_runtime.h>

// Welford's running moments. Unlike E[x²] − mean², they stay accurate when the mean is very large.
struct Moments {
  float count, mean, squares;  // `squares` sums the squared deviations from the mean

  __device__ Moments merge(Moments other) const {
    float total = count + other.count, delta = other.mean - mean;
    float share = other.count / fmaxf(total, 1);
    return {total, mean + delta * share, squares + other.squares + delta * delta * count * share};
  }
};

// y[row, :] = (x[row, :] − mean) / √(variance + eps) · weight + bias, with one block for each row.
template <class T, int Block>
__global__ void __launch_bounds__(Block) layernorm(const T* x, const T* weight, const T* bias, T* y,
                                                   int cols, int ldx, int ldy, float eps) {
  static_assert(Block % 64 == 0, "a block is whole waves, of either width");
  __shared__ Moments partials[Block / 32];
  x += size_t(blockIdx.x) * ldx;
  y += size_t(blockIdx.x) * ldy;

  Moments mine = {};
  for (int col = threadIdx.x; col < cols; col += Block) mine = mine.merge({1, float(x[col]), 0});
  for (int offset = warpSize / 2; offset > 0; offset /= 2) {
    mine = mine.merge({__shfl_down(mine.count, offset), __shfl_down(mine.mean, offset),
                       __shfl_down(mine.squares, offset)});
  }
  if (threadIdx.x % warpSize == 0) partials[threadIdx.x / warpSize] = mine;
  __syncthreads();
  Moments row = partials[0];
  for (int wave = 1; wave < Block / warpSize; ++wave) row = row.merge(partials[wave]);

  float scale = rsqrtf(row.squares / cols + eps);
  for (int col = threadIdx.x; col < cols; col += Block) {
    y[col] = T((float(x[col]) - row.mean) * scale * float(weight[col]) + float(bias[col]));
  }
}
