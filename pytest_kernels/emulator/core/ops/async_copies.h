// Finds the accesses that a `cp.async` may overtake.
#pragma once

#include "ops/access.h"

namespace pk {

// Follows a load. The bytes that a copy may not have written yet become undefined.
void check_copies_read(Wave& wave, const Instr& instr, const Region& region, Mask lanes,
                       const u64* offsets);
// Precedes a store or an atomic, which must leave a copy's source and destination alone.
void check_copies_written(Wave& wave, const Instr& instr, const Region& region, Mask lanes,
                          const u64* offsets);

template <class A>
[[gnu::noinline]] void check_copies(Wave& wave, const Instr& instr, const Group<A>& group,
                                    bool writes) {
  u64 offsets[kWarpLanes];
  std::copy_n(group.offsets, kWarpLanes, offsets);
  (writes ? check_copies_written : check_copies_read)(wave, instr, *group.region, group.lanes,
                                                      offsets);
}

// Has this phase of the mbarrier at an LDS address cover the earlier copies of `lanes`.
void track_copies(Wave& wave, Mask lanes, u32 barrier, u32 phase);
// Notes that `lanes` have seen that phase end.
void await_tracked_copies(Wave& wave, Mask lanes, u32 barrier, u32 phase);

}  // namespace pk
