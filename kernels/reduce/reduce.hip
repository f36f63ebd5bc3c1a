#include <hip/hip_runtime.h>

#include <climits>

// Each reduction has an identity, none(), and a value for one element, of(). merge() combines two.
struct Sum {
  float value;
  __device__ static Sum none() { return {0}; }
  __device__ static Sum of(float x, int) { return {x}; }
  __device__ Sum merge(Sum other) const { return {value + other.value}; }
  __device__ Sum down(int offset) const { return {__shfl_down(value, offset)}; }
  __device__ float result() const { return value; }
};

struct Max {
  float value;
  __device__ static Max none() { return {-INFINITY}; }
  __device__ static Max of(float x, int) { return {x}; }
  // fmaxf would drop a NaN.
  __device__ Max merge(Max other) const {
    // mutate: equivalent bound: either of two equal values will do
    return isnan(value) || value > other.value ? *this : other;
  }
  __device__ Max down(int offset) const { return {__shfl_down(value, offset)}; }
  __device__ float result() const { return value; }
};

struct ArgMax {
  float value;
  int index;
  __device__ static ArgMax none() { return {-INFINITY, INT_MAX}; }
  __device__ static ArgMax of(float x, int col) { return {x, col}; }
  // NaN counts as the greatest value, and a tie goes to the lower index.
  __device__ ArgMax merge(ArgMax other) const {
    bool tie = value == other.value || (isnan(value) && isnan(other.value));
    // mutate: equivalent bound: equal values are a tie, and equal indices the same element
    bool wins = tie ? index < other.index : isnan(value) || value > other.value;
    return wins ? *this : other;
  }
  __device__ ArgMax down(int offset) const {
    return {__shfl_down(value, offset), __shfl_down(index, offset)};
  }
  __device__ int result() const { return index; }
};

// Reduces over a wave. Only the first lane gets the result.
template <class R> __device__ R wave_reduce(R mine) {
  for (int offset = warpSize / 2; offset > 0; offset /= 2) mine = mine.merge(mine.down(offset));
  return mine;
}

// y[row] = the reduction R of x[row, :], with one block for each row.
template <class R, class T, class Y, int Block>
__global__ void __launch_bounds__(Block) reduce(const T* x, Y* y, int cols, int ldx) {
  static_assert(Block % 64 == 0, "a block is whole waves, of either width");
  // The array is sized for waves of 32, because warpSize is not a constant in every toolchain.
  __shared__ R partials[Block / 32];
  const T* row = x + size_t(blockIdx.x) * ldx;
  int lane = threadIdx.x % warpSize, wave = threadIdx.x / warpSize;

  R mine = R::none();
  for (int col = threadIdx.x; col < cols; col += Block) {
    mine = mine.merge(R::of(float(row[col]), col));
  }
  mine = wave_reduce(mine);
  if (lane == 0) partials[wave] = mine;
  __syncthreads();

  // mutate: equivalent guard: every wave would store the same result
  if (wave != 0) return;
  mine = wave_reduce(lane < Block / warpSize ? partials[lane] : R::none());
  if (lane == 0) y[blockIdx.x] = Y(mine.result());
}
