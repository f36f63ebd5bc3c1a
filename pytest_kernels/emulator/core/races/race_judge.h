// The second pass of race detection: a replay that keeps the history of each suspect byte.
//
// Unordered writes race at once. An unordered read races only if its value is used, which the third
// pass finds out by tracking that value as an undefined one. docs/internals/races.md has the rules.
#pragma once

#include <functional>
#include <unordered_map>

#include "races/verdicts.h"

namespace pk {

struct History {
  // The plain and volatile stores since the last one of another value, and the reads since then.
  std::vector<Touch> writes, reads, volatile_reads;
  // Those lists for the value before. A store that repeats the current value may race with them.
  std::vector<Touch> earlier;
  // Atomic accesses, and volatile polls.
  std::vector<Touch> atomics;
  bool atomic_writes = false, narrow_atomics = false, derived_writes = false;
  bool has_atomic_loads = false;  // at any time, which shows that plain stores may be atomic too
};
using Histories = std::unordered_map<u64, History>;

// Judges one access against the history of one byte.
class RaceJudge {
 public:
  using Found = std::function<void(const Conflict&)>;

  // `barriers` has, for each order, the last barrier that the access's lanes took part in. Those
  // lanes must be in one `LaneGroup` of each order.
  RaceJudge(Synchronisation& synchronisation, WaveOrders& wave, const Epochs& barriers,
            Verdicts& verdicts, const Found& found, History& history, const Touch& now,
            const Spot& spot)
      : synchronisation(synchronisation),
        wave(wave),
        barriers(barriers),
        verdicts(verdicts),
        found(found),
        history(history),
        now(now),
        spot(spot) {}

  // Whether `matches` holds for some earlier read of this byte by this thread.
  template <class F> bool has_read(F matches) {
    for (const auto* list : {&history.reads, &history.volatile_reads, &history.earlier})
      for (auto touch = list->rbegin(); touch != list->rend(); ++touch)
        if (touch->kind == Touch::kRead && own_lanes(*touch) && matches(*touch)) return true;
    // In machine code a volatile read looks like an atomic one.
    return now.reach != now.scope &&
           std::any_of(history.atomics.begin(), history.atomics.end(), [&](const Touch& touch) {
             return touch.load && !touch.has(kPoll) && own_lanes(touch) && matches(touch);
           });
  }
  void judge();

 private:
  bool is_own_wave(const Touch& touch) {
    return synchronisation[kStrict].is_own(wave[kStrict], touch.epochs[kStrict]);
  }
  // The lanes of an earlier access that are the same threads as this one's.
  Mask own_lanes(const Touch& touch) {
    if (!is_own_wave(touch)) return 0;
    return synchronisation[kStrict].lockstep ? touch.lanes : touch.lanes & now.lanes;
  }
  Mask unordered_lanes(Order order, const Touch& touch);
  bool is_after_any(Order order, const Touch& touch);
  bool is_after(Order order, const Touch& touch);
  bool is_ordered(const Touch& before);
  bool in_scope(const Touch& before) const;
  u64 last_observed();

  bool check(Touch& before);
  bool check_as_atomics(Touch& before);
  bool check_writes(const Touch& before);
  bool check_tolerant_read(Touch& before);
  void check_all(std::vector<Touch>& before, std::size_t most = ~std::size_t{0});
  Conflict conflict(const Touch& before, bool write_first, Conflict::Cause cause);
  void report(const Touch& before, Conflict::Cause cause);
  void remember_atomic();
  void remember_store(bool is_new_value);

  Synchronisation& synchronisation;
  WaveOrders& wave;
  const Epochs& barriers;
  Verdicts& verdicts;
  const Found& found;
  History& history;
  const Touch& now;
  const Spot spot;
  std::optional<u64> observed;
};

}  // namespace pk
