#include "schedule/postponed.h"

namespace pk {

void Postponed::add(const Updates& updates) {
  constexpr u64 kSmallBuffer = 256 << 10;
  Region& region = *updates.region;
  if (region.size > kSmallBuffer) return in_order.push_back(updates);
  Sums& own = sums[&region];
  u32 bits = 0;
  each_lane_unrolled(updates.lanes, [&](int lane) { bits |= updates.offsets[lane]; });
  own.is_mixed |=
      updates.arithmetic.operation != Arithmetic::kAdd || updates.arithmetic.size != 4 || bits % 4;
  if (own.is_mixed) return list(region, own), in_order.push_back(updates);
  own.words.resize(region.size / 4);
  each_lane_unrolled(updates.lanes, [&, words = own.words.data()](int lane) {
    words[updates.offsets[lane] / 4] += updates.operands[0][lane];
  });
}

void Postponed::list(Region& region, Sums& own) {
  for (u32 word = 0, listed = 0; word < own.words.size(); ++word) {
    if (!own.words[word]) continue;
    const int lane = listed++ % kLanes;
    if (!lane)
      in_order.push_back(
          {&region, 0, {Arithmetic::kAdd, Arithmetic::kInteger, false, false, 4}, {}, {}});
    Updates& last = in_order.back();
    last.lanes |= lane_bit(lane), last.offsets[lane] = 4 * word,
                                  last.operands[0][lane] = own.words[word];
  }
  own.words.clear();
}

std::vector<Updates> Postponed::take() {
  for (auto& [region, own] : sums) list(*region, own);
  return std::exchange(in_order, {});
}

}  // namespace pk
