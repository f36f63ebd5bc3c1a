#include <hip/hip_runtime.h>

#include <type_traits>

// y = max(x, 0). The loop strides by the grid, so any number of blocks covers all of x.
template <class T, int Block>
__global__ void __launch_bounds__(Block) relu(const T* x, T* y, int n) {
  static_assert(!std::is_same<T, bool>::value, "relu takes numbers, not bool");
  // The narrow float types are classes, so they are compared as float.
  using Number = std::conditional_t<std::is_class<T>::value, float, T>;
  // mutate: equivalent `gridDim.x + Block`, `gridDim.y`: a shorter stride only repeats stores
  for (int i = blockIdx.x * Block + threadIdx.x; i < n; i += gridDim.x * Block) {
    T value = x[i];
    // NaN is not below 0, so it passes through.
    // mutate: equivalent `<= 0`: only the sign of a zero differs, and either is right
    y[i] = Number(value) < 0 ? T(0.f) : value;
  }
}

// This version needs only one instruction per element, but fmaxf turns NaN into 0.
template <class T, int Block>
__global__ void __launch_bounds__(Block) relu_fmax(const T* x, T* y, int n) {
  int i = blockIdx.x * Block + threadIdx.x;
  if (i < n) y[i] = T(fmaxf(float(x[i]), 0.f));
}
