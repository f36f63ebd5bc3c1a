// A block's `cp.async` copies that some of its threads may not yet rely on.
//
// Data moves at once in the emulator, so this only records what a GPU might still be copying.
#pragma once

#include "memory/memory.h"
#include "races/ordering.h"

namespace pk {

// One execution of `cp.async`, in which each lane copies `size` bytes.
struct AsyncCopy {
  // A wait that covered some lanes' copies. It counts for the threads that are ordered after it.
  struct Wait {
    Mask copies;
    Epoch epoch;
    Mask waiters;  // the lanes that waited at an mbarrier, or 0 if each lane waited for its own
  };
  // The phase of an mbarrier that cannot end before some lanes' copies do.
  struct Tracker {
    Mask copies;
    u32 barrier, phase;
  };

  Place place;  // that of the warp's first thread
  u32 size;
  Mask lanes, pending;            // all the lanes that copied, and those that no wait has covered
  Mask certain_warps = 0;         // the warps whose every lane is ordered after all of it
  u32 lowest = ~0u, highest = 0;  // of the destinations
  std::array<u32, kWarpLanes> destinations, source_sizes, groups;
  std::array<u64, kWarpLanes> sources;
  std::vector<Wait> waits;
  std::vector<Tracker> trackers;
};

struct AsyncCopies {
  void clear() { copies.clear(), commits.clear(); }

  std::vector<std::unique_ptr<AsyncCopy>> copies;
  std::vector<std::array<u32, kWarpLanes>> commits;  // by warp: how many groups each lane has made
  Epoch barrier = 0;  // the block's last barrier when finished copies were last removed
};

}  // namespace pk
