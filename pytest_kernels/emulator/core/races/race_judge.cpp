#include "races/race_judge.h"

#include <algorithm>
#include <utility>

namespace pk {
namespace {

// How far back a list is searched where a longer search would only save memory or add evidence.
constexpr std::size_t kRecent = 32;

Event event(const Touch& touch) {
  if (!touch.is_plain() && !touch.is_volatile) return {"atomic", touch.place};
  return {touch.kind == Touch::kRead ? "read" : "write", touch.place};
}

bool is_atomic(const Touch& touch) { return !touch.is_plain() && !touch.is_volatile; }

bool have_one_value(const Touch& a, const Touch& b) {
  return a.kind == Touch::kStore && b.kind == Touch::kStore && a.defined == b.defined &&
         (!a.defined || a.value == b.value);
}

// Whether an atomic or volatile access wants the data itself, and not a signal.
bool reads_data(const Touch& touch) {
  return touch.has(kUsed) && !touch.has(kPoll) && touch.has(kOnlyReads | kTakes);
}

// Whether an atomic's result may decide a retry by way of memory or a return, as it does at -O0.
bool may_poll(const Touch& touch) {
  return touch.kind == Touch::kUpdate && touch.has(kUsed) && touch.has(kRepeats);
}

// Wave scope is never needed: it exists only where lanes are in lockstep, and so always ordered.
Scope scope_between(const Touch& a, const Touch& b) {
  return a.place.block == b.place.block ? Scope::kBlock : Scope::kAgent;
}

void cite_lane(Touch& touch, Mask lanes) {
  touch.place.thread += first_lane(lanes) - touch.place.thread % kWarpLanes;
}

}  // namespace

Finding Conflict::finding() const {
  static const char* const kCauses[] = {"unordered",  "lost-update", "no-release", "no-acquire",
                                        "no-release", "volatile",    "unordered",  "unordered"};
  const Scope scope = std::min(write.scope, other.scope);
  const bool is_scope = scope != Scope::kPlain && scope < scope_between(write, other);
  const char* const why = !is_scope               ? kCauses[cause]
                          : scope == Scope::kWave ? "wave-scope"
                                                  : "block-scope";
  Finding race{"race", why, {event(write), event(other)}, spot};
  if (cause == kLostUpdate && write.epochs == other.epochs) race.cause = kCauses[cause];
  if (!write_first) std::swap(race.events[0], race.events[1]);
  return race;
}

// The lanes of an earlier access that do not precede all the lanes of this one.
Mask RaceJudge::unordered_lanes(Order order, const Touch& touch) {
  const Mask lanes = touch.lanes & ~(is_one_lane(now.lanes) ? own_lanes(touch) : 0);
  LaneGroup& group = wave[order].group_of(first_lane(now.lanes));
  return lanes & ~synchronisation[order].preceding(wave[order], group, touch.epochs[order], lanes,
                                                   barriers[order]);
}

// Whether each lane of this access follows at least one lane of the earlier one.
bool RaceJudge::is_after_any(Order order, const Touch& touch) {
  return own_lanes(touch) == now.lanes || unordered_lanes(order, touch) != touch.lanes;
}

// The lanes of one store write one value, so a read that follows any of them sees that value.
bool RaceJudge::is_after(Order order, const Touch& touch) {
  if (now.kind == Touch::kRead && touch.kind == Touch::kStore) return is_after_any(order, touch);
  return !unordered_lanes(order, touch);
}

// Whether both accesses are atomic or volatile, and each one's scope includes the other's thread.
bool RaceJudge::in_scope(const Touch& before) const {
  return std::min(before.scope, now.scope) >= scope_between(before, now);
}

// The serial of the last poll or ticket on this byte that precedes the access, or 0. Its thread has
// seen every earlier atomic or volatile write, and so may reset a counter or a flag.
u64 RaceJudge::last_observed() {
  if (observed) return *observed;
  for (auto touch = history.atomics.rbegin(); touch != history.atomics.rend(); ++touch) {
    const bool is_ticket = now.is_plain() ? touch->has(now.kind == Touch::kRead ? kTested : kUsed)
                                          : touch->has(kPoll) || may_poll(*touch) ||
                                                (touch->has(kUsed) && !reads_data(*touch));
    if (!is_ticket || !is_after_any(now.is_plain() ? kStrict : kDrained, *touch)) continue;
    // The other schedule shows whether that ticket was the last only by chance.
    synchronisation[kStrict].depends_on_schedule = true;
    return *(observed = touch->serial);
  }
  return *(observed = 0);
}

bool RaceJudge::is_ordered(const Touch& before) {
  if (is_after(now.is_plain() ? kStrict : before.is_plain() ? kFenced : kDrained, before))
    return true;
  return !before.is_plain() && before.serial <= last_observed();
}

// Keeps only the lanes that are unordered, because a lane may use what it alone has written.
Conflict RaceJudge::conflict(const Touch& before, bool write_first, Conflict::Cause cause) {
  Touch first = before, second = now;
  if (!synchronisation[kStrict].lockstep) {
    const auto narrow = [](Mask lanes, Mask to) { return lanes & to ? lanes & to : lanes; };
    first.lanes = narrow(first.lanes, unordered_lanes(kStrict, before));
    if (now.kind == Touch::kRead || is_one_lane(first.lanes))
      second.lanes = narrow(second.lanes, ~own_lanes(first));
    cite_lane(second, second.lanes);
    cite_lane(first,
              narrow(first.lanes, is_own_wave(first) ? ~lane_bit(first_lane(second.lanes)) : 0));
  }
  return write_first ? Conflict{first, second, spot, true, cause}
                     : Conflict{second, first, spot, false, cause};
}

void RaceJudge::report(const Touch& before, Conflict::Cause cause) {
  if (cause <= Conflict::kLostUpdate && is_after(kCausal, before))
    cause = is_after(kFenced, before) ? Conflict::kNoAcquire : Conflict::kNoRelease;
  found(conflict(before, before.kind != Touch::kRead, cause));
}

bool RaceJudge::check_writes(const Touch& before) {
  const bool is_equal = have_one_value(before, now);
  if (is_equal && !before.derived && !now.derived) return false;
  if (!is_ordered(before))
    return report(before,
                  before.derived || now.derived ? Conflict::kLostUpdate : Conflict::kUnordered),
           true;
  // Without a fence of its own, a volatile store is known to come last only if it follows a read.
  const bool is_blind = now.is_volatile && now.kind == Touch::kStore && !is_atomic(before) &&
                        !is_after(kStrict, before) && before.serial > last_observed() &&
                        !has_read([&](const Touch& read) { return read.serial > before.serial; });
  if (is_blind) report(before, Conflict::kNoAcquire);
  return is_blind;
}

// One access reads data, and both are atomic or volatile.
bool RaceJudge::check_tolerant_read(Touch& before) {
  const bool reads_now = reads_data(now) && before.kind != Touch::kRead;
  const Touch& read = reads_now ? now : before;
  const bool may_race =
      Conflict{reads_now ? before : now, read, spot, reads_now}.is_volatile_race();
  const bool is_concurrent = verdicts.is_concurrent(read.place.site);
  if ((is_concurrent && !may_race) || read.queued || is_ordered(before)) return false;
  if (is_after(kCausal, before)) {
    // A reader needs no fence before it says that it is done.
    if (reads_now) report(before, Conflict::kUnfenced);
    return reads_now;
  }
  verdicts.note_concurrent(read.place.site);
  // The other schedule may take the other side of a branch on this value.
  synchronisation[kStrict].depends_on_schedule |= read.has(kTested);
  if (!may_race) return false;
  report(before, Conflict::kConcurrent);
  before.queued = !reads_now;
  return true;
}

// One access is plain, but in machine code it may be an atomic one whose scope includes the other.
bool RaceJudge::check_as_atomics(Touch& before) {
  const Touch& read = now.kind == Touch::kRead ? now : before;
  if (read.kind == Touch::kRead) {
    if (!read.is_plain()) return reads_data(read) && check_tolerant_read(before);
    if (is_ordered(before)) return false;
    return found(conflict(before, before.kind != Touch::kRead, Conflict::kUnlessTest)), true;
  }
  if (now.has(kPoll) || before.has(kPoll) || may_poll(now) || may_poll(before)) return false;
  if (history.has_atomic_loads && !before.derived && !now.derived) return false;
  if (is_after(kCausal, before) || before.serial <= last_observed()) return false;
  return check_writes(before);
}

// Returns whether the two accesses conflict.
bool RaceJudge::check(Touch& before) {
  const bool both_write = before.kind != Touch::kRead && now.kind != Touch::kRead;
  if (before.kind == Touch::kRead && now.kind == Touch::kRead) return false;
  // No lane can store the result of a reduction before the others have loaded their parts of it.
  if (before.kind == Touch::kRead && before.roles & now.roles & kCombined &&
      own_lanes(before) == before.lanes)
    return false;
  if (!in_scope(before)) {
    if (std::min(before.reach, now.reach) >= scope_between(before, now))
      return check_as_atomics(before);
    if (both_write) return check_writes(before);
    if (is_ordered(before)) return false;
    return report(before, Conflict::kUnordered), true;
  }
  // A poll is meant to meet a write. An exchange that finds a flag unset counts as one.
  if (now.has(kPoll) || (before.has(kPoll) && !before.changes)) return false;
  if (both_write && (before.has(kWritesBack) || now.has(kWritesBack))) return check_writes(before);
  if (both_write && (before.is_volatile || now.is_volatile)) {
    if (!may_poll(now) && (!may_poll(before) || before.changes)) return check_writes(before);
    if (is_ordered(before)) return false;
    return found(conflict(before, may_poll(now), Conflict::kUnlessPoll)), true;
  }
  const bool reads_before = reads_data(before) && now.kind != Touch::kRead;
  const bool reads_now = reads_data(now) && before.kind != Touch::kRead;
  return (reads_before || reads_now) && check_tolerant_read(before);
}

void RaceJudge::check_all(std::vector<Touch>& before, std::size_t most) {
  bool has_conflict = false;
  for (auto touch = before.rbegin(); touch != before.rend() && most--; ++touch) {
    // One conflict is enough for a read, but another write may show that it is no hand-over.
    if (has_conflict && now.kind == Touch::kRead && (now.is_plain() || now.is_volatile)) return;
    if (!has_conflict || !reads_data(now) || !in_scope(*touch) || touch->is_volatile)
      has_conflict |= check(*touch);
    else if (touch->kind != Touch::kRead && !is_ordered(*touch) && !is_after(kCausal, *touch))
      return verdicts.note_concurrent(now.place.site);
  }
}

// A counter may see any number of atomics and no store, so each replaces its thread's last like
// one. The lanes of one instruction share an entry.
void RaceJudge::remember_atomic() {
  auto& atomics = history.atomics;
  const auto recent = atomics.end() - std::min(atomics.size(), kRecent);
  Mask lanes = now.lanes;
  for (auto touch = recent; touch != atomics.end(); ++touch) {
    if (!is_own_wave(*touch) || touch->kind != now.kind || touch->scope != now.scope ||
        touch->roles != now.roles || touch->changes != now.changes)
      continue;
    touch->lanes &= ~own_lanes(*touch);
    if (touch->serial == now.serial) lanes |= std::exchange(touch->lanes, 0);
  }
  atomics.erase(std::remove_if(recent, atomics.end(), [](const Touch& old) { return !old.lanes; }),
                atomics.end());
  atomics.emplace_back(now).lanes = lanes;
  history.atomic_writes |= now.kind != Touch::kRead;
  history.has_atomic_loads |= now.kind == Touch::kRead && now.has(kOnlyReads);
  history.narrow_atomics |= now.scope < Scope::kAgent;
}

void RaceJudge::remember_store(bool is_new_value) {
  if (is_new_value) {
    History next;
    next.has_atomic_loads = history.has_atomic_loads;
    for (const auto* list : {&history.reads, &history.volatile_reads, &history.writes})
      next.earlier.insert(next.earlier.end(), list->begin(), list->end());
    history = std::move(next);
  }
  history.derived_writes |= now.derived;
  auto& writes = history.writes;
  if (!writes.empty() && own_lanes(writes.back()) == writes.back().lanes && !writes.back().derived)
    writes.pop_back();
  writes.push_back(now);
}

void RaceJudge::judge() {
  const bool is_store = now.kind == Touch::kStore && !is_atomic(now);
  const bool is_new_value = history.writes.empty() || history.atomic_writes ||
                            !have_one_value(history.writes.back(), now);
  if (now.derived && !is_one_lane(now.lanes)) {
    Touch neighbour = now;
    neighbour.place.thread += first_lane(now.lanes & (now.lanes - 1)) - first_lane(now.lanes);
    found({now, neighbour, spot, true, Conflict::kLostUpdate});
  }

  // Atomics in scope never conflict with each other, and a counter has very many.
  const bool needs_all_atomics = now.is_plain() || is_store || now.scope < Scope::kAgent ||
                                 now.derived || history.narrow_atomics ||
                                 (reads_data(now) && !verdicts.is_concurrent(now.place.site));
  check_all(history.atomics, needs_all_atomics ? history.atomics.size() : kRecent);
  if (is_new_value || now.derived || history.derived_writes) check_all(history.writes);
  if (now.kind != Touch::kRead) {
    check_all(history.reads);
    check_all(history.volatile_reads,
              is_store || now.scope < Scope::kAgent ? history.volatile_reads.size() : kRecent);
    if (!is_new_value) check_all(history.earlier);
  }

  if (is_store) return remember_store(is_new_value);
  if (is_atomic(now) || (now.is_volatile && now.has(kPoll))) return remember_atomic();
  (now.is_plain() ? history.reads : history.volatile_reads).push_back(now);
}

}  // namespace pk
