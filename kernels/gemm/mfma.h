// One wave's matrix product, on the matrix cores of gfx90a, gfx942 and gfx950.
#pragma once

#include "fragments.h"

// This lane's part of the first Size rows, for warp tile `step` along K.
template <class Fragment, int Size, class Row>
__device__ Fragment read_rows(const Row* rows, int step) {
  int lane = threadIdx.x % kLanes;
  return piece<Fragment>(rows[lane % Size], step * (kLanes / Size) + lane / Size);
}

// This lane's part of a preshuffled warp tile.
template <int Size, class Fragment> __device__ Fragment read_shuffled(const Fragment* tile) {
  return tile[threadIdx.x % kLanes];
}

// Converts FNUZ 8-bit floats to bf16, because gfx90a's matrix cores flush fp16 subnormals.
template <class T, int N> __device__ Vector<uint16_t, N> widen(Vector<uint8_t, N> codes) {
  constexpr bool kE4m3 = std::is_same_v<T, pk::fp8>;
  auto wide = __builtin_convertvector(codes, Vector<uint32_t, N>);
  auto fields = (wide & 0x80) << 24 | (wide & 0x7f) << (kE4m3 ? 20 : 21);
  auto rebiased = __builtin_bit_cast(Vector<float, N>, fields) * (kE4m3 ? 0x1p119f : 0x1p111f);
  auto upper = __builtin_bit_cast(Vector<uint32_t, N>, rebiased) >> 16;
  return __builtin_convertvector(wide == 0x80 ? 0x7fc0 : upper, Vector<uint16_t, N>);
}

// Multiplies one warp tile: Size x Depth of A by Depth x Size of B. Lane l holds kPerLane elements
// of A's row and B's column l % Size. They are consecutive along K, from kPerLane * (l / Size).
template <class T, int Size, int Depth> struct MatrixCore {
  static_assert(Size == 16 || Size == 32, "a warp tile is 16x16 or 32x32");
  static constexpr int kPerLane = Size * Depth / kLanes;
  static constexpr int kResults = Size * Size / kLanes;
  static_assert(kPerLane * sizeof(T) % 8 == 0, "a warp tile's K must fill whole instructions");

  using Fragment = Vector<Bits<T>, kPerLane>;
  using Result = Vector<float, kResults>;

  // The row and column in the warp tile of a lane's result `r`.
  __device__ static int row(int lane, int r) { return r / 4 * 8 + lane / Size * 4 + r % 4; }
  __device__ static int col(int lane, int) { return lane % Size; }

// Issues as many instructions as the fragments fill. The order along K does not matter, because A
// and B use the same one.
#define MFMA_EACH(Operand, name32, name16)                            \
  for (int i = 0; i < int(sizeof(Fragment) / sizeof(Operand)); ++i) { \
    auto x = piece<Operand>(a, i), y = piece<Operand>(b, i);          \
    if constexpr (Size == 32) {                                       \
      c = __builtin_amdgcn_mfma_f32_32x32x##name32(x, y, c, 0, 0, 0); \
    } else {                                                          \
      c = __builtin_amdgcn_mfma_f32_16x16x##name16(x, y, c, 0, 0, 0); \
    }                                                                 \
  }

  // Returns a @ b + c.
  __device__ static Result multiply(Fragment a, Fragment b, Result c) {
    constexpr bool kHalf = std::is_same_v<T, __half>;
    if constexpr (sizeof(T) == 1) {
#if defined(__gfx942__) || defined(__gfx950__)
      if constexpr (std::is_same_v<T, pk::fp8>) {
        MFMA_EACH(long, 16_fp8_fp8, 32_fp8_fp8)
      } else {
        MFMA_EACH(long, 16_bf8_bf8, 32_bf8_bf8)
      }
#else
      c = MatrixCore<pk::bf16, Size, Depth>::multiply(widen<T, kPerLane>(a), widen<T, kPerLane>(b),
                                                      c);
#endif
#if defined(__gfx950__)
    } else if constexpr (kPerLane % 8 == 0) {
      using Operand = Vector<std::conditional_t<kHalf, _Float16, __bf16>, 8>;
      if constexpr (kHalf) {
        MFMA_EACH(Operand, 16_f16, 32_f16)
      } else {
        MFMA_EACH(Operand, 16_bf16, 32_bf16)
      }
#endif
    } else {
      using Operand = Vector<std::conditional_t<kHalf, _Float16, short>, 4>;
      if constexpr (kHalf) {
        MFMA_EACH(Operand, 8f16, 16f16)
      } else {
        MFMA_EACH(Operand, 8bf16_1k, 16bf16_1k)
      }
    }
    return c;
  }

#undef MFMA_EACH
};
