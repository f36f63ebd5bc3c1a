// Protects the pages that registered memory shares with other data.
//
// That data may be the running stack, malloc's own, or the argument of any system call. So these
// pages are shut only while the process has one thread and it is outside the runtime, every system
// call then raises SIGSYS, and nothing here allocates memory.
#pragma once

#include <vector>

#include "lanes.h"

namespace pk::standin::shared_pages {

// Adds a page, on which the bytes from `start` to `end` are registered. Returns false if there is
// no room for it, or if Linux cannot report system calls.
bool add(u64 page, u32 start, u32 end, int protection);
void remove(u64 page);
u32 count();
std::vector<u64> all();

void open();
void shut();
bool are_shut();

bool has_page_of(u64 address);
bool is_registered(u64 address);

// Opens the pages until `take_exposure` is called, which returns whether this was.
void expose();
bool take_exposure();

}  // namespace pk::standin::shared_pages
