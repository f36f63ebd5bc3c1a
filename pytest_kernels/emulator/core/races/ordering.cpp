#include "races/ordering.h"

#include <utility>

namespace pk {
namespace {

constexpr u32 kEveryLane = ~0u;

Mask lanes_above(const LaneEpochs& epochs, Epoch epoch) {
  return lanes_where(kWarpLanes, [&](int lane) { return epochs[lane] > epoch; });
}

void visit(Search& search, Clock node) {
  if (!node) return;
  u64& word = search.seen[node / 64];
  const u64 bit = u64(1) << node % 64;
  if (!(word & bit)) search.frontier.push(node);
  word |= bit;
}

}  // namespace

void Ordering::start(BlockOrder& block, u32 id) {
  block.id = id;
  block.barrier = now();
  block.shared = 0;
  if (!block.lds.empty()) block.lds = {};
}

void Ordering::start(WaveOrder& wave, BlockOrder& block, u32 index) {
  wave.block = &block;
  wave.owner = block.id << kWaveBits | index;
  wave.epoch = wave.arrival = wave.partly_synced = 0;
  if (lockstep && !has_releases() && !wave.groups.empty()) return;
  wave.groups.clear();
  wave.groups.emplace_back().lanes = lockstep ? kAllLanes : kWarp;
}

Mask Ordering::preceding(WaveOrder& wave, LaneGroup& group, Epoch epoch, Mask wanted,
                         Epoch barrier) {
  if (epoch == 0 || epoch == kManyBlocks) return epoch == 0 ? kAllLanes : 0;
  if (block_of(epoch) == wave.block->id && epoch < barrier) return kAllLanes;
  Mask found = 0;
  if (owners[epoch] == wave.owner) {
    if (lockstep || epoch < group.synced) return kAllLanes;
    if (epoch < wave.partly_synced) found = lanes_above(group.synced_lanes, epoch);
  }
  if (!group.acquired || !(wanted & ~found)) return found;
  return found | acquired_lanes(search_of(wave, group), epoch, wanted & ~found);
}

// A group's clock only grows, so its search goes on from the new root unless others share it.
Search& Ordering::search_of(WaveOrder& wave, LaneGroup& group) {
  if (group.search && group.search->root == group.acquired) return *group.search;
  for (const LaneGroup& other : wave.groups)
    if (other.search && other.search->root == group.acquired) return *(group.search = other.search);
  if (group.search.use_count() != 1) group.search = std::make_shared<Search>();
  Search& search = *group.search;
  visit(search, search.root = group.acquired);
  return search;
}

Mask Ordering::acquired_lanes(Search& search, Epoch epoch, Mask wanted) {
  const auto covers = [&](u32 owner) {
    const auto entry = search.known.find(owner);
    return entry != search.known.end() && epoch < entry->second;
  };
  const auto covered = [&]() -> Mask {
    if (covers(owners[epoch]) || covers(whole(block_of(epoch)))) return kAllLanes;
    const auto entry = search.known_lanes.find(owners[epoch]);
    return entry == search.known_lanes.end() ? 0 : lanes_above(entry->second, epoch);
  };
  const auto raise = [](Epoch& known, Epoch below) { known = std::max(known, below); };
  Mask found = covered();
  while (wanted & ~found && !search.frontier.empty() && nodes[search.frontier.top()].time > epoch) {
    const Node node = nodes[search.frontier.top()];
    search.frontier.pop();
    visit(search, node.left);
    visit(search, node.right);
    if (!node.lanes) continue;
    raise(search.known[whole(node.owner >> kWaveBits)], node.barrier);
    if (node.lanes == kEveryLane) {
      raise(search.known[node.owner], node.below);
    } else {
      LaneEpochs& known = search.known_lanes[node.owner];
      each_lane(node.lanes, [&](int lane) { raise(known[lane], node.below); });
    }
    if (node.owner >> kWaveBits == block_of(epoch)) found = covered();
  }
  return found;
}

Epoch Ordering::merge(WaveOrder& wave, Epoch stamp) {
  if (is_own(wave, stamp)) return epoch(wave);
  const bool same_block = stamp != kManyBlocks && block_of(stamp) == wave.block->id;
  return same_block ? shared_epoch(*wave.block) : kManyBlocks;
}

Clock Ordering::join(Clock a, Clock b) {
  if (a < b) std::swap(a, b);
  if (!b || a == b || nodes[a].left == b || nodes[a].right == b) return a;
  Join& recent = recent_joins[(a + 5 * b) % recent_joins.size()];
  if (recent.left != a || recent.right != b) recent = {a, b, add({a, b, now()})};
  return recent.result;
}

// `clock`, together with the epochs below `below` of some of the wave's lanes.
Clock Ordering::extend(const WaveOrder& wave, Clock clock, Mask lanes, Epoch below) {
  return below ? add({clock, 0, now(), wave.owner, u32(lanes), below}) : clock;
}

// All that the whole group is ordered after.
Clock Ordering::release(WaveOrder& wave, const LaneGroup& group) {
  wave.epoch = 0;
  const Epoch barrier = wave.block->barrier, below = lockstep ? now() : group.synced;
  Clock clock = add({group.acquired, 0, now(), wave.owner, kEveryLane, below, barrier});
  if (lockstep) return clock;
  for (Mask left = lanes_above(group.synced_lanes, std::max(below, barrier)); left;) {
    const Epoch time = group.synced_lanes[first_lane(left)];
    const Mask lanes =
        lanes_where(kWarpLanes, [&](int lane) { return group.synced_lanes[lane] == time; });
    clock = extend(wave, clock, lanes, time);
    left &= ~lanes;
  }
  return clock;
}

// Adds the clocks that some lanes of a group hold.
void Ordering::gather(Clocks& into, const WaveOrder& wave, const LaneGroup& group, Mask lanes) {
  into.acquired = join(into.acquired, group.acquired);
  into.agent = join(into.agent, extend(wave, group.agent, lanes, group.own_agent));
  into.local = join(into.local, extend(wave, group.local, lanes, group.own_local));
}

// Calls f for the groups of `lanes`, after splitting any that has other lanes too.
template <class F> void Ordering::each_group(WaveOrder& wave, Mask lanes, F f) {
  auto& groups = wave.groups;
  if (lockstep) return f(groups[0]);
  for (std::size_t n = 0, count = groups.size(); n < count; ++n) {
    if (!(groups[n].lanes & lanes)) continue;
    if (groups[n].lanes & ~lanes) {
      groups.push_back(groups[n]);
      groups.back().lanes &= ~lanes;
      groups[n].lanes &= lanes;
    }
    f(groups[n]);
  }
}

void Ordering::sync(WaveOrder& wave, Mask from, Mask to) {
  auto& groups = wave.groups;
  LaneGroup* met = &wave.group_of(first_lane(to));
  if (met->lanes != from || from != to || met->own_local) {
    LaneGroup all;
    all.lanes = to;
    for (LaneGroup& group : groups) {
      if (!(group.lanes & from)) continue;
      gather(all, wave, group, group.lanes & from);
      all.synced = std::max(all.synced, group.synced);
      for (int lane = 0; lane < kWarpLanes; ++lane)
        all.synced_lanes[lane] = std::max(all.synced_lanes[lane], group.synced_lanes[lane]);
      if (!all.search) all.search = group.search;
      group.lanes &= ~to;
    }
    const auto is_empty = [](const LaneGroup& group) { return !group.lanes; };
    groups.erase(std::remove_if(groups.begin(), groups.end(), is_empty), groups.end());
    met = &groups.emplace_back(std::move(all));
  }
  wave.epoch = 0;
  if (from == kWarp) return void(met->synced = now());
  wave.partly_synced = now();
  each_lane(from, [&](int lane) { met->synced_lanes[lane] = now(); });
}

void Ordering::barrier(BlockOrder& block) {
  const std::vector<WaveOrder*>& waves = block.waves;
  if (!has_releases()) {
    for (WaveOrder* wave : waves) lockstep ? void(wave->epoch = 0) : sync(*wave, kWarp, kWarp);
    block.barrier = now(), block.shared = 0;
    return;
  }
  // A split barrier orders only what came before each wave's arrival.
  const bool is_split =
      std::any_of(waves.begin(), waves.end(), [](const WaveOrder* wave) { return wave->arrival; });
  Clock acquired = 0, agent = 0;
  for (WaveOrder* wave : waves) {
    if (!lockstep) sync(*wave, kWarp, kWarp);
    if (is_split && !wave->arrival) arrive(*wave);
    acquired = join(acquired, is_split ? wave->arrival : wave->groups[0].acquired);
    agent = join(agent, wave->groups[0].agent);
  }
  for (WaveOrder* wave : waves) {
    LaneGroup& all = wave->groups[0];
    all.acquired = is_split ? join(all.acquired, acquired) : acquired;
    all.agent = agent;
    wave->epoch = wave->arrival = 0;
    if (!is_split) all.local = 0;
  }
  if (is_split) return;
  block.barrier = now();
  block.shared = 0;
}

void Ordering::arrive(WaveOrder& wave, Clocks& barrier) {
  wave.epoch = 0;
  for (const LaneGroup& group : wave.groups) gather(barrier, wave, group, group.lanes);
  barrier.acquired = extend(wave, barrier.acquired, kWarp, now());
}

void Ordering::depart(WaveOrder& wave, const Clocks& barrier) {
  sync(wave, kWarp, kWarp);
  // The wave has arrived, so the barrier's clocks include its own.
  static_cast<Clocks&>(wave.groups[0]) = barrier;
}

void Ordering::fence(WaveOrder& wave, Mask lanes, bool agent, bool acquires, bool releases) {
  each_group(wave, lanes, [&](LaneGroup& group) {
    if (acquires) group.acquired = join(join(group.acquired, group.local), agent ? group.agent : 0);
    if (!releases) return;
    const Clock released = release(wave, group);
    group.local = join(group.local, released);
    if (agent) group.agent = join(group.agent, released);
    if (lockstep) return;
    group.own_local = now();
    if (agent) group.own_agent = now();
  });
}

bool Ordering::observe(WaveOrder& wave, int lane, const Publications& at, u64 address) {
  if (at.empty()) return false;
  const auto entry = at.find(address);
  if (entry == at.end()) return false;
  depends_on_schedule = true;
  const Published& found = entry->second;
  each_group(wave, lane_bit(lane), [&](LaneGroup& group) {
    group.agent = join(group.agent, found.agent);
    if (found.block == wave.block->id) group.local = join(group.local, found.local);
  });
  return true;
}

void Ordering::publish(WaveOrder& wave, int lane, Publications& at, u64 address, bool replace) {
  if (replace && !at.empty()) at.erase(address);
  if (const LaneGroup& group = wave.group_of(lane); !group.agent && !group.local) return;
  each_group(wave, lane_bit(lane), [&](LaneGroup& group) {
    // The lane is now alone in its group, whose clocks can therefore hold its own releases.
    group.agent = extend(wave, group.agent, group.lanes, std::exchange(group.own_agent, 0));
    group.local = extend(wave, group.local, group.lanes, std::exchange(group.own_local, 0));
    Published& entry = at[address];
    entry.agent = join(entry.agent, group.agent);
    entry.local = join(entry.block == wave.block->id ? entry.local : 0, group.local);
    entry.block = wave.block->id;
  });
}

}  // namespace pk
