// Subnormals, NaNs, and conversions to and from the floats narrower than 32 bits.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "lanes.h"

namespace pk {

template <class F> F flushed(F x) {
  return std::fabs(x) < std::numeric_limits<F>::min() ? std::copysign(F(0), x) : x;
}

// NVIDIA's fp32 arithmetic gives this one NaN. Narrowed, it is also that of fp16 and bf16.
inline float canonical(float x) { return x != x ? bit_cast<float>(0x7fffffffu) : x; }

// Computes min or max as the hardware does: -0 is below +0, and a NaN operand is ignored.
template <class F, bool kMax> F extreme(F a, F b) {
  const Bits<F> x = bit_cast<Bits<F>>(a), y = bit_cast<Bits<F>>(b);
  const F tie = bit_cast<F>(kMax ? x & y : x | y);
  const F other = (kMax ? a > b : a < b) | (b != b) ? a : b;
  return a == b ? tie : other;
}

inline float from_half(u32 half) {
  const u32 sign = (half & 0x8000u) << 16, magnitude = (half & 0x7fffu) << 13;
  // A NaN becomes quiet, as it does in the CPU's own conversion.
  if (magnitude > 0x0f800000u) return bit_cast<float>(sign | magnitude | 0x7fc00000u);
  if (magnitude == 0x0f800000u) return bit_cast<float>(sign | 0x7f800000u);
  return bit_cast<float>(sign | bit_cast<u32>(bit_cast<float>(magnitude) * 0x1p112f));
}

// The exponent and mantissa fields of |x|, rounded to nearest even. The caller handles overflow.
inline u32 round_magnitude(double x, int mantissa_bits, int bias) {
  const int exponent = std::max(int(bit_cast<u64>(x) >> 52 & 0x7ff) - 1023, 1 - bias);
  if (exponent > bias + 1) return ~0u;
  const double scale = bit_cast<double>(u64(1023 + mantissa_bits - exponent) << 52);
  const u32 steps = u32(std::nearbyint(std::fabs(x) * scale));
  return (u32(exponent + bias - 1) << mantissa_bits) + steps;
}

inline u32 to_16_bits(double x, int mantissa_bits, int bias) {
  const u32 sign = std::signbit(x) ? 0x8000 : 0, infinity = u32(2 * bias + 1) << mantissa_bits;
  const u32 payload = u32(bit_cast<u64>(x) >> (52 - mantissa_bits)) & ((1u << mantissa_bits) - 1);
  if (std::isnan(x)) return sign | infinity | 1u << (mantissa_bits - 1) | payload;
  return sign | std::min(round_magnitude(x, mantissa_bits, bias), infinity);
}

inline u32 to_half(double x) { return to_16_bits(x, 10, 15); }
inline u32 to_bfloat(double x) { return to_16_bits(x, 7, 127); }
inline float from_bfloat(u32 bfloat) { return bit_cast<float>(bfloat << 16); }

// A float of 8 bits or fewer, as lower/minifloats.py describes it.
struct Minifloat {
  // How the format encodes NaN and infinity, if it has them.
  enum Specials { kNone, kNanForMinusZero, kNanAtTop, kIeee };

  explicit Minifloat(const i64* fields)
      : mantissa_bits(int(fields[1])),
        bias(int(fields[2])),
        specials(Specials(fields[3])),
        sign(1u << (fields[0] - 1)),
        largest(sign - 1 - (specials == kIeee ? 1u << mantissa_bits : specials == kNanAtTop)) {}

  // This function has no branches, so that it vectorises.
  float decode(u32 code) const {
    const u32 magnitude = code & (sign - 1);
    const u32 normal = (magnitude << (23 - mantissa_bits)) + (u32(127 - bias) << 23);
    const float step = bit_cast<float>(u32(128 - bias - mantissa_bits) << 23);
    const u32 subnormal = bit_cast<u32>(float(i32(magnitude)) * step);
    const u32 is_nan = (magnitude > largest + (specials == kIeee)) |
                       ((specials == kNanForMinusZero) & (code == sign));
    u32 bits = magnitude >> mantissa_bits ? normal : subnormal;
    bits = magnitude > largest ? 0x7f800000u : bits;
    return bit_cast<float>(bits | (-is_nan & 0x7fc00000u) | (code & sign ? 0x80000000u : 0));
  }

  // Rounds to nearest even. Only a format with neither infinity nor NaN saturates.
  u32 encode(double x) const {
    const u32 magnitude = round_magnitude(x, mantissa_bits, bias), s = std::signbit(x) ? sign : 0;
    if (specials == kNanForMinusZero)
      return magnitude > largest ? sign : magnitude ? s | magnitude : 0;
    if (std::isnan(x)) return s | (sign - 1);
    return s | std::min(magnitude, largest + (specials != kNone));
  }

  int mantissa_bits, bias;
  Specials specials;
  u32 sign, largest;
};

}  // namespace pk
