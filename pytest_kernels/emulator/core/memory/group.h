// The lanes of one instruction that address one region.
#pragma once

#include <algorithm>

#include "memory/memory.h"

namespace pk {

template <class A> struct Group {
  Region* region;
  Mask lanes;
  u32 align;  // the alignment that all the offsets are known to have
  // Whole rows of `lanes`, in which each lane's bytes are known to follow those of the lane before.
  Mask adjacent;
  alignas(64) A offsets[kLanes];
};

// Calls f with a pointer to each offset that several lanes have.
template <class A, class F> void each_shared_offset(const A* offsets, Mask lanes, u32 size, F f) {
  // Most often no two lanes even share a slot of this table, and nothing need be sorted.
  u8 owners[4096], losers = 0;
  const auto owner = [&, by = __builtin_ctz(size)](int lane) -> u8& {
    return owners[(offsets[lane] >> by) % sizeof owners];
  };
  each_lane_unrolled(lanes, [&](int lane) { owner(lane) = u8(lane); });
  each_lane_unrolled(lanes, [&](int lane) { losers |= owner(lane) ^ lane; });
  if (!losers) return;
  A sorted[kLanes], *end = sorted;
  each_lane_unrolled(lanes, [&](int lane) { *end++ = offsets[lane]; });
  std::sort(sorted, end);
  for (A* at = sorted; (at = std::adjacent_find(at, end)) != end; ++at) f(at);
}

}  // namespace pk
