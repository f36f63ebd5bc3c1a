// The accesses of work that the host has not yet waited for, and the races between them.
#pragma once

#include "clock.h"
#include "machine/value.h"
#include "page_bytes.h"

namespace pk::standin {

// A piece of work, or a part of a launch, that accessed memory.
struct Actor {
  enum What { kKernel, kCopy, kFill, kAllocation, kFree };

  What what;
  std::shared_ptr<Timeline> timeline;
  u64 tick;
  Clock before;  // the work that is ordered before it
  u32 call_site;
  u32 launch;  // the serial of a kernel's launch
};

// What one source line of an actor did to one page.
struct PageAccess {
  enum Kind : u8 {
    kWrites = 1,
    kAtomic = 2,
    kVolatile = 4,
    kPolls = 8,    // an atomic or volatile read whose value is tested
    kFenced = 16,  // a write that publishes the actor's earlier accesses
  };

  bool is_signal() const { return kind & kWrites && kind & (kAtomic | kVolatile | kFenced); }
  // The clock of one who has seen this signal.
  Clock released() const;
  // One side of a finding, as standin/messages.py reads it.
  Value report() const;

  std::shared_ptr<const Actor> actor;
  u32 label, site;  // of the buffer, and in the kernel
  u8 kind;
  u64 page;
  PageBytes bytes;
};

// Joins to `clock` what a poll learns from the signals that it reads.
void acquire(const PageAccess& poll, Clock& clock);
// Reports a race with any access in the history that `clock` does not cover.
void check_races(const PageAccess& access, const Clock& clock);
void record(PageAccess access);
// Drops the signals in these bytes, because the host has seen them.
void forget_signals(u64 page, const PageBytes& bytes);
// Notes that the host has waited for all the work in `clock`.
void retire(const Clock& clock);
// The accesses to a page that are not retired.
const std::vector<PageAccess>& accesses_to(u64 page);

}  // namespace pk::standin
