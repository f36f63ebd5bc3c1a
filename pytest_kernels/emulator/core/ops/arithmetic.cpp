// Integer instructions on 32 and 64 bits. Python widens and masks the other widths.
#include "ops/lanewise.h"
#include "schedule/run.h"

namespace pk {
namespace {

// These rules give a result's undefined bits. Carries spread them towards higher bits only.
constexpr struct Carries : Computes {
  template <class T> u64 operator()(Shadowed<T> a, Shadowed<T> b) const {
    const auto shadow = a.shadow | b.shadow;
    return shadow | (0 - shadow);
  }
} kCarries{};
constexpr struct Product : Computes {
  template <class T> u64 operator()(Shadowed<T> a, Shadowed<T> b) const {
    const bool has_zero = !(a.value | a.shadow) || !(b.value | b.shadow);
    return has_zero ? 0 : kCarries(a, b);
  }
} kProduct{};
constexpr auto kAnd = [](auto a, auto b) {
  return (a.shadow | b.shadow) & (a.value | a.shadow) & (b.value | b.shadow);
};
constexpr auto kOr = [](auto a, auto b) {
  return (a.shadow | b.shadow) & (~a.value | a.shadow) & (~b.value | b.shadow);
};
constexpr auto kEquality = [](auto a, auto b) {
  return !((a.value ^ b.value) & ~(a.shadow | b.shadow));
};

// Whether the result of a < b depends on the undefined bits of the operands.
template <class T> bool less_is_open(Shadowed<T> a, Shadowed<T> b) {
  const Bits<T> flip = std::is_signed_v<T> ? Bits<T>{1} << (8 * sizeof(T) - 1) : 0;
  const Bits<T> x = a.value ^ flip, y = b.value ^ flip;
  return ((x & ~a.shadow) < (y | b.shadow)) != ((x | a.shadow) < (y & ~b.shadow));
}

// Runs an instruction that only moves bits. The same function moves the mask of undefined bits.
template <class R, class... A, class F> void rearrange(Wave& wave, const Instr& instr, F f) {
  Lanewise<R, A...>::vector(wave, instr, f, [f](Shadowed<A>... x) { return f(A(x.shadow)...); });
}

// As the hardware does, a shift uses the low bits of its amount.
template <class T, bool kLeft> T shifted(T value, u32 amount) {
  amount &= 8 * sizeof(T) - 1;
  return kLeft ? T(Bits<T>(value) << amount) : value >> amount;
}

template <class T, bool kLeft> void shift(Wave& wave, const Instr& instr) {
  Lanewise<T, T, T>::vector(
      wave, instr, [](T a, T b) { return shifted<T, kLeft>(a, u32(b)); },
      [](Shadowed<T> a, Shadowed<T> b) {
        return b.shadow ? ~T(0) : shifted<T, kLeft>(T(a.shadow), u32(b.value));
      });
}

template <class T, bool kLeft> void shift_by(Wave& wave, const Instr& instr) {
  rearrange<T, T>(wave, instr, [by = u32(instr.imm)](T a) { return shifted<T, kLeft>(a, by); });
}

template <class T, bool kRemainder> void divide(Wave& wave, const Instr& instr) {
  Lanewise<T, T, T>::scalar(wave, instr, [](T a, T b) -> T {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == T(-1)) return kRemainder ? 0 : T(0 - Bits<T>(a));
    return kRemainder ? a % b : a / b;
  });
  // A GPU does not trap on a zero divisor, so the result is marked undefined.
  const T* divisors = wave.registers.value<T>(instr.b);
  const Mask by_zero = lanes_where(wave.width, [&](int lane) { return divisors[lane] == 0; });
  each_lane(by_zero & wave.active & ~wave.registers.undefined[instr.b], [&](int lane) {
    const u32 origin = wave.run.origins.record({"divide", wave.place(instr, lane), {}, 0});
    wave.registers.set_shadow<T>(instr.d, lane, ~Bits<T>{0}, origin);
  });
}

template <class T> void select(Wave& wave, const Instr& instr) {
  const Registers& r = wave.registers;
  const u32* flags = r.value(instr.a);
  const T *yes = r.value<T>(instr.b), *no = r.value<T>(instr.c);
  write_result<T>(wave, instr, [&](T* out) {
    all_lanes(wave.width, [=](int lane) {
      const T chosen = T(0) - T(flags[lane] != 0);
      out[lane] = (yes[lane] & chosen) | (no[lane] & ~chosen);
    });
  });
  const Mask open = r.undefined[instr.a];
  each_lane((open | r.undefined[instr.b] | r.undefined[instr.c]) & wave.active, [&](int lane) {
    const u32 chosen = flags[lane] ? instr.b : instr.c;
    if (!has(open, lane))
      return r.set_shadow<T>(instr.d, lane, r.shadow_at<T>(chosen, lane),
                             r.origin_at(chosen, lane));
    const T bits =
        (yes[lane] ^ no[lane]) | r.shadow_at<T>(instr.b, lane) | r.shadow_at<T>(instr.c, lane);
    r.set_shadow<T>(instr.d, lane, bits,
                    std::max(r.origin(instr.a)[lane], r.origin_at(chosen, lane)));
  });
}

void move(Wave& wave, const Instr& instr) {
  copy_register(wave.registers, instr.d, wave.registers, instr.a, wave.active);
}

// Makes the compiler's own `undef` defined. A value with a recorded origin stays undefined.
void freeze(Wave& wave, const Instr& instr) {
  move(wave, instr);
  each_lane(wave.registers.undefined[instr.d] & wave.active, [&](int lane) {
    if (!wave.registers.origin(instr.d)[lane]) wave.registers.undefined[instr.d] ^= lane_bit(lane);
  });
}

// Unlike the CPU's own instruction, this vectorises.
template <class U> U count_ones(U value) {
  constexpr U kAll = ~U{0};
  value -= value >> 1 & kAll / 3;
  value = (value & kAll / 5) + (value >> 2 & kAll / 5);
  value = (value + (value >> 4)) & kAll / 17;
  for (std::size_t by = 8; by < 8 * sizeof(U); by *= 2) value += value >> by;
  return value & 0x7f;
}

template <class U> U reverse_bits(U value) {
  U reversed = 0;
  for (std::size_t bit = 0; bit < 8 * sizeof(U); ++bit, value >>= 1)
    reversed = reversed << 1 | (value & 1);
  return reversed;
}

template <class U> void add_for_width(Handlers& handlers) {
  using S = std::make_signed_t<U>;
  constexpr int kBits = 8 * sizeof(U);
  const Handlers unnamed = {
      {"add", VECTOR((U, U, U), std::plus<U>{}, kCarries)},
      {"sub", VECTOR((U, U, U), std::minus<U>{}, kCarries)},
      {"mul", VECTOR((U, U, U), std::multiplies<U>{}, kProduct)},
      {"and", VECTOR((U, U, U), std::bit_and<U>{}, kAnd)},
      {"or", VECTOR((U, U, U), std::bit_or<U>{}, kOr)},
      {"xor",
       VECTOR((U, U, U), std::bit_xor<U>{}, [](auto a, auto b) { return a.shadow | b.shadow; })},
      {"shl", shift<U, true>},
      {"lshr", shift<U, false>},
      {"ashr", shift<S, false>},
      {"shl_by", shift_by<U, true>},
      {"lshr_by", shift_by<U, false>},
      {"ashr_by", shift_by<S, false>},
      {"udiv", divide<U, false>},
      {"urem", divide<U, true>},
      {"sdiv", divide<S, false>},
      {"srem", divide<S, true>},
      {"umin", VECTOR((U, U, U), [](U a, U b) { return a < b ? a : b; })},
      {"umax", VECTOR((U, U, U), [](U a, U b) { return a < b ? b : a; })},
      {"smin", VECTOR((S, S, S), [](S a, S b) { return a < b ? a : b; })},
      {"smax", VECTOR((S, S, S), [](S a, S b) { return a < b ? b : a; })},
      {"eq", VECTOR((u32, U, U), std::equal_to<U>{}, kEquality)},
      {"ne", VECTOR((u32, U, U), std::not_equal_to<U>{}, kEquality)},
      {"ult", VECTOR((u32, U, U), std::less<U>{}, less_is_open<U>)},
      {"uge", VECTOR((u32, U, U), std::greater_equal<U>{}, less_is_open<U>)},
      {"slt", VECTOR((u32, S, S), std::less<S>{}, less_is_open<S>)},
      {"sge", VECTOR((u32, S, S), std::greater_equal<S>{}, less_is_open<S>)},
      {"select", select<U>},
      {"ctpop", VECTOR((U, U), [](U a) { return count_ones(a); }, Spoils<0x7f>{})},
      {"ctlz", SCALAR((U, U), [](U a) { return a ? __builtin_clzll(a) - (64 - kBits) : kBits; },
                      Spoils<0x7f>{})},
      {"cttz", SCALAR((U, U), [](U a) { return a ? __builtin_ctzll(a) : kBits; },
                      [](auto a) {
                        const U known_ones = a.value & ~a.shadow;
                        return a.shadow & (known_ones ^ (known_ones - 1)) ? 0x7f : 0;
                      })},
      {"bitreverse",
       SCALAR((U, U), reverse_bits<U>, [](auto a) { return reverse_bits(a.shadow); })},
  };
  for (const auto& [name, handler] : unnamed) handlers[name + std::to_string(kBits)] = handler;
}

// Extracts a bit field. `imms` holds its offset and width.
void extract(Wave& wave, const Instr& instr) {
  const u32 offset = u32(instr.imm), field = u32(first_lanes(int(instr.imms[1])));
  rearrange<u32, u32>(wave, instr, [=](u32 word) { return word >> offset & field; });
}

// Computes a | b << imm. Both must be zero-extended, and `a` must fit in `imm` bits.
void append(Wave& wave, const Instr& instr) {
  rearrange<u32, u32, u32>(wave, instr,
                           [at = u32(instr.imm)](u32 a, u32 b) { return a | b << at; });
}

// Computes a + b * imm, which applies one index to an address.
template <class U, class Index> void add_scaled(Wave& wave, const Instr& instr) {
  const U scale = U(instr.imm);
  if (scale && !(scale & (scale - 1))) {
    const int by = __builtin_ctzll(scale);
    // A shift and a sum may pack two fields, so only the carries that can happen are undefined.
    return Lanewise<U, U, Index>::vector(
        wave, instr, [=](U a, Index b) { return a + (U(b) << by); },
        [=](Shadowed<U> a, Shadowed<Index> b) {
          const U value = U(Index(b.value)) << by, shadow = U(Index(b.shadow)) << by;
          const U least = (a.value & ~a.shadow) + (value & ~shadow);
          return a.shadow | shadow | (least ^ ((a.value | a.shadow) + (value | shadow)));
        });
  }
  Lanewise<U, U, Index>::vector(wave, instr, [=](U a, Index b) { return a + U(b) * scale; });
}

}  // namespace

#define REARRANGE(types, ...) \
  [](Wave& wave, const Instr& instr) { rearrange<PK_TYPES types>(wave, instr, __VA_ARGS__); }

void add_arithmetic_handlers(Handlers& handlers) {
  add_for_width<u32>(handlers);
  add_for_width<u64>(handlers);
  handlers.insert({
      {"move", move},
      {"freeze", freeze},
      {"extract", extract},
      {"append", append},
      {"add_scaled32", add_scaled<u32, u32>},
      {"add_scaled64", add_scaled<u64, u64>},
      {"add_scaled_signed", add_scaled<u64, i32>},
      {"add_scaled_unsigned", add_scaled<u64, u32>},
      {"low", REARRANGE((u32, u64), [](u64 a) { return u32(a); })},
      {"high", REARRANGE((u32, u64), [](u64 a) { return u32(a >> 32); })},
      {"zext", REARRANGE((u64, u32), [](u32 a) { return u64(a); })},
      {"sext", REARRANGE((i64, i32), [](i32 a) { return i64(a); })},
      {"pair", REARRANGE((u64, u32, u32), [](u32 low, u32 high) { return low | u64(high) << 32; })},
  });
}

}  // namespace pk
