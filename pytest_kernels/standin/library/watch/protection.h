// Protects the host's pages that work in the history has accessed, so that host code faults there.
//
// A page that devices have only read can still be read. Changes are collected while the lock is
// held, and made just before it is released, so work that a call waits for costs none.
#pragma once

#include "allocations.h"

namespace pk::standin {

// The lock calls these after it is taken, and before it is released.
void account_for_exposure();
void update_protection();

// `is_new` says that the page's history has gained an access, and not lost one.
void note_history_changed(u64 page, bool is_new);
void start_watching(const Allocation& registered);
void stop_watching(const Allocation& allocation);

// Whether a range may touch any allocation. This needs no lock.
bool may_be_watched(u64 address, u64 count);
bool is_protected(u64 page);
// A number that changes whenever a page is opened.
u64 protection_epoch();

// These two ignore protection.
void read_protected(void* to, u64 from, u64 count);
void write_protected(u64 to, const void* from, u64 count);
// Until the lock is released, other threads that access these pages wait. Returns false if
// that cannot be done for all of them.
bool exclude_other_threads(u64 address, u64 count);

// Opens a page until the lock is released.
void open_page(u64 page);
// Keeps a range open for a system call, which would fail on a protected page.
void start_system_call(u64 address, u64 count);
void end_system_call(u64 address, u64 count);

// Single steps are slow, so their number is limited. Each of these counts one that found no race,
// and stops protecting its pages once too many have been made.
void count_step(u64 page);
void count_step_on_shared_pages();

}  // namespace pk::standin
