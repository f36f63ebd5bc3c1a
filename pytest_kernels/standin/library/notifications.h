// Tells the supervisor's tools what the program does. Nothing is sent unless a tool listens.
#pragma once

#include "allocations.h"

namespace pk::standin {

void notify_allocated(const Allocation& allocation);
void notify_freed(const Allocation& allocation);
// An end is null if it is pageable memory.
void notify_copied(const Allocation* target, const Allocation* source, u64 bytes);
// The host has waited for work in `call`, which is named without `hip` or `cuda`.
void notify_waited(const char* call);

}  // namespace pk::standin
