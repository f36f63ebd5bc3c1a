// The flags that devices write for the host, and what those bytes held before.
#pragma once

#include <optional>

#include "history.h"

namespace pk::standin {

constexpr u64 kMostFlagBytes = 8;

// Whether the host may poll what this wrote: a kernel's atomic or volatile write, or a tiny
// transfer.
bool is_flag(const PageAccess& access);
// Orders the host after all that the flags on a page publish.
void acquire_flags(u64 page, bool of_transfers_too);

// Call this just before the work of `tick` writes a flag to the host's memory.
void save_old_bytes(u64 page, const PageBytes& bytes, const std::shared_ptr<Timeline>& timeline,
                    u64 tick);
// What a range held before the flags that are not retired, if that is known.
std::optional<u64> old_value(u64 address, u64 count);
// The host has seen or replaced these bytes, so they can never again show an older value.
void forget_old_bytes(u64 page, const PageBytes& bytes);
void forget_old_bytes(u64 page);

}  // namespace pk::standin
