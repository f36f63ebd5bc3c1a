// Loads and multiplies a 2:4 sparse A. Of every four elements along K, memory holds two, and a
// two-bit position for each.
#pragma once

#include "operands.h"

// Like MatrixCore, but takes a compressed A. It expands A, except on gfx942 and gfx950.
template <class T, int Size, int Depth> struct SparseCore {
  using Dense = MatrixCore<T, Size, Depth>;
  using Result = typename Dense::Result;
  static_assert(Dense::kPerLane == 8 || Dense::kPerLane == 16 || Dense::kPerLane == 32,
                "a lane's indices fill 1, 2 or 4 bytes");
  static_assert(kLanes == 64 || Depth % 32 == 0, "each of a row's four lanes needs whole bytes");

  struct Fragment {
    Vector<Bits<T>, Dense::kPerLane / 2> values;
    std::conditional_t<Dense::kPerLane == 8, uint8_t,
                       std::conditional_t<Dense::kPerLane == 16, uint16_t, uint32_t>>
        indices;
  };

#define SMFMAC_EACH(Scalar, name32, name16)                                  \
  for (int i = 0; i < int(sizeof b / 16); ++i) {                             \
    auto x = piece<Vector<Scalar, 8 / sizeof(Scalar)>>(a.values, i);         \
    auto y = piece<Vector<Scalar, 16 / sizeof(Scalar)>>(b, i);               \
    int places = piece<Places>(a.indices, i);                                \
    if constexpr (Size == 32) {                                              \
      c = __builtin_amdgcn_smfmac_f32_32x32x##name32(x, y, c, places, 0, 0); \
    } else {                                                                 \
      c = __builtin_amdgcn_smfmac_f32_16x16x##name16(x, y, c, places, 0, 0); \
    }                                                                        \
  }

  __device__ static Result multiply(Fragment a, typename Dense::Fragment b, Result c) {
#if defined(__gfx942__) || defined(__gfx950__)
    // An instruction takes 16 bytes of B from each lane.
    if constexpr (sizeof b % 16 == 0) {
      using Places = std::conditional_t<sizeof(T) == 1, uint16_t, uint8_t>;
      if constexpr (std::is_same_v<T, __half>) {
        SMFMAC_EACH(_Float16, 16_f16, 32_f16)
      } else if constexpr (std::is_same_v<T, pk::bf16>) {
        SMFMAC_EACH(short, 16_bf16, 32_bf16)
      } else if constexpr (std::is_same_v<T, pk::fp8>) {
        SMFMAC_EACH(int, 32_fp8_fp8, 64_fp8_fp8)
      } else {
        SMFMAC_EACH(int, 32_bf8_bf8, 64_bf8_bf8)
      }
      return c;
    }
#endif
    return Dense::multiply(expand(a), b, c);
  }

#undef SMFMAC_EACH

  __device__ static typename Dense::Fragment expand(Fragment a) {
    typename Dense::Fragment dense = {};
#pragma unroll
    for (int e = 0; e < Dense::kPerLane; ++e) {
#pragma unroll
      for (int kept = e / 4 * 2; kept < e / 4 * 2 + 2; ++kept) {
        if ((a.indices >> 2 * kept & 3) == e % 4) dense[e] = a.values[kept];
      }
    }
    return dense;
  }
};

// The values and their indices are two row-major matrices, and each goes through LDS.
template <class G> class SparseA {
  using T = typename G::Element;
  using Values = TileLoader<T, G::Tile::m, G::Tile::k / 2, G::kThreads, true>;
  using Indices = TileLoader<uint8_t, G::Tile::m, G::Tile::k / 8, G::kThreads, true>;

 public:
  using Core = SparseCore<T, G::Warp::m, G::Warp::k>;
  using Fragment = typename Core::Fragment;
  struct Lds {
    typename Values::Lds values;
    typename Indices::Lds indices;
  };
  struct Fetched {
    typename Values::Fetched values;
    typename Indices::Fetched indices;
  };
  struct Compressed {
    Matrix<T> values;
    Matrix<uint8_t> indices;
  };
  struct Source {
    const T* values;
    const uint8_t* indices;

    __device__ Compressed matrix(int index, int m, int k) const {
      int kept = 2 * cdiv(k, 4), bytes = cdiv(k, 8);
      return {typename Values::Source{values, kept}.matrix(index, m, kept),
              typename Indices::Source{indices, bytes}.matrix(index, m, bytes)};
    }
  };

  __device__ SparseA(Lds& lds, Compressed a, int m0)
      : values_(lds.values, a.values, m0), indices_(lds.indices, a.indices, m0) {}

  __device__ __forceinline__ Fetched fetch(int iteration) const {
    return {values_.fetch(iteration), indices_.fetch(iteration)};
  }

  __device__ __forceinline__ void commit(const Fetched& fetched) {
    values_.commit(fetched.values);
    indices_.commit(fetched.indices);
  }

  __device__ Fragment fragment(int i, int step) const {
    return {values_.template read<decltype(Fragment::values), G::Warp::m>(G::row(i), step),
            indices_.template read<decltype(Fragment::indices), G::Warp::m>(G::row(i), step)};
  }

 private:
  Values values_;
  Indices indices_;
};
