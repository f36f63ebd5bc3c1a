#include "launch_memory.h"

#include "host_memory.h"

namespace pk::standin {
namespace {

bool operator==(const Region::Page& a, const Region::Page& b) {
  const auto is_defined = [](const Region::Page& page) {
    return std::all_of(page.state.begin(), page.state.end(), [](u8 s) { return s == kDefined; });
  };
  return a.data == b.data && (a.state == b.state || (is_defined(a) && is_defined(b)));
}

void load_page(const Allocation& allocation, u64 page) {
  const u64 offset = page * Region::kPage;
  load_from_host(allocation, offset, std::min(Region::kPage, allocation.size - offset));
}

}  // namespace

void LaunchMemory::start_pass(bool is_first) {
  is_first_pass = is_first;
  wakes_passed = 0;
  if (is_first) footprint.clear(), at_wait.clear();
}

void LaunchMemory::access(const BufferAccess& access) {
  const Region& region = access.region;
  if (!region.counted) return;
  if (region.is_adopted) {
    std::vector<bool>& is_loaded = loaded[region.label];
    is_loaded.resize(region.size / Region::kPage + 1);
    each_lane(access.lanes, [&](int lane) {
      for (u64 offset : {access.offsets[lane], access.offsets[lane] + access.size - 1}) {
        const u64 page = offset / Region::kPage;
        if (!is_loaded[page]) is_loaded[page] = true, load_page(*allocation_at(region.base), page);
      }
    });
  }
  // Nothing can write a test's input, so reading one cannot race.
  const bool is_input = region.read_only && !machine().buffers[region.label].is_variable;
  if (is_first_pass && !is_input) footprint.add(access);
}

bool LaunchMemory::resume() {
  if (wakes_passed == wakes.size()) {
    if (is_first_pass && footprint.may_wait) save_pages();
    return false;
  }
  for (const auto& [id, page] : wakes[wakes_passed++]) {
    if (!machine().device.find(id.first->base)) continue;
    id.first->preserve(page.offset, 1);
    id.first->restore(page);
  }
  if (is_first_pass) footprint.clear();
  return true;
}

void LaunchMemory::save_pages() {
  for (const auto& [key, entry] : footprint.entries) {
    const auto region = machine().device.owner(entry.region->base);
    // A registered buffer's pages need not line up with the host's.
    const u64 start = std::max(key.page * kPageBytes, region->base) - region->base;
    const u64 end = std::min((key.page + 1) * kPageBytes - region->base, region->size);
    for (u64 page : {start / Region::kPage, (end - 1) / Region::kPage}) {
      if (region->is_adopted && !loaded[region->label][page]) continue;
      if (!initial.count({region, page})) initial[{region, page}] = region->original_page(page);
    }
  }
  for (const auto& [id, page] : initial) at_wait[id] = id.first->page(id.second);
}

bool LaunchMemory::rewind() {
  Pages changed;
  for (const auto& [id, before] : at_wait) {
    const Allocation* const allocation = allocation_at(id.first->base);
    if (allocation && allocation->region == id.first && allocation->is_on_host())
      load_page(*allocation, id.second);
    Region::Page now = id.first->page(id.second);
    if (!(now == before)) changed[id] = std::move(now);
  }
  if (changed.empty()) return false;
  wakes.push_back(std::move(changed));
  loaded.clear();
  for (const auto& [id, page] : initial) {
    id.first->restore(page);
    if (!id.first->is_adopted) continue;
    loaded[id.first->label].resize(id.first->size / Region::kPage + 1);
    loaded[id.first->label][id.second] = true;
  }
  return true;
}

void LaunchMemory::write_back(u32 call_site) const {
  // Flags go last, because another thread may be polling one.
  for (const bool of_signals : {false, true}) {
    for (const auto& [key, entry] : footprint.entries) {
      const bool is_signal = entry.kind & (PageAccess::kAtomic | PageAccess::kVolatile);
      if (!entry.region->is_adopted || !(entry.kind & PageAccess::kWrites) ||
          is_signal != of_signals)
        continue;
      const Region& region = *entry.region;
      for (const PageBytes* bytes : {&entry.released, &entry.recent})
        bytes->each_range([&, base = key.page * kPageBytes](u32 start, u32 end) {
          store_to_host(base + start, region, base + start - region.base, end - start, call_site);
        });
    }
  }
}

}  // namespace pk::standin
