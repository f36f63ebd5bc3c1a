#include "allocations.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "call_sites.h"
#include "error.h"
#include "host_memory.h"
#include "notifications.h"
#include "pools.h"
#include "supervisor.h"
#include "watch/faults.h"
#include "watch/protection.h"

namespace pk::standin {
namespace {

constexpr u64 kPage = 4096;
// Linux puts executables, heaps and mappings above or below this range.
constexpr u64 kFirstReserved = 24 * kTiB, kEndOfReserved = 80 * kTiB;
constexpr std::size_t kHostTiBs = 4;
// The value of device bytes that nothing has written. As a float it is small, so it is not
// absorbing.
constexpr u8 kPoison = 0xa5;

void* pointer(u64 address) { return reinterpret_cast<void*>(address); }

bool reserve(u64 start) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  void* const mapped = mmap(pointer(start), kTiB, PROT_NONE, kFlags, -1, 0);
  if (mapped == pointer(start)) return madvise(mapped, kTiB, MADV_DONTDUMP), true;
  if (mapped != MAP_FAILED) munmap(mapped, kTiB);
  return false;
}

struct Memory {
  Memory() {
    for (u64 start = kFirstReserved; start < kEndOfReserved; start += kTiB)
      if (reserve(start)) reserved.push_back(start);
    if (reserved.size() < 4 * kHostTiBs)
      not_emulated("a program whose address space is limited, as by `ulimit -v` or a sanitizer");
    const std::vector<u64> for_devices(reserved.begin() + kHostTiBs, reserved.end());
    machine.emplace(settings().hardware, AddressSpace(for_devices));
    machine->device.poison = kPoison;
    used.resize(settings().devices);
  }

  // Allocations lie side by side, so that Linux can merge their mappings, of which it allows few.
  u64 map_host_pages(u64 size) {
    const u64 span = (size + kPage - 1) / kPage * kPage + 4 * kPage;
    if (host_bytes % kTiB + span > kTiB) host_bytes += kTiB - host_bytes % kTiB;
    require(host_bytes < kHostTiBs * kTiB, Error::kOutOfMemory);
    const u64 start = reserved[host_bytes / kTiB] + host_bytes % kTiB;
    require(!mprotect(pointer(start), span, PROT_READ | PROT_WRITE), Error::kOutOfMemory);
    host_bytes += span;
    return start + 2 * kPage;
  }

  std::vector<u64> reserved, used;
  u64 host_bytes = 0;
  std::optional<Machine> machine;
  std::map<u64, Allocation> allocations;
  std::map<std::pair<int, int>, bool> peers;
};

// Host code can reach the bytes around an allocation unnoticed. They are zero until it writes them.
void check_margins(const Allocation& allocation, u32 call_site) {
  constexpr i64 kMargin = 256;
  for (const i64 start : {i64(allocation.size), -kMargin}) {
    u8 bytes[kMargin];
    read_host(bytes, allocation.address + start, kMargin);
    const u8* const written = std::find_if(bytes, bytes + kMargin, [](u8 byte) { return byte; });
    if (written != bytes + kMargin)
      return void(ask("host_overrun", machine().report_buffer(allocation.label),
                      start + (written - bytes), call_site));
  }
}

void unmap_host_pages(const Allocation& allocation) {
  void* const start = pointer(allocation.address - 2 * kPage);
  madvise(start, allocation.size + 4 * kPage, MADV_DONTNEED);
  mprotect(start, allocation.size + 4 * kPage, PROT_NONE);
}

// The core calls any access that misses every live buffer out of bounds.
void classify(Finding& finding) {
  if (finding.kind != "out-of-bounds" || !finding.spot) return;
  Spot& spot = *finding.spot;
  if (spot.space != Space::kNowhere && spot.space != Space::kGlobal) return;
  const u64 base = spot.space == Space::kGlobal ? machine().buffers[spot.label].address : 0;
  const u64 address = base + spot.offset;
  const Allocation* const allocation = allocation_at(address);
  if (allocation && allocation->is_freed()) {
    finding.kind = "use-after-free";
    spot = {Space::kGlobal, allocation->label, i64(address - allocation->address),
            allocation->size};
  } else if (spot.space == Space::kNowhere && !is_reserved(address) && is_mapped(address)) {
    finding.kind = "bad-pointer";
  }
}

std::atomic<bool> has_started = false;

Memory& memory() {
  static Memory* const one = [] {
    auto* const made = new Memory;
    made->machine->classify = classify;
    handle_faults();
    has_started = true;
    return made;
  }();
  return *one;
}

}  // namespace

Machine& machine() { return *memory().machine; }

int& current_device() {
  thread_local int device = 0;
  return device;
}

