// Happens-before: which earlier accesses a thread is ordered after.
//
// An epoch is the span of one wave's accesses between barriers and fences. Epoch ids increase with
// time. A release adds an immutable node to a graph, so a join costs O(1) where a vector clock
// would cost O(blocks). A wave searches the graph only as far back as the epoch that it checks.
//
// In lockstep a wave is one thread. Otherwise each lane is, and an access is an epoch and a lane.
#pragma once

#include <algorithm>
#include <memory>
#include <queue>
#include <unordered_map>
#include <vector>

#include "lanes.h"

namespace pk {

using Epoch = u32;  // 0 stands for the host's writes before the launch
using Clock = u32;  // the index of a node; 0 is the empty clock
// For each lane of a warp, its epochs below this are ordered.
using LaneEpochs = std::array<Epoch, kWarpLanes>;

constexpr Epoch kManyBlocks = ~0u;  // stands for unordered accesses of several blocks
constexpr u32 kMaxBlocks = 1u << 26;

// The clocks that the latest atomic writes to one address pass on to its readers.
struct Published {
  Clock agent = 0, local = 0;
  u32 block = 0;  // `local` applies only to readers in this block
};
using Publications = std::unordered_map<u64, Published>;

struct WaveOrder;

struct BlockOrder {
  u32 id = 0;
  Epoch barrier = 0;  // the block's epochs below this precede its last barrier
  Epoch shared = 0;   // stands for accesses by several waves since that barrier
  Publications lds;
  std::vector<WaveOrder*> waves;
};

// The state of an incremental search of the graph, back from the clock `root`.
struct Search {
  Clock root = 0;
  std::priority_queue<Clock> frontier;
  // A bit for each node, by node / 64. A look-back scan visits long runs of adjacent nodes.
  std::unordered_map<Clock, u64> seen;
  std::unordered_map<u32, Epoch> known;  // for each owner, the epochs below this are ordered
  std::unordered_map<u32, LaneEpochs> known_lanes;
};

struct Clocks {
  Clock acquired = 0;
  // Clocks that were released or observed, by scope. Atomic writes pass them on, and the next
  // acquire fence of that scope adds them to `acquired`.
  Clock agent = 0, local = 0;
};

// Lanes of one wave that are ordered after the same accesses, apart from each one's own.
struct LaneGroup : Clocks {
  Mask lanes = kAllLanes;
  // By scope, each lane has released its own epochs below this. Its neighbours do not carry that.
  Epoch own_agent = 0, own_local = 0;
  // What `__syncwarp` has ordered: the epochs of all the wave's lanes, which is the same in every
  // group, and those of each lane.
  Epoch synced = 0;
  LaneEpochs synced_lanes{};
  std::shared_ptr<Search> search;
};

struct WaveOrder {
  LaneGroup& group_of(int lane) {
    LaneGroup* group = groups.data();
    while (!has(group->lanes, lane)) ++group;
    return *group;
  }
  // Whether an atomic write by one of `lanes` passes on a release.
  bool has_released(Mask lanes, bool needs_agent = false) const {
    return std::any_of(groups.begin(), groups.end(), [=](const LaneGroup& group) {
      return group.lanes & lanes && (group.agent || (group.local && !needs_agent));
    });
  }

  BlockOrder* block = nullptr;
  u32 owner = 0;
  Epoch epoch = 0;
  Clock arrival = 0;              // what the wave released at a split barrier's signal
  Epoch partly_synced = 0;        // the time of the last `__syncwarp` that left out some lanes
  std::vector<LaneGroup> groups;  // in lockstep there is only one
};

class Ordering {
 public:
  void start(BlockOrder& block, u32 id);
  void start(WaveOrder& wave, BlockOrder& block, u32 index);

