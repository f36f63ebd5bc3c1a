// The barriers of an NVIDIA block. They count warps, each of which arrives with all its lanes.
#pragma once

#include "findings.h"
#include "races/synchronisation.h"

namespace pk {

class Run;
struct Block;
struct Wave;

constexpr u32 kNamedBarriers = 16;

// The threads whose predicate is true, for a barrier that reduces.
struct Votes {
  u32 count = 0;
  bool is_undefined = false;
  u32 origin = 0;
};

struct Arrival {
  // In the order of ptx/rules/barriers.py.
  enum Form { kSync, kArrive, kCount, kAnd, kOr };

  Form form;
  u32 name;
  u32 threads;   // 0 for the whole block
  u64 identity;  // if it is not 0, other warps must have the same or 0
  Place place;
  Votes votes;
};

struct NamedBarrier {
  u32 arrived = 0;  // in threads, as `Arrival::threads` is
  Arrival first{};  // its `threads` is not 0, and its `votes` are those of all warps
  Mask warps = 0, waiting = 0;
  BarrierClocks clocks{};  // of the warps that did not wait
};

// Sets the wave's status to kAtBarrier if it must wait.
void arrive(Wave& wave, Arrival arrival);
// Called when all the block's waves wait or have ended.
void release_named_barrier(Run& run, Block& block);

}  // namespace pk
