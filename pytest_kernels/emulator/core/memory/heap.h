// The memory of device-side `malloc`. Each allocation is a buffer of its own, at a new address.
#pragma once

#include <functional>
#include <unordered_set>

#include "memory/memory.h"

namespace pk {

// The heap of one device, which lasts between launches.
struct Heap {
  struct Entry {
    std::shared_ptr<Region> buffer;  // null unless it is allocated
    u32 label;
    u64 size;
    std::optional<Place> freed;
  };
  using Entries = std::map<u64, Entry>;

  // The allocation that holds `address`, even if it is freed, or null.
  Entries::value_type* find(u64 address);

  u64 limit = 8 << 20, used = 0;  // the limit is HIP's and CUDA's default
  Entries entries;
};

// What one launch has done to a heap. Every trial and replay of the launch gives a thread the same
// buffers, because the passes of race detection share addresses, and findings outlast their pass.
class HeapChanges {
 public:
  explicit HeapChanges(Heap& heap) : heap(heap) {}

  // Returns 0 if the heap is full. If it `grows`, as ROCm's does, its limit is only its first size.
  u64 allocate(Device& device, const Place& place, u64 size, bool grows);
  void free(Device& device, Heap::Entry& entry, const Place& place);
  // Returns the heap to its state before the launch.
  void undo(Device& device);

  Heap& heap;
  std::function<void(const Region&, const Place&)> on_allocation;

 private:
  void add(Device& device, const std::shared_ptr<Region>& buffer);
  void remove(Device& device, Heap::Entry& entry);

  // By the thread, the count of its earlier allocations, and the size.
  std::map<std::array<u64, 3>, std::shared_ptr<Region>> made;
  std::unordered_map<u64, u64> counts;
  std::unordered_set<u32> labels;              // of the buffers in `made`
  std::vector<std::shared_ptr<Region>> freed;  // those that earlier launches allocated
};

}  // namespace pk
