// Numbers the places from which the program calls the runtime, so that findings can cite them.
#pragma once

#include <vector>

#include "lanes.h"

namespace pk::standin {

// The number of the calling thread's stack, without the runtime's frames. It is never 0.
u32 call_site();
// The same for given instructions, innermost first.
u32 call_site_of(const std::vector<std::uintptr_t>& instructions);

}  // namespace pk::standin
