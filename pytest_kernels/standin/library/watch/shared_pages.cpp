#include "watch/shared_pages.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <atomic>
#include <utility>

#include "page_bytes.h"
#include "watch/signals.h"

namespace pk::standin::shared_pages {
namespace {

// See "Syscall User Dispatch" in Linux's documentation. Older headers lack it.
constexpr int kSetDispatch = 59, kDispatchOn = 1;
constexpr u64 kSignalReturnBytes = 16;

struct Part {
  u64 page;
  u32 start, end;
  int protection;
};

Part parts[64];
u32 used = 0;
// Linux reads this before each system call, and raises SIGSYS if it is true.
std::atomic<bool> is_shut = false;
bool is_exposed = false;

}  // namespace

bool add(u64 page, u32 start, u32 end, int protection) {
  if (used == std::size(parts)) return false;
  if (!used) {
    if (prctl(kSetDispatch, kDispatchOn, signal_return_code(), kSignalReturnBytes, &is_shut))
      return false;
    use_signal_stack();
  }
  parts[used++] = {page, start, end, protection};
  return true;
}

void remove(u64 page) {
  used = std::remove_if(parts, parts + used, [&](Part& part) { return part.page == page; }) - parts;
}

u32 count() { return used; }

std::vector<u64> all() {
  std::vector<u64> pages;
  for (u32 n = 0; n < used; ++n) pages.push_back(parts[n].page);
  return pages;
}

void open() {
  is_shut = false;
  for (u32 n = 0; n < used; ++n)
    mprotect(reinterpret_cast<void*>(parts[n].page * kPageBytes), kPageBytes,
             PROT_READ | PROT_WRITE);
}

void shut() {
  if (!used || is_exposed || is_shut) return;
  // If a page holds this stack, its next use faults. That must not happen before all are shut, so
  // the calls are made here, with no use of the stack.
  for (const Part *part = parts, *const end = parts + used; part != end; ++part) {
    u64 result = SYS_mprotect;
    asm volatile("syscall"
                 : "+a"(result)
                 : "D"(part->page * kPageBytes), "S"(u64(kPageBytes)), "d"(u64(part->protection))
                 : "rcx", "r11", "memory");
  }
  is_shut = true;
}

bool are_shut() { return is_shut; }

bool has_page_of(u64 address) {
  return std::any_of(parts, parts + used,
                     [&](const Part& part) { return part.page == address / kPageBytes; });
}

bool is_registered(u64 address) {
  return std::any_of(parts, parts + used, [&](const Part& part) {
    return address - (part.page * kPageBytes + part.start) < part.end - part.start;
  });
}

void expose() { is_exposed = true, open(); }

bool take_exposure() { return is_exposed && std::exchange(is_exposed, false); }

}  // namespace pk::standin::shared_pages
