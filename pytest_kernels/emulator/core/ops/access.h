// Code shared by loads, stores and atomics: it finds each lane's region and checks the access.
//
// `ins` holds the address, a condition, then any values. `imms` holds the fields of `Access`.
#pragma once

#include <algorithm>

#include "memory/group.h"
#include "schedule/run.h"

namespace pk {

// After the fields of `Access`, a store lists the loads that its value is computed from.
constexpr std::size_t kFirstSource = 6;

struct Access {
  explicit Access(const Instr& instr)
      : displacement(instr.imm),
        size(u32(instr.imms[1])),
        align(u32(instr.imms[2])),
        scope(std::min(Scope(instr.imms[3]), Scope::kAgent)),
        is_volatile(Scope(instr.imms[3]) > Scope::kAgent),
        roles(u16(instr.imms[4])),
        number(u32(instr.imms[5])) {}

  i64 displacement;
  u32 size, align;
  Scope scope;
  bool is_volatile;
  u16 roles;
  u32 number;  // of a load that some store lists, or 0
};

template <Space kSpace> using Address = std::conditional_t<kSpace == Space::kGlobal, u64, u32>;

inline Region* find_local(const std::vector<std::unique_ptr<Region>>& regions, u32 address) {
  const u32 index = (address >> kLocalShift) - 1;
  return index < regions.size() ? regions[index].get() : nullptr;
}

// Returns the region whose range holds `address`, and that region's base in the same address space.
template <Space kSpace>
[[gnu::always_inline]] inline std::pair<Region*, Address<kSpace>> find_region(
    const Wave& wave, Address<kSpace> address) {
  const u32 aperture = u32(u64(address) >> 32);
  const bool is_lds = kSpace == Space::kLds || aperture == kLdsAperture;
  if (is_lds || kSpace == Space::kPrivate || aperture == kPrivateAperture) {
    const auto& regions = is_lds ? wave.block.lds : wave.stack;
    Region* region =
        wave.run.program.sets_exec ? regions[0].get() : find_local(regions, u32(address));
    return {region, region ? Address<kSpace>(u64(aperture) << 32 | region->base) : 0};
  }
  Region* region = wave.run.find_buffer(address);
  return {region, region ? Address<kSpace>(region->base) : 0};
}

// Like `find_region`, but it calls nothing, and finds only LDS or a buffer that was used lately.
template <Space kSpace>
[[gnu::always_inline]] inline std::pair<Region*, Address<kSpace>> find_known_region(
    const Wave& wave, Address<kSpace> address) {
  if constexpr (kSpace != Space::kGlobal) return find_region<kSpace>(wave, address);
  Region* const region = wave.run.last_found_near(address);
  return {region, region ? region->base : 0};
}

// Reports a lane that is out of bounds or misaligned. If the finding is waived, returns whether the
// access can still be made.
bool report_stray(Wave& wave, const Instr& instr, const char* role, int lane, const Region* region,
                  i64 offset);
// Returns whether `address` is in heap memory that is freed, and if so reports its use.
bool report_freed(Wave& wave, const Event& use, u64 address, u32 size);
// Reports writes to inputs and to padding.
void check_writable(Wave& wave, const Instr& instr, const Region& region, int lane, u64 offset);
// Marks a loaded register's bytes undefined where the bytes in memory are undefined or unwritten.
void load_shadow(Wave& wave, const Instr& instr, const Region& region, u64 offset, u32 size,
                 u32 reg, int lane);
// Marks a byte in memory undefined. A racy or early read that reaches global memory is reported.
void store_undefined(Wave& wave, const Instr& instr, Region& region, u64 offset, int lane,
                     u32 origin);

// Reports the lanes of a store whose bytes another of its lanes has overwritten.
void report_clashes(Wave& wave, const Instr& instr, const Group<u32>& group);

// The handlers that can make any load or store.
template <Space kSpace> void load_any(Wave& wave, const Instr& instr);
template <Space kSpace> void store_any(Wave& wave, const Instr& instr);

// No wave can be waiting for a write to a region that none has read, so only those are progress.
// In a parallel pass no wave waits for global memory at all.
inline void note_read(Wave& wave, Region& region) {
  if (region.space == Space::kGlobal && wave.run.worker) return;
  if (!std::exchange(region.stamps.was_read, true)) ++wave.run.progress;
}
inline void note_write(Wave& wave, const Region& region, bool changes) {
  wave.run.progress += changes && region.stamps.was_read;
}

inline void note_poll(Wave& wave, const Instr& instr, Mask lanes) {
  wave.run.inquiry.may_wait |= bool(Access(instr).roles & (kPoll | kRepeats | kValidated));
  wave.spin.polled = wave.spin.has_polled = true;
  wave.spin.place = wave.place(instr, first_lane(lanes));
}

template <class A>
[[gnu::noinline]] void count(const Wave& wave, const Instr& instr, const Group<A>& group) {
  u64 offsets[kLanes];
  std::copy_n(group.offsets, wave.width, offsets);
  wave.run.counters->access(wave, instr, *group.region, group.lanes, offsets);
}

void notify_observer(const Wave& wave, const Instr& instr, const char* role,
                     const Group<u64>& group, u32 size);

// Calls f(group) for each group of lanes. Returns the active lanes that made no access.
template <Space kSpace, class F>
Mask each_group(Wave& wave, const Instr& instr, const Access& access, const char* role, F f) {
  using A = Address<kSpace>;
  Mask lanes = wave.active;
  ++wave.run.accesses;
  if (instr.b != kTrue) {
    wave.require_defined(instr, instr.b, lanes, "address");
    lanes &= lanes_set(wave.width, wave.registers.value(instr.b));
  }
  wave.require_defined(instr, instr.a, lanes, "address");
  Mask skipped = wave.active & ~lanes;
  const A* addresses = wave.registers.value<A>(instr.a);
  Group<A> group;
  group.adjacent = 0;
  // All lanes are checked before any valid group is accessed, so that an out-of-bounds or
  // misaligned lane is reported first.
  for (Mask unseen = lanes; lanes; lanes &= ~group.lanes) {
    const int first = first_lane(unseen ? unseen : lanes);
    const auto [region, base] =
        find_region<kSpace>(wave, addresses[first] + A(access.displacement));
    const A shift = A(access.displacement) - base, low_bits = access.align - 1;
    A* const offsets = group.offsets;
    all_lanes(wave.width, [=](int lane) { offsets[lane] = addresses[lane] + shift; });
    group.region = region;
    group.align = access.align;
    group.lanes = 0;
    if (region && region->size >= access.size) {
      const A last = A(region->size - access.size);
      group.lanes = lanes & lanes_where(wave.width, [=](int lane) {
                      return (offsets[lane] <= last) & ((offsets[lane] & low_bits) == 0);
                    });
    }
    const bool is_stray = !has(group.lanes, first);
    unseen &= ~(is_stray ? lane_bit(first) : group.lanes);
    if (!is_stray && unseen) {
      group.lanes = 0;
      continue;
    }
    if (is_stray) {
      group.lanes = lane_bit(first);
      group.align = 1;
      const i64 offset = region ? i64(std::make_signed_t<A>(offsets[first])) : i64(offsets[first]);
      if (!report_stray(wave, instr, role, first, region, offset)) {
        skipped |= group.lanes;
        continue;
      }
    }
    if (kSpace != Space::kLds && region->space == Space::kPrivate)
      all_lanes(wave.width,
                [=, size = A(region->size)](int lane) { offsets[lane] += lane * size; });
    if (wave.run.counters) count(wave, instr, group);
    if constexpr (kSpace == Space::kGlobal)
      if (wave.run.observer) notify_observer(wave, instr, role, group, access.size);
    f(group);
  }
  return skipped;
}

}  // namespace pk