  Epoch epoch(WaveOrder& wave) { return wave.epoch ? wave.epoch : wave.epoch = open(wave.owner); }
  Epoch shared_epoch(BlockOrder& block) {
    return block.shared ? block.shared : block.shared = open(whole(block.id));
  }
  bool has_releases() const { return nodes.size() > 1; }
  u32 block_of(Epoch epoch) const { return owners[epoch] >> kWaveBits; }
  bool is_own(const WaveOrder& wave, Epoch epoch) const {
    return epoch != kManyBlocks && owners[epoch] == wave.owner;
  }
  bool have_one_owner(Epoch a, Epoch b) const { return owners[a] == owners[b]; }
  // The lanes whose accesses in `epoch` precede all of `group`. The answer is complete only for
  // `wanted`. `barrier` is the group's last barrier, which is not the wave's if it skipped one.
  Mask preceding(WaveOrder& wave, LaneGroup& group, Epoch epoch, Mask wanted, Epoch barrier);
  // Whether one lane of the wave is ordered after the accesses that `lanes` made in `epoch`.
  bool is_after(WaveOrder& wave, int lane, Epoch epoch, Mask lanes) {
    if (!lockstep && is_own(wave, epoch)) lanes &= ~lane_bit(lane);
    return !(lanes & ~preceding(wave, wave.group_of(lane), epoch, lanes, wave.block->barrier));
  }
  // The epoch that stands for both `stamp` and this wave's access, if those are unordered.
  Epoch merge(WaveOrder& wave, Epoch stamp);

  void arrive(WaveOrder& wave) { wave.arrival = release(wave, wave.groups[0]); }
  void barrier(BlockOrder& block);
  // The two sides of a barrier that only some of the block's warps take part in.
  void arrive(WaveOrder& wave, Clocks& barrier);
  void depart(WaveOrder& wave, const Clocks& barrier);
  // Orders the lanes `to` after the lanes `from`, which include them.
  void sync(WaveOrder& wave, Mask from, Mask to);
  void fence(WaveOrder& wave, Mask lanes, bool agent, bool acquires, bool releases);
  // Returns whether the address carries a release.
  bool observe(WaveOrder& wave, int lane, const Publications& at, u64 address);
  void publish(WaveOrder& wave, int lane, Publications& at, u64 address, bool replace);

  bool lockstep = true;
  Publications global;
  // Whether some ordering depended on which wave reached an atomic first.
  bool depends_on_schedule = false;

 private:
  static constexpr int kWaveBits = 6;
  struct Node {
    Clock left, right;
    Epoch time;  // the node covers no epoch from this one on
    // A release covers the epochs below `below` of some of its owner's lanes, and those below
    // `barrier` of the whole block. `lanes` is 0 in a join.
    u32 owner = 0, lanes = 0;
    Epoch below = 0, barrier = 0;
  };
  struct Join {
    Clock left, right, result;
  };

  static u32 whole(u32 block) { return block << kWaveBits | ((1 << kWaveBits) - 1); }
  Epoch now() const { return Epoch(owners.size()); }
  Epoch open(u32 owner) { return owners.push_back(owner), now() - 1; }
  Clock add(const Node& node) { return nodes.push_back(node), Clock(nodes.size() - 1); }
  Clock extend(const WaveOrder& wave, Clock clock, Mask lanes, Epoch below);
  Clock release(WaveOrder& wave, const LaneGroup& group);
  Clock join(Clock a, Clock b);
  void gather(Clocks& into, const WaveOrder& wave, const LaneGroup& group, Mask lanes);
  template <class F> void each_group(WaveOrder& wave, Mask lanes, F f);
  Search& search_of(WaveOrder& wave, LaneGroup& group);
  Mask acquired_lanes(Search& search, Epoch epoch, Mask wanted);

  std::vector<u32> owners{0};  // for each epoch, block << kWaveBits | wave
  std::vector<Node> nodes{Node{}};
  // Lanes repeat each other's joins, and can share a search only if they get the same node.
  std::array<Join, 16> recent_joins{};
};

}  // namespace pk
