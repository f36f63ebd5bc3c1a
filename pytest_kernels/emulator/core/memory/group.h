// The lanes of one instruction that address one region.
#pragma once

#include <algorithm>
#include <functional>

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
template <class A, class F> void each_shared_offset(const A* offsets, Mask lanes, F f) {
  // Most often the lanes are consecutive, and their offsets rise.
  A descents = 0;
  const int first = first_lane(lanes), last = 63 - __builtin_clzll(lanes);
  for (int lane = first; lane < last; ++lane) descents |= offsets[lane + 1] <= offsets[lane];
  if (!descents) return;
  A sorted[kLanes], *end = sorted;
  each_lane_unrolled(lanes, [&](int lane) { *end++ = offsets[lane]; });
  if (std::adjacent_find(sorted, end, std::greater_equal<A>{}) == end) return;
  std::sort(sorted, end);
  for (A* at = sorted; (at = std::adjacent_find(at, end)) != end; ++at) f(at);
}

}  // namespace pk
