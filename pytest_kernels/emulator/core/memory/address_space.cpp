#include "memory/address_space.h"

#include <algorithm>
#include <new>
#include <tuple>

namespace pk {
namespace {

constexpr u64 kPage = 4096, kLargeBytes = kGiB;
constexpr u64 kSmallZone = u64{1} << AddressSpace::kZoneShift, kSmallWindow = 4 * kGiB;
// A 32-bit index of 16-byte elements reaches 32 GiB backwards if signed, and else 64 GiB forwards.
constexpr u64 kSmallMargin = 40 * kGiB, kIndexReach = 64 * kGiB;

// How far `address` is from the nearest end of a buffer, in the arithmetic of T.
template <class T> u64 distance(u64 address, u64 base, u64 size) {
  const T offset = T(address - base);
  return offset < size ? 0 : std::min(T(offset - size + 1), T(-offset));
}

// The first TiB stays empty for null pointers.
std::vector<u64> whole_space() {
  std::vector<u64> starts;
  for (u64 start = kTiB; start < u64{1} << AddressSpace::kAddressBits; start += kTiB)
    starts.push_back(start);
  return starts;
}

}  // namespace

AddressSpace::AddressSpace() : AddressSpace(whole_space()) {}

AddressSpace::AddressSpace(const std::vector<u64>& starts) {
  // Small buffers take the lower half of the space, and large ones the upper half.
  const auto half = starts.begin() + starts.size() / 2;
  // Earlier zones are used first, so the first buffers lie a TiB apart.
  for (u64 part : {0, 4, 2, 6, 1, 3, 5, 7})
    for (auto start = starts.begin(); start != half; ++start) {
      // Windows are staggered, so that a stray power of two does not lead from one to another.
      const u64 window = *start + part * kSmallZone + kSmallMargin + (zones.size() << 20);
      zones.push_back({window, window + kSmallWindow, false});
    }
  for (auto start = half; start != starts.end(); ++start)
    zones.push_back({*start + kTiB / 4, *start + 3 * kTiB / 4, true});
}

// The bytes to skip before the zone's next buffer. Gaps shrink as the window fills, and as it holds
// more buffers.
u64 AddressSpace::Zone::gap() const {
  const u64 room = end - next;
  if (is_large && room >= 4 * kIndexReach) return live ? 2 * kIndexReach : kPage;
  const u64 share = live ? std::max<u64>(64, 16 * live) : 4096;
  return (room / share / kPage + 1) * kPage;
}

AddressSpace::Zone* AddressSpace::emptiest(u64 size, bool is_large) {
  Zone* best = nullptr;
  for (Zone& zone : zones) {
    if (best && std::tie(zone.live, zone.last_used) >= std::tie(best->live, best->last_used))
      continue;
    if (zone.is_large == is_large && zone.gap() + size <= zone.end - zone.next) best = &zone;
    if (best && !best->last_used) break;
  }
  return best;
}

u64 AddressSpace::reserve(u64 size) {
  Zone* zone = size < kLargeBytes ? emptiest(size, false) : nullptr;
  if (!zone) zone = emptiest(size, true);
  if (!zone) throw std::bad_alloc();
  const u64 base = zone->next + zone->gap();
  zone->next = base + (size + kPage - 1) / kPage * kPage;
  zone->last_used = ++reservations;
  ++zone->live;
  live[base] = {size, u32(zone - zones.data())};
  return base;
}

void AddressSpace::release(u64 base) {
  if (live.at(base).zone == kNoZone) return void(live.erase(base));
  --zones[live.at(base).zone].live;
  freed.insert(live.extract(base));
}

void AddressSpace::restore(u64 base) {
  ++zones[freed.at(base).zone].live;
  live.insert(freed.extract(base));
}

AddressSpace::Extents::const_iterator AddressSpace::nearest(u64 address) const {
  const auto above = live.upper_bound(address);
  if (above == live.begin()) return above;
  const auto below = std::prev(above);
  const bool is_nearer =
      above == live.end() ||
      distance<u64>(address, below->first, below->second.size) <= above->first - address;
  return is_nearer ? below : above;
}

u64 AddressSpace::owner(u64 address) const {
  auto best = nearest(address);
  if (best == live.end()) return 0;
  const u64 away = distance<u64>(address, best->first, best->second.size);
  if (!away) return best->first;
  // Other memory of the host may lie right beside an adopted buffer.
  if (best->second.zone == kNoZone) return away <= kPage ? best->first : 0;
  if (away > kTiB / 2) return 0;
  if (auto stale = freed.upper_bound(address); stale != freed.begin()) {
    --stale;
    if (address - stale->first < stale->second.size) return 0;
  }
  const Zone& home = zones[best->second.zone];
  if (home.is_large) return best->first;
  // A wrapped 32-bit offset is wrong by a multiple of 2^32, so its low bits still tell the buffer.
  const u64 window = home.end - kSmallWindow;
  const auto wrapped = [&](Extents::const_iterator at) {
    return distance<u32>(address, at->first, at->second.size);
  };
  for (auto at = live.lower_bound(window); at != live.end() && at->first <= home.end; ++at)
    if (wrapped(at) < wrapped(best)) best = at;
  return best->first;
}

}  // namespace pk
