// Each namespace of this folder holds one kernel template. Each enumerator of its `Variant` is one
// kernel, `right_…` or `wrong_…`. Brackets name its dtypes where they are not its family's.
// Except in indexing.hip, the wrong kernels stay within their buffers and write every output: their
// values are what is wrong.
#pragma once

#include <float.h>
#include <pytest_kernels/dtypes.h>
#include <stdint.h>

#include <type_traits>

constexpr int kBlock = 128;
constexpr float kInf = __builtin_inff(), kLog2e = 1.44269504f;

#define EACH(i, n) for (int i = blockIdx.x * kBlock + threadIdx.x; i < n; i += gridDim.x * kBlock)

template <class T> __device__ float rounded(float x) { return float(T(x)); }

__device__ inline float tf32(float x) {
  return x != x ? x : __uint_as_float((__float_as_uint(x) + 0x1000) & 0xffffe000);
}

// To a 16-bit float, toward zero if `Truncate`.
template <class T, bool Truncate> __device__ T narrowed(float x) {
  constexpr unsigned kept = std::is_same_v<T, __half> ? 0xffffe000 : 0xffff0000;
  return T(Truncate && x == x ? __uint_as_float(__float_as_uint(x) & kept) : x);
}

struct Add {
  template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};

struct Max {
  __device__ float operator()(float a, float b) const { return a > b || a != a ? a : b; }
};

struct Kahan {
  float sum = 0, lost = 0;
  __device__ void add(float x) {
    float term = x - lost, next = sum + term;
    lost = isfinite(next) ? (next - sum) - term : 0;
    sum = next;
  }
};

// Every thread gets the result, over the first `lanes` threads.
template <class T, class Op> __device__ T block_reduce(T value, Op op, int lanes = kBlock) {
  __shared__ T values[kBlock];
  values[threadIdx.x] = value;
  __syncthreads();
  for (int step = lanes / 2; step > 0; step /= 2) {
    if (threadIdx.x < step)
      values[threadIdx.x] = op(values[threadIdx.x], values[threadIdx.x + step]);
    __syncthreads();
  }
  value = values[0];
  __syncthreads();
  return value;
}

// The sum of term(0) to term(n - 1). Each thread keeps its share in an `Acc`.
template <class Acc = float, class Term> __device__ float block_sum(int n, Term term) {
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += kBlock) sum = rounded<Acc>(sum + term(i));
  return block_reduce(sum, [](float a, float b) { return rounded<Acc>(a + b); });
}

// The same sum, by one thread from first to last.
template <class Term> __device__ float serial_sum(int n, Term term) {
  float sum = 0;
  for (int i = 0; threadIdx.x == 0 && i < n; ++i) sum += term(i);
  return block_reduce(sum, Add(), 1);
}

__device__ inline int round_up(int n, int step) { return (n + step - 1) / step * step; }

// What a loop over vectors of four covers, if it forgets the remainder. Short rows take another
// path.
__device__ inline int without_tail(int n) { return n < 4 ? n : n / 4 * 4; }
