#include "memory/heap.h"

namespace pk {
namespace {

u64 charge(u64 size) { return (size + 15) / 16 * 16; }

}  // namespace

Heap::Entries::value_type* Heap::find(u64 address) {
  auto entry = entries.upper_bound(address);
  if (entry == entries.begin()) return nullptr;
  --entry;
  return address - entry->first < entry->second.size ? &*entry : nullptr;
}

u64 HeapChanges::allocate(Device& device, const Place& place, u64 size, bool grows) {
  constexpr u64 kDeviceBytes = 16 * kGiB;
  const u64 limit = grows ? kDeviceBytes : heap.limit;
  if (!size || size > limit || heap.used + charge(size) > limit) return 0;
  const u64 thread = u64(place.block) << 32 | place.thread;
  auto& buffer = made[{thread, counts[thread]++, size}];
  if (buffer) {
    buffer->renew();
  } else {
    buffer = device.allocate(1, size, size);
    buffer->is_heap = true;
    labels.insert(buffer->label);
  }
  add(device, buffer);
  on_allocation(*buffer, place);
  return buffer->base;
}

void HeapChanges::free(Device& device, Heap::Entry& entry, const Place& place) {
  // Only a buffer from before the launch needs its contents for the next pass.
  if (!labels.count(entry.label))
    freed.emplace_back(entry.buffer)->roll_back();
  else
    entry.buffer->discard();
  entry.freed = place;
  remove(device, entry);
}

void HeapChanges::undo(Device& device) {
  for (const auto& [key, buffer] : made) remove(device, heap.entries.at(buffer->base));
  for (const auto& buffer : std::exchange(freed, {})) add(device, buffer);
  if (!counts.empty()) counts.clear();
}

void HeapChanges::add(Device& device, const std::shared_ptr<Region>& buffer) {
  device.restore(buffer);
  heap.entries[buffer->base] = {buffer, buffer->label, buffer->size, {}};
  heap.used += charge(buffer->size);
}

void HeapChanges::remove(Device& device, Heap::Entry& entry) {
  if (!entry.buffer) return;
  device.free(*std::exchange(entry.buffer, nullptr));
  heap.used -= charge(entry.size);
}

}  // namespace pk
