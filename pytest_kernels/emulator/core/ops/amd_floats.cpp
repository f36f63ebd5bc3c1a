// The steps of AMD's division, and its minimum and maximum in IEEE mode.
#include "ops/amd_floats.h"

#include <cmath>
#include <limits>

#include "ops/lanewise.h"

namespace pk {
namespace {

// Works on a float's bits, since widening an fp16 would quieten a signalling NaN.
template <class U, int kBits, int kMantissaBits, bool kMax> U ieee_extreme(U a, U b) {
  constexpr U kSign = U{1} << (kBits - 1), kQuiet = U{1} << (kMantissaBits - 1);
  constexpr U kInfinity = kSign - 2 * kQuiet;
  const auto is_nan = [](U x) { return (x & (kSign - 1)) > kInfinity; };
  const auto rank = [](U x) { return x ^ (x & kSign ? kSign | (kSign - 1) : kSign); };
  U result = (rank(a) > rank(b)) == kMax ? a : b;
  result = is_nan(b) ? a : result;
  result = is_nan(a) ? b : result;
  result = is_nan(b) & !(b & kQuiet) ? b | kQuiet : result;
  return is_nan(a) & !(a & kQuiet) ? a | kQuiet : result;
}

template <class U, int kBits, int kMantissaBits> void add_extremes(Handlers& handlers) {
  using Rule = Spoils<(~u64{0} >> (64 - kBits))>;
  handlers["min_ieee" + std::to_string(kBits)] =
      VECTOR((U, U, U), [](U a, U b) { return ieee_extreme<U, kBits, kMantissaBits, false>(a, b); },
             Rule{});
  handlers["max_ieee" + std::to_string(kBits)] =
      VECTOR((U, U, U), [](U a, U b) { return ieee_extreme<U, kBits, kMantissaBits, true>(a, b); },
             Rule{});
}

// The compiler divides n by d with a reciprocal and Newton's method. Around that, these steps scale
// the operands so that no term overflows or loses bits, and then undo the scaling.
template <class F> struct Division {
  using Limits = std::numeric_limits<F>;
  static constexpr bool kIsDouble = sizeof(F) == 8;
  static constexpr F kUp = F(kIsDouble ? 0x1p128 : 0x1p64), kDown = 1 / kUp;
  // The largest number whose reciprocal is normal.
  static constexpr F kInvertible = 1 / Limits::min();

  static i32 exponent(F x) { return i32(bit_cast<Bits<F>>(std::fabs(x)) >> (Limits::digits - 1)); }
  static bool is_huge(F d, F n) { return exponent(n) - exponent(d) >= (kIsDouble ? 768 : 96); }
  static bool is_tiny(F d, F n) { return std::fabs(n) * kInvertible < std::fabs(d); }

  // Whether only one operand is scaled, which scales the quotient too.
  static u32 scales_quotient(F d, F n) {
    return (d != 0) & (n != 0) & (is_huge(d, n) | is_tiny(d, n));
  }

  // `x` is d or n.
  static F scale(F x, F d, F n) {
    F factor = exponent(n) <= (kIsDouble ? 53 : 23) ? kUp : 1;
    factor = is_tiny(d, n) ? (x == n ? kUp : 1) : factor;
    factor = std::fabs(d) > kInvertible ? (is_tiny(d, n) & (x != d) ? 1 : kDown) : factor;
    factor = exponent(d) == 0 ? kUp : factor;
    factor = is_huge(d, n) ? (x == d ? kUp : 1) : factor;
    return (d == 0) | (n == 0) ? Limits::quiet_NaN() : x * factor;
  }

  // Computes a × b + c and undoes the scaling, with one rounding even if the result is subnormal.
  static F fma_unscaled(F a, F b, F c) {
    constexpr F kHalfStep = Limits::denorm_min() * kUp / 2;
    const F sum = std::fma(a, b, c), error = std::fma(a, b, c - sum);
    const bool is_false_tie = (std::fabs(sum - sum * kDown * kUp) == kHalfStep) & (error != 0);
    const F moved = is_false_tie ? sum + std::copysign(kHalfStep, error) : sum;
    return std::fabs(c) >= 2 ? sum * kUp : std::copysign(moved, sum) * kDown;
  }

  // Gives the quotient `q` its sign, and replaces it where an operand is special.
  static F fix_up(F q, F d, F n) {
    constexpr F kInfinity = Limits::infinity();
    const F divisor = std::fabs(d), dividend = std::fabs(n);
    const bool underflows = exponent(n) - exponent(d) < Limits::min_exponent - Limits::digits - 1;
    F size = q != q ? kInfinity : std::fabs(q);
    size = underflows | (divisor == kInfinity) | (n == 0) ? 0 : size;
    size = (d == 0) | (dividend == kInfinity) ? kInfinity : size;
    F result = std::copysign(size, bit_cast<F>(bit_cast<Bits<F>>(d) ^ bit_cast<Bits<F>>(n)));
    const bool is_invalid = (divisor == dividend) & ((d == 0) | (divisor == kInfinity));
    result = is_invalid ? -Limits::quiet_NaN() : result;
    result = d != d ? d + d : result;
    return n != n ? n + n : result;
  }

  static void add(Handlers& handlers) {
    const Handlers unnamed = {
        {"div_scale", VECTOR((F, F, F, F), [](F x, F d, F n) { return scale(x, d, n); })},
        {"div_scales_quotient",
         VECTOR((u32, F, F), [](F d, F n) { return scales_quotient(d, n); }, Spoils<1>{})},
        {"div_fmas", VECTOR((F, F, F, F), [](F a, F b, F c) { return fma_unscaled(a, b, c); })},
        {"div_fixup", VECTOR((F, F, F, F), [](F q, F d, F n) { return fix_up(q, d, n); })},
    };
    for (const auto& [name, handler] : unnamed)
      handlers[name + std::to_string(8 * sizeof(F))] = handler;
  }
};

}  // namespace

void add_amd_float_handlers(Handlers& handlers) {
  add_extremes<u32, 16, 10>(handlers);
  add_extremes<u32, 32, 23>(handlers);
  add_extremes<u64, 64, 52>(handlers);
  Division<float>::add(handlers);
  Division<double>::add(handlers);
}

}  // namespace pk
