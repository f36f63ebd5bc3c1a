// The hints that a program gives about pages of managed memory. They can be read back, and they
// change nothing else.
#pragma once

#include "lanes.h"

namespace pk::standin {

constexpr int kHostDevice = -1, kNoDevice = -2;

// HIP and CUDA give these the same numbers, though only HIP has the last.
enum class Hint {
  kReadMostly = 1,
  kPreferredLocation = 2,
  kAccessedBy = 3,
  kLastPrefetch = 4,
  kCoarseGrain = 100
};

// `device` is the value of a location, and the subject of kAccessedBy.
void set_hint(Hint hint, u64 address, u64 count, int device, bool is_set);
// Fills the `size` bytes of `values` with what holds for the whole range.
void get_hint(Hint hint, u64 address, u64 count, int* values, u64 size);

}  // namespace pk::standin
