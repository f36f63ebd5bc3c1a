// Where the runtimes of the two vendors differ. A process follows the rules of the GPU that it has.
#pragma once

#include "lanes.h"

namespace pk::standin {

struct Rules {
  const char* prefix;  // of the API's names
  int highest_priority, lowest_priority;
  u64 pitch_alignment;  // of the rows of pitched memory
  // Whether a capture is invalidated by a failed launch, and by any order between it and work
  // outside it.
  bool isolates_captures;
};

bool is_cuda();
const Rules& rules();

}  // namespace pk::standin
