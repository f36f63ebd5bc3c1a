#include "schedule/worker.h"

#include <chrono>

#include "schedule/run.h"

namespace pk {

Worker::Worker(Team& team, u32 member, const Program& program, bool is_alone)
    : team(team),
      member(member),
      claims(program.global_shift, is_alone),
      program(program),
      is_alone(is_alone) {
  if (const Counters* const all = team.launch.counters) counters.emplace(*all).restart(program);
  if (team.launch.observer) observer = team.launch.observer->for_worker();
}

void Worker::work() {
  // Ranges grow to this time, which makes the team's lock cheap and keeps the threads' pages apart.
  // They stay short enough for their postponed updates to fit in the CPU's cache.
  constexpr std::chrono::milliseconds kRangeTime{4};
  constexpr std::size_t kFewPostponed = 256;
  Verdicts verdicts;
  Inquiry inquiry(verdicts);
  Run run(team.device, program, team.launch, inquiry, Pass::kFilter, this);
  for (u32 count = 1;;) {
    on_tick();
    const auto [first, end] = team.take(member, count, postponed.take());
    if (first == end) return;
    const auto start = std::chrono::steady_clock::now();
    has_turn = is_alone;
    for (u32 block = first; block < end; ++block) claims.start_block(), run.run_alone(block);
    const auto time = std::chrono::steady_clock::now() - start;
    if (time < kRangeTime && postponed.size() < kFewPostponed)
      count = (time < kRangeTime / 16 ? 8 : 2) * (end - first);
    team.finished += end - first;
  }
}

template <class A>
void Worker::claim(const Wave& wave, const Group<A>& group, u32 size, bool writes) {
  const std::atomic<Sharing::Use>& use = group.region->sharing.use;
  if (use.load(std::memory_order_acquire) != Sharing::kClaimed) {
    team.use(*group.region, writes ? Sharing::kClaimed : Sharing::kRead, program.global_shift);
    if (use == Sharing::kRead) return;
  }
  const Claimant by{wave.lockstep ? wave.index : wave.index * kWarpLanes, !wave.lockstep,
                    wave.block.orders[kStrict].barrier};
  // The wave's barriers do not order the lanes that skipped one.
  if (group.lanes & wave.absent || !claims.claim(group, size, by, writes))
    team.stop(Halt::kNeedsOrder);
}

template void Worker::claim(const Wave&, const Group<u32>&, u32, bool);
template void Worker::claim(const Wave&, const Group<u64>&, u32, bool);

void Worker::update(const Updates& updates) {
  constexpr std::size_t kMostPostponed = 1 << 14;
  if (updates.region->sharing.use != Sharing::kUpdated)
    team.use(*updates.region, Sharing::kUpdated, 0);
  // Nothing changes the states of such a buffer, so any worker may read them.
  if (!updates.are_defined()) team.stop(Halt::kNeedsOrder);
  if (has_turn) return void(updates.apply());
  postponed.add(updates);
  if (postponed.size() < kMostPostponed) return;
  team.await_turn(member);
  has_turn = true;
  for (const Updates& each : postponed.take()) each.apply();
}

}  // namespace pk
