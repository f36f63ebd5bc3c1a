#include "footprint.h"

namespace pk::standin {
namespace {

u8 kind_of(const BufferAccess& access) {
  const bool synchronises = access.is_atomic || access.is_volatile;
  return (access.writes ? PageAccess::kWrites : 0) | (access.is_atomic ? PageAccess::kAtomic : 0) |
         (access.is_volatile ? PageAccess::kVolatile : 0) |
         (synchronises && access.reads && access.is_tested ? PageAccess::kPolls : 0) |
         (synchronises && access.writes && access.is_fenced ? PageAccess::kFenced : 0);
}

}  // namespace

void Footprint::add(const BufferAccess& access) {
  const u8 kind = kind_of(access);
  may_wait |= access.reads && (access.is_atomic || access.is_volatile);
  has_polled |= kind & PageAccess::kPolls;
  u64 start = access.offsets[first_lane(access.lanes)], end = start;
  each_lane_unrolled(access.lanes, [&](int lane) {
    const u64 offset = access.offsets[lane];
    if (offset - start > end - start) add(access, kind, start, end), start = end = offset;
    end = std::max(end, offset + access.size);
  });
  add(access, kind, start, end);
  signals += bool(kind & PageAccess::kFenced);
}

void Footprint::add(const BufferAccess& access, u8 kind, u64 start, u64 end) {
  // Registered buffers can share a page, so the key has part of the label.
  const u64 rest = u64(access.site) << 32 | u32(access.region.label << 9) | kind << 1 | has_polled;
  each_page(access.region.base + start, end - start, [&](u64 page, u32 from, u32 to) {
    const Key key{page, rest};
    auto*& slot = last_used[(page + 67 * access.site) % last_used.size()];
    if (!slot || !(slot->first == key))
      slot = &*entries
                   .try_emplace(
                       key, Entry{&access.region, access.site, kind, !has_polled, signals, {}, {}})
                   .first;
    Entry& entry = slot->second;
    if (std::exchange(entry.signals, signals) != signals)
      entry.released.add(std::exchange(entry.recent, {}));
    entry.recent.add(from, to);
  });
}

void Footprint::add(Footprint& other) {
  may_wait |= other.may_wait;
  entries.empty() ? entries.swap(other.entries) : entries.merge(other.entries);
  for (const auto& [key, entry] : other.entries) entries.at(key).recent.add(entry.recent);
}

void Footprint::clear() {
  if (!entries.empty()) *this = {};
}

// A launch takes two ticks: one for what its signals publish, and one for what follows the last.
void Footprint::publish(Stream& stream, u32 call_site, u32 launch) {
  if (entries.empty()) return;
  std::vector<std::pair<PageAccess, bool>> accesses;
  std::vector<bool> is_released;
  for (auto& [key, entry] : entries) {
    if (entry.signals != signals) entry.released.add(std::exchange(entry.recent, {}));
    for (PageBytes* bytes : {&entry.released, &entry.recent}) {
      if (bytes->is_empty()) continue;
      accesses.emplace_back(PageAccess{nullptr, entry.region->label, entry.site, entry.kind,
                                       key.page, std::move(*bytes)},
                            entry.is_early);
      is_released.push_back(bytes == &entry.released);
    }
  }
  const Clock at_start = stream.clock;
  for (const auto& [access, is_early] : accesses)
    if (access.kind & PageAccess::kPolls) acquire(access, stream.clock);
  const auto first = stream.next_actor(Actor::kKernel, call_site, launch);
  const auto second = stream.next_actor(Actor::kKernel, call_site, launch);
  for (std::size_t n = 0; n < accesses.size(); ++n)
    accesses[n].first.actor = is_released[n] ? first : second;
  // This order is that of the ticks, and makes the first finding the same in every run.
  std::sort(accesses.begin(), accesses.end(), [](const auto& a, const auto& b) {
    return std::tie(a.first.actor->tick, a.first.label, a.first.page, a.first.site, a.first.kind) <
           std::tie(b.first.actor->tick, b.first.label, b.first.page, b.first.site, b.first.kind);
  });
  for (const auto& [access, is_early] : accesses)
    check_races(access, is_early ? at_start : first->before);
  for (auto& [access, is_early] : accesses) record(std::move(access));
  clear();
}

}  // namespace pk::standin
