// Happens-before: which earlier accesses a wave is ordered after.
//
// An epoch is a stretch of one wave's accesses between barriers and fences; ids grow with time.
// What a fence publishes is a node in a graph that is never changed, so a join costs O(1) where a
// vector clock would cost O(blocks). A wave explores the graph only as far back as it asks.
#pragma once

#include <queue>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "lanes.h"

namespace pk {

using Epoch = u32;  // 0 is the host's, before the launch
using Clock = u32;  // a node; 0 is the empty clock

constexpr Epoch kManyBlocks = ~0u;  // stands for unordered accesses of several blocks
constexpr u32 kMaxBlocks = 1u << 26;

// What the last atomic writes to one address carry.
struct Published {
  Clock agent = 0, local = 0;
  u32 block = 0;  // `local` counts only there
};
using Publications = std::unordered_map<u64, Published>;

struct BlockOrder {
  u32 id = 0;
  Epoch barrier = 0;  // the block's epochs below this lie before its last barrier
  Epoch shared = 0;   // stands for accesses of several of its waves since
  Publications lds;
};

struct WaveOrder {
  BlockOrder* block = nullptr;
  u32 owner = 0;
  Epoch epoch = 0;
  Clock acquired = 0;
  Clock agent = 0, local = 0;  // carried along, in force at the next fence of that scope
  Clock arrival = 0;           // what it released at the first half of a split barrier

  Clock explored = 0;
  std::priority_queue<Clock> frontier;
  std::unordered_set<Clock> seen;
  std::unordered_map<u32, Epoch> known;  // owner: its epochs below this are ordered
};

class Ordering {
 public:
  void start(BlockOrder& block, u32 id);
  void start(WaveOrder& wave, BlockOrder& block, u32 index);

  Epoch epoch(WaveOrder& wave) { return wave.epoch ? wave.epoch : wave.epoch = open(wave.owner); }
  Epoch shared_epoch(BlockOrder& block) {
    return block.shared ? block.shared : block.shared = open(whole(block.id));
  }
  u32 block_of(Epoch epoch) const { return owners[epoch] >> kWaveBits; }
  bool is_own(const WaveOrder& wave, Epoch epoch) const { return owners[epoch] == wave.owner; }
  bool is_after(WaveOrder& wave, Epoch epoch);
  // One stamp that is ordered before a wave only if both `stamp` and this wave's access are.
  Epoch merge(WaveOrder& wave, Epoch stamp);

  void arrive(WaveOrder& wave) { wave.arrival = release(wave); }
  void barrier(BlockOrder& block, const std::vector<WaveOrder*>& waves);
  void fence(WaveOrder& wave, bool agent, bool acquires, bool releases);
  void observe(WaveOrder& wave, const Publications& at, u64 address);
  void publish(WaveOrder& wave, Publications& at, u64 address, bool replace);

  Publications global;
  bool depends_on_schedule = false;  // something was ordered by who reached an atomic first

 private:
  static constexpr int kWaveBits = 6;
  struct Node {
    Clock left, right;
    Epoch time;  // a release covers its owner's epochs below this
    u32 owner;
    Epoch barrier;  // 0 for a mere join
  };

  static u32 whole(u32 block) { return block << kWaveBits | ((1 << kWaveBits) - 1); }
  Epoch now() const { return Epoch(owners.size()); }
  Epoch open(u32 owner) { return owners.push_back(owner), now() - 1; }
  Clock add(const Node& node) { return nodes.push_back(node), Clock(nodes.size() - 1); }
  Clock release(WaveOrder& wave);
  Clock join(Clock a, Clock b);
  bool has_acquired(WaveOrder& wave, Epoch epoch);

  std::vector<u32> owners{0};  // per epoch: block, then wave
  std::vector<Node> nodes{Node{}};
};

}  // namespace pk
