// Loads and stores. A value is a list of 32-bit words, of which the last may have 1 or 2 bytes.
#include "ops/access.h"

#include <algorithm>

#include "ops/access_races.h"
#include "ops/async_copies.h"
#include "ops/widened_atomics.h"

namespace pk {
namespace {

// Whether machine code may make this access past the end of its region. Compilers widen LDS and
// scalar loads, and generators send an unwanted LDS write far away, where the hardware drops it.
bool may_overrun(const Access& access, const char* role, const Region& region, i64 offset) {
  constexpr i64 kFar = 1 << 20;
  if (region.space == Space::kLds) return role[0] == 'r' || offset >= kFar || offset < -kFar;
  return access.roles & kScalar && u64(offset) < region.size && offset % access.align == 0;
}

}  // namespace

bool report_stray(Wave& wave, const Instr& instr, const char* role, int lane, const Region* region,
                  i64 offset) {
  const Access access(instr);
  if (!region && report_freed(wave, {role, wave.place(instr, lane)}, offset, access.size))
    return false;
  const Spot spot = region ? Spot{region->space, region->label, offset, region->size}
                           : Spot{Space::kNowhere, 0, offset, 0};
  const bool is_inside = region && offset >= 0 && u64(offset) + access.size <= region->size;
  // Buffered `printf` puts 8-byte arguments at multiples of 4, whatever alignment the IR claims.
  if (is_inside && region->unchecked) return true;
  if (region && !is_inside && (role[0] == 'a' || access.roles & kPoll) &&
      foreign_bits(wave, access, *region, offset))
    return wave.overruns |= lane_bit(lane), false;
  if (wave.run.program.sets_exec && region && !is_inside &&
      may_overrun(access, role, *region, offset)) {
    if (role[0] == 'r') wave.overruns |= lane_bit(lane);
    return false;
  }
  wave.run.report({is_inside ? "misaligned" : "out-of-bounds",
                   "range",
                   {{role, wave.place(instr, lane)}},
                   spot,
                   is_inside ? access.align : access.size});
  return is_inside;
}

void notify_observer(const Wave& wave, const Instr& instr, const char* role,
                     const Group<u64>& group, u32 size) {
  if (group.region->space != Space::kGlobal) return;
  const Access access(instr);
  const bool reads = role[0] != 'w', writes = role[0] != 'r' && !(access.roles & kOnlyReads);
  const Program& program = wave.run.program;
  const bool may_be_flag = role[0] == 'w' && access.scope == Scope::kPlain &&
                           program.writes_through &&
                           has_one_address(wave, group.offsets, group.lanes);
  const bool is_fenced = wave.orders[kStrict].has_released(group.lanes, true) ||
                         (program.sets_exec && !wave.since_write);
  const BufferAccess made{*group.region,
                          group.offsets,
                          group.lanes,
                          size,
                          wave.cited(instr.site),
                          reads,
                          writes,
                          access.scope == Scope::kAgent && !access.is_volatile,
                          access.is_volatile || may_be_flag,
                          bool(access.roles & (kTested | kPoll)),
                          is_fenced};
  if (!wave.run.worker) return wave.run.observer->access(made);
  if (!wave.run.worker->observer->access(made)) wave.run.require_order();
}

void check_writable(Wave& wave, const Instr& instr, const Region& region, int lane, u64 offset) {
  const u32 size = Access(instr).size;
  const bool is_padding =
      region.pitch != region.row_bytes && offset % region.pitch + size > region.row_bytes;
  if (!region.read_only && !is_padding) return;
  wave.run.report({region.read_only ? "input-modified" : "out-of-bounds",
                   "padding",
                   {{"write", wave.place(instr, lane)}},
                   region.spot(offset),
                   size});
}

void load_shadow(Wave& wave, const Instr& instr, const Region& region, u64 offset, u32 size,
                 u32 reg, int lane) {
  Origins& origins = wave.run.origins;
  u32 bits = 0, origin = 0;
  bool is_unwritten = false;
  for (u32 byte = 0; byte < size; ++byte) {
    const State state = region.state_at(offset + byte);
    if (state == kDefined) continue;
    bits |= 0xffu << 8 * byte;
    if (state == kUndefined && region.space == Space::kGlobal) wave.run.require_order();
    // What an earlier block left in LDS or on the stack depends on which worker ran it.
    if (state == kUnwritten && (wave.run.device.poison || wave.run.worker))
      reinterpret_cast<u8*>(&wave.registers.value(reg)[lane])[byte] = wave.run.device.poison;
    if (state == kUndefined) {
      const u32 stored = region.origins[offset + byte];
      origin = std::max(origin, region.space == Space::kGlobal ? origins[stored].parent : stored);
    } else if (!std::exchange(is_unwritten, true)) {
      const Origin read{"read", wave.place(instr, lane), region.spot(offset + byte), 0};
      origin = std::max(origin, origins.record(read));
    }
  }
  if (bits) wave.registers.set_shadow(reg, lane, bits, origin);
}

void store_undefined(Wave& wave, const Instr& instr, Region& region, u64 offset, int lane,
                     u32 origin) {
  if (region.unchecked) return;
  if (region.space == Space::kGlobal) wave.run.require_order();
  if (region.space == Space::kGlobal &&
      (origin & kRacy || wave.run.origins[origin].role == kEarlyRead ||
       wave.run.origins[origin].role == kOverrun))
    return wave.run.report_undefined(origin, {"store", wave.place(instr, lane)});
  if (region.space == Space::kGlobal) {
    Origins& origins = wave.run.origins;
    const Place place = wave.place(instr, lane);
    const Origin& last = origins[origins.size() - 1];
    const bool repeats = origins.size() > 1 && !last.spot && last.parent == origin &&
                         !std::memcmp(&last.place, &place, sizeof place) && last.role[0] == 's';
    origin = repeats ? origins.size() - 1 : origins.record({"store", place, {}, origin});
  }
  region.set_undefined(offset, origin);
}

namespace {

// Calls f with the number of bytes in the next word (4, 2 or 1) as a compile-time constant.
template <class F> void with_size(u32 size, F f) {
  if (size >= 4) return f(std::integral_constant<u32, 4>{});
  if (size == 2) return f(std::integral_constant<u32, 2>{});
  f(std::integral_constant<u32, 1>{});
}

template <u32 kSize>
using Part = std::conditional_t<kSize == 4, u32, std::conditional_t<kSize == 2, u16, u8>>;

template <u32 kSize, class A>
void load_word(Wave& wave, const Instr& instr, const Group<A>& group, u32 word) {
  const Region& region = *group.region;
  const A* const offsets = group.offsets;
  const u8 *const data = region.data.get() + 4 * word, *const state = region.state.get() + 4 * word;
  u32* const out = wave.registers.value(instr.outs[word]);
  if (region.all_defined)
    return each_lane_unrolled(
        group.lanes, [=](int lane) { out[lane] = read_as<Part<kSize>>(data + offsets[lane]); });
  Part<kSize> states = Part<kSize>(kDefinedWord);
  each_lane_unrolled(group.lanes, [=, &states](int lane) {
    const A offset = offsets[lane];
    states &= read_as<Part<kSize>>(state + offset);
    out[lane] = read_as<Part<kSize>>(data + offset);
  });
  if (states == Part<kSize>(kDefinedWord)) return;
  each_lane(group.lanes, [&](int lane) {
    load_shadow(wave, instr, region, offsets[lane] + 4 * word, kSize, instr.outs[word], lane);
  });
}

// Loads the bytes of one lane that lie in its region, and makes the others undefined.
template <Space kSpace> [[gnu::cold]] void load_overrun(Wave& wave, const Instr& instr, int lane) {
  using A = Address<kSpace>;
  Access access(instr);
  const A address = wave.registers.value<A>(instr.a)[lane] + A(access.displacement);
  const auto [region, base] = find_region<kSpace>(wave, address);
  Group<A> group{region, lane_bit(lane), 1, 0, {}};
  const u64 offset = group.offsets[lane] = address - base;
  const u32 size = access.size, inside = offset < region->size ? u32(region->size - offset) : 0;
  if ((access.size = inside)) {
    note_read(wave, *region);
    filter(wave, instr, access, group, Touch::kRead);
    judge(wave, instr, group, Touch::kRead);
  }
  const i64 end = inside ? i64(region->size) : i64(std::make_signed_t<A>(offset));
  const Spot spot{region->space, region->label, end, region->size};
  const u32 origin = wave.run.origins.record({kOverrun, wave.place(instr, lane), spot, 0});
  for (u32 at = 0; at < size; at += 4) {
    const u32 reg = instr.outs[at / 4], count = std::min(size - at, 4u);
    const u32 loaded = std::min(count, inside - std::min(inside, at));
    if (loaded) {
      std::memcpy(&wave.registers.value(reg)[lane], &region->data[offset + at], loaded);
      load_shadow(wave, instr, *region, offset + at, loaded, reg, lane);
    }
    if (const u32 bits = u32((u64{1} << 8 * count) - (u64{1} << 8 * loaded)))
      wave.registers.set_shadow(reg, lane, bits | wave.registers.shadow_at(reg, lane), origin);
  }
  if (access.roles & kPoll)
    define_bits(wave.registers, instr.d, lane, foreign_bits(wave, Access(instr), *region, offset));
}

}  // namespace

template <Space kSpace> void load_any(Wave& wave, const Instr& instr) {
  const Access access(instr);
  if (kSpace == Space::kGlobal) wave.since_write += wave.since_write != 0;
  for (u32 reg : instr.outs) wave.registers.undefined[reg] &= ~wave.active;
  bool polls = false;
  const Mask skipped = each_group<kSpace>(wave, instr, access, "read", [&](const auto& group) {
    Region& region = *group.region;
    note_read(wave, region);
    filter(wave, instr, access, group, Touch::kRead);
    judge(wave, instr, group, Touch::kRead);
    for (u32 word = 0; 4 * word < access.size; ++word)
      with_size(access.size - 4 * word,
                [&](auto size) { load_word<size()>(wave, instr, group, word); });
    if (wave.run.has_copies) check_copies(wave, instr, group, false);
    if (wave.run.pass == Pass::kJudge &&
        reach_of(wave.run.program, access, Touch::kRead) != access.scope)
      each_lane(possible_flags(wave, group),
                [&](int lane) { observe(wave, lane, access, region, group.offsets[lane], true); });
    if (access.scope == Scope::kPlain || region.space == Space::kPrivate) return;
    if (access.roles & kPoll)
      each_lane(group.lanes & wave.registers.undefined[instr.d], [&](int lane) {
        define_bits(wave.registers, instr.d, lane,
                    foreign_bits(wave, access, region, group.offsets[lane]));
      });
    note_poll(wave, instr, group.lanes);
    polls |= region.can_race();
    if (region.can_race())
      each_lane(group.lanes,
                [&](int lane) { observe(wave, lane, access, region, group.offsets[lane], false); });
  });
  each_lane(skipped, [&](int lane) {
    for (u32 reg : instr.outs) wave.registers.value(reg)[lane] = 0;
  });
  each_lane(std::exchange(wave.overruns, 0),
            [&](int lane) { load_overrun<kSpace>(wave, instr, lane); });
  if (wave.run.pass == Pass::kJudge && access.number)
    wave.last_reads[access.number] = wave.run.accesses;
  if (wave.run.pass == Pass::kFollow) follow_racy_reads(wave, instr);
  if (polls) wave.run.synchronised(wave, true, false);
}

namespace {

// One lane makes a scalar load, and the others get copies.
void load_flat(Wave& wave, const Instr& instr) {
  if (!(Access(instr).roles & kScalar)) return load_any<Space::kGlobal>(wave, instr);
  const Registers& registers = wave.registers;
  const int lane = wave.exec ? first_lane(wave.exec) : 0;
  const Mask active = std::exchange(wave.active, lane_bit(lane));
  load_any<Space::kGlobal>(wave, instr);
  wave.active = active;
  for (u32 reg : instr.outs) {
    const auto spread = [=](u32* lanes) { std::fill_n(lanes, kLanes, u32(lanes[lane])); };
    spread(registers.value(reg));
    registers.undefined[reg] = has(registers.undefined[reg], lane) ? kAllLanes : 0;
    if (registers.undefined[reg]) spread(registers.shadow(reg)), spread(registers.origin(reg));
  }
}

// The judge takes the lanes of one store as one access, so their values are compared here.
template <u32 kSize, class A>
[[gnu::cold]] void report_clash(Wave& wave, const Instr& instr, const Group<A>& group, u32 word) {
  const u32 reg = instr.ins[2 + word];
  const u32* values = wave.registers.value(reg);
  const Mask defined = group.lanes & ~wave.registers.undefined[reg];
  each_lane(defined, [&](int loser) {
    const A offset = group.offsets[loser];
    if (read_as<Part<kSize>>(&group.region->data[offset + 4 * word]) == Part<kSize>(values[loser]))
      return;
    each_lane(defined & ~lane_bit(loser), [&](int other) {
      const A distance =
          std::max(offset, group.offsets[other]) - std::min(offset, group.offsets[other]);
      if (distance >= Access(instr).size || (!distance && values[other] == values[loser])) return;
      wave.run.report({"race",
                       "lanes",
                       {{"write", wave.place(instr, loser)}, {"write", wave.place(instr, other)}},
                       group.region->spot(offset)});
    });
  });
}

template <u32 kSize, class A>
void store_word(Wave& wave, const Instr& instr, const Group<A>& group, u32 word) {
  Region& region = *group.region;
  const A* const offsets = group.offsets;
  const u32 reg = instr.ins[2 + word];
  const u32* const values = wave.registers.value(reg);
  u8 *const data = region.data.get() + 4 * word, *const state = region.state.get() + 4 * word;
  u32 changed = 0;
  each_lane_unrolled(group.lanes, [=, &changed](int lane) {
    const Part<kSize> value = Part<kSize>(values[lane]);
    u8* const at = data + offsets[lane];
    changed |= read_as<Part<kSize>>(at) ^ value;
    std::memcpy(at, &value, kSize);
  });
  note_write(wave, region, changed);
  if (!region.all_defined)
    each_lane_unrolled(group.lanes,
                       [=](int lane) { std::memcpy(state + offsets[lane], &kDefinedWord, kSize); });
  each_lane(wave.registers.undefined[reg] & group.lanes, [&](int lane) {
    for (u32 byte = 0; byte < kSize; ++byte)
      if (wave.registers.shadow(reg)[lane] >> 8 * byte & 0xff)
        store_undefined(wave, instr, region, offsets[lane] + 4 * word + byte, lane,
                        wave.registers.origin(reg)[lane]);
  });
}

template <u32 kSize, class A>
void check_clash(Wave& wave, const Instr& instr, const Group<A>& group, u32 word) {
  const u32* const values = wave.registers.value(instr.ins[2 + word]);
  const u8* const data = group.region->data.get() + 4 * word;
  u32 lost = 0;
  each_lane_unrolled(group.lanes, [&](int lane) {
    lost |= read_as<Part<kSize>>(data + group.offsets[lane]) ^ Part<kSize>(values[lane]);
  });
  if (lost) report_clash<kSize>(wave, instr, group, word);
}

// An `s_waitcnt` that leaves `imm` accesses in flight. If it covers any write, it counts for all.
void await_writes(Wave& wave, const Instr& instr) {
  if (wave.since_write <= instr.imm) return;
  wave.since_write = 0;
  if (keeps_implied_order(wave.run)) release_completed(wave);
}

}  // namespace

void report_clashes(Wave& wave, const Instr& instr, const Group<u32>& group) {
  for (u32 word = 0, size = Access(instr).size; 4 * word < size; ++word)
    with_size(size - 4 * word, [&](auto part) { report_clash<part()>(wave, instr, group, word); });
}

template <Space kSpace> void store_any(Wave& wave, const Instr& instr) {
  const Access access(instr);
  bool signals = false;
  each_group<kSpace>(wave, instr, access, "write", [&](const auto& group) {
    Region& region = *group.region;
    const auto each_offset = [&](auto f) {
      each_lane(group.lanes, [&](int lane) { f(lane, u64(group.offsets[lane])); });
    };
    const auto each_word = [&](auto f) {
      for (u32 word = 0; 4 * word < access.size; ++word)
        with_size(access.size - 4 * word, [&](auto size) { f(size, word); });
    };
    if (region.read_only || region.pitch != region.row_bytes)
      each_offset([&](int lane, u64 at) { check_writable(wave, instr, region, lane, at); });
    if (region.space == Space::kGlobal)
      each_offset([&](int, u64 at) { region.preserve(at, access.size); });
    if (wave.run.has_copies) check_copies(wave, instr, group, true);
    Mask flags = access.scope == Scope::kPlain ? 0 : group.lanes;
    if (const Program& program = wave.run.program; program.sets_exec && region.can_race()) {
      if (program.has_polls && has_one_address(wave, group.offsets, group.lanes))
        flags = group.lanes;
      signals |= flags && !wave.since_write;
      flags |= possible_flags(wave, group);
      release_before_write(wave, region, flags);
    }
    filter(wave, instr, access, group, Touch::kStore);
    if (flags) wave.run.synchronisation.before_signal(wave.orders, group.lanes);
    judge(wave, instr, group, Touch::kStore);
    each_word([&](auto size, u32 word) { store_word<size()>(wave, instr, group, word); });
    if (!region.can_race()) return;
    if (access.scope == Scope::kPlain || access.is_volatile)
      each_word([&](auto size, u32 word) { check_clash<size()>(wave, instr, group, word); });
    each_lane(flags, [&](int lane) { publish(wave, lane, region, group.offsets[lane], true); });
    signals |= access.scope != Scope::kPlain;
  });
  if (signals) wave.run.synchronised(wave, false, true);
}

template void load_any<Space::kGlobal>(Wave&, const Instr&);
template void load_any<Space::kLds>(Wave&, const Instr&);
template void load_any<Space::kPrivate>(Wave&, const Instr&);
template void store_any<Space::kGlobal>(Wave&, const Instr&);
template void store_any<Space::kLds>(Wave&, const Instr&);
template void store_any<Space::kPrivate>(Wave&, const Instr&);

void add_access_handlers(Handlers& handlers) {
  handlers.insert({{"await_writes", await_writes},
                   {"load_flat", load_flat},
                   {"load_lds", load_any<Space::kLds>},
                   {"load_private", load_any<Space::kPrivate>},
                   {"store_flat", store_any<Space::kGlobal>},
                   {"store_lds", store_any<Space::kLds>},
                   {"store_private", store_any<Space::kPrivate>}});
}

}  // namespace pk
