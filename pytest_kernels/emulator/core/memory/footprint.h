// The bytes that some lanes of one instruction access.
#pragma once

#include <algorithm>

#include "lanes.h"

namespace pk {

// Addresses are flat, so one in LDS has that aperture as its high half.
struct Footprint {
  void add(int lane, u64 address) {
    lanes |= lane_bit(lane);
    addresses[lane] = address;
    lowest = std::min(lowest, address);
    highest = std::max(highest, address);
  }

  bool may_overlap(u64 first, u64 end) const {
    return lanes && first < highest + size && lowest < end;
  }
  Mask lanes_in(u64 first, u64 end) const {
    if (!may_overlap(first, end)) return 0;
    return lanes & lanes_where(kLanes, [&](int lane) {
             return (first < addresses[lane] + size) & (addresses[lane] < end);
           });
  }

  u32 size;
  Mask lanes = 0;
  u64 lowest = ~u64{0}, highest = 0, addresses[kLanes] = {};
};

}  // namespace pk
