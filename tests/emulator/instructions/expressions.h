// What the tables that expressions.py compiles may use.
#pragma once

#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#if __has_include(<hip/hip_bf16.h>)
#include <hip/hip_bf16.h>
#endif
#include <hip/hip_bfloat16.h>

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using i128 = __int128;
using u128 = unsigned __int128;
using f16 = __half;
using bf16 = hip_bfloat16;
using f32 = float;
using f64 = double;

template <class T, int N> using vec = T __attribute__((ext_vector_type(N)));

template <class To, class From> __device__ To as(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

__device__ inline u128 wide(u64 high, u64 low) { return u128(high) << 64 | low; }
__device__ inline u64 fold(u128 x) { return u64(x >> 64) * 3 + u64(x); }

// A function for each row, so that the optimiser cannot merge rows.
#define ROW(number, In, Out, ...)                                                                 \
  case number:                                                                                    \
    ((Out*)out)[i] = [](In a, In b, In c) __attribute__((noinline)) { return Out(__VA_ARGS__); }( \
                         ((const In*)a)[i], ((const In*)b)[i], ((const In*)c)[i]);                \
    break;
