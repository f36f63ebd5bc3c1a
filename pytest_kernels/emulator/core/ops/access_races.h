// Passes each load, store and atomic to the race filter, or to the judge in the pass for that.
#pragma once

#include "ops/implied_order.h"

namespace pk {

inline u32 cell_shift(const Run& run, const Region& region) {
  return region.space == Space::kLds ? run.program.lds_shift : run.program.global_shift;
}

// Returns the cells that RaceFilter flagged in a region, or null if there are none or the pass is
// not kJudge.
inline const u8* suspects_to_judge(const Wave& wave, const Region& region) {
  const Run& run = wave.run;
  if (run.pass != Pass::kJudge || !region.can_race()) return nullptr;
  if (region.space == Space::kLds && !wave.block.is_suspect) return nullptr;
  const auto entry = run.inquiry.suspects.find(region.base);
  return entry == run.inquiry.suspects.end() ? nullptr : entry->second.get();
}

// Judges the access that `lanes` make at `offset`. `changes` is for an update.
void judge(Wave& wave, const Instr& instr, Region& region, const u8* suspects, u64 offset,
           Mask lanes, Touch::Kind kind, bool changes = false);
// Marks the result bytes that RaceJudge found racy as undefined, so that their uses are reported.
void follow_racy_reads(Wave& wave, const Instr& instr);

// Whether a store's value may be computed from the bytes that it replaces.
inline bool has_sources(const Instr& instr, const Access& access) {
  return instr.imms.size() > kFirstSource || access.roles & kWritesBack;
}

// Stands in for the filter on global memory in a parallel pass.
template <class A>
bool claim(Wave& wave, const Instr& instr, const Access& access, const Group<A>& group,
           Touch::Kind kind) {
  Worker& worker = *wave.run.worker;
  if (access.scope != Scope::kPlain || access.roles & kPoll) wave.run.require_order();
  // This opens an epoch, so that the next barrier has a later one.
  wave.run.synchronisation[kStrict].epoch(wave.orders[kStrict]);
  worker.claim(wave, group, access.size, kind != Touch::kRead);
  if (kind == Touch::kRead) return false;
  if (worker.claims.has_written_before && worker.claims.has_read_before &&
      has_sources(instr, access))
    each_shared_offset(group.offsets, group.lanes, access.size,
                       [&](const A*) { wave.run.require_order(); });
  return !worker.claims.has_written_before;
}

// Whether a read that is no poll needs no more of the filter. This handles the commonest cases
// inline.
[[gnu::always_inline]] inline bool is_read_settled(Wave& wave, const Group<u32>& group, u32 size) {
  if (group.region->space != Space::kLds)
    return !group.region->can_race() ||
           group.region->sharing.use.load(std::memory_order_relaxed) == Sharing::kRead;
  return !wave.absent &&
         defer_read(wave.run.synchronisation[kStrict], wave.orders[kStrict], group, size);
}

// Precedes an access that conflicts with the reads since the last barrier.
inline void require_read_records(const Wave& wave, const Region& region) {
  if (region.stamps.drops_reads &&
      region.stamps.last_deferred >= wave.block.orders[kStrict].barrier)
    wave.run.worker->team.restart_for(region);
}

// Returns whether it found that no two lanes share a byte.
template <bool kLockstep, class A>
bool filter(Wave& wave, const Instr& instr, const Access& access, const Group<A>& group,
            Touch::Kind kind) {
  using Filter = RaceFilter<kLockstep>;
  Run& run = wave.run;
  Region& region = *group.region;
  if constexpr (std::is_same_v<A, u32>)
    if (kind == Touch::kRead && !(access.roles & kPoll) &&
        is_read_settled(wave, group, access.size))
      return false;
  if (kind != Touch::kRead || access.roles & kPoll) require_read_records(wave, region);
  Filter filter(run.synchronisation[kStrict], wave.orders[kStrict], run.inquiry.suspects, region,
                cell_shift(run, region));
  // An access that promises no alignment usually has it, which makes its cells quicker to find.
  const u32 wanted = std::min(1u << cell_shift(run, region), access.size & -access.size);
  const auto is_odd = [=, offsets = group.offsets](int lane) {
    return offsets[lane] & (wanted - 1);
  };
  const bool is_aligned = group.align < wanted && !(group.lanes & lanes_where(wave.width, is_odd));
  const u32 align = is_aligned ? wanted : group.align;
  const auto apply = [&](auto check, Mask lanes) {
    (filter.*check)(group.offsets, lanes, access.size, align);
  };
  const bool reads = kind == Touch::kRead || access.roles & kOnlyReads;
  const bool may_meet_atomics =
      access.scope >= (region.space == Space::kLds ? Scope::kBlock : Scope::kAgent) &&
      (access.roles & kPoll ||
       !(reads || access.is_volatile || access.roles & (kTakes | kWritesBack)));
  if (may_meet_atomics)
    apply(&Filter::template atomic<A>, group.lanes);
  else if (reads)
    filter.read(group.offsets, group.lanes, group.adjacent, access.size, align);
  else
    filter.write(group.offsets, group.lanes, group.adjacent, access.size, align);
  // The wave's barriers do not order the lanes that skipped one.
  if (group.lanes & wave.absent) apply(&Filter::template suspect<A>, group.lanes & wave.absent);
  if (kind == Touch::kStore && has_sources(instr, access) && region.stamps.was_read &&
      !filter.are_lanes_apart)
    apply(&Filter::template suspect_shared<A>, group.lanes);
  if (filter.has_suspected && region.space == Space::kLds)
    run.inquiry.suspect_blocks.insert(wave.block.orders[kStrict].id);
  return filter.are_lanes_apart;
}

// These are compiled once, so that they do not crowd the handlers that lockstep runs too.
extern template bool filter<false, u32>(Wave&, const Instr&, const Access&, const Group<u32>&,
                                        Touch::Kind);
extern template bool filter<false, u64>(Wave&, const Instr&, const Access&, const Group<u64>&,
                                        Touch::Kind);

template <class A>
bool filter(Wave& wave, const Instr& instr, const Access& access, const Group<A>& group,
            Touch::Kind kind) {
  if (wave.run.pass != Pass::kFilter || !group.region->can_race()) return false;
  if (wave.run.worker && group.region->space == Space::kGlobal)
    return claim(wave, instr, access, group, kind);
  if (wave.lockstep) return filter<true, A>(wave, instr, access, group, kind);
  // Cooperative groups order their own scratch data by shuffles, as only NVIDIA's code may.
  const Region& region = *group.region;
  if (region.space == Space::kLds && region.label == wave.run.program.reserved_lds) return false;
  return filter<false, A>(wave, instr, access, group, kind);
}

bool filter_plain(Wave& wave, const Instr& instr, const Group<u32>& group, Touch::Kind kind);

// The lanes of a plain access by machine code that may pass on an order, as a flag's do. Only an
// access that may be unordered can matter, so those are the lanes with a suspect cell.
template <class A> Mask possible_flags(const Wave& wave, const Group<A>& group) {
  const u8* const suspects = suspects_to_judge(wave, *group.region);
  const u32 shift = cell_shift(wave.run, *group.region);
  Mask lanes = 0;
  each_lane(suspects ? group.lanes : 0,
            [&](int lane) { lanes |= Mask(suspects[group.offsets[lane] >> shift]) << lane; });
  return lanes;
}

// Judges a load or store. Lanes with one address count as one access, if they are ordered alike.
template <class A>
void judge(Wave& wave, const Instr& instr, const Group<A>& group, Touch::Kind kind) {
  const u8* suspects = suspects_to_judge(wave, *group.region);
  for (Mask left = suspects ? group.lanes : 0; left;) {
    const int first = first_lane(left);
    const A offset = group.offsets[first];
    const Mask ordered_alike =
        has(wave.absent, first) ? lane_bit(first)
                                : ~wave.absent & wave.run.synchronisation.alike(wave.orders, first);
    const Mask alike = left & ordered_alike & lanes_where(wave.width, [&](int lane) {
                         return group.offsets[lane] == offset;
                       });
    judge(wave, instr, *group.region, suspects, offset, alike, kind);
    left &= ~alike;
  }
}

inline void observe(Wave& wave, int lane, const Access& access, const Region& region, u64 offset,
                    bool updates) {
  wave.run.synchronisation.observe(wave.orders, lane, region.space == Space::kLds,
                                   region.base + offset,
                                   updates || access.roles & (kTested | kPoll));
  // Within a block, machine code needs no instruction to acquire.
  if (wave.run.program.sets_exec)
    wave.run.synchronisation.fence(wave.orders, lane_bit(lane), region.acquires, true, false);
}

inline void publish(Wave& wave, int lane, const Region& region, u64 offset, bool replace) {
  wave.run.synchronisation.publish(wave.orders, lane, region.space == Space::kLds,
                                   region.base + offset, replace);
}

}  // namespace pk
