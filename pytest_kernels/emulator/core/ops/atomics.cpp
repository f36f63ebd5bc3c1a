// Atomic read-modify-write, one lane after another.
//
// After the address and condition, `ins` holds the operand's words and, for a compare-and-swap, the
// expected value's, as for a second operand. After the fields of `Access`, `imms` holds the
// operation, its type, and whether floats follow NVIDIA's rules.
#include "ops/access_races.h"
#include "ops/async_copies.h"
#include "ops/computed.h"
#include "ops/updates.h"
#include "ops/widened_atomics.h"

namespace pk {
namespace {

Arithmetic arithmetic_of(const Instr& instr, const Region& region) {
  const bool is_ptx = instr.imms[8];
  return {Arithmetic::Operation(instr.imms[6]), Arithmetic::Type(instr.imms[7]), is_ptx,
          is_ptx && region.space == Space::kGlobal, Access(instr).size};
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
  const Arithmetic arithmetic = arithmetic_of(instr, region);
  const auto operation = arithmetic.operation;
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

  const bool has_identity = operation == Arithmetic::kAdd || operation == Arithmetic::kSub ||
                            operation == Arithmetic::kOr || operation == Arithmetic::kXor;
  const bool only_reads = operation == Arithmetic::kCompareSwap
                              ? old.value != expected.value
                              : has_identity && !operand.value && !operand.shadow;
  const u64 result = arithmetic.apply(old.value, operand.value, expected.value);
  const bool changes = std::memcmp(&region.data[offset], &result, size) != 0;
  const bool swap_fails = only_reads && operation == Arithmetic::kCompareSwap;
  // An operand that is 0 only by chance still makes a write.
  if (const u8* suspects = suspects_to_judge(wave, region))
    judge(wave, instr, region, suspects, offset, lane_bit(lane),
          swap_fails || access.roles & kOnlyReads ? Touch::kRead : Touch::kUpdate, changes);
  if (access.roles & kUsed && region.can_race())
    observe(wave, lane, access, region, offset, !(access.roles & kOnlyReads));
  if (region.can_race() && !swap_fails) publish(wave, lane, region, offset, false);
  const bool computes = operation == Arithmetic::kAdd || operation == Arithmetic::kSub ||
                        operation >= Arithmetic::kMax;
  const u32 kept = computes && old.shadow && !(access.roles & kOnlyReads)
                       ? computed_from(wave, instr, lane, old.origin)
                       : old.origin;
  // A sum that was never cleared is wrong even if all its terms are 0.
  if (only_reads && kept == old.origin) return false;

  const bool is_bitwise = operation == Arithmetic::kCompareSwap ||
                          (operation >= Arithmetic::kAnd && operation <= Arithmetic::kXor);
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
  const bool replaces = operation == Arithmetic::kExchange ||
                        (operation == Arithmetic::kCompareSwap && !(old.shadow & ~expected.shadow));
  const u64 shadow = replaces ? operand.shadow : old.shadow | operand.shadow ? ~u64{0} : 0;
  for (u32 byte = 0; shadow && byte < size; ++byte)
    if (shadow >> 8 * byte & 0xff)
      store_undefined(wave, instr, region, offset + byte, lane,
                      std::max(replaces ? 0 : kept, operand.origin));
  return changes;
}

// Describes the updates, if nothing about them but their arithmetic needs care.
template <class A>
bool describe(const Wave& wave, const Instr& instr, const Access& access, const Group<A>& group,
              Updates& updates) {
  const Region& region = *group.region;
  const u32 words = access.size / 4;
  if (!wave.run.is_plain || access.size % 4 || !words || instr.ins.size() != 2 + words ||
      !region.can_race() || region.pitch != region.row_bytes || region.size >> 32 ||
      access.size != Access(instr).size)
    return false;
  for (u32 word = 0; word < words; ++word) {
    if (wave.registers.undefined[instr.ins[2 + word]] & group.lanes) return false;
    std::copy_n(wave.registers.value(instr.ins[2 + word]), kLanes, updates.operands[word]);
  }
  updates.region = group.region, updates.lanes = group.lanes;
  updates.arithmetic = arithmetic_of(instr, region);
  all_lanes(wave.width, [&](int lane) { updates.offsets[lane] = u32(group.offsets[lane]); });
  return true;
}

// Whether the updates take or pass on no order between threads.
bool orders_nothing(Wave& wave, const Access& access, const Updates& updates) {
  const Publications& publications = wave.run.synchronisation.publications(
      kStrict, wave.orders, updates.region->space == Space::kLds);
  return !wave.has_released(updates.lanes) &&
         !(access.roles & kUsed && (!publications.empty() || wave.run.program.sets_exec));
}

template <Space kSpace> void update(Wave& wave, const Instr& instr) {
  const Access access(instr);
  for (u32 reg : instr.outs) wave.registers.undefined[reg] &= ~wave.active;
  bool is_shared = false, changes = false;
  const auto update_group = [&](const auto& group, const Access& inside) {
    if (wave.run.has_copies) check_copies(wave, instr, group, true);
    if (wave.run.program.sets_exec && group.region->can_race())
      release_before_write(wave, *group.region, true);
    Updates updates;
    const bool is_simple = describe(wave, instr, inside, group, updates);
    if (Worker* const worker = wave.run.worker; worker && group.region->space == Space::kGlobal) {
      if (!is_simple || access.scope != Scope::kAgent || access.is_volatile ||
          access.roles & (kUsed | kPoll | kOnlyReads | kTakes | kWritesBack) ||
          group.lanes & wave.absent)
        wave.run.require_order();
      return worker->update(updates);
    }
    filter(wave, instr, inside, group, Touch::kUpdate);
    wave.run.synchronisation.before_signal(wave.orders, group.lanes);
    if (access.roles & kUsed) note_read(wave, *group.region), note_poll(wave, instr, group.lanes);
    is_shared |= group.region->can_race();
    if (is_simple && orders_nothing(wave, access, updates) && updates.are_defined()) {
      u32* const old[] = {wave.registers.value(instr.d), wave.registers.value(instr.outs.back())};
      const bool has_changed = updates.apply(old);
      note_write(wave, *group.region, has_changed);
      return void(changes |= has_changed);
    }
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
    Group<A> group{region, lane_bit(lane), 1, 0, {}};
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
