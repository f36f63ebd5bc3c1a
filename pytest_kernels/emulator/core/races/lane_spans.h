// A set of a warp's lanes in one byte, for the race filter.
//
// A span is an aligned run of 1, 2, 4, 8, 16 or 32 lanes, which is what a tile of a warp is. Spans
// are numbered as a binary heap: 1 is the whole warp, and 32 to 63 are its lanes.
#pragma once

#include "lanes.h"

namespace pk {

using Span = u8;

constexpr Span kWholeSpan = 1;
constexpr Span span_of(int lane) { return Span(kWarpLanes + lane); }

inline constexpr auto kSpanLanes = [] {
  std::array<u32, 2 * kWarpLanes> lanes{};
  for (int lane = 0; lane < kWarpLanes; ++lane)
    for (Span span = span_of(lane); span; span /= 2) lanes[span] |= 1u << lane;
  return lanes;
}();

// For a span and a lane, the least span that holds both.
inline constexpr auto kWiderSpans = [] {
  std::array<std::array<Span, kWarpLanes>, 2 * kWarpLanes> wider{};
  for (Span span = kWholeSpan; span < 2 * kWarpLanes; ++span)
    for (int lane = 0; lane < kWarpLanes; ++lane)
      for (wider[span][lane] = span; !(kSpanLanes[wider[span][lane]] >> lane & 1);)
        wider[span][lane] /= 2;
  return wider;
}();

}  // namespace pk
