// Judges the accesses of host code against the history.
//
// x86 has the same instruction for a plain, a volatile and an atomic load. So a read of a flag is
// shown the flag's old value, as a GPU that had not got so far would show it. A poll then reads
// again. A read that is not repeated before the host waits for that work is a race.
#pragma once

#include <optional>

#include "streams.h"

namespace pk::standin {

struct HostAccess {
  // A function of the C library, or a system call, is never a poll and never atomic.
  enum Means { kInstruction, kLockedInstruction, kLibrary };

  u64 address, size;
  bool writes;
  Means means = kInstruction;
};

// What must happen around an access that is no finding.
struct Handling {
  std::optional<u64> old_value;  // what a read must see in place of the memory's contents
  bool wakes = false;            // whether it writes what a kernel polls
};

// Reports the calling thread's access if it is to device memory or freed memory.
void check_pointer(const HostAccess& access);
// The same, and also if it races.
Handling judge(const HostAccess& access);

// Reports the reads of flags that were not repeated, if the calling thread is about to wait for
// their writers by `completions`.
void report_single_reads(const Completions& completions);
// The same for all of the thread's reads, as it is about to crash.
void report_single_reads();
bool may_have_single_reads();  // this needs no lock
// Drops those on a page, because they may be repeated unseen.
void forget_single_reads(u64 page, bool of_this_thread_too);
// Whether a query should fail once, to let a loop that both polls and queries read again.
bool postpones_query(const Completions& completions);

}  // namespace pk::standin
