#include "races/race_judge.h"

#include <algorithm>

namespace pk {
namespace {

Event event(const Touch& touch) {
  if (touch.scope != Scope::kPlain && !touch.is_volatile) return {"atomic", touch.place};
  return {touch.kind == Touch::kRead ? "read" : "write", touch.place};
}

// Adds an access to a history. Lanes that write the byte in one instruction share one entry.
void remember(std::vector<Touch>& touches, const Touch& now) {
  const bool repeats = now.kind != Touch::kRead && !touches.empty() &&
                       touches.back().serial == now.serial && touches.back().kind == now.kind;
  if (!repeats) touches.push_back(now);
}

// Whether a volatile read samples an atomic counter, which is no race even if it counts as plain.
bool samples(const Touch& read, const Touch& write) {
  return read.is_volatile && read.scope == Scope::kPlain && write.kind == Touch::kUpdate;
}

}  // namespace

Finding Conflict::finding() const {
  const bool both_atomic = write.scope != Scope::kPlain && other.scope != Scope::kPlain;
  Finding race{"race", both_atomic ? "scope" : "unordered", {event(write), event(other)}, spot};
  if (!write_first) std::swap(race.events[0], race.events[1]);
  return race;
}

void RaceJudge::check(const Touch& before, const Touch& now, const Spot& spot) {
  if (before.kind == Touch::kRead && now.kind == Touch::kRead) return;
  if (samples(before, now)) return;
  const bool known_values = before.kind != Touch::kUpdate && now.kind != Touch::kUpdate;
  const bool equal = before.defined == now.defined && (!now.defined || before.value == now.value);
  if ((known_values && equal) || ordering.is_after(wave, before.epoch)) return;
  found(before.kind == Touch::kRead ? Conflict{now, before, spot, false}
                                    : Conflict{before, now, spot, true});
}

void RaceJudge::check_all(const std::vector<Touch>& before, const Touch& now, const Spot& spot) {
  for (const Touch& touch : before) check(touch, now, spot);
}

void RaceJudge::check_atomics(const History& history, const Touch& now, const Spot& spot) {
  if (now.scope == Scope::kAgent && !history.block_atomics) return;
  for (auto touch = history.atomics.rbegin(); touch != history.atomics.rend(); ++touch) {
    const bool is_ordered = ordering.is_after(wave, touch->epoch);
    // The thread that updated a counter last, and used the result, may read or reset it with a
    // plain access. The interleaved schedule checks whether it was last only by chance.
    const bool is_ticket = now.kind == Touch::kRead ? touch->tested : touch->used;
    if (is_ordered && is_ticket && now.scope == Scope::kPlain) {
      ordering.depends_on_schedule = true;
      return;
    }
    const bool in_scope =
        now.scope != Scope::kPlain && (touch->place.block == now.place.block ||
                                       (now.scope == Scope::kAgent && touch->scope == now.scope));
    if (is_ordered || in_scope || samples(now, *touch)) continue;
    // A read races with an unordered atomic write even if their values are equal, because the read
    // could have come first.
    if (now.kind == Touch::kRead && touch->kind != Touch::kRead)
      return found({*touch, now, spot, true});
    check(*touch, now, spot);
  }
}

// Checks that a read is ordered after a write of the value that it saw. All writes since the value
// last changed are equal, so any one of them is enough.
void RaceJudge::check_source(const History& history, const Touch& read, const Spot& spot) {
  if (!history.changed || ordering.is_after(wave, history.writes.front().epoch)) return;
  for (auto write = history.writes.rbegin(); write != history.writes.rend(); ++write)
    if (ordering.is_after(wave, write->epoch)) return;
  found({history.writes.front(), read, spot, true});
}

// Records an atomic and drops the entries that it makes redundant. Otherwise the history could grow
// without limit, since only a plain write clears it.
void RaceJudge::remember_atomic(History& history, const Touch& now) {
  constexpr std::size_t kRecent = 32;
  auto &atomics = history.atomics, &reads = history.reads;
  const auto own = std::find_if(
      atomics.end() - std::min(atomics.size(), kRecent), atomics.end(), [&](const Touch& touch) {
        return ordering.is_own(wave, touch.epoch) && touch.kind == now.kind &&
               touch.scope == now.scope && touch.used == now.used && touch.tested == now.tested;
      });
  if (own != atomics.end()) atomics.erase(own);
  atomics.push_back(now);
  if (now.is_volatile && now.kind == Touch::kStore)
    reads.erase(std::remove_if(reads.begin(), reads.end(),
                               [](const Touch& read) { return read.is_volatile; }),
                reads.end());
}

void RaceJudge::touch(History& history, const Touch& now, const Spot& spot, bool changes) {
  // Memory is written after all lanes are checked, so only the first lane counts as changing it.
  changes &= history.writes.empty() || history.writes.back().serial != now.serial;
  check_atomics(history, now, spot);
  if (now.kind == Touch::kRead) {
    check_source(history, now, spot);
  } else if (now.scope != Scope::kPlain || changes || history.atomic_writes) {
    check_all(history.writes, now, spot);
    check_all(history.reads, now, spot);
  } else {
    check_all(history.earlier, now, spot);
  }

  if (now.scope != Scope::kPlain) {
    history.atomic_writes |= now.kind != Touch::kRead;
    history.block_atomics |= now.scope == Scope::kBlock;
    return remember_atomic(history, now);
  }
  if (now.kind == Touch::kRead) return remember(history.reads, now);
  if (changes || history.atomic_writes) {
    history.earlier.swap(history.reads);
    history.earlier.insert(history.earlier.end(), history.writes.begin(), history.writes.end());
    history.reads.clear();
    history.writes.clear();
    history.atomics.clear();
    history.changed = true;
    history.atomic_writes = history.block_atomics = false;
  }
  remember(history.writes, now);
}

}  // namespace pk
