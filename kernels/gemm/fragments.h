// What the matrix cores of both vendors share: waves, and vectors of raw bits.
#pragma once

#include <pytest_kernels/dtypes.h>

#include <type_traits>

__host__ __device__ constexpr int cdiv(int size, int step) { return (size + step - 1) / step; }

// Operands are moved as raw bits, because only the matrix cores need to interpret them.
template <class T> using Bits = std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>;

#ifdef __NVCC__
constexpr int kLanes = 32;

// nvcc has no vector extension in device code.
template <class T, int N> struct alignas((N * sizeof(T) | 16) & -(N * sizeof(T) | 16)) Vector {
  __device__ T& operator[](int index) { return elements[index]; }
  __device__ const T& operator[](int index) const { return elements[index]; }
  __device__ void operator+=(Vector other) {
#pragma unroll
    for (int e = 0; e < N; ++e) elements[e] += other[e];
  }

  T elements[N];
};
#else
constexpr int kLanes = 64;

template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));
#endif

// Views `whole` as an array of Piece, and returns element `index`.
template <class Piece, class Whole> __device__ Piece piece(const Whole& whole, int index) {
  Piece result;
  __builtin_memcpy(&result, reinterpret_cast<const char*>(&whole) + index * sizeof(Piece),
                   sizeof(Piece));
  return result;
}
