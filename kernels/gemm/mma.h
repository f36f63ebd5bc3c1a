// One warp's matrix product, on the tensor cores of sm_80 and later.
#pragma once

#include "fragments.h"

// A fragment is one run of consecutive elements from every eighth row. Each row is divided among
// four lanes. `run_at(row, quarter, Run{})` gives the address of a run.
template <class Fragment, int Size, class Locate> __device__ Fragment gather_runs(Locate run_at) {
  constexpr int kRuns = Size / 8;
  using Run = Vector<uint8_t, sizeof(Fragment) / kRuns>;
  int lane = threadIdx.x % kLanes;
  Run runs[kRuns];
#pragma unroll
  for (int r = 0; r < kRuns; ++r) runs[r] = *run_at(8 * r + lane / 4, lane % 4, Run{});
  return piece<Fragment>(runs, 0);
}

// This lane's part of the first Size rows, for warp tile `step` along K.
template <class Fragment, int Size, class Row>
__device__ Fragment read_rows(const Row* rows, int step) {
  return gather_runs<Fragment, Size>([&](int row, int quarter, auto run) {
    return reinterpret_cast<const decltype(run)*>(rows[row]) + 4 * step + quarter;
  });
}

// This lane's part of a preshuffled warp tile, whose element l is part l / Size of row l % Size.
template <int Size, class Fragment> __device__ Fragment read_shuffled(const Fragment* tile) {
  return gather_runs<Fragment, Size>([&](int row, int quarter, auto run) {
    constexpr int kRuns = Size / 8;
    const Fragment* part = tile + quarter / kRuns * Size + row;
    return reinterpret_cast<const decltype(run)*>(part) + quarter % kRuns;
  });
}

// Converts an OCP 8-bit float to fp16, because sm_80 has no instructions for those.
template <class T> __device__ uint16_t widen(uint8_t code) {
  if constexpr (std::is_same_v<T, pk::bf8>) return code << 8;
  __half fields = __ushort_as_half((code & 0x80) << 8 | (code & 0x7f) << 7);
  return (code & 0x7f) == 0x7f ? 0x7fff : __half_as_ushort(__hmul(fields, __float2half(256)));
}

// Multiplies one warp tile: Size x Depth of A by Depth x Size of B.
template <class T, int Size, int Depth> struct MatrixCore {
  static_assert(Size == 16 || Size == 32, "a warp tile is 16x16 or 32x32");
  static_assert(Depth == 8 || Depth % 16 == 0, "a warp tile's K must fill whole instructions");
  static constexpr int kPerLane = Size * Depth / kLanes;
  static constexpr int kResults = Size * Size / kLanes;

  using Fragment = Vector<Bits<T>, kPerLane>;
  using Result = Vector<float, kResults>;

  // The row and column in the warp tile of a lane's result `r`. An instruction gives it four.
  __device__ static int row(int lane, int r) {
    return r / 4 / kRuns * 16 + r % 4 / 2 * 8 + lane / 4;
  }
  __device__ static int col(int lane, int r) { return r / 4 % kRuns * 8 + lane % 4 * 2 + r % 2; }

  // Returns a @ b + c. The order along K does not matter, because A and B use the same one.
  __device__ __forceinline__ static Result multiply(Fragment a, Fragment b, Result c) {
    if constexpr (sizeof(T) == 1) {
      Vector<uint16_t, kPerLane> x, y;
#pragma unroll
      for (int e = 0; e < kPerLane; ++e) x[e] = widen<T>(a[e]), y[e] = widen<T>(b[e]);
      return MatrixCore<__half, Size, Depth>::multiply(x, y, c);
    } else {
#pragma unroll
      for (int pair = 0; pair < Depth / 8; pair += 2) {
#pragma unroll
        for (int part = 0; part < kResults / 4; ++part) {
          accumulate(&c[4 * part], a, part / kRuns * 2, b, part % kRuns, pair);
        }
      }
      return c;
    }
  }

 private:
  static constexpr int kRuns = Size / 8;

  __device__ static uint32_t word(const Fragment& fragment, int run, int pair) {
    int first = run * (Depth / 4) + 2 * pair;
    return fragment[first] | uint32_t(fragment[first + 1]) << 16;
  }

#define MMA(shape, type, factors, ...)                                 \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type \
               ".f32 {%0, %1, %2, %3}, " factors ", {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])        \
               : "r"(word(a, i, pair)), "r"(word(a, i + 1, pair)),     \
                 "r"(word(b, j, pair)), ##__VA_ARGS__)
#define MMA_OF(type)                                                               \
  if constexpr (Depth == 8) {                                                      \
    MMA("m16n8k8", type, "{%4, %5}, {%6}");                                        \
  } else {                                                                         \
    MMA("m16n8k16", type, "{%4, %5, %7, %8}, {%6, %9}", "r"(word(a, i, pair + 1)), \
        "r"(word(a, i + 1, pair + 1)), "r"(word(b, j, pair + 1)));                 \
  }

  // One instruction, for the runs i and i + 1 of A and j of B, from this pair of elements on.
  __device__ __forceinline__ static void accumulate(float* c, const Fragment& a, int i,
                                                    const Fragment& b, int j, int pair) {
    if constexpr (std::is_same_v<T, __half>) {
      MMA_OF("f16")
    } else {
      MMA_OF("bf16")
    }
  }

#undef MMA_OF
#undef MMA
};
