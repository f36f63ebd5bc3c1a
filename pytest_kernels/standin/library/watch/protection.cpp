#include "watch/protection.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <set>

#include "history.h"
#include "lock.h"
#include "supervisor.h"
#include "watch/flags.h"
#include "watch/host_accesses.h"
#include "watch/shared_pages.h"

namespace pk::standin {
namespace {

constexpr int kOpen = PROT_READ | PROT_WRITE;
// Each border between protections splits a mapping, and Linux allows 65,530 by default.
constexpr i64 kMostBorders = 20'000;
// After each access of a device, a page gets a few steps. More come from the process's reserve.
constexpr u32 kStepsPerAccess = 16;
constexpr i64 kReserveSteps = 100'000;

// These are not on the heap, because a fault inside malloc uses them.
i64 reserve_steps = kReserveSteps;
u32 steps_on_shared_pages = 0;
bool has_changes = false;
std::atomic<u64> lowest_registered = ~u64{0}, highest_registered = 0;

void* start_of(u64 page) { return reinterpret_cast<void*>(page * kPageBytes); }

// The process's own memory as a file, which ignores protection without lifting it for other
// threads.
class MemoryFile {
 public:
  bool works() {
    if (!is_tried) open();
    return descriptor >= 0;
  }

  void read(void* to, u64 from, u64 count) {
    flush();
    transfer(SYS_pread64, to, from, count);
  }

  // A kernel's scattered stores make many small writes, so those to one page are gathered.
  void write(u64 page, u32 start, const void* from, u32 count) {
    if (page != gathered_page) {
      count < kPageBytes ? read(gathered, page * kPageBytes, kPageBytes) : flush();
      gathered_page = page;
    }
    std::memcpy(gathered + start, from, count);
  }

  void flush() {
    if (const u64 page = std::exchange(gathered_page, 0))
      transfer(SYS_pwrite64, gathered, page * kPageBytes, kPageBytes);
  }

  // A forked child's descriptor still stands for its parent's memory.
  void close() {
    if (descriptor >= 0) ::close(descriptor);
    descriptor = -1, is_tried = false;
  }

 private:
  void open() {
    is_tried = true;
    descriptor = ::open("/proc/self/mem", O_RDWR | O_CLOEXEC);
    // Linux can be set to respect protection even here.
    void* const trial = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (syscall(SYS_pwrite64, descriptor, "", 1, trial) != 1) close(), is_tried = true;
    munmap(trial, 1);
  }

  void transfer(long call, void* bytes, u64 address, u64 count) {
    if (syscall(call, descriptor, bytes, count, address) != i64(count))
      not_emulated("a program that unmaps memory in use, or closes the runtime's descriptors");
  }

  int descriptor = -1;
  bool is_tried = false;
  u64 gathered_page = 0;
  u8 gathered[kPageBytes];
};

struct Pages {
  int protection_of(u64 page) const {
    const auto entry = protections.find(page);
    return entry == protections.end() ? kOpen : entry->second;
  }

  i64 borders_at(u64 page, int protection) const {
    return (protection_of(page - 1) != protection) + (protection_of(page + 1) != protection);
  }

  // Returns false if that would make too many mappings. `apply` must follow.
  bool set(u64 page, int protection) {
    const int before = protection_of(page);
    if (before == protection) return true;
    const i64 added = borders_at(page, protection) - borders_at(page, before);
    if (added > 0 && borders > kMostBorders && protection < before) return false;
    if (page != run_end || protection != run_protection) apply(), run_start = page;
    run_end = page + 1, run_protection = protection;
    borders += added;
    protection == kOpen ? void(protections.erase(page)) : void(protections[page] = protection);
    return true;
  }

  void apply() {
    if (run_start == run_end) return;
    file.flush();
    mprotect(start_of(run_start), (run_end - run_start) * kPageBytes, run_protection);
    run_start = run_end = 0;
    ++epoch;
  }

  // Returns the pages that were protected.
  std::vector<u64> open_all() {
    std::vector<u64> all;
    for (const auto& [page, protection] : protections) all.push_back(page);
    std::sort(all.begin(), all.end());
    for (u64 page : all) set(page, kOpen);
    apply();
    return all;
  }

  bool is_in_system_call(u64 page) const {
    return std::any_of(system_calls.begin(), system_calls.end(), [&](const auto& range) {
      return page >= range.first / kPageBytes && page * kPageBytes < range.first + range.second;
    });
  }

  void change(u64 page) {
    if (changed.empty() || changed.back() != page) changed.push_back(page);
    has_changes = true;
  }

