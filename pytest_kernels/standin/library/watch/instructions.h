// The bytes that an interrupted x86-64 instruction is about to access.
#pragma once

#include <ucontext.h>

#include "watch/host_accesses.h"

namespace pk::standin {

// Of a string instruction with `rep`, this gives one round.
std::vector<HostAccess> accesses_of(const mcontext_t& registers);

// The size of each element if the instruction is a `rep movs` or `rep stos` that goes upwards, or
// 0.
u64 repeated_bytes(const mcontext_t& registers);

}  // namespace pk::standin
