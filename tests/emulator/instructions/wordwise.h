// What the tables that wordwise.py compiles may use.
#pragma once

#include <hip/hip_runtime.h>

using u32 = unsigned;
using u64 = unsigned long long;
template <class T, int N> using vec = T __attribute__((ext_vector_type(N)));
using h2 = vec<_Float16, 2>;
using s2 = vec<short, 2>;
using us2 = vec<unsigned short, 2>;

template <class To, class From> __device__ To as(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class T> __device__ void put(u32* y, T value) {
  __builtin_memcpy(y, &value, sizeof value);
}

#define F(x) as<float>(x)
#define H(x) as<h2>(x)
// One statement, whose %0 starts as `c`. %1 is `a`, and %2 is `b`.
#define ASM(text)                                   \
  ({                                                \
    u32 d = c;                                      \
    asm volatile(text : "+&v"(d) : "v"(a), "v"(b)); \
    d;                                              \
  })
