// Lane masks, and the loops over a wave that the compiler turns into vector instructions.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace pk {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
using Mask = u64;

constexpr int kLanes = 64;
constexpr Mask kAllLanes = ~Mask{0};
// Lanes that are not in lockstep always come in warps of this size.
constexpr int kWarpLanes = 32;
constexpr Mask kWarp = 0xffffffff;

// The unsigned integer that holds a lane's T.
template <class T> using Bits = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <class To, class From> To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <class T> T read_as(const u8* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

inline Mask lane_bit(int lane) { return Mask{1} << lane; }
inline bool has(Mask mask, int lane) { return mask >> lane & 1; }
inline bool is_one_lane(Mask mask) { return !(mask & (mask - 1)); }
inline int first_lane(Mask mask) { return __builtin_ctzll(mask); }
inline Mask first_lanes(int count) { return count >= kLanes ? ~Mask{0} : lane_bit(count) - 1; }

// Calls f(lane) for every lane of a wave32 or wave64. Fixed trip counts vectorise best.
template <class F> [[gnu::always_inline]] inline void all_lanes(int width, F f) {
  for (int base = 0; base < kLanes; base += 32) {
#pragma GCC ivdep
    for (int lane = 0; lane < 32; ++lane) f(base + lane);
    if (width == 32) break;
  }
}

template <class F> [[gnu::always_inline]] inline void each_lane(Mask mask, F f) {
  for (; mask; mask &= mask - 1) f(first_lane(mask));
}

// Like each_lane, but faster in hot loops: it skips the bit scans for a full wave.
template <class F> [[gnu::always_inline]] inline void each_lane_unrolled(Mask mask, F f) {
  if (mask != ~Mask{0} && mask != 0xffffffffu) return each_lane(mask, f);
  const int width = mask >> 32 ? 64 : 32;
#pragma GCC unroll 4
  for (int lane = 0; lane < width; ++lane) f(lane);
}

template <class F> [[gnu::always_inline]] inline Mask lanes_where(int width, F holds) {
  Mask mask = 0;
  for (int base = 0; base < kLanes; base += 32) {
    alignas(64) i32 flags[32];
    all_lanes(32, [&](int lane) { flags[lane] = holds(base + lane) ? -1 : 0; });
    u32 half = 0;
#if defined(__AVX512F__)
    for (int lane = 0; lane < 32; lane += 16)
      half |= u32(_mm512_movepi32_mask(_mm512_load_si512(flags + lane))) << lane;
#elif defined(__AVX2__)
    for (int lane = 0; lane < 32; lane += 8)
      half |= u32(_mm256_movemask_ps(_mm256_load_ps(reinterpret_cast<float*>(flags + lane))))
              << lane;
#else
    for (int lane = 0; lane < 32; ++lane) half |= u32(flags[lane] & 1) << lane;
#endif
    mask |= Mask(half) << base;
    if (width == 32) break;
  }
  return mask;
}

inline constexpr auto kLaneBits = [] {
  std::array<u32, 32> bits{};
  for (int lane = 0; lane < 32; ++lane) bits[lane] = 1u << lane;
  return bits;
}();

template <class T> static void blend(T* __restrict to, const T* __restrict from, Mask mask) {
  for (; mask; mask >>= 32, to += 32, from += 32) {
#ifdef __AVX512F__
    for (int lane = 0; lane < 32; lane += 64 / sizeof(T)) {
      const __m512i values = _mm512_loadu_si512(from + lane), kept = _mm512_loadu_si512(to + lane);
      _mm512_storeu_si512(to + lane, sizeof(T) == 4
                                         ? _mm512_mask_mov_epi32(kept, mask >> lane, values)
                                         : _mm512_mask_mov_epi64(kept, mask >> lane, values));
    }
#else
    const u32 half = u32(mask);
    for (int lane = 0; lane < 32; ++lane) {
      const T keep = T(0) - T((half & kLaneBits[lane]) == 0);
      to[lane] = (to[lane] & keep) | (from[lane] & ~keep);
    }
#endif
  }
}

}  // namespace pk
