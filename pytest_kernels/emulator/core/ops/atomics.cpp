// Atomic read-modify-write, one lane after another.
//
// After the address and condition, `ins` holds the operand's words and, for a compare-and-swap, the
// expected value's, as for a second operand. After the fields of `Access`, `imms` holds the
// operation, its type, and whether floats follow NVIDIA's rules.
#include <cmath>

#include "ops/access_races.h"
#include "ops/async_copies.h"
#include "ops/computed.h"
#include "ops/small_floats.h"
#include "ops/widened_atomics.h"

namespace pk {
namespace {

// These two enums are in the order of the lists in lower/memory.py.
enum Operation {
  kExchange,
  kCompareSwap,
  kAdd,
  kSub,
  kAnd,
  kNand,
  kOr,
  kXor,
  kMax,
  kMin,
  kUmax,
  kUmin,
  kIncrement,
  kDecrement,
  kSubIfFits,
  kSubSaturated,
  kReverseSub,
  kMaskOr,
  kWrap,
  kFadd,
  kFsub,
  kFmax,
  kFmin
};
enum Type { kInteger, kHalf, kBfloat, kFloat, kDouble };

struct FloatRules {
  bool has_one_nan, flushes;
};

template <class F> F apply_float(Operation operation, F a, F b) {
  if (operation == kFmax) return extreme<F, true>(a, b);
  if (operation == kFmin) return extreme<F, false>(a, b);
  return operation == kFadd ? a + b : a - b;
}

// Applies a float operation to a scalar, or to each element of a packed vector.
u64 apply_floats(Operation operation, Type type, FloatRules rules, u32 size, u64 a, u64 b) {
  if (type == kDouble)
    return bit_cast<u64>(apply_float(operation, bit_cast<double>(a), bit_cast<double>(b)));
  const auto flush = [&](float x) { return rules.flushes && type == kFloat ? flushed(x) : x; };
  const auto widen = [&](u32 x) {
    return type == kFloat  ? flush(bit_cast<float>(x))
           : type == kHalf ? from_half(x)
                           : from_bfloat(x);
  };
  u64 result = 0;
  for (u32 at = 0; at < 8 * size; at += type == kFloat ? 32 : 16) {
    // fp32 has over twice the precision of a 16-bit float, so rounding twice is harmless.
    float x = flush(apply_float(operation, widen(u32(a >> at)), widen(u32(b >> at))));
    if (rules.has_one_nan) x = canonical(x);
    result |= u64(type == kFloat  ? bit_cast<u32>(x)
                  : type == kHalf ? to_half(x)
                                  : to_bfloat(x))
              << at;
  }
  return result;
}

u64 apply(Operation operation, Type type, FloatRules rules, u32 size, u64 a, u64 b, u64 expected) {
  const auto is_less = [up = 64 - 8 * size](u64 x, u64 y) { return i64(x << up) < i64(y << up); };
  switch (operation) {
    case kExchange: return b;
    case kCompareSwap: return a == expected ? b : a;
    case kAdd: return a + b;
    case kSub: return a - b;
    case kAnd: return a & b;
    case kNand: return ~(a & b);
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kMax: return is_less(a, b) ? b : a;
    case kMin: return is_less(a, b) ? a : b;
    case kUmax: return std::max(a, b);
    case kUmin: return std::min(a, b);
    case kIncrement: return a >= b ? 0 : a + 1;
    case kDecrement: return a == 0 || a > b ? b : a - 1;
    case kSubIfFits: return a >= b ? a - b : a;
    case kSubSaturated: return a >= b ? a - b : 0;
    case kReverseSub: return b - a;
    case kMaskOr: return (a & ~b) | expected;
    case kWrap: return a >= b ? a - b : a + expected;
    default: return apply_floats(operation, type, rules, size, a, b);
  }
}

struct Operand {
  u64 value = 0, shadow = 0;
  u32 origin = 0;
};

Operand read_words(const Registers& registers, const u32* regs, u32 words, int lane) {
  Operand operand;
  for (u32 word = 0; word < words; ++word) {
    operand.value |= u64(registers.value(regs[word])[lane]) << 32 * word;
    operand.shadow |= u64(registers.shadow_at(regs[word], lane)) << 32 * word;
    operand.origin = std::max(operand.origin, registers.origin_at(regs[word], lane));
  }
  return operand;
}

// Returns whether memory has changed.
bool update_lane(Wave& wave, const Instr& instr, const Access& access, Region& region, u64 offset,
                 int lane) {
  const Registers& registers = wave.registers;
  const auto operation = Operation(instr.imms[6]);
  const u32 size =
      u32(std::min<u64>(access.size, region.space == Space::kPrivate ? 8 : region.size - offset));
  const u32 words = u32(instr.outs.size()), foreign = foreign_bits(wave, access, region, offset);
  for (u32 word = 0; word < words; ++word) {
    u32& out = registers.value(instr.outs[word])[lane] = 0;
    std::memcpy(&out, &region.data[offset + 4 * word], std::min(size, 4u));
    if (!region.all_defined)
      load_shadow(wave, instr, region, offset + 4 * word, std::min(size, 4u), instr.outs[word],
                  lane);
  }
  if (foreign) define_bits(registers, instr.d, lane, foreign);
  const Operand old = read_words(registers, instr.outs.data(), words, lane);
  const Operand operand = read_words(registers, &instr.ins[2], words, lane);
  const Operand expected = instr.ins.size() > 2 + words
                               ? read_words(registers, &instr.ins[2 + words], words, lane)
                               : Operand{};

  // The expected value may have undefined bits where the word in memory does, since the kernel may
  // have read them from there. Any other undefined bit is a finding.
  if (expected.shadow & ~old.shadow)
    wave.run.report_undefined(expected.origin, {"compare", wave.place(instr, lane)});

  const bool has_identity =
      operation == kAdd || operation == kSub || operation == kOr || operation == kXor;
  const bool only_reads = operation == kCompareSwap
                              ? old.value != expected.value
                              : has_identity && !operand.value && !operand.shadow;
  const FloatRules rules{instr.imms[8] != 0, instr.imms[8] && region.space == Space::kGlobal};
  const u64 result = apply(operation, Type(instr.imms[7]), rules, access.size, old.value,
                           operand.value, expected.value);
  const bool changes = std::memcmp(&region.data[offset], &result, size) != 0;
  const bool swap_fails = only_reads && operation == kCompareSwap;
  // An operand that is 0 only by chance still makes a write.
  if (const u8* suspects = suspects_to_judge(wave.run, region))
    judge(wave, instr, region, suspects, offset, lane_bit(lane),
          swap_fails || access.roles & kOnlyReads ? Touch::kRead : Touch::kUpdate, changes);
  if (access.roles & kUsed && region.can_race())
    observe(wave, lane, access, region, offset, !(access.roles & kOnlyReads));
  if (region.can_race() && !swap_fails) publish(wave, lane, region, offset, false);
  const bool computes = operation == kAdd || operation == kSub || operation >= kMax;
  const u32 kept = computes && old.shadow && !(access.roles & kOnlyReads)
                       ? computed_from(wave, instr, lane, old.origin)
                       : old.origin;
  // A sum that was never cleared is wrong even if all its terms are 0.
  if (only_reads && kept == old.origin) return false;

  const bool is_bitwise = operation == kCompareSwap || (operation >= kAnd && operation <= kXor);
  const bool is_widened = foreign && is_bitwise && !((result ^ old.value) & foreign);
  if (!is_widened && size < access.size)
    wave.run.report({"out-of-bounds",
                     "range",
                     {{"atomic", wave.place(instr, lane)}},
                     region.spot(offset),
                     access.size});
  if (!is_widened || region.read_only) check_writable(wave, instr, region, lane, offset);
  if (region.space == Space::kGlobal) region.preserve(offset, size);
  note_write(wave, region, changes);
  std::memcpy(&region.data[offset], &result, size);
  for (u32 byte = 0; !region.all_defined && byte < size; ++byte)
    if (!(u64{foreign} >> 8 * byte & 1)) region.state[offset + byte] = kDefined;

  // A swap takes the operand's undefined bits. If it updates only part of a word, the operand
  // already carries the undefined bits of the rest.
  const bool replaces =
      operation == kExchange || (operation == kCompareSwap && !(old.shadow & ~expected.shadow));
  const u64 shadow = replaces ? operand.shadow : old.shadow | operand.shadow ? ~u64{0} : 0;
  for (u32 byte = 0; shadow && byte < size; ++byte)
    if (shadow >> 8 * byte & 0xff)
      store_undefined(wave, instr, region, offset + byte, lane,
                      std::max(replaces ? 0 : kept, operand.origin));
  return changes;
}

template <Space kSpace> void update(Wave& wave, const Instr& instr) {
  const Access access(instr);
  for (u32 reg : instr.outs) wave.registers.undefined[reg] &= ~wave.active;
  bool is_shared = false, changes = false;
  const auto update_group = [&](const auto& group, const Access& inside) {
    if (wave.run.has_copies) check_copies(wave, instr, group, true);
    if (wave.run.program.sets_exec && group.region->can_race())
      release_before_write(wave, *group.region, true);
    filter(wave, instr, inside, group, Touch::kUpdate);
    wave.run.synchronisation.before_signal(wave.orders, group.lanes);
    if (access.roles & kUsed) note_read(wave, *group.region), note_poll(wave, instr, group.lanes);
    is_shared |= group.region->can_race();
    each_lane(group.lanes, [&](int lane) {
      changes |= update_lane(wave, instr, access, *group.region, group.offsets[lane], lane);
    });
  };
  const Mask skipped = each_group<kSpace>(wave, instr, access, "atomic",
                                          [&](const auto& group) { update_group(group, access); });
  each_lane(skipped, [&](int lane) {
    for (u32 reg : instr.outs) wave.registers.value(reg)[lane] = 0;
  });
  each_lane(std::exchange(wave.overruns, 0), [&](int lane) {
    using A = Address<kSpace>;
    const A address = wave.registers.value<A>(instr.a)[lane] + A(access.displacement);
    const auto [region, base] = find_region<kSpace>(wave, address);
    Group<A> group{region, lane_bit(lane), 1, {}};
    Access inside = access;
    inside.size = u32(region->size - (group.offsets[lane] = address - base));
    update_group(group, inside);
  });
  if (wave.run.pass == Pass::kFollow) follow_racy_reads(wave, instr);
  if (is_shared) wave.run.synchronised(wave, access.roles & kUsed, changes);
}

}  // namespace

void add_atomic_handlers(Handlers& handlers) {
  handlers.insert({{"atomic_flat", update<Space::kGlobal>},
                   {"atomic_lds", update<Space::kLds>},
                   {"atomic_private", update<Space::kPrivate>}});
}

}  // namespace pk
