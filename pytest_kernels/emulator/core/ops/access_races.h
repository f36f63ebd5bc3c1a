// Passes each load, store and atomic to the race filter, or to the judge in the pass for that.
#pragma once

#include "ops/access.h"

namespace pk {

inline u32 cell_shift(const Run& run, const Region& region) {
  return region.space == Space::kLds ? run.program.lds_shift : run.program.global_shift;
}

// Returns the cells that RaceFilter flagged in a region, or null if there are none or the pass is
// not kJudge.
inline const u8* suspects_to_judge(const Run& run, const Region& region) {
  if (run.pass != Pass::kJudge || !region.can_race()) return nullptr;
  const auto entry = run.inquiry.suspects.find(region.base);
  return entry == run.inquiry.suspects.end() ? nullptr : entry->second.get();
}

// Judges the access that `lanes` make at `offset`. `changes` is for an update.
void judge(Wave& wave, const Instr& instr, Region& region, const u8* suspects, u64 offset,
           Mask lanes, Touch::Kind kind, bool changes = false);
// Marks the result bytes that RaceJudge found racy as undefined, so that their uses are reported.
void follow_racy_reads(Wave& wave, const Instr& instr);

template <class A>
void filter(Wave& wave, const Instr& instr, const Access& access, const Group<A>& group,
            Touch::Kind kind) {
  Run& run = wave.run;
  Region& region = *group.region;
  if (run.pass != Pass::kFilter || !region.can_race()) return;
  RaceFilter filter(run.synchronisation[kStrict], wave.orders[kStrict], run.inquiry.suspects,
                    region, cell_shift(run, region));
  const auto apply = [&](auto check, Mask lanes) {
    (filter.*check)(group.offsets, lanes, access.size, group.align);
  };
  const bool reads = kind == Touch::kRead || access.roles & kOnlyReads;
  const bool may_meet_atomics =
      access.scope >= (region.space == Space::kLds ? Scope::kBlock : Scope::kAgent) &&
      (access.roles & kPoll ||
       !(reads || access.is_volatile || access.roles & (kTakes | kWritesBack)));
  if (may_meet_atomics)
    apply(&RaceFilter::atomic<A>, group.lanes);
  else if (reads)
    filter.read(group.offsets, group.lanes, access.size, group.align);
  else
    filter.write(group.offsets, group.lanes, access.size, group.align);
  // The wave's barriers do not order the lanes that skipped one.
  if (group.lanes & wave.absent) apply(&RaceFilter::suspect<A>, group.lanes & wave.absent);
  const bool has_sources = instr.imms.size() > kFirstSource || access.roles & kWritesBack;
  if (kind == Touch::kStore && has_sources && region.stamps.was_read)
    apply(&RaceFilter::suspect_shared<A>, group.lanes);
}

// Judges a load or store. Lanes with one address count as one access.
template <class A>
void judge(Wave& wave, const Instr& instr, const Group<A>& group, Touch::Kind kind) {
  const u8* suspects = suspects_to_judge(wave.run, *group.region);
  for (Mask left = suspects ? group.lanes : 0; left;) {
    const int first = first_lane(left);
    const A offset = group.offsets[first];
    const Mask alike = has(wave.absent, first)
                           ? lane_bit(first)
                           : left & ~wave.absent & lanes_where(wave.width, [&](int lane) {
                               return group.offsets[lane] == offset;
                             });
    judge(wave, instr, *group.region, suspects, offset, alike, kind);
    left &= ~alike;
  }
}

inline void observe(Wave& wave, const Access& access, const Region& region, u64 offset,
                    bool updates) {
  wave.run.synchronisation.observe(wave.orders, region.space == Space::kLds, region.base + offset,
                                   updates || access.roles & (kTested | kPoll));
}

inline void publish(Wave& wave, const Region& region, u64 offset, bool replace) {
  wave.run.synchronisation.publish(wave.orders, region.space == Space::kLds, region.base + offset,
                                   replace);
}

}  // namespace pk
