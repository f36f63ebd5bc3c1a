#include "history.h"

#include <set>

#include "allocations.h"
#include "supervisor.h"
#include "watch/protection.h"

namespace pk::standin {
namespace {

using Accesses = std::vector<PageAccess>;

std::unordered_map<u64, Accesses>& pages() {
  static auto& all = *new std::unordered_map<u64, Accesses>;
  return all;
}

template <class F> void erase_if(Accesses& accesses, F f) {
  accesses.erase(std::remove_if(accesses.begin(), accesses.end(), f), accesses.end());
}

bool conflict(const PageAccess& a, const PageAccess& b) {
  if (!((a.kind | b.kind) & PageAccess::kWrites) || a.kind & b.kind & PageAccess::kAtomic)
    return false;
  const auto awaits = [](const PageAccess& poll, const PageAccess& signal) {
    const bool frees = signal.actor->what == Actor::kFree;
    return poll.kind & PageAccess::kPolls && signal.is_signal() && !frees;
  };
  return !awaits(a, b) && !awaits(b, a);
}

// Whether anything that races with `earlier`, of the same stream, also races with `later`.
bool supersedes(const PageAccess& later, const PageAccess& earlier) {
  return later.kind == earlier.kind || (later.kind == PageAccess::kWrites && !earlier.is_signal());
}

}  // namespace

Clock PageAccess::released() const {
  Clock clock = actor->before;
  if (kind & kFenced) clock.join(actor->timeline, actor->tick);
  return clock;
}

Value PageAccess::report() const {
  const char* const role = kind & kAtomic ? "atomic" : kind & kWrites ? "write" : "read";
  const char* const names[] = {"kernel", "copy", "fill", "allocation", "free"};
  const Value launch =
      actor->what == Actor::kKernel ? machine().report_launch(actor->launch) : Value();
  return list(role, names[actor->what], actor->call_site, launch, site,
              list(actor->timeline->name, actor->timeline->call_site), actor->timeline->graph);
}

const Accesses& accesses_to(u64 page) {
  static const Accesses none;
  const auto entry = pages().find(page);
  return entry == pages().end() ? none : entry->second;
}

void acquire(const PageAccess& poll, Clock& clock) {
  for (const PageAccess& other : accesses_to(poll.page))
    if (other.is_signal() && other.bytes.first_shared(poll.bytes) >= 0)
      clock.join(other.released());
}

void check_races(const PageAccess& access, const Clock& clock) {
  static auto& waived = *new std::set<std::array<u32, 4>>;
  for (const PageAccess& other : accesses_to(access.page)) {
    const Actor& actor = *other.actor;
    if (clock.covers(*actor.timeline, actor.tick) || !conflict(other, access)) continue;
    const int byte = other.bytes.first_shared(access.bytes);
    if (byte < 0 ||
        !waived.insert({actor.call_site, other.site, access.actor->call_site, access.site}).second)
      continue;
    const u64 offset = access.page * kPageBytes + byte - machine().buffers[access.label].address;
    ask("race", other.report(), access.report(), machine().report_buffer(access.label), offset);
  }
}

void record(PageAccess access) {
  Timeline& timeline = *access.actor->timeline;
  Accesses& accesses = pages()[access.page];
  // This keeps the history short when a stream uses the same memory again and again.
  for (PageAccess& other : accesses)
    if (other.actor->timeline.get() == &timeline && other.actor->tick <= access.actor->tick &&
        supersedes(access, other))
      other.bytes.remove(access.bytes);
  erase_if(accesses, [](const PageAccess& other) { return other.bytes.is_empty(); });
  const std::pair entry(access.actor->tick, access.page);
  if (timeline.recorded.empty() || timeline.recorded.back() != entry)
    timeline.recorded.push_back(entry);
  note_history_changed(access.page, true);
  accesses.push_back(std::move(access));
}

void forget_signals(u64 page, const PageBytes& bytes) {
  const auto entry = pages().find(page);
  if (entry == pages().end()) return;
  for (PageAccess& access : entry->second)
    if (access.is_signal()) access.bytes.remove(bytes);
  erase_if(entry->second, [](const PageAccess& access) { return access.bytes.is_empty(); });
  note_history_changed(page, false);
}

void retire(const Clock& clock) {
  for (const auto& [timeline, tick] : clock) timeline->retired = std::max(timeline->retired, tick);
  for (const auto& [timeline, tick] : clock) {
    for (auto& recorded = timeline->recorded; !recorded.empty(); recorded.pop_front()) {
      if (recorded.front().first > timeline->retired) break;
      const auto entry = pages().find(recorded.front().second);
      if (entry == pages().end()) continue;
      erase_if(entry->second, [](const PageAccess& access) {
        return access.actor->tick <= access.actor->timeline->retired;
      });
      note_history_changed(entry->first, false);
      if (entry->second.empty()) pages().erase(entry);
    }
  }
}

}  // namespace pk::standin
