// How NVIDIA's tensor cores add. They take the terms in blocks. A block's exact products and the
// sum so far are aligned to the greatest exponent among them, truncated, and added exactly.
#pragma once

#include <cmath>

#include "ops/small_floats.h"

namespace pk {

// The fields are in the order of lower/matrix.py.
struct Truncation {
  explicit Truncation(const i64* fields)
      : block(int(fields[0])),
        fraction_bits(int(fields[1])),
        least_a(int(fields[2])),
        least_b(int(fields[3])),
        result_bits(int(fields[4])) {}

  static constexpr int kFields = 5;
  bool gives_half() const { return result_bits == 10; }

  int block;             // how many terms are added at once
  int fraction_bits;     // how many bits are kept below the greatest exponent
  int least_a, least_b;  // the exponents of subnormal factors
  int result_bits;       // of the mantissa; fp16 is rounded to nearest, and fp32 is truncated
};

// Floats as significands below 2 and exponents. A zero's exponent is below that of any product.
template <int kCount> struct Split {
  void assign(const float* from, int least) {
    values = from;
    u32 specials = 0;
    for (int n = 0; n < kCount; ++n) {
      const u32 bits = bit_cast<u32>(from[n]);
      const i32 field = bits >> 23 & 0xff, exponent = std::max(field - 127, least);
      specials |= field == 0xff;
      // Two steps, because 2 to the -127 is subnormal.
      const float scaled = from[n] * bit_cast<float>(u32(128 - std::min(exponent, 127)) << 23);
      significands[n] = field == 0xff ? 0 : scaled * 0.5f;
      exponents[n] = bits << 1 ? exponent : -400;
    }
    is_finite = !specials;
  }

  float significands[kCount];
  i32 exponents[kCount];
  const float* values;
  bool is_finite;
};

// A lane of a register.
struct Factor {
  const Split<32>* split;
  i64 lane;
};

constexpr int kColumns = 8;

// Adds `count` products to a row's sums. Each of `b` is the first of the row's columns.
inline void add_block(const Truncation& how, float* sums, const Factor* a, const Factor* b,
                      int count, bool is_finite) {
  using Floats = float __attribute__((vector_size(4 * kColumns), aligned(4)));
  using Ints = i32 __attribute__((vector_size(4 * kColumns), aligned(4)));
#define PK_COLUMNS(Type, array) (*reinterpret_cast<const Type*>(array))
  Split<kColumns> c;
  c.assign(sums, how.gives_half() ? -14 : -126);
  Ints greatest = PK_COLUMNS(Ints, c.exponents);
  for (int n = 0; n < count; ++n) {
    const Ints exponents =
        PK_COLUMNS(Ints, &b[n].split->exponents[b[n].lane]) + a[n].split->exponents[a[n].lane];
    greatest = exponents > greatest ? exponents : greatest;
  }
  const Ints bias = 127 + how.fraction_bits - greatest;
  const auto add = [&](Ints& total, const Floats& significands, const Ints& exponents) {
    const Ints field = exponents + bias, scale = (field > 0 ? field : 0) << 23;
    total += __builtin_convertvector(significands * (Floats)scale, Ints);
  };
  // Sixteen products may overflow 32 bits, but eight cannot.
  Ints totals[2] = {};
  add(totals[0], PK_COLUMNS(Floats, c.significands), PK_COLUMNS(Ints, c.exponents));
  for (int half = 0; half < 2; ++half)
    for (int n = half * count / 2; n < (half + 1) * count / 2; ++n) {
      const auto& [x, row] = a[n];
      const auto& [y, column] = b[n];
      add(totals[half], PK_COLUMNS(Floats, &y->significands[column]) * x->significands[row],
          PK_COLUMNS(Ints, &y->exponents[column]) + x->exponents[row]);
    }
#undef PK_COLUMNS

  double exact[kColumns];
  for (int j = 0; j < kColumns; ++j)
    exact[j] = (double(totals[0][j]) + totals[1][j]) *
               bit_cast<double>(u64(1023 + greatest[j] - how.fraction_bits) << 52);
  for (int j = 0; j < (is_finite && c.is_finite ? 0 : kColumns); ++j) {
    double sum = sums[j];
    for (int n = 0; n < count; ++n)
      sum += double(a[n].split->values[a[n].lane]) * b[n].split->values[b[n].lane + j];
    if (!std::isfinite(sum)) exact[j] = sum;
  }
  if (how.gives_half()) {
    for (int j = 0; j < kColumns; ++j) sums[j] = from_half(to_half(exact[j]));
    return;
  }
  const u32 kept = ~0u << (23 - how.result_bits);
  for (int j = 0; j < kColumns; ++j) {
    const float nearest = float(exact[j]);
    const double size = std::fabs(exact[j]);
    const u32 is_above = (std::fabs(nearest) > size) & (size < 0x1p128);
    sums[j] = bit_cast<float>((bit_cast<u32>(nearest) - is_above) & kept);
  }
}

}  // namespace pk
