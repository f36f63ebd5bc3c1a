// Moves bytes between the host's memory and the machine's buffers.
#pragma once

#include "allocations.h"

namespace pk::standin {

bool is_mapped(u64 address);

// Every access of the runtime to memory that a device may be using goes through these two.
void read_host(void* to, u64 from, u64 count);
void write_host(u64 to, const void* from, u64 count);

// Fills new managed memory with a pattern, by which `load_from_host` knows what was never written.
void mark_unwritten(const Allocation& allocation);
// Updates the machine's copy of part of a pinned or managed allocation.
void load_from_host(const Allocation& allocation, u64 offset, u64 count);
// Gives the host part of a buffer. Bytes with no defined value arrive as poison, and it is a
// finding if a kernel computed them from memory that was never written.
void store_to_host(u64 to, const Region& from, u64 offset, u64 count, u32 call_site);

}  // namespace pk::standin
