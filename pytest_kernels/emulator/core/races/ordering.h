// Happens-before: which earlier accesses a wave is ordered after.
//
// An epoch is the span of one wave's accesses between barriers and fences. Epoch ids increase with
// time. A release adds an immutable node to a graph, so a join costs O(1) where a vector clock
// would cost O(blocks). A wave searches the graph only as far back as the epoch that it checks.
#pragma once

#include <queue>
#include <unordered_map>
#include <vector>

#include "lanes.h"

namespace pk {

using Epoch = u32;  // 0 stands for the host's writes before the launch
using Clock = u32;  // the index of a node; 0 is the empty clock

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

struct WaveOrder {
  BlockOrder* block = nullptr;
  u32 owner = 0;
  Epoch epoch = 0;
  Clock acquired = 0;
  // Clocks that the wave has released or observed, by scope. Its atomic writes pass them on, and
  // its next acquire fence of that scope adds them to `acquired`.
  Clock agent = 0, local = 0;
  Clock arrival = 0;  // what the wave released at a split barrier's signal

  // The state of the incremental graph search in has_acquired.
  Clock explored = 0;
  std::priority_queue<Clock> frontier;
  // A bit for each node, by node / 64. A look-back scan visits long runs of adjacent nodes.
  std::unordered_map<Clock, u64> seen;
  std::unordered_map<u32, Epoch> known;  // for each owner, the epochs below this are ordered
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
  bool is_after(WaveOrder& wave, Epoch epoch) { return is_after(wave, epoch, wave.block->barrier); }
  // For lanes whose last barrier is `barrier`, which is not the wave's if they skipped one.
  bool is_after(WaveOrder& wave, Epoch epoch, Epoch barrier);
  // Returns one epoch that stands for both `stamp` and this wave's access. A later access is
  // ordered after it only if it is ordered after both.
  Epoch merge(WaveOrder& wave, Epoch stamp);

  void arrive(WaveOrder& wave) { wave.arrival = release(wave); }
  void barrier(BlockOrder& block);
  void fence(WaveOrder& wave, bool agent, bool acquires, bool releases);
  void observe(WaveOrder& wave, const Publications& at, u64 address);
  void publish(WaveOrder& wave, Publications& at, u64 address, bool replace);

  Publications global;
  // Whether some ordering depended on which wave reached an atomic first.
  bool depends_on_schedule = false;

 private:
  static constexpr int kWaveBits = 6;
  struct Node {
    Clock left, right;
    Epoch time;  // a release covers its owner's epochs below this
    u32 owner;
    Epoch barrier;  // 0 if the node is a join and not a release
  };

  static u32 whole(u32 block) { return block << kWaveBits | ((1 << kWaveBits) - 1); }
  Epoch now() const { return Epoch(owners.size()); }
  Epoch open(u32 owner) { return owners.push_back(owner), now() - 1; }
  Clock add(const Node& node) { return nodes.push_back(node), Clock(nodes.size() - 1); }
  Clock release(WaveOrder& wave);
  Clock join(Clock a, Clock b);
  bool has_acquired(WaveOrder& wave, Epoch epoch);

  std::vector<u32> owners{0};  // for each epoch, block << kWaveBits | wave
  std::vector<Node> nodes{Node{}};
};

}  // namespace pk
