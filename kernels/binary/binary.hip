#include <hip/hip_runtime.h>

#include <type_traits>

// The narrow float types are classes, so their arithmetic is done in float.
template <class T> using Number = std::conditional_t<std::is_class<T>::value, float, T>;

template <class T, int Width> struct alignas(Width * sizeof(T)) Vector {
  T elements[Width];
};

// Each thread moves Width elements per load or store. The last thread handles the tail one by one.
template <int Width, class T, class Function>
__device__ void combine(const T* a, const T* b, T* c, int n, Function function) {
  auto apply = [&](T left, T right) { return T(function(Number<T>(left), Number<T>(right))); };
  int first = (blockIdx.x * blockDim.x + threadIdx.x) * Width;
  // mutate: equivalent `>= n`: the tail's loop is right for a whole vector too
  if (first + Width > n) {
    for (int i = first; i < n; ++i) c[i] = apply(a[i], b[i]);
    return;
  }
  using V = Vector<T, Width>;
  V left = *reinterpret_cast<const V*>(a + first), right = *reinterpret_cast<const V*>(b + first);
  for (int i = 0; i < Width; ++i) left.elements[i] = apply(left.elements[i], right.elements[i]);
  *reinterpret_cast<V*>(c + first) = left;
}

// c = a + alpha · b
template <class T, int Block, int Width>
__global__ void __launch_bounds__(Block) add(const T* a, const T* b, T* c, Number<T> alpha, int n) {
  combine<Width>(a, b, c, n, [=](auto left, auto right) { return left + alpha * right; });
}

// c = a · b
template <class T, int Block, int Width>
__global__ void __launch_bounds__(Block) mul(const T* a, const T* b, T* c, int n) {
  combine<Width>(a, b, c, n, [](auto left, auto right) { return left * right; });
}
