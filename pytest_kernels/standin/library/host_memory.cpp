#include "host_memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "ops/computed.h"
#include "supervisor.h"
#include "watch/flags.h"
#include "watch/protection.h"

namespace pk::standin {
namespace {

// Filling more would take memory that a program with a sparse allocation never needs.
constexpr u64 kMostMarkedBytes = kGiB;

// It depends on the address, so that a copy of unwritten memory does not look unwritten.
u64 unwritten_word(u64 address) { return (address * 0x9e3779b97f4a7c15) | 0x0101010101010101; }

// An undefined byte that a kernel has only moved met no arithmetic, and has the poison's value.
void check_not_computed(const Region& region, u64 offset, u32 call_site, u32& last_origin) {
  const Device& device = machine().device;
  const u32 store = region.origins[offset], source = device.origins[store].parent;
  const bool has_changed =
      region.data[offset] != device.poison && source && !device.origins.is_noted(source);
  if (!has_changed && device.origins[source].role != kComputed) return;
  if (std::exchange(last_origin, store) == store) return;
  Finding finding{"uninitialized", "output", {}};
  device.origins.trace(store, finding);
  ask("undefined_result", machine().report(finding), machine().report_buffer(region.label), offset,
      call_site);
}

}  // namespace

bool is_mapped(u64 address) {
  unsigned char is_resident;
  return !mincore(reinterpret_cast<void*>(address / 4096 * 4096), 1, &is_resident);
}

void read_host(void* to, u64 from, u64 count) { read_protected(to, from, count); }

void write_host(u64 to, const void* from, u64 count) {
  // Another thread may be polling so few bytes, and must not see them unnoticed.
  if (count <= kMostFlagBytes) exclude_other_threads(to, count);
  write_protected(to, from, count);
}

void mark_unwritten(const Allocation& allocation) {
  const u64 end = allocation.address + std::min(allocation.size, kMostMarkedBytes);
  for (u64 at = allocation.address; at < end; at += 8)
    *reinterpret_cast<u64*>(at) = unwritten_word(at);
  // The bytes after the end must stay zero.
  std::memset(reinterpret_cast<void*>(end), 0, -end % 8);
}

void load_from_host(const Allocation& allocation, u64 offset, u64 count) {
  Region& region = *allocation.region;
  read_host(&region.data[offset], allocation.address + offset, count);
  region.define(offset, count);
  if (allocation.kind != Allocation::kManaged) return;
  for (u64 at = offset / 8 * 8; at < offset + count; at += 8) {
    u64 word;
    if (at >= offset && at + 8 <= offset + count)
      word = read_as<u64>(&region.data[at]);
    else
      read_host(&word, allocation.address + at, 8);
    const u64 pattern = unwritten_word(allocation.address + at);
    // A short last word could match by chance.
    const u64 size = std::min<u64>(8, region.size - at);
    if (size >= 4 && !std::memcmp(&word, &pattern, size)) region.forget(at, size);
  }
}

void store_to_host(u64 to, const Region& from, u64 offset, u64 count, u32 call_site) {
  const u8* const states = &from.state[offset];
  if (from.all_defined || std::all_of(states, states + count, [](u8 s) { return s == kDefined; }))
    return write_host(to, &from.data[offset], count);
  std::vector<u8> bytes(&from.data[offset], &from.data[offset + count]);
  u32 last_origin = 0;
  for (u64 n = 0; n < count; ++n) {
    if (states[n] == kUndefined) check_not_computed(from, offset + n, call_site, last_origin);
    if (states[n] != kDefined) bytes[n] = machine().device.poison;
  }
  write_host(to, bytes.data(), count);
}

}  // namespace pk::standin
