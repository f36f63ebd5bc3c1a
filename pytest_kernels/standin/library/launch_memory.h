// A launch's view of memory that others share: the host, and work that runs while it waits.
//
// The core repeats a launch to find races, so a launch cannot be paused. One that waits is ended
// with its effects so far. When memory changes, it runs again from the memory that it started with,
// and at each wait it gets the changes that woke it there.
#pragma once

#include <set>

#include "allocations.h"
#include "footprint.h"

namespace pk::standin {

class LaunchMemory : public Observer {
 public:
  void start_pass(bool is_first) override;
  void access(const BufferAccess& access) override;
  bool resume() override;
  std::unique_ptr<WorkerObserver> for_worker() override;

  // Whether the last run ended in a wait that the host or other work could end.
  bool waits() const { return !at_wait.empty(); }
  // Returns whether memory has changed since the wait, and if so prepares for the next run.
  bool rewind();
  // Saves what the host may still see of the flags that `write_back` is about to replace.
  void save_old_flags(const Stream& stream) const;
  // Writes what the launch stored in pinned and managed memory to the host.
  void write_back(u32 call_site);

  Footprint footprint;  // since the launch last woke

 private:
  class WorkerAccesses;
  using PageId = std::pair<std::shared_ptr<Region>, u64>;
  using Pages = std::map<PageId, Region::Page>;

  bool records(const Region& region) const;
  void load_page(const Allocation& allocation, u64 page);
  bool merge_atomics(const Region& region, u64 address, u64 count);
  void save_pages();

  bool is_first_pass = false;
  std::size_t wakes_passed = 0;
  std::unordered_map<u32, std::vector<bool>> loaded;  // the host's pages, by buffer label
  // As they were loaded, by address: the pages from which other threads could not be kept out.
  std::map<u64, std::vector<u8>> unguarded;
  Pages initial, at_wait;
  std::vector<Pages> wakes;
};

}  // namespace pk::standin
