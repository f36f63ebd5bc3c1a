// Floating-point instructions on 32 and 64 bits, and conversions. Python widens narrower floats.
#include <cfenv>
#include <cmath>
#include <limits>

#include "ops/lanewise.h"
#include "ops/small_floats.h"

namespace pk {
namespace {

// imm is LLVM's predicate: a bit each for equal, greater, less and unordered.
template <class F> void compare(Wave& wave, const Instr& instr) {
  const u32 holds = u32(instr.imm);
  const auto test = [=](F a, F b) {
    return (holds &
            (u32(a == b) | u32(a > b) << 1 | u32(a < b) << 2 | u32((a != a) | (b != b)) << 3)) != 0;
  };
  Lanewise<u32, F, F>::vector(wave, instr, test, Spoils<1>{});
}

// Returns the bit for x's class, out of the ten that `llvm.is.fpclass` and v_cmp_class define.
template <class F> u32 classify(F x) {
  if (std::isnan(x))
    return bit_cast<Bits<F>>(x) >> (std::numeric_limits<F>::digits - 2) & 1 ? 2 : 1;
  const int rank = std::isinf(x) ? 3 : std::isnormal(x) ? 2 : x != 0;
  return 1u << (std::signbit(x) ? 5 - rank : 6 + rank);
}

// Converts as the hardware does: a value out of range saturates, and NaN gives 0.
template <class I, class F> I to_integer(F x) {
  using Limits = std::numeric_limits<I>;
  if (x >= F(Limits::max())) return Limits::max();
  if (x <= F(Limits::min())) return Limits::min();
  return x == x ? I(x) : 0;
}

// Converts to a double with round-to-odd, so that rounding again to a narrower float is correct.
template <class I> double to_double_odd(I x) {
  const bool is_negative = x < I(1) && x != 0;
  u64 magnitude = is_negative ? 0 - u64(x) : u64(x);
  if (magnitude >> 53) magnitude = (magnitude & ~u64{0x7ff}) | (magnitude & 0x7ff ? 0x800 : 0);
  return is_negative ? -double(magnitude) : double(magnitude);
}

// Arithmetic as NVIDIA's GPUs do it. `op` takes a factor, by which it scales the result before that
// is rounded.
template <class F, class... A, class Op> void with_nans(Wave& wave, const Instr& instr, Op op) {
  Lanewise<F, A...>::vector(wave, instr, [=](A... x) {
    const F result = op(1, x...);
    if constexpr (sizeof(F) == 4)
      return canonical(result);
    else
      return (result != result) & ((x == x) & ...) ? bit_cast<F>(u64{0xfff8} << 48) : result;
  });
}

template <class... A, class Op> void flushing(Wave& wave, const Instr& instr, Op op) {
  Lanewise<float, A...>::vector(wave, instr, [=](A... x) {
    // A result that reaches the least normal number only by a subnormal's rounding is flushed.
    constexpr float kLeast = std::numeric_limits<float>::min();
    const float result = flushed(op(1, flushed(x)...)), twice = op(2, flushed(x)...);
    const bool is_tiny = (std::fabs(result) == kLeast) & (std::fabs(twice) < 2 * kLeast);
    return canonical(is_tiny ? std::copysign(0.f, result) : result);
  });
}

// `imm` is a `Rounding` of lower/rounding.py, plus 4 to flush fp32 subnormals.
template <class F, class... A, class Op>
[[gnu::noinline]] void in_mode(Wave& wave, const Instr& instr, Op op) {
  static constexpr int kDirections[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  const int direction = kDirections[instr.imm % 4];
  if (direction != FE_TONEAREST) std::fesetround(direction);
  if (sizeof(F) == 8 || instr.imm < 4)
    with_nans<F, A...>(wave, instr, op);
  else if constexpr (sizeof(F) == 4)
    flushing<A...>(wave, instr, op);
  if (direction != FE_TONEAREST) std::fesetround(FE_TONEAREST);
}

#define IN_MODE(types, ...)                                                  \
  [](Wave& wave, const Instr& instr) {                                       \
    if (instr.imm) return in_mode<PK_TYPES types>(wave, instr, __VA_ARGS__); \
    with_nans<PK_TYPES types>(wave, instr, __VA_ARGS__);                     \
  }

template <class F> void add_for_type(Handlers& handlers) {
  const Handlers unnamed = {
      {"fadd_in_mode", IN_MODE((F, F, F), [](F by, F a, F b) { return by * (a + b); })},
      {"fsub_in_mode", IN_MODE((F, F, F), [](F by, F a, F b) { return by * (a - b); })},
      {"fmul_in_mode", IN_MODE((F, F, F), [](F by, F a, F b) { return by * a * b; })},
      {"fdiv_in_mode", IN_MODE((F, F, F), [](F by, F a, F b) { return by * a / b; })},
      {"fma_in_mode",
       IN_MODE((F, F, F, F), [](F by, F a, F b, F c) { return std::fma(by * a, b, by * c); })},
      {"sqrt_in_mode", IN_MODE((F, F), [](F by, F a) { return by * std::sqrt(a); })},
      {"fadd", VECTOR((F, F, F), std::plus<F>{})},
      {"fsub", VECTOR((F, F, F), std::minus<F>{})},
      {"fmul", VECTOR((F, F, F), std::multiplies<F>{})},
      {"fdiv", VECTOR((F, F, F), std::divides<F>{})},
      {"frem", SCALAR((F, F, F), [](F a, F b) { return std::fmod(a, b); })},
      {"fma", VECTOR((F, F, F, F), [](F a, F b, F c) { return std::fma(a, b, c); })},
      {"fcmp", compare<F>},
      {"minnum", VECTOR((F, F, F), [](F a, F b) { return extreme<F, false>(a, b); })},
      {"maxnum", VECTOR((F, F, F), [](F a, F b) { return extreme<F, true>(a, b); })},
      {"sqrt", VECTOR((F, F), [](F a) { return std::sqrt(a); })},
      {"floor", VECTOR((F, F), [](F a) { return std::floor(a); })},
      {"ceil", VECTOR((F, F), [](F a) { return std::ceil(a); })},
      {"trunc", VECTOR((F, F), [](F a) { return std::trunc(a); })},
      {"rint", VECTOR((F, F), [](F a) { return std::rint(a); })},
      {"round", SCALAR((F, F), [](F a) { return std::round(a); })},
      {"exp", SCALAR((F, F), [](F a) { return std::exp(a); })},
      {"exp2", SCALAR((F, F), [](F a) { return std::exp2(a); })},
      {"exp10", SCALAR((F, F), [](F a) { return std::pow(10.0, double(a)); })},
      {"log", SCALAR((F, F), [](F a) { return std::log(a); })},
      {"log2", SCALAR((F, F), [](F a) { return std::log2(a); })},
      {"log10", SCALAR((F, F), [](F a) { return std::log10(a); })},
      {"sin", SCALAR((F, F), [](F a) { return std::sin(a); })},
      {"cos", SCALAR((F, F), [](F a) { return std::cos(a); })},
      {"tanh", SCALAR((F, F), [](F a) { return std::tanh(a); })},
      {"pow", SCALAR((F, F, F), [](F a, F b) { return std::pow(a, b); })},
      {"ldexp", SCALAR((F, F, i32), [](F a, i32 by) { return std::ldexp(a, by); })},
      {"frexp_mant", SCALAR((F, F),
                            [](F a) {
                              int exponent;
                              return std::frexp(a, &exponent);
                            })},
      {"frexp_exp",
       SCALAR((i32, F), [](F a) { return std::isfinite(a) && a != 0 ? std::ilogb(a) + 1 : 0; })},
      {"classify", SCALAR((u32, F), classify<F>)},
      {"flush", VECTOR((F, F), [](F a) { return flushed(a); })},
      {"to_s32_from", SCALAR((i32, F), to_integer<i32, F>)},
      {"to_u32_from", SCALAR((u32, F), to_integer<u32, F>)},
      {"to_s64_from", SCALAR((i64, F), to_integer<i64, F>)},
      {"to_u64_from", SCALAR((u64, F), to_integer<u64, F>)},
      {"from_s32_to", VECTOR((F, i32), [](i32 a) { return F(a); })},
      {"from_u32_to", VECTOR((F, u32), [](u32 a) { return F(a); })},
      {"from_s64_to", SCALAR((F, i64), [](i64 a) { return F(a); })},
      {"from_u64_to", SCALAR((F, u64), [](u64 a) { return F(a); })},
      {"to_bfloat", SCALAR((u32, F), to_bfloat, Spoils<0xffff>{})},
      {"to_half", SCALAR((u32, F), to_half, Spoils<0xffff>{})},
  };
  for (const auto& [name, handler] : unnamed)
    handlers[name + std::to_string(8 * sizeof(F))] = handler;
}

// Gives what `to_bfloat` does, and vectorises.
u32 narrow_to_bfloat(float x) {
  const u32 bits = bit_cast<u32>(x);
  return (x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Takes the half at bit `imm`. A second imm says whether a subnormal becomes a zero of its sign.
void widen_half(Wave& wave, const Instr& instr) {
  const u32 at = u32(instr.imm), least = instr.imms[1] ? 0x400 : 0;
  const u32* const words = wave.registers.value(instr.a);
  write_result<float>(wave, instr, [=, width = wave.width](float* out) {
    for (int lane = 0; lane < width; lane += kRowLanes) {
      Row halves = row_at(words + lane) >> at & 0xffff;
      halves = (halves & 0x7c00) < least ? halves & 0x8000 : halves;
#if defined(__AVX512F__)
      _mm512_store_ps(out + lane,
                      _mm512_maskz_cvtph_ps(-1, _mm512_maskz_cvtepi32_epi16(-1, __m512i(halves))));
#elif defined(__F16C__)
      const __m128i low = _mm256_castsi256_si128(__m256i(halves)), high = _mm256_extracti128_si256(__m256i(halves), 1);
      _mm256_store_ps(out + lane, _mm256_cvtph_ps(_mm_packus_epi32(low, high)));
#else
      for (int n = 0; n < kRowLanes; ++n) out[lane + n] = from_half(halves[n]);
#endif
    }
  });
  Lanewise<float, u32>::spread(wave, instr,
                               [=](Shadowed<u32> a) { return a.shadow >> at & 0xffff ? ~0u : 0; });
}

#ifdef __F16C__
void narrow_to_half(Wave& wave, const Instr& instr) {
  const __m256* in = wave.registers.value<__m256>(instr.a);
  write_result<u32>(wave, instr, [&](u32* out) {
    for (int n = 0; n < wave.width / 8; ++n)
      _mm256_store_si256(reinterpret_cast<__m256i*>(out) + n,
                         _mm256_cvtepu16_epi32(_mm256_cvtps_ph(in[n], _MM_FROUND_TO_NEAREST_INT)));
  });
  Lanewise<u32, float>::spread(wave, instr, Spoils<0xffff>{});
}
#endif

// In both minifloat conversions, `imms` holds the fields of a Minifloat.
void from_minifloat(Wave& wave, const Instr& instr) {
  const Minifloat format(instr.imms.data());
  Lanewise<float, u32>::vector(wave, instr, [=](u32 code) { return format.decode(code); });
}

void to_minifloat(Wave& wave, const Instr& instr) {
  const Minifloat format(instr.imms.data());
  Lanewise<u32, double>::scalar(
      wave, instr, [=](double x) { return format.encode(x); },
      [=](Shadowed<double>) { return 2 * format.sign - 1; });
}

// Returns imms[a], or 0 if `a` is past the end.
template <class T> void look_up(Wave& wave, const Instr& instr) {
  Lanewise<T, u32>::scalar(
      wave, instr, [&](u32 index) { return index < instr.imms.size() ? instr.imms[index] : 0; });
}

}  // namespace

void add_float_handlers(Handlers& handlers) {
  add_for_type<float>(handlers);
  add_for_type<double>(handlers);
  handlers.insert({
      {"from_half", widen_half},
      {"canonical_nan", VECTOR((float, float), [](float a) { return canonical(a); })},
      {"widen", VECTOR((double, float), [](float a) { return double(a); })},
      {"narrow", VECTOR((float, double), [](double a) { return float(a); })},
      {"from_s64_odd", SCALAR((double, i64), to_double_odd<i64>)},
      {"from_u64_odd", SCALAR((double, u64), to_double_odd<u64>)},
      {"from_minifloat", from_minifloat},
      {"to_minifloat", to_minifloat},
      {"look_up32", look_up<u32>},
      {"look_up64", look_up<u64>},
  });
  handlers["to_bfloat32"] =
      VECTOR((u32, float), [](float a) { return narrow_to_bfloat(a); }, Spoils<0xffff>{});
#ifdef __F16C__
  handlers["to_half32"] = narrow_to_half;
#endif
}

}  // namespace pk
