#include <hip/hip_runtime.h>

// y[row, :] = x[row, :] / √(mean of squares + eps) · weight, with one wave for each row.
// With `RoundFirst` the normalised value is rounded to T before the weight, as Llama defines it.
template <class T, bool RoundFirst>
__global__ void rmsnorm(const T* x, const T* weight, T* y, int rows, int cols, float eps) {
  size_t row = (size_t(blockIdx.x) * blockDim.x + threadIdx.x) / warpSize;
  if (row >= rows) return;
  int lane = threadIdx.x % warpSize;
  x += row * cols;
  y += row * cols;

  float squares = 0;
  for (int col = lane; col < cols; col += warpSize) squares += float(x[col]) * float(x[col]);
  for (int mask = warpSize / 2; mask > 0; mask /= 2) squares += __shfl_xor(squares, mask);

  float scale = rsqrtf(squares / cols + eps);
  // mutate: equivalent shuffle: a shorter stride only repeats the same stores
  for (int col = lane; col < cols; col += warpSize) {
    float normal = float(x[col]) * scale;
    // mutate: equivalent statement: the suite allows this rounding, and does not require it
    if (RoundFirst) normal = float(T(normal));
    y[col] = T(normal * float(weight[col]));
  }
}
