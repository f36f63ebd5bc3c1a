// The accesses that a wave has issued and not yet waited for.
//
// Data moves at once in the emulator. This only records what a GPU would still be loading, for the
// loads whose waits are the kernel's own job: those in assembly, and those directly to LDS.
#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "findings.h"

namespace pk {

// The accesses of one hardware counter, which complete in order. Each has a ticket, counted from 1.
class WaitQueue {
 public:
  struct Entry {
    Place place;
    u64 uncounted_before;
    // Whether a wait covered it if the compiler's accesses became enough instructions.
    bool may_be_complete = false;
  };

  u32 issue(const Place& place) {
    entries.push_back({place, uncounted});
    return completed + u32(entries.size());
  }
  // Notes an access by the compiler, which becomes at most this many instructions, and maybe none.
  void issue_uncounted(u32 most) { uncounted += most; }

  // Waits until at most `left` accesses are in flight.
  void wait(u32 left) {
    for (; entries.size() > left; ++completed) entries.pop_front();
    u64 later = entries.size();
    for (Entry& entry : entries)
      entry.may_be_complete |= --later + uncounted - entry.uncounted_before >= left;
  }
  // The count that a wait for this ticket needs.
  u32 issued_after(u32 ticket) const { return completed + u32(entries.size()) - ticket; }

  // Null if the access is complete. Ticket 0 always is.
  const Entry* find(u32 ticket) const {
    return ticket > completed ? &entries[ticket - completed - 1] : nullptr;
  }
  u32 last_completed() const { return completed; }
  std::size_t size() const { return entries.size(); }

  void clear() { entries.clear(), completed = 0; }

 private:
  std::deque<Entry> entries;
  u32 completed = 0;
  u64 uncounted = 0;
};

// A load directly to LDS. Lane n writes `size` bytes at `first + n * stride`.
struct LdsLoad {
  u32 first, stride, size;
  Mask lanes;
  u32 ticket;
  Place place;
  bool is_builtin;  // the compiler knows of it, and waits before the wave's own use
  u64 issued_at;    // the barriers that the block had passed
  u64 completed_at = kNever;
  bool was_in_doubt = false;
  // Whether the wave has made an atomic or volatile write since the load was issued.
  bool is_signalled = false;

  static constexpr u64 kNever = ~u64{0};

  bool is_complete() const { return completed_at != kNever; }
  bool overlaps(u32 address, u32 bytes) const {
    const i64 from = i64(address) - first, to = from + bytes;
    for (i64 lane = std::max<i64>(from / stride, 0); lane < kLanes && lane * stride < to; ++lane)
      if (has(lanes, int(lane)) && from < lane * stride + size) return true;
    return false;
  }
};

struct InFlight {
  // vmcnt and lgkmcnt, in the order of lower/waits.py.
  enum Counter { kVmem, kLds };

  void wait(Counter counter, u32 left, u64 barriers) {
    queues[counter].wait(left);
    if (counter != kVmem) return;
    for (LdsLoad& load : lds_loads) {
      if (load.is_complete()) continue;
      if (const WaitQueue::Entry* entry = queues[kVmem].find(load.ticket))
        load.was_in_doubt = entry->may_be_complete;
      else
        load.completed_at = barriers;
    }
  }

  void clear() {
    for (WaitQueue& queue : queues) queue.clear();
    lds_loads.clear();
  }

  WaitQueue queues[2];
  // A complete load stays until a barrier or a signal lets other waves know that it is complete.
  std::vector<LdsLoad> lds_loads;
};

}  // namespace pk
