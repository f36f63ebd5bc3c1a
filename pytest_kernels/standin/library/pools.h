// The pools of stream-ordered memory. They keep no freed memory, so that a use of it is found.
#pragma once

#include "transfers.h"

namespace pk::standin {

struct Pool : std::enable_shared_from_this<Pool> {
  // HIP and CUDA give these the same numbers.
  enum Attribute {
    kFirstReuse = 1,
    kLastReuse = 3,
    kReleaseThreshold,
    kReserved,
    kMostReserved,
    kUsed,
    kMostUsed
  };

  void get(int attribute, void* value) const;
  void set(int attribute, const void* value);
  void add(Allocation& allocation);

  int device = 0;
  u64 limit = 0;                   // in bytes, or 0 for none
  std::map<int, unsigned> access;  // the other devices' flags, which are 0 for no access
  int reuse[3] = {1, 1, 1};
  u64 release_threshold = 0, used = 0, most_reserved = 0, most_used = 0;
};

Pool& default_pool(int device);
Pool*& current_pool(int device);
Pool& create_pool(int device);
// These two throw Error::kInvalidValue.
Pool& pool_of(const void* handle);
void destroy_pool(Pool& pool);
void destroy_pools(int device);

Allocation& allocate_from(Pool& pool, u64 size);
Allocation& allocate_from(Pool& pool, Stream& stream, u64 size);

}  // namespace pk::standin
