// Code shared by the faster handlers for the usual loads and stores: those that are neither atomic
// nor volatile, have a size of 1, 2, 4, 8 or 16 bytes, and lie in bounds in one region. Lanes that
// access adjacent bytes move a row at a time. Any other access goes to the handlers in
// ops/access.cpp.
#pragma once

#include "ops/access_races.h"
#include "ops/async_copies.h"
#include "rows.h"

#define INLINE [[gnu::always_inline]] inline

namespace pk {

struct Located : Group<u32> {
  Mask uniform;  // whole rows of lanes that have one address
  Mask scattered() const { return lanes & ~(adjacent | uniform); }
};

template <u32 kSize> INLINE void find_rows(Located& group) {
  const Mask rows = full_rows(group.lanes);
  Row not_adjacent{}, not_uniform{};
  each_row(rows, [&](int lane) {
    const Row steps = row_at(group.offsets + lane) - group.offsets[lane];
    not_uniform |= steps;
    not_adjacent |= steps ^ row_indices() * kSize;
  });
  group.adjacent = any(not_adjacent) ? 0 : rows;
  group.uniform = any(not_uniform) ? 0 : rows;
}

// Returns whether the offsets fit in 32 bits.
template <class A>
INLINE bool find_offsets(Located& group, const A* addresses, A shift, int width) {
  u32* const offsets = group.offsets;
  all_lanes(width, [=](int lane) { offsets[lane] = u32(addresses[lane] + shift); });
  if constexpr (sizeof(A) == 4) return true;
  A all = 0;
  if (group.lanes != first_lanes(width))
    return !(group.lanes &
             lanes_where(width, [=](int lane) { return u64(addresses[lane] + shift) >> 32; }));
  all_lanes(width, [=, &all](int lane) { all |= addresses[lane] + shift; });
  return !(u64(all) >> 32);
}

// Whether the judge, or the pass that follows racy reads, has no interest in the next access.
[[gnu::noinline]] inline bool is_plain_in_replay(const Wave& wave, const Instr& instr,
                                                 const Region& region) {
  const Run& run = wave.run;
  if (run.pass == Pass::kJudge) return !suspects_to_judge(wave, region) && !Access(instr).number;
  const std::vector<Conflict>& reads = run.inquiry.racy_reads;
  return run.next_racy_read == reads.size() ||
         reads[run.next_racy_read].other.serial > run.accesses + 1;
}

// Returns whether the plain handlers can make the access. It has no effect on the wave.
template <Space kSpace, u32 kSize>
INLINE bool locate(Wave& wave, const Instr& instr, Mask lanes, Located& group) {
  using A = Address<kSpace>;
  const Registers& r = wave.registers;
  if (!lanes || (r.undefined[instr.a] | r.undefined[instr.b]) & wave.active) return false;
  const A* const addresses = r.value<A>(instr.a);
  const auto [region, base] = find_region<kSpace>(wave, addresses[first_lane(lanes)] + instr.imm);
  if (!region || region->size < kSize || region->size >> 32) return false;
  if (!wave.run.is_plain && !is_plain_in_replay(wave, instr, *region)) return false;
  group.region = region;
  group.lanes = lanes;
  if (!find_offsets(group, addresses, A(instr.imm - base), lanes >> 32 ? 64 : 32)) return false;

  Row highest{}, bits{};
  each_row(lanes, [&](int lane) {
    const Row offsets = row_at(group.offsets + lane) & row_mask(lanes >> lane);
    highest = greater_of(highest, offsets), bits |= offsets;
  });
  const Row is_stray = Row(highest > u32(region->size - kSize)) | (bits & (instr.align - 1));
  group.align = kSize;
  if (any(is_stray | (bits & (kSize - 1)))) {
    if (any(is_stray)) return false;
    group.align = instr.align;
  }
  if (kSpace != Space::kLds && region->space == Space::kPrivate) {
    all_lanes(wave.width, [offsets = group.offsets, size = u32(region->size)](int lane) {
      offsets[lane] += lane * size;
    });
  }
  find_rows<kSize>(group);
  return true;
}

INLINE Mask enabled_lanes(const Wave& wave, const Instr& instr) {
  if (instr.b == kTrue) return wave.active;
  return wave.active & lanes_set(wave.width, wave.registers.value(instr.b));
}

// Does what `each_group` does for the counters and the observer.
[[gnu::noinline]] inline void announce(Wave& wave, const Instr& instr, const char* role,
                                       const Located& group, u32 size) {
  if (wave.run.counters) count(wave, instr, group);
  if (!wave.run.observer || group.region->space != Space::kGlobal) return;
  Group<u64> wide;
  wide.region = group.region, wide.lanes = group.lanes;
  std::copy_n(group.offsets, wave.width, wide.offsets);
  // An observer takes the lanes one by one, so it is quicker to give it a row as one long access.
  if (group.adjacent == group.lanes && !wave.run.program.sets_exec)
    wide.lanes = row_starts(group.lanes), size *= kRowLanes;
  notify_observer(wave, instr, role, wide, size);
}

template <u32 kSize>
using Part = std::conditional_t<
    kSize == 1, u8, std::conditional_t<kSize == 2, u16, std::conditional_t<kSize == 4, u32, u64>>>;

template <u32 kSize> constexpr u32 kWords = (kSize + 3) / 4;
template <u32 kSize> using Word = Part<std::min(kSize, 4u)>;

template <u32 kSize> using Size = std::integral_constant<u32, kSize>;

// Calls f with each size that has plain handlers, as a constant.
template <class F> void each_plain_size(F f) {
  std::apply([&](auto... size) { (f(size), ...); },
             std::tuple<Size<1>, Size<2>, Size<4>, Size<8>, Size<16>>{});
}

}  // namespace pk
