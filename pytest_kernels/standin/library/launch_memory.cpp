#include "launch_memory.h"

#include "host_memory.h"
#include "watch/flags.h"
#include "watch/protection.h"

namespace pk::standin {
namespace {

bool operator==(const Region::Page& a, const Region::Page& b) {
  const auto is_defined = [](const Region::Page& page) {
    return std::all_of(page.state.begin(), page.state.end(), [](u8 s) { return s == kDefined; });
  };
  return a.data == b.data && (a.state == b.state || (is_defined(a) && is_defined(b)));
}

}  // namespace

void LaunchMemory::load_page(const Allocation& allocation, u64 page) {
  const u64 offset = page * Region::kPage, address = allocation.address + offset;
  const u64 count = std::min(Region::kPage, allocation.size - offset);
  const bool is_guarded = exclude_other_threads(address, count);
  load_from_host(allocation, offset, count);
  const u8* const bytes = &allocation.region->data[offset];
  is_guarded ? void(unguarded.erase(address)) : unguarded[address].assign(bytes, bytes + count);
}

// Another thread may have added to these words since they were loaded, so this adds the launch's
// change. Returns false if they can simply be stored.
bool LaunchMemory::merge_atomics(const Region& region, u64 address, u64 count) {
  if (unguarded.empty() || (address | count | region.base) % sizeof(u32)) return false;
  for (u64 at = address; at < address + count; at += sizeof(u32)) {
    const u64 offset = at - region.base;
    const u32 value = read_as<u32>(&region.data[offset]);
    const auto loaded = unguarded.find(at - offset % Region::kPage);
    if (loaded == unguarded.end() || is_protected(at / kPageBytes)) {
      write_host(at, &value, sizeof value);
      continue;
    }
    u8* const before = &loaded->second[offset % Region::kPage];
    __atomic_fetch_add(reinterpret_cast<u32*>(at), value - read_as<u32>(before), __ATOMIC_SEQ_CST);
    std::memcpy(before, &value, sizeof value);
  }
  return true;
}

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
  if (records(region)) footprint.add(access);
}

bool LaunchMemory::records(const Region& region) const {
  // Nothing can write a test's input, so reading one cannot race.
  const bool is_input = region.read_only && !machine().buffers[region.label].is_variable;
  return is_first_pass && region.counted && !is_input;
}

class LaunchMemory::WorkerAccesses : public WorkerObserver {
 public:
  explicit WorkerAccesses(LaunchMemory& launch) : launch(launch) {}

  bool access(const BufferAccess& access) override {
    // Only the launch's own thread may load the host's pages.
    if (access.region.is_adopted) return false;
    if (launch.records(access.region)) footprint.add(access);
    return !footprint.depends_on_order();
  }
  void finish() override { launch.footprint.add(footprint); }

 private:
  LaunchMemory& launch;
  Footprint footprint;
};

std::unique_ptr<WorkerObserver> LaunchMemory::for_worker() {
  return std::make_unique<WorkerAccesses>(*this);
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
    if (!region) continue;  // the launch has freed it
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

void LaunchMemory::save_old_flags(const Stream& stream) const {
  for (const auto& [key, entry] : footprint.entries)
    if (entry.region->is_adopted && entry.kind & PageAccess::kWrites &&
        entry.kind & (PageAccess::kAtomic | PageAccess::kVolatile))
      for (const PageBytes* bytes : {&entry.released, &entry.recent})
        save_old_bytes(key.page, *bytes, stream.timeline, stream.timeline->ticks + 1);
}

void LaunchMemory::write_back(u32 call_site) {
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
          if (entry.kind & PageAccess::kAtomic && merge_atomics(region, base + start, end - start))
            return;
          store_to_host(base + start, region, base + start - region.base, end - start, call_site);
        });
    }
  }
}

}  // namespace pk::standin
