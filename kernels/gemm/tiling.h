// How a block's tile of C is divided among its waves, and the accumulator that holds the tile.
#pragma once

#ifdef __NVCC__
#include "mma.h"
#else
#include "mfma.h"
#endif

template <int M, int N, int K> struct Shape {
  static constexpr int m = M, n = N, k = K;
};

// A block is Waves::m x Waves::n waves. Each covers its part of the tile with warp tiles.
template <class T, class TileShape, class WaveShape, class WarpShape> struct Tiling {
  using Element = T;
  using Tile = TileShape;
  using Waves = WaveShape;
  using Warp = WarpShape;
  using Core = MatrixCore<T, Warp::m, Warp::k>;
  static_assert(Warp::m == Warp::n && Waves::k == 1, "square warp tiles, and no waves along K");
  static_assert(Tile::m % (Waves::m * Warp::m) == 0 && Tile::n % (Waves::n * Warp::n) == 0 &&
                    Tile::k % Warp::k == 0,
                "the waves' warp tiles must divide the tile");

  static constexpr int kThreads = Waves::m * Waves::n * kLanes;
  // The number of warp tiles that a wave computes along each dimension.
  static constexpr int kRepeatsM = Tile::m / (Waves::m * Warp::m);
  static constexpr int kRepeatsN = Tile::n / (Waves::n * Warp::n);
  static constexpr int kRepeatsK = Tile::k / Warp::k;

  __device__ static int lane() { return threadIdx.x % kLanes; }
  // Where this wave's warp tile (i, j) starts in the tile.
  __device__ static int row(int i) {
    return (threadIdx.x / kLanes / Waves::n * kRepeatsM + i) * Warp::m;
  }
  __device__ static int col(int j) {
    return (threadIdx.x / kLanes % Waves::n * kRepeatsN + j) * Warp::n;
  }
};

// This thread's share of a tile of C, in fp32. It starts from zero.
template <class G> struct Accumulator {
  using Core = typename G::Core;
  static constexpr int kParts = G::kRepeatsM * G::kRepeatsN;
  typename Core::Result parts[kParts] = {};

  // Calls visit(row, col, value) for the elements inside the m x n matrix, given the tile's corner.
  template <class Visit>
  __device__ __forceinline__ void for_each(int m0, int n0, int m, int n, Visit visit) const {
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      int top = m0 + G::row(part / G::kRepeatsN);
      int left = n0 + G::col(part % G::kRepeatsN);
      // This loop stays rolled: a copy of the epilogue for each element would bloat the kernel.
#pragma unroll 1
      for (int r = 0; r < Core::kResults; ++r) {
        int row = top + Core::row(G::lane(), r), col = left + Core::col(G::lane(), r);
        if (row < m && col < n) visit(row, col, parts[part][r]);
      }
    }
  }
};

// *target += value, for fp16 and bf16. Both the value and the sum are rounded.
template <class C> __device__ void atomic_add(C* target, float value) {
  auto* bits = reinterpret_cast<uint16_t*>(target);
  float addend = float(C(value));
  uint16_t seen = __hip_atomic_load(bits, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT), sum;
  // clang 15's code for a strong 16-bit exchange can repeat a lane's update.
  do {
    sum = piece<uint16_t>(C(float(piece<C>(seen, 0)) + addend), 0);
  } while (!__hip_atomic_compare_exchange_weak(bits, &seen, sum, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                               __HIP_MEMORY_SCOPE_AGENT));
}
