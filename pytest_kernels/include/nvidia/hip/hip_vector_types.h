// Adds element-wise arithmetic to vector types such as float4. HIP's have it, and CUDA's do not.
#pragma once

#include <cuda_runtime.h>

#include <type_traits>

namespace pytest_kernels {

template <class V> struct Vector {};
#define PYTEST_KERNELS_VECTOR(V, n)  \
  template <> struct Vector<V##n> {  \
    using Self = V##n;               \
    using Item = decltype(Self::x);  \
    static constexpr int length = n; \
  };
#define PYTEST_KERNELS_VECTORS(V) \
  PYTEST_KERNELS_VECTOR(V, 1)     \
  PYTEST_KERNELS_VECTOR(V, 2) PYTEST_KERNELS_VECTOR(V, 3) PYTEST_KERNELS_VECTOR(V, 4)
#define PYTEST_KERNELS_INTEGER_VECTORS(V) PYTEST_KERNELS_VECTORS(V) PYTEST_KERNELS_VECTORS(u##V)
PYTEST_KERNELS_INTEGER_VECTORS(char)
PYTEST_KERNELS_INTEGER_VECTORS(short)
PYTEST_KERNELS_INTEGER_VECTORS(int)
PYTEST_KERNELS_INTEGER_VECTORS(long)
PYTEST_KERNELS_INTEGER_VECTORS(longlong)
PYTEST_KERNELS_VECTORS(float)
PYTEST_KERNELS_VECTORS(double)

template <class V> using ItemOf = typename Vector<V>::Item;
template <class V> using IfVector = typename Vector<V>::Self;

template <class V> __host__ __device__ ItemOf<V>& item(V& vector, int index) {
  return reinterpret_cast<ItemOf<V>*>(&vector)[index];
}

template <class V> __host__ __device__ V filled(ItemOf<V> value) {
  V vector;
  for (int i = 0; i < Vector<V>::length; ++i) item(vector, i) = value;
  return vector;
}

}  // namespace pytest_kernels

#define PYTEST_KERNELS_VECTOR_FUNCTION \
  template <class V> __host__ __device__ pytest_kernels::IfVector<V>
#define PYTEST_KERNELS_VECTOR_OPERATOR(op)                                            \
  PYTEST_KERNELS_VECTOR_FUNCTION operator op(V a, V b) {                              \
    for (int i = 0; i < pytest_kernels::Vector<V>::length; ++i)                       \
      pytest_kernels::item(a, i) op## = pytest_kernels::item(b, i);                   \
    return a;                                                                         \
  }                                                                                   \
  PYTEST_KERNELS_VECTOR_FUNCTION operator op(V a, pytest_kernels::ItemOf<V> b) {      \
    return a op pytest_kernels::filled<V>(b);                                         \
  }                                                                                   \
  PYTEST_KERNELS_VECTOR_FUNCTION operator op(pytest_kernels::ItemOf<V> a, V b) {      \
    return pytest_kernels::filled<V>(a) op b;                                         \
  }                                                                                   \
  template <class V, class Other>                                                     \
  __host__ __device__ pytest_kernels::IfVector<V>& operator op## = (V & a, Other b) { \
    return a = a op b;                                                                \
  }
PYTEST_KERNELS_VECTOR_OPERATOR(+)
PYTEST_KERNELS_VECTOR_OPERATOR(-)
PYTEST_KERNELS_VECTOR_OPERATOR(*)
PYTEST_KERNELS_VECTOR_OPERATOR(/)
PYTEST_KERNELS_VECTOR_OPERATOR(%)
PYTEST_KERNELS_VECTOR_OPERATOR(&)
PYTEST_KERNELS_VECTOR_OPERATOR(|)
PYTEST_KERNELS_VECTOR_OPERATOR(^)
PYTEST_KERNELS_VECTOR_OPERATOR(<<)
PYTEST_KERNELS_VECTOR_OPERATOR(>>)

PYTEST_KERNELS_VECTOR_FUNCTION operator-(V a) {
  for (int i = 0; i < pytest_kernels::Vector<V>::length; ++i) {
    pytest_kernels::item(a, i) = -pytest_kernels::item(a, i);
  }
  return a;
}

template <class V, class = pytest_kernels::IfVector<V>>
__host__ __device__ bool operator==(V a, V b) {
  for (int i = 0; i < pytest_kernels::Vector<V>::length; ++i) {
    if (pytest_kernels::item(a, i) != pytest_kernels::item(b, i)) return false;
  }
  return true;
}

template <class V, class = pytest_kernels::IfVector<V>>
__host__ __device__ bool operator!=(V a, V b) {
  return !(a == b);
}
