// The memory of a graph's allocation node, which has the same address in every launch.
#pragma once

#include "pools.h"

namespace pk::standin {

Pool& graph_pool(int device);

class GraphMemory : public std::enable_shared_from_this<GraphMemory> {
 public:
  // `access` has the flags of the other devices, as in a pool.
  GraphMemory(int device, u64 size, const std::map<int, unsigned>& access);
  GraphMemory(const GraphMemory&) = delete;
  ~GraphMemory();

  // The work of the node in one launch.
  std::unique_ptr<Work> start_of_life();
  bool is_in_use() const { return was_launched && !allocation.is_freed(); }

  Allocation& allocation;
  bool has_free_node = false;

 private:
  class Start;

  std::shared_ptr<Region> region;
  bool was_launched = false;
};

// Throws Error::kInvalidValue unless an allocation node that still exists has this address.
GraphMemory& graph_memory_at(const void* address);

}  // namespace pk::standin