  std::unordered_map<u64, int> protections;  // of the pages that are not open
  std::unordered_map<u64, u32> steps;        // since a device last accessed the page
  std::set<u64> given_up;
  std::set<u32> read_only;  // the labels of registered memory that the host cannot write
  std::vector<u64> changed;
  std::vector<std::pair<u64, u64>> system_calls;
  std::optional<bool> is_alone;
  MemoryFile file;
  i64 borders = 0;
  u64 epoch = 0, run_start = 0, run_end = 0;
  int run_protection = kOpen;
};

Pages& pages() {
  static Pages* const one = [] {
    // A child has its own copy of the memory, which no work is using.
    pthread_atfork(nullptr, nullptr, [] {
      shared_pages::open();
      for (u64 page : shared_pages::all()) shared_pages::remove(page);
      pages().open_all();
      pages().file.close();
      pages().system_calls.clear();
    });
    return new Pages;
  }();
  return *one;
}

bool is_alone() {
  auto& is_alone = pages().is_alone;
  if (!is_alone) is_alone = is_only_thread(), has_changes = true;
  return *is_alone;
}

// Host code may now read a flag on this page unseen, so it must count as having done so.
void leave_unwatched(u64 page, const char* cause) {
  static auto& noted = *new std::set<std::string>;
  if (noted.insert(cause).second) ask("unwatched", cause);
  acquire_flags(page, true);
  forget_single_reads(page, true);
}

// The live allocation that a device's access went to, if host code can race with it.
const Allocation* watched_allocation(u32 label) {
  const Allocation* const allocation = allocation_at(machine().buffers[label].address);
  const bool is_live = allocation && allocation->label == label && !allocation->is_freed();
  return is_live && allocation->is_on_host() && !pages().read_only.count(label) ? allocation
                                                                                : nullptr;
}

bool has_whole_page(const Allocation& allocation, u64 page) {
  return allocation.kind != Allocation::kRegistered ||
         (page * kPageBytes >= allocation.address &&
          (page + 1) * kPageBytes <= allocation.address + allocation.size);
}

bool add_shared(u64 page, const std::vector<const Allocation*>& allocations, int protection) {
  const u64 base = page * kPageBytes;
  return is_alone() && std::all_of(allocations.begin(), allocations.end(), [&](const auto* each) {
           const u64 end = std::min<u64>(each->address + each->size - base, kPageBytes);
           return shared_pages::add(page, std::max(each->address, base) - base, end, protection);
         });
}

void update(u64 page) {
  static auto& allocations = *new std::vector<const Allocation*>;
  allocations.clear();
  int protection = kOpen;
  for (const PageAccess& access : accesses_to(page)) {
    const Allocation* const allocation = watched_allocation(access.label);
    if (!allocation) continue;
    protection &= access.kind & PageAccess::kWrites ? PROT_NONE : PROT_READ;
    if (!std::count(allocations.begin(), allocations.end(), allocation))
      allocations.push_back(allocation);
  }
  shared_pages::remove(page);
  if (protection == kOpen) {
    forget_old_bytes(page);
    pages().steps.erase(page), pages().given_up.erase(page);
    pages().set(page, kOpen);
  } else if (pages().given_up.count(page)) {
    pages().set(page, kOpen);
    leave_unwatched(page, "steps");
  } else if (pages().is_in_system_call(page)) {
    pages().set(page, kOpen);
    if (!is_alone()) acquire_flags(page, false), forget_single_reads(page, false);
  } else if (!has_whole_page(*allocations[0], page)) {
    if (!add_shared(page, allocations, protection)) leave_unwatched(page, "shared");
  } else if (!pages().set(page, protection)) {
    leave_unwatched(page, "mappings");
  }
}

bool is_writable(u64 address, u64 count) {
  std::FILE* const maps = std::fopen("/proc/self/maps", "re");
  if (!maps) return true;
  bool is_writable = true;
  char mode[5];
  for (u64 start, end;
       std::fscanf(maps, "%" SCNx64 "-%" SCNx64 " %4s%*[^\n]", &start, &end, mode) == 3 &&
       start < address + count;)
    if (end > address && std::strncmp(mode, "rw-", 3)) is_writable = false;
  std::fclose(maps);
  return is_writable;
}

template <class F> void each_page_number(u64 address, u64 count, F f) {
  each_page(address, count, [&](u64 page, u32, u32) { f(page); });
}

void note_range_changed(u64 address, u64 count) {
  each_page_number(address, count, [](u64 page) {
    if (!accesses_to(page).empty()) pages().change(page);
  });
}

// Whether the runtime must use the memory file for an access. If that does not work, the page is
// opened instead.
bool needs_file(u64 page, int access) {
  if (pages().protection_of(page) & access) return false;
  if (!pages().file.works()) open_page(page);
  return pages().file.works();
}

bool is_plain(u64 address, u64 count) {
  return pages().protections.empty() || !may_be_watched(address, count);
}

}  // namespace

void account_for_exposure() {
  if (!shared_pages::take_exposure()) return;
  for (u64 page : shared_pages::all())
    leave_unwatched(page, reserve_steps < 0 ? "steps" : "shared");
}

void update_protection() {
  if (!has_changes && !shared_pages::count()) return;
  Pages& all = pages();
  const int callers_errno = errno;
  all.file.flush();
  if (shared_pages::count() && !is_alone())
    for (u64 page : shared_pages::all()) all.change(page);
  while (!all.changed.empty()) {
    std::vector<u64> changed = std::exchange(all.changed, {});
    if (!std::is_sorted(changed.begin(), changed.end())) std::sort(changed.begin(), changed.end());
    changed.erase(std::unique(changed.begin(), changed.end()), changed.end());
    for (u64 page : changed) {
      // Opening scattered pages splits mappings too.
      if (all.borders > 2 * kMostBorders)
        for (u64 opened : all.open_all()) all.change(opened);
      update(page);
    }
    all.apply();
  }
  all.is_alone.reset();
  has_changes = false;
  errno = callers_errno;
}

void note_history_changed(u64 page, bool is_new) {
  if (is_for_devices(page * kPageBytes)) return;
  pages().change(page);
  if (!is_new) return;
  pages().steps.erase(page), pages().given_up.erase(page);
  steps_on_shared_pages = 0;
}

void start_watching(const Allocation& registered) {
  lowest_registered = std::min<u64>(lowest_registered, registered.address);
  highest_registered = std::max<u64>(highest_registered, registered.address + registered.size);
  if (!is_writable(registered.address, registered.size)) pages().read_only.insert(registered.label);
}

void stop_watching(const Allocation& allocation) {
  note_range_changed(allocation.address, allocation.size);
  pages().read_only.erase(allocation.label);
  if (pages().protections.empty()) return;
  each_page_number(allocation.address, allocation.size, [](u64 page) { pages().set(page, kOpen); });
  pages().apply();
}

bool may_be_watched(u64 address, u64 count) {
  return has_allocations() && (is_reserved(address) || (address < highest_registered &&
                                                        address + count > lowest_registered));
}

bool is_protected(u64 page) { return pages().protection_of(page) != kOpen; }

u64 protection_epoch() { return pages().epoch; }

void read_protected(void* to, u64 from, u64 count) {
  if (is_plain(from, count)) return void(std::memmove(to, reinterpret_cast<void*>(from), count));
  pages().file.flush();
  each_page(from, count, [&](u64 page, u32 start, u32 end) {
    const u64 address = page * kPageBytes + start;
    u8* const part = static_cast<u8*>(to) + (address - from);
    if (needs_file(page, PROT_READ)) return pages().file.read(part, address, end - start);
    std::memcpy(part, reinterpret_cast<void*>(address), end - start);
  });
}

void write_protected(u64 to, const void* from, u64 count) {
  if (is_plain(to, count)) return void(std::memmove(reinterpret_cast<void*>(to), from, count));
  has_changes = true;
  each_page(to, count, [&](u64 page, u32 start, u32 end) {
    const u64 address = page * kPageBytes + start;
    const u8* const part = static_cast<const u8*>(from) + (address - to);
    if (needs_file(page, PROT_WRITE)) return pages().file.write(page, start, part, end - start);
    // This may be a flag, which must not be seen before earlier writes.
    pages().file.flush();
    std::memcpy(reinterpret_cast<void*>(address), part, end - start);
  });
}

bool exclude_other_threads(u64 address, u64 count) {
  if (!may_be_watched(address, count) || is_alone()) return true;
  const Allocation* allocation = allocation_at(address);
  if (!allocation || !(allocation = watched_allocation(allocation->label))) return true;
  if (!pages().file.works()) return false;
  bool excludes = true;
  each_page_number(address, count, [&](u64 page) {
    excludes &= has_whole_page(*allocation, page) && !pages().is_in_system_call(page) &&
                pages().set(page, PROT_NONE);
    pages().change(page);
  });
  pages().apply();
  return excludes;
}

void open_page(u64 page) {
  if (!is_protected(page)) return;
  pages().set(page, kOpen);
  pages().apply();
  pages().change(page);
}

void start_system_call(u64 address, u64 count) {
  pages().system_calls.emplace_back(address, count);
  note_range_changed(address, count);
}

void end_system_call(u64 address, u64 count) {
  auto& calls = pages().system_calls;
  const auto call = std::find(calls.begin(), calls.end(), std::pair(address, count));
  if (call != calls.end()) calls.erase(call);
  note_range_changed(address, count);
}

void count_step(u64 page) {
  if (++pages().steps[page] <= kStepsPerAccess || --reserve_steps >= 0) return;
  pages().given_up.insert(page);
  pages().change(page);
}

void count_step_on_shared_pages() {
  if (++steps_on_shared_pages > kStepsPerAccess && (reserve_steps -= shared_pages::count()) < 0)
    shared_pages::expose();
}

}  // namespace pk::standin
