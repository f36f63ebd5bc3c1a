// Saves each page of a region before a launch first writes to it, so that the launch can be undone.
#pragma once

#include <atomic>
#include <mutex>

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

  u64 size() const { return count; }
  const PageView* begin() const { return pages.get(); }
  const PageView* end() const { return begin() + size(); }

 private:
  enum Status : u8 { kUnsaved, kBeingSaved, kSaved };

  void open(const Region& region);
  void save_new(Region& region, u64 page);

  std::mutex mutex;
  std::atomic<bool> is_open{false};  // whether the planes are allocated
  Plane<std::atomic<Status>> statuses;
  Plane<PageView> pages;  // in the order of their saving
  std::atomic<u64> count{0};
  // A page's copies lie at its own offset, so threads that write far apart do so here too.
  Plane<u8> data, state;
  Plane<u32> origins;
};

}  // namespace pk
