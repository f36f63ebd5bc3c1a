// Templates for instructions that compute each lane's result from that lane's operands alone.
#pragma once

#include <algorithm>
#include <utility>

#include "ops/computed.h"
#include "schedule/wave.h"

namespace pk {

// An operand's bits, and which of them are undefined.
template <class T> struct Shadowed {
  Bits<T> value, shadow;
};

// The base of the rules whose instructions compute, if they have several operands. The others move,
// mask or convert bits, as a copy may.
struct Computes {};

// The default rule for undefined bits: any in an operand make the result's `kBits` undefined.
template <u64 kBits = ~u64{0}> struct Spoils : Computes {
  template <class... T> u64 operator()(Shadowed<T>...) const { return kBits; }
};

// Where an instruction writes its result: in the destination if its inactive lanes may be
// overwritten, and otherwise aside. Parked lanes may be in the middle of a block, so they keep
// their part of a scratch register too.
template <class R> [[gnu::always_inline]] inline R* result_of(Wave& wave, const Instr& instr) {
  const bool is_direct = wave.is_full() || (instr.scratch && wave.parked.empty());
  return is_direct ? wave.registers.value<R>(instr.d) : reinterpret_cast<R*>(wave.run.aside);
}

template <class R> [[gnu::noinline]] void take_result(Wave& wave, const Instr& instr) {
  blend(wave.registers.value<R>(instr.d), reinterpret_cast<R*>(wave.run.aside), wave.active);
}

// Has `fill` write the result, and makes that defined in the active lanes.
template <class R, class Fill>
[[gnu::always_inline]] inline void write_result(Wave& wave, const Instr& instr, Fill fill) {
  R* const out = result_of<R>(wave, instr);
  const bool is_aside = out != wave.registers.value<R>(instr.d);
  wave.registers.undefined[instr.d] &= ~wave.active;
  fill(out);
  if (is_aside) take_result<Bits<R>>(wave, instr);
}

template <class R, class... A> struct Lanewise {
  // `f` must be safe on any bits: it also runs on inactive lanes.
  template <class F, class Rule = Spoils<>>
  [[gnu::always_inline]] static void vector(Wave& wave, const Instr& instr, F f, Rule rule = {}) {
    run<true>(wave, instr, f, rule, std::index_sequence_for<A...>{});
  }

  // Runs `f` on the active lanes only. Use this when `f` does not vectorise.
  template <class F, class Rule = Spoils<>>
  static void scalar(Wave& wave, const Instr& instr, F f, Rule rule = {}) {
    run<false>(wave, instr, f, rule, std::index_sequence_for<A...>{});
  }

  template <class Rule = Spoils<>> static void spread(Wave& wave, const Instr& i, Rule rule = {}) {
    const Mask* undefined = wave.registers.undefined;
    if (const Mask lanes = (undefined[i.a] | undefined[i.b] | undefined[i.c]) & wave.active)
      spread(wave, i, lanes, rule, std::index_sequence_for<A...>{});
  }

 private:
  // The usual case calls nothing, and so needs no stack frame.
  template <bool kVector, class F, class Rule, std::size_t... N>
  [[gnu::always_inline]] static void run(Wave& wave, const Instr& instr, F f, Rule rule,
                                         std::index_sequence<N...>) {
    const Registers& r = wave.registers;
    const u32 regs[] = {instr.a, instr.b, instr.c};
    const Slot* const operands[] = {r.values + regs[N]...};
    const Mask active = wave.active, undefined = (r.undefined[regs[N]] | ...) & active;
    R* const out = result_of<R>(wave, instr);
    const bool is_aside = out != r.value<R>(instr.d);
    r.undefined[instr.d] &= ~active;
    const auto compute = [=](int lane) {
      out[lane] = R(f(reinterpret_cast<const A*>(operands[N])[lane]...));
    };
    if constexpr (kVector)
      all_lanes(wave.width, compute);
    else
      each_lane(active, compute);
    if (is_aside || undefined) finish(wave, instr, is_aside, rule);
  }

  template <class Rule>
  [[gnu::noinline]] static void finish(Wave& wave, const Instr& instr, bool is_aside, Rule rule) {
    if (is_aside) take_result<Bits<R>>(wave, instr);
    spread(wave, instr, rule);
  }

  template <class Rule, std::size_t... N>
  [[gnu::noinline, gnu::cold]] static void spread(Wave& wave, const Instr& instr, Mask lanes,
                                                  Rule rule, std::index_sequence<N...>) {
    const Registers& registers = wave.registers;
    each_lane(lanes, [&](int lane) {
      const u64 bits = rule(Shadowed<A>{registers.value<Bits<A>>(instr.ins[N])[lane],
                                        registers.shadow_at<A>(instr.ins[N], lane)}...);
      u32 origin = std::max({registers.origin_at(instr.ins[N], lane)...});
      if constexpr (std::is_base_of_v<Computes, Rule> && sizeof...(A) > 1)
        origin = computed_from(wave, instr, lane, origin);
      registers.set_shadow<R>(instr.d, lane, Bits<R>(bits), origin);
    });
  }
};

// These macros make a Handler from the types `(R, A...)` and the arguments of a Lanewise method.
#define PK_TYPES(...) __VA_ARGS__
#define PK_LANEWISE(how, types, ...) \
  [](Wave& wave, const Instr& instr) { Lanewise<PK_TYPES types>::how(wave, instr, __VA_ARGS__); }
#define VECTOR(types, ...) PK_LANEWISE(vector, types, __VA_ARGS__)
#define SCALAR(types, ...) PK_LANEWISE(scalar, types, __VA_ARGS__)

}  // namespace pk
