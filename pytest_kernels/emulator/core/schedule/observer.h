// Lets the stand-in runtime see a launch's accesses to buffers, and wake a launch that waits.
#pragma once

#include "memory/memory.h"

namespace pk {

// The accesses of one instruction to one buffer.
struct BufferAccess {
  Region& region;
  const u64* offsets;  // for each lane
  Mask lanes;
  u32 size, site;
  bool reads, writes;
  bool is_atomic;  // with device-wide scope
  bool is_volatile;
  bool is_tested;  // the value read is compared, as a flag's is
  bool is_fenced;  // the wave has passed a release fence
};

// Sees the accesses that one CPU thread makes in a parallel pass.
class WorkerObserver {
 public:
  virtual ~WorkerObserver() = default;
  // Returns false if it must see the launch's accesses in order.
  virtual bool access(const BufferAccess& access) = 0;
  // Gives what it has seen to the observer that made it, once the pass has succeeded.
  virtual void finish() = 0;
};

class Observer {
 public:
  virtual ~Observer() = default;
  // `is_first` is true for the one pass that shows the launch's own accesses. The others are trials
  // and replays.
  virtual void start_pass(bool is_first) = 0;
  // Called before the access is made.
  virtual void access(const BufferAccess& access) = 0;
  // Called when every wave waits. Returns whether memory has changed, so that they may go on.
  virtual bool resume() = 0;
  virtual std::unique_ptr<WorkerObserver> for_worker() = 0;
};

}  // namespace pk
