#include "schedule/named_barriers.h"

#include "schedule/run.h"

namespace pk {
namespace {

u32 all_threads(const Block& block) { return u32(block.waves.size()) * kWarpLanes; }

Mask running_warps(const Block& block) {
  Mask warps = 0;
  for (const auto& wave : block.waves) warps |= Mask(wave->status != Wave::kDone) << wave->index;
  return warps;
}

void complete(Run& run, Block& block, NamedBarrier& barrier) {
  const auto each_waiting = [&](auto f) {
    each_lane(barrier.waiting, [&](int index) { f(*block.waves[index]); });
  };
  if (barrier.first.threads == all_threads(block) && barrier.waiting == barrier.warps &&
      barrier.waiting == running_warps(block)) {
    run.synchronisation.barrier(block.orders);
  } else {
    each_waiting([&](Wave& wave) { run.synchronisation.arrive(wave.orders, barrier.clocks); });
    each_waiting([&](Wave& wave) { run.synchronisation.depart(wave.orders, barrier.clocks); });
  }
  each_waiting([&](Wave& wave) {
    wave.status = Wave::kReady;
    wave.barrier.votes = barrier.first.votes;
  });
  ++block.barriers;
  barrier = {};
}

void check_agreement(Run& run, const Arrival& first, const Arrival& other) {
  const auto reduction = [](const Arrival& each) { return std::max(each.form, Arrival::kArrive); };
  const char* cause = nullptr;
  if (first.threads != other.threads) cause = "thread-counts";
  if (reduction(first) != reduction(other)) cause = "waves";
  if (first.identity && other.identity && first.identity != other.identity) cause = "waves";
  if (!cause) return;
  run.report({"barrier-divergence",
              cause,
              {{"waits", first.place}, {"waits", other.place}},
              {},
              i64(first.threads | u64(other.threads) << 32)});
}

}  // namespace

void arrive(Wave& wave, Arrival arrival) {
  Run& run = wave.run;
  Block& block = wave.block;
  const bool waits = arrival.form != Arrival::kArrive;
  if (arrival.name >= kNamedBarriers || arrival.threads % kWarpLanes || !(arrival.threads || waits))
    run.report({"barrier-divergence",
                "operands",
                {{"calls", arrival.place}},
                {},
                i64(arrival.name | u64(arrival.threads) << 32)});
  if (!arrival.threads) arrival.threads = all_threads(block);
  NamedBarrier& barrier = block.named[arrival.name %= kNamedBarriers];
  if (!barrier.arrived) {
    barrier.first = arrival;
  } else {
    check_agreement(run, barrier.first, arrival);
    Votes& votes = barrier.first.votes;
    votes = {votes.count + arrival.votes.count, votes.is_undefined || arrival.votes.is_undefined,
             std::max(votes.origin, arrival.votes.origin)};
  }
  barrier.arrived += kWarpLanes;
  barrier.warps |= lane_bit(wave.index);
  if (waits) {
    barrier.waiting |= lane_bit(wave.index);
    wave.status = Wave::kAtBarrier;
    wave.barrier.name = arrival.name;
    wave.barrier.place = arrival.place;
  } else {
    run.synchronisation.arrive(wave.orders, barrier.clocks);
  }
  // If the whole block waits, the scheduler releases it, so that its warps go on in their order.
  if (barrier.arrived >= barrier.first.threads && barrier.waiting != running_warps(block))
    complete(run, block, barrier);
}

void release_named_barrier(Run& run, Block& block) {
  const Mask running = running_warps(block);
  const Wave& first = *block.waves[first_lane(running)];
  NamedBarrier& barrier = block.named[first.barrier.name];
  // Only a barrier of the whole block counts the warps that have exited.
  const auto is_for_all = [&](const NamedBarrier& each) {
    return each.first.threads == all_threads(block);
  };
  for (NamedBarrier& each : block.named)
    if (each.waiting &&
        (each.arrived >= each.first.threads || (is_for_all(each) && !(running & ~each.warps))))
      return complete(run, block, each);

  Finding stuck{"hang",
                "barrier",
                {{"waits", first.barrier.place}},
                {},
                i64(barrier.first.threads | u64(barrier.arrived) << 32)};
  if (const Mask elsewhere = running & ~barrier.waiting) {
    const Wave& other = *block.waves[first_lane(elsewhere)];
    stuck.events.push_back({"waits", other.barrier.place});
    if (is_for_all(barrier) && is_for_all(block.named[other.barrier.name]))
      stuck.kind = "barrier-divergence", stuck.cause = "waves";
  }
  run.report(stuck);
  complete(run, block, barrier);
}

}  // namespace pk
