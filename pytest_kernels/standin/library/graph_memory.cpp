#include "graph_memory.h"

#include "error.h"

namespace pk::standin {
namespace {

std::map<u64, GraphMemory*>& by_address() {
  static auto& all = *new std::map<u64, GraphMemory*>;
  return all;
}

}  // namespace

Pool& graph_pool(int device) {
  static auto& all = *new std::map<int, std::shared_ptr<Pool>>;
  auto& pool = all[device];
  if (!pool) (pool = std::make_shared<Pool>())->device = device;
  return *pool;
}

class GraphMemory::Start : public Work {
 public:
  explicit Start(std::shared_ptr<GraphMemory> memory) : memory(std::move(memory)) {}

  bool run(Stream& stream) override {
    Allocation& allocation = memory->allocation;
    if (allocation.is_freed()) {
      allocate_again(allocation, memory->region);
      graph_pool(allocation.device).add(allocation);
    }
    memory->region->renew();
    const auto mark = lifetime_mark(Actor::kAllocation, allocation);
    mark->call_site = call_site;
    return mark->run(stream);
  }

 private:
  std::shared_ptr<GraphMemory> memory;
};

GraphMemory::GraphMemory(int device, u64 size, const std::map<int, unsigned>& access)
    : allocation(allocate_from(graph_pool(device), size)), region(allocation.region) {
  for (const auto& [peer, flags] : access) graph_pool(device).access[peer] |= flags;
  by_address()[allocation.address] = this;
}

// Memory that a launch has allocated outlasts its graph.
GraphMemory::~GraphMemory() {
  by_address().erase(allocation.address);
  if (!was_launched && !allocation.is_freed()) release(allocation, 0);
}

std::unique_ptr<Work> GraphMemory::start_of_life() {
  was_launched = true;
  return std::make_unique<Start>(shared_from_this());
}

GraphMemory& graph_memory_at(const void* address) {
  const auto entry = by_address().find(u64(address));
  require(entry != by_address().end());
  return *entry->second;
}

}  // namespace pk::standin
