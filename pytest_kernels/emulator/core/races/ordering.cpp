#include "races/ordering.h"

#include <algorithm>

namespace pk {

void Ordering::start(BlockOrder& block, u32 id) {
  block.id = id;
  block.barrier = now();
  block.shared = 0;
  if (!block.lds.empty()) block.lds = {};
}

void Ordering::start(WaveOrder& wave, BlockOrder& block, u32 index) {
  if (wave.explored) wave = {};
  wave.block = &block;
  wave.owner = block.id << kWaveBits | index;
  wave.epoch = wave.acquired = wave.agent = wave.local = wave.arrival = 0;
}

bool Ordering::is_after(WaveOrder& wave, Epoch epoch, Epoch barrier) {
  if (epoch == 0 || epoch == kManyBlocks) return epoch == 0;
  if (owners[epoch] == wave.owner) return true;
  if (block_of(epoch) == wave.block->id && epoch < barrier) return true;
  return wave.acquired && has_acquired(wave, epoch);
}

bool Ordering::has_acquired(WaveOrder& wave, Epoch epoch) {
  const auto visit = [&](Clock node) {
    if (!node) return;
    u64& word = wave.seen[node / 64];
    const u64 bit = u64(1) << node % 64;
    if (!(word & bit)) wave.frontier.push(node);
    word |= bit;
  };
  const auto covers = [&](u32 owner) {
    const auto entry = wave.known.find(owner);
    return entry != wave.known.end() && epoch < entry->second;
  };
  const auto learn = [&](u32 owner, Epoch below) {
    wave.known[owner] = std::max(wave.known[owner], below);
  };
  if (wave.explored != wave.acquired) visit(wave.explored = wave.acquired);
  while (!covers(owners[epoch]) && !covers(whole(block_of(epoch)))) {
    if (wave.frontier.empty() || nodes[wave.frontier.top()].time <= epoch) return false;
    const Node node = nodes[wave.frontier.top()];
    wave.frontier.pop();
    visit(node.left);
    visit(node.right);
    if (!node.barrier) continue;
    learn(node.owner, node.time);
    learn(whole(node.owner >> kWaveBits), node.barrier);
  }
  return true;
}

Epoch Ordering::merge(WaveOrder& wave, Epoch stamp) {
  if (is_after(wave, stamp)) return epoch(wave);
  const bool same_block = stamp != kManyBlocks && block_of(stamp) == wave.block->id;
  return same_block ? shared_epoch(*wave.block) : kManyBlocks;
}

Clock Ordering::join(Clock a, Clock b) {
  if (a < b) std::swap(a, b);
  if (!b || a == b || nodes[a].left == b || nodes[a].right == b) return a;
  return add({a, b, now(), 0, 0});
}

Clock Ordering::release(WaveOrder& wave) {
  wave.epoch = 0;
  return add({wave.acquired, 0, now(), wave.owner, wave.block->barrier});
}

void Ordering::barrier(BlockOrder& block) {
  const std::vector<WaveOrder*>& waves = block.waves;
  // A split barrier orders only what came before each wave's arrival.
  const bool is_split =
      std::any_of(waves.begin(), waves.end(), [](const WaveOrder* wave) { return wave->arrival; });
  Clock acquired = 0, agent = 0;
  for (WaveOrder* wave : waves) {
    if (is_split && !wave->arrival) arrive(*wave);
    acquired = join(acquired, is_split ? wave->arrival : wave->acquired);
    agent = join(agent, wave->agent);
  }
  for (WaveOrder* wave : waves) {
    wave->acquired = is_split ? join(wave->acquired, acquired) : acquired;
    wave->agent = agent;
    wave->epoch = wave->arrival = 0;
    if (!is_split) wave->local = 0;
  }
  if (is_split) return;
  block.barrier = now();
  block.shared = 0;
}

void Ordering::fence(WaveOrder& wave, bool agent, bool acquires, bool releases) {
  if (acquires) wave.acquired = join(join(wave.acquired, wave.local), agent ? wave.agent : 0);
  if (!releases) return;
  const Clock released = release(wave);
  wave.local = join(wave.local, released);
  if (agent) wave.agent = join(wave.agent, released);
}

void Ordering::observe(WaveOrder& wave, const Publications& at, u64 address) {
  if (at.empty()) return;
  const auto entry = at.find(address);
  if (entry == at.end()) return;
  depends_on_schedule = true;
  wave.agent = join(wave.agent, entry->second.agent);
  if (entry->second.block == wave.block->id) wave.local = join(wave.local, entry->second.local);
}

void Ordering::publish(WaveOrder& wave, Publications& at, u64 address, bool replace) {
  if (replace && !at.empty()) at.erase(address);
  if (!wave.agent && !wave.local) return;
  Published& entry = at[address];
  entry.agent = join(entry.agent, wave.agent);
  entry.local = join(entry.block == wave.block->id ? entry.local : 0, wave.local);
  entry.block = wave.block->id;
}

}  // namespace pk
