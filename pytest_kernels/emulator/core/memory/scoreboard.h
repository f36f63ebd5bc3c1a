// What a wave of machine code has issued and not yet waited for.
//
// Data moves at once in the emulator, so this only records what a GPU might still be doing. Unlike
// in in_flight.h, every instruction is known, and so every count is exact.
#pragma once

#include <deque>
#include <vector>

#include "findings.h"
#include "memory/footprint.h"

namespace pk {

// An instruction in flight. Its ticket is its place in its queue, counted from 1.
struct Issued {
  u64 ticket;
  Place place;  // of lane 0
};

struct PendingResult : Issued {
  u32 first, count;  // the registers
  Mask lanes;
  u32 note;  // their name
};

struct PendingAccess : Issued {
  // In the order of isa/waits/counters.py. An update is an atomic that returns nothing.
  enum Kind { kRead, kWrite, kUpdate, kLoadToLds };

  Kind kind;
  Footprint bytes;
};

// Why the waits so far do not cover an instruction.
struct Shortfall {
  u32 enough;  // the count that a wait would need now
  // The latest wait since the instruction, its count, and the count that it would have needed.
  std::optional<Place> wait;
  u32 count, needed;
};

// The instructions of one type. All but scalar ones complete in order.
struct Queue {
  // In the order of isa/waits/uses.py.
  enum Type { kVector, kLds, kScalar, kTypes };

  void complete_all_but(u64 left) {
    completed = std::max(completed, issued - std::min(issued, left));
    while (!results.empty() && results.front().ticket <= completed) results.pop_front();
    while (!accesses.empty() && accesses.front().ticket <= completed) accesses.pop_front();
  }

  u64 issued = 0, completed = 0;
  std::deque<PendingResult> results;
  std::deque<PendingAccess> accesses;
  struct {
    Place place;
    u32 count;
    u64 issued;
  } last_wait{};
};

// An access that was still in flight when its wave let others go on.
struct Exposed {
  PendingAccess access;
  Queue::Type type;
  Shortfall shortfall;
  const char* role;  // "barrier" or "signal"
  Place at;
};

// What a wave has exposed to those that have passed `barriers` barriers.
struct Exposure {
  u64 barriers = 0;
  std::vector<Exposed> all;
};

struct Scoreboard {
  void clear() {
    for (Queue& queue : queues) queue.complete_all_but(0);
    for (Exposure& exposure : exposures) exposure.all.clear();
    issued_at.clear();
  }

  Queue queues[Queue::kTypes];
  // By the parity of the barriers, since a wave may reach the next one before others have run.
  Exposure exposures[2];
  // The wait states that have passed, and their count when each marked instruction last ran, or 0.
  u64 wait_states = 0;
  std::vector<std::pair<u64, Place>> issued_at;
};

}  // namespace pk
