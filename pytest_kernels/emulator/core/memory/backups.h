// Saves each page of a region before a launch first writes to it, so that the launch can be undone.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "memory/plane.h"

namespace pk {

struct Region;

// The contents of one page of a region.
struct PageView {
  u64 offset;
  const u8* data;      // null if the page is unwritten
  const u8* state;     // null if all its bytes are defined
  const u32* origins;  // null if none can be undefined
};

class Backups {
 public:
  // Several threads may call this at once. It returns when the page is saved.
  void save(Region& region, u64 page) {
    if (!has(page)) save_new(region, page);
  }
  bool has(u64 page) const {
    return is_open.load(std::memory_order_acquire) &&
           statuses[page].load(std::memory_order_acquire) == kSaved;
  }
  void clear();

  std::vector<PageView> pages;

 private:
  enum Status : u8 { kUnsaved, kBeingSaved, kSaved };

  void save_new(Region& region, u64 page);
  u8* reserve(u64 bytes);

  std::mutex mutex;
  std::atomic<bool> is_open{false};  // whether `statuses` is allocated
  Plane<std::atomic<Status>> statuses;
  // Copies are packed in the order of their making, in chunks of growing size.
  std::vector<Plane<u8>> chunks;
  u64 chunk_size = 0, chunk_used = 0;
};

}  // namespace pk
