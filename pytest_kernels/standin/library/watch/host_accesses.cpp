#include "watch/host_accesses.h"

#include <signal.h>
#include <unistd.h>

#include <set>

#include "allocations.h"
#include "call_sites.h"
#include "supervisor.h"
#include "watch/flags.h"

namespace pk::standin {
namespace {

struct Race {
  void report() const {
    static auto& waived = *new std::set<std::array<u32, 3>>;
    if (waived.insert({actor->call_site, site, call_site}).second)
      ask("race", device_side, list(role, "host", call_site), machine().report_buffer(label),
          address - machine().buffers[label].address);
  }

  std::shared_ptr<const Actor> actor;
  Value device_side;
  u32 label, site;
  u64 address;
  const char* role;
  u32 call_site;
};

// A read that was shown a flag's old value, and has not been repeated.
struct SingleRead {
  bool is_retired() const { return race.actor->tick <= race.actor->timeline->retired; }
  bool precedes(const Completions& completions) const {
    return !is_retired() && std::any_of(completions.begin(), completions.end(), [&](auto& each) {
      return each->clock.covers(*race.actor->timeline, race.actor->tick);
    });
  }

  Race race;
  pid_t process, thread;
  bool has_postponed = false;
};

bool has_shown_old_value = false;

// By address and call site.
using SingleReads = std::map<std::pair<u64, u32>, SingleRead>;
SingleReads& single_reads() {
  static auto& all = *new SingleReads;
  return all;
}

std::set<u32>& polling_sites() {
  static auto& all = *new std::set<u32>;
  return all;
}

template <class F> void report_single_reads_if(F is_due) {
  for (auto entry = single_reads().begin(); entry != single_reads().end();) {
    const SingleRead& read = entry->second;
    // Another thread may yet read again, unless it has ended.
    const bool is_over = read.is_retired() || read.process != getpid();
    const bool is_race = !is_over && is_due(read) &&
                         (read.thread == gettid() || tgkill(read.process, read.thread, 0));
    if (is_race) read.race.report();
    entry = is_over || is_race ? single_reads().erase(entry) : std::next(entry);
  }
}

const char* role_of(const HostAccess& access) { return access.writes ? "write" : "read"; }

class Judge {
 public:
  explicit Judge(const HostAccess& access) : access(access) {}

  void check_page(u64 page, const PageBytes& bytes) {
    const bool may_poll = access.size <= kMostFlagBytes && access.means != HostAccess::kLibrary;
    const bool is_locked = access.means == HostAccess::kLockedInstruction;
    const bool reads_flags = is_locked || (may_poll && !access.writes);
    Clock released;
    const PageAccess* flag = nullptr;
    for (const PageAccess& other : accesses_to(page))
      if (reads_flags && is_flag(other) && other.bytes.first_shared(bytes) >= 0)
        released.join(other.released()), flag = &other;
    for (const PageAccess& other : accesses_to(page)) {
      if (!access.writes && !(other.kind & PageAccess::kWrites)) continue;
      if (other.bytes.first_shared(bytes) < 0) continue;
      if (access.writes && other.kind & PageAccess::kPolls) handling.wakes = true;
      if (reads_flags && is_flag(other)) continue;
      if (released.covers(*other.actor->timeline, other.actor->tick)) continue;
      if (!(access.writes && is_signal_to(other))) race_with(other, bytes).report();
    }
    if (access.writes) forget_old_bytes(page, bytes);
    if (!flag || (!is_locked && !is_poll(*flag, bytes))) return;
    // What the host does to these bytes from now on comes after the writes that it has seen.
    if (!is_locked) forget_signals(page, bytes), forget_old_bytes(page, bytes);
    retire(released);
  }

  Handling handling;

 private:
  u32 site() { return known_site = known_site ? known_site : call_site(); }

  bool is_atomic() {
    static auto& known = *new std::map<u32, bool>;
    if (access.means != HostAccess::kInstruction)
      return access.means == HostAccess::kLockedInstruction;
    const auto [entry, is_new] = known.try_emplace(site());
    if (is_new) entry->second = ask("is_atomic", site()).as<bool>();
    return entry->second;
  }

  // Whether a write may meet a device's access to the same bytes.
  bool is_signal_to(const PageAccess& other) {
    // An update whose result is tested, such as taking a ticket, polls only if the kernel waits.
    if (other.kind & PageAccess::kPolls &&
        (!(other.kind & PageAccess::kWrites) || has_queued_work(other.actor->timeline.get())))
      return true;
    return other.kind & (PageAccess::kAtomic | PageAccess::kVolatile) && is_atomic();
  }

  bool is_poll(const PageAccess& flag, const PageBytes& bytes) {
    const auto earlier = single_reads().find({access.address, site()});
    if (earlier != single_reads().end() && !earlier->second.is_retired() &&
        earlier->second.thread == gettid())
      polling_sites().insert(site());
    const auto old = old_value(access.address, access.size);
    if (!old || polling_sites().count(site()) || is_atomic()) {
      // A compiler may give a loop's first read an instruction of its own.
      single_reads().erase(single_reads().lower_bound({access.address, 0}),
                           single_reads().lower_bound({access.address + 1, 0}));
      return true;
    }
    single_reads().insert_or_assign({access.address, site()},
                                    SingleRead{race_with(flag, bytes), getpid(), gettid()});
    handling.old_value = old;
    has_shown_old_value = true;
    return false;
  }

  Race race_with(const PageAccess& other, const PageBytes& bytes) {
    const u64 address = other.page * kPageBytes + other.bytes.first_shared(bytes);
    return {other.actor, other.report(), other.label, other.site, address, role_of(access), site()};
  }

  const HostAccess& access;
  u32 known_site = 0;
};

}  // namespace

void check_pointer(const HostAccess& access) {
  if (!is_reserved(access.address)) return;
  const Allocation* allocation = allocation_at(access.address);
  if (!allocation) allocation = allocation_near(access.address);
  if (!allocation || (allocation->is_on_host() && !allocation->is_freed())) return;
  ask("bad_access", allocation->is_freed() ? "use-after-free" : "bad-pointer",
      list(role_of(access), "host", call_site()), machine().report_buffer(allocation->label),
      i64(access.address - allocation->address), access.size);
  not_emulated("going on after host code has accessed device memory or freed memory");
}

Handling judge(const HostAccess& access) {
  check_pointer(access);
  Judge judge(access);
  each_page(access.address, access.size,
            [&](u64 page, u32 start, u32 end) { judge.check_page(page, {start, end}); });
  return judge.handling;
}

void report_single_reads(const Completions& completions) {
  report_single_reads_if([&](const SingleRead& read) { return read.precedes(completions); });
}

void report_single_reads() {
  report_single_reads_if([](const SingleRead&) { return true; });
}

bool may_have_single_reads() { return has_shown_old_value; }

void forget_single_reads(u64 page, bool of_this_thread_too) {
  const auto end = single_reads().lower_bound({(page + 1) * kPageBytes, 0});
  for (auto entry = single_reads().lower_bound({page * kPageBytes, 0}); entry != end;) {
    const bool forgets = of_this_thread_too || entry->second.thread != gettid();
    entry = forgets ? single_reads().erase(entry) : std::next(entry);
  }
}

bool postpones_query(const Completions& completions) {
  bool postpones = false;
  for (auto& [key, read] : single_reads())
    if (read.precedes(completions)) postpones |= !std::exchange(read.has_postponed, true);
  return postpones;
}

}  // namespace pk::standin