Heap& heap_of(int device) { return machine().heaps[device]; }

bool& has_peer_access(int device, int peer) { return memory().peers[{device, peer}]; }

Allocation& track(const std::shared_ptr<Region>& region, Allocation::Kind kind, unsigned flags) {
  if (kind == Allocation::kDevice) memory().used[current_device()] += region->size;
  return memory().allocations[region->base] = {kind,  region->base,  region->size, current_device(),
                                               flags, region->label, region};
}

Allocation& allocate(Allocation::Kind kind, u64 size, unsigned flags) {
  const u64 used = kind == Allocation::kDevice ? used_bytes(current_device()) : 0;
  require(size <= settings().memory_bytes - std::min(used, settings().memory_bytes),
          Error::kOutOfMemory);
  if (kind == Allocation::kDevice) {
    Allocation& allocation =
        track(machine().allocate("device memory", 1, size, size, call_site()), kind, flags);
    notify_allocated(allocation);
    return allocation;
  }
  const char* const name = kind == Allocation::kManaged ? "managed memory" : "pinned memory";
  const u64 address = memory().map_host_pages(size);
  Allocation& allocation = track(machine().adopt(name, address, size, call_site()), kind, flags);
  if (kind == Allocation::kManaged) mark_unwritten(allocation);
  notify_allocated(allocation);
  return allocation;
}

Allocation& register_host_memory(u64 address, u64 size, unsigned flags) {
  const auto next = memory().allocations.lower_bound(address);
  const bool overlaps = next != memory().allocations.end() && next->first - address < size;
  require(!allocation_at(address) && !overlaps, Error::kHostMemoryAlreadyRegistered);
  require(is_mapped(address) && is_mapped(address + size - 1) && !is_reserved(address));
  Allocation& allocation = track(machine().adopt("registered memory", address, size, call_site()),
                                 Allocation::kRegistered, flags);
  start_watching(allocation);
  return allocation;
}

void release(Allocation& allocation, u32 call_site) {
  if (allocation.kind == Allocation::kPinned || allocation.kind == Allocation::kManaged)
    check_margins(allocation, call_site);
  notify_freed(allocation);
  if (allocation.is_on_host()) stop_watching(allocation);
  machine().buffers[allocation.label].freed_at = call_site;
  machine().device.free(*allocation.region);
  allocation.region = nullptr;
  if (const auto pool = std::exchange(allocation.pool, nullptr)) pool->used -= allocation.size;
  if (allocation.kind == Allocation::kDevice) memory().used[allocation.device] -= allocation.size;
  if (allocation.kind == Allocation::kRegistered)
    memory().allocations.erase(allocation.address);
  else if (allocation.is_on_host())
    unmap_host_pages(allocation);
}

void allocate_again(Allocation& allocation, const std::shared_ptr<Region>& region) {
  machine().device.restore(allocation.region = region);
  memory().used[allocation.device] += allocation.size;
  notify_allocated(allocation);
}

Allocation* allocation_at(u64 address) {
  if (auto entry = memory().allocations.upper_bound(address);
      entry != memory().allocations.begin()) {
    Allocation& below = std::prev(entry)->second;
    if (address - below.address < std::max<u64>(below.size, 1)) return &below;
  }
  // The machine allocates a device variable when a kernel first uses it.
  const auto region = machine().device.owner(address);
  const bool is_inside = region && !region->is_heap && address - region->base < region->size;
  return is_inside ? &track(region, Allocation::kVariable) : nullptr;
}

Allocation* live_at(const void* pointer) {
  Allocation* const allocation = allocation_at(u64(pointer));
  return allocation && !allocation->is_freed() ? allocation : nullptr;
}

Allocation* allocation_near(u64 address) {
  const auto region = machine().device.owner(address);
  return region ? allocation_at(region->base) : nullptr;
}

std::vector<Allocation*> live_allocations() {
  std::vector<Allocation*> live;
  for (auto& [address, allocation] : memory().allocations)
    if (!allocation.is_freed()) live.push_back(&allocation);
  return live;
}

bool is_reserved(u64 address) {
  const auto& reserved = memory().reserved;
  return std::binary_search(reserved.begin(), reserved.end(), address / kTiB * kTiB);
}

bool is_for_devices(u64 address) {
  return address >= memory().reserved[kHostTiBs] && is_reserved(address);
}

bool has_allocations() { return has_started; }

const Allocation* device_memory_at(u64 address) {
  const Allocation* const allocation = allocation_at(address);
  return allocation && !allocation->is_on_host() ? allocation : nullptr;
}

bool is_pageable(u64 address) { return !allocation_at(address) && !is_reserved(address); }

u64 used_bytes(int device) { return memory().used.at(device); }

}  // namespace pk::standin
