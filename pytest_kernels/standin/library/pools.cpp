#include "pools.h"

#include "capture.h"
#include "error.h"

namespace pk::standin {
namespace {

struct Pools {
  std::map<const void*, std::shared_ptr<Pool>> live;
  std::map<int, Pool*> defaults, current;
};

Pools& pools() {
  static Pools* const all = new Pools;
  return *all;
}

bool is_reuse(int attribute) {
  return attribute >= Pool::kFirstReuse && attribute <= Pool::kLastReuse;
}

}  // namespace

void Pool::get(int attribute, void* value) const {
  require(value && attribute >= kFirstReuse && attribute <= kMostUsed);
  const u64 sizes[] = {release_threshold, used, most_reserved, used, most_used};
  if (is_reuse(attribute))
    *static_cast<int*>(value) = reuse[attribute - kFirstReuse];
  else
    *static_cast<u64*>(value) = sizes[attribute - kReleaseThreshold];
}

void Pool::set(int attribute, const void* value) {
  require(value);
  if (is_reuse(attribute))
    return void(reuse[attribute - kFirstReuse] = *static_cast<const int*>(value));
  require(attribute == kReleaseThreshold || attribute == kMostReserved || attribute == kMostUsed);
  const u64 size = *static_cast<const u64*>(value);
  if (attribute == kReleaseThreshold) return void(release_threshold = size);
  require(!size);
  (attribute == kMostUsed ? most_used : most_reserved) = 0;
}

void Pool::add(Allocation& allocation) {
  allocation.pool = shared_from_this();
  used += allocation.size;
  most_used = std::max(most_used, used);
  most_reserved = std::max(most_reserved, used);
}

Pool& create_pool(int device) {
  const auto pool = std::make_shared<Pool>();
  pool->device = device;
  return *(pools().live[pool.get()] = pool);
}

Pool& default_pool(int device) {
  Pool*& pool = pools().defaults[device];
  return *(pool = pool ? pool : &create_pool(device));
}

Pool*& current_pool(int device) {
  Pool*& pool = pools().current[device];
  return pool = pool ? pool : &default_pool(device);
}

Pool& pool_of(const void* handle) {
  const auto entry = pools().live.find(handle);
  require(entry != pools().live.end());
  return *entry->second;
}

void destroy_pool(Pool& pool) {
  require(&pool != &default_pool(pool.device));
  if (current_pool(pool.device) == &pool) pools().current.erase(pool.device);
  pools().live.erase(&pool);
}

void destroy_pools(int device) {
  auto& [live, defaults, current] = pools();
  defaults.erase(device), current.erase(device);
  for (auto entry = live.begin(); entry != live.end();)
    entry = entry->second->device == device ? live.erase(entry) : std::next(entry);
}

Allocation& allocate_from(Pool& pool, u64 size) {
  require(!pool.limit || size <= pool.limit - pool.used, Error::kOutOfMemory);
  struct Restore {
    ~Restore() { current_device() = device; }
    int device;
  } restore{std::exchange(current_device(), pool.device)};
  Allocation& allocation = allocate(Allocation::kDevice, size);
  pool.add(allocation);
  return allocation;
}

Allocation& allocate_from(Pool& pool, Stream& stream, u64 size) {
  if (stream.capture) {
    const auto memory = std::make_shared<GraphMemory>(pool.device, size, pool.access);
    capture_node(stream, AllocationNode{memory});
    return memory->allocation;
  }
  Allocation& allocation = allocate_from(pool, size);
  allocate_in_order(stream, allocation);
  return allocation;
}

}  // namespace pk::standin
