// 8-bit floats for toolchains that have none. Like HIP's, they round to nearest even and saturate.
#pragma once

#include <hip/hip_runtime.h>

namespace pk {

template <int MantissaBits, bool Fnuz> struct float8 {
  unsigned char __x;  // named as in HIP's and CUDA's types

  float8() = default;
  __host__ __device__ float8(float value) : __x(encode(value)) {}

  __host__ __device__ operator float() const {
    unsigned magnitude = __x & 0x7fu, sign = (__x & 0x80u) << 24;
    if (Fnuz ? __x == kNan : magnitude > kLargest) {
      return from_bits(sign | (kHasInfinity && magnitude == kLargest + 1 ? kInfinity32 : kNan32));
    }
    // A subnormal is `magnitude` times the smallest subnormal.
    unsigned bits = magnitude >> MantissaBits ? (magnitude << kDropped) + kRebias
                                              : to_bits(float(magnitude) * smallest());
    return from_bits(sign | bits);
  }

 private:
  static constexpr unsigned kBias = (1u << (6 - MantissaBits)) - (Fnuz ? 0 : 1);
  static constexpr bool kHasInfinity = !Fnuz && MantissaBits == 2;
  static constexpr unsigned kLargest = Fnuz ? 0x7f : kHasInfinity ? 0x7b : 0x7e;
  static constexpr unsigned kNan = Fnuz ? 0x80 : 0x7f;
  static constexpr unsigned kDropped = 23 - MantissaBits;
  static constexpr unsigned kRebias = (127 - kBias) << 23;
  static constexpr unsigned kInfinity32 = 0x7f800000, kNan32 = 0x7fc00000;

  __host__ __device__ static unsigned to_bits(float value) {
    unsigned bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
  }

  __host__ __device__ static float from_bits(unsigned bits) {
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
  }

  __host__ __device__ static float smallest() {
    return from_bits((128 - kBias - MantissaBits) << 23);
  }

  __host__ __device__ static unsigned shift_to_nearest_even(unsigned bits, unsigned shift) {
    return (bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
  }

  __host__ __device__ static unsigned char encode(float value) {
    unsigned sign = to_bits(value) >> 24 & 0x80, bits = to_bits(value) & 0x7fffffff;
    if (kHasInfinity && bits == kInfinity32) return sign | (kLargest + 1);
    if (bits >= kInfinity32) return sign | kNan;
    unsigned magnitude;
    if (bits >= kRebias + (1u << 23)) {
      magnitude = shift_to_nearest_even(bits - kRebias, kDropped);
    } else {
      unsigned shift = kDropped + (kRebias >> 23) + 1 - (bits >> 23);
      magnitude = shift > 24 ? 0 : shift_to_nearest_even((bits & 0x7fffff) | 0x800000, shift);
    }
    if (magnitude > kLargest) magnitude = kLargest;
    return Fnuz && magnitude == 0 ? 0 : sign | magnitude;
  }
};

}  // namespace pk
