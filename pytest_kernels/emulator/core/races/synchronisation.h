// Applies barriers, fences and atomics to four happens-before orders, each weaker than the last.
//
// Plain accesses need the strict order. Volatile and atomic ones bypass the reader's cache, so less
// is enough for them. Only the judge asks about the weaker orders, so other passes skip them.
#pragma once

#include "races/ordering.h"

namespace pk {

enum Order {
  kStrict,   // the writer's fence, an atomic, and the reader's fence
  kFenced,   // the reader's fence may be missing
  kDrained,  // the writer may also use `s_waitcnt vmcnt(0)` in place of its fence
  kCausal,   // one thread waited for the other, with or without any fence
  kOrders
};

using WaveOrders = std::array<WaveOrder, kOrders>;
using BlockOrders = std::array<BlockOrder, kOrders>;
using BarrierClocks = std::array<Clocks, kOrders>;
using Epochs = std::array<Epoch, kOrders>;

class Synchronisation {
 public:
  Synchronisation(bool keeps_weak_orders, bool lockstep) : count(keeps_weak_orders ? kOrders : 1) {
    for (Ordering& ordering : orderings) ordering.lockstep = lockstep;
  }

  Ordering& operator[](Order order) { return orderings[order]; }
  const Ordering& operator[](Order order) const { return orderings[order]; }

  // Until some thread has released, there is nothing to acquire. The weakest order has the most.
  bool has_releases() const { return orderings[count - 1].has_releases(); }

  void start(BlockOrders& block, u32 id) {
    for (int n = 0; n < count; ++n) orderings[n].start(block[n], id);
  }
  void start(WaveOrders& wave, BlockOrders& block, u32 index) {
    for (int n = 0; n < count; ++n) orderings[n].start(wave[n], block[n], index);
  }
  Epochs epochs(WaveOrders& wave) {
    Epochs all{};
    for (int n = 0; n < count; ++n) all[n] = orderings[n].epoch(wave[n]);
    return all;
  }
  // The lanes that every order puts in one group with `lane`.
  Mask alike(WaveOrders& wave, int lane) {
    Mask lanes = kAllLanes;
    for (int n = 0; n < count; ++n) lanes &= wave[n].group_of(lane).lanes;
    return lanes;
  }
  void arrive(WaveOrders& wave) {
    for (int n = 0; n < count; ++n) orderings[n].arrive(wave[n]);
  }
  void barrier(BlockOrders& block) {
    for (int n = 0; n < count; ++n) orderings[n].barrier(block[n]);
  }
  void arrive(WaveOrders& wave, BarrierClocks& barrier) {
    for (int n = 0; n < count; ++n) orderings[n].arrive(wave[n], barrier[n]);
  }
  void depart(WaveOrders& wave, const BarrierClocks& barrier) {
    for (int n = 0; n < count; ++n) orderings[n].depart(wave[n], barrier[n]);
  }
  void sync(WaveOrders& wave, Mask from, Mask to) {
    for (int n = 0; n < count; ++n) orderings[n].sync(wave[n], from, to);
  }
  void fence(WaveOrders& wave, Mask lanes, bool agent, bool acquires, bool releases) {
    for (int n = 0; n < count; ++n) orderings[n].fence(wave[n], lanes, agent, acquires, releases);
  }
  // The wave has waited until its earlier stores reached memory.
  void drain(WaveOrders& wave, bool agent) { release_from(kDrained, wave, kAllLanes, agent); }
  // Precedes an atomic or volatile write, which tells its readers that its thread came this far.
  void before_signal(WaveOrders& wave, Mask lanes) { release_from(kCausal, wave, lanes, true); }

  // `waits` says whether the read can hold its thread back, as a flag's or a ticket's does.
  void observe(WaveOrders& wave, int lane, bool is_lds, u64 address, bool waits) {
    for (int n = 0; n < count - (count == kOrders && !waits); ++n) {
      const bool found =
          orderings[n].observe(wave[n], lane, publications(n, wave, is_lds), address);
      if (found && n != kStrict) orderings[n].fence(wave[n], lane_bit(lane), true, true, false);
    }
  }
  void publish(WaveOrders& wave, int lane, bool is_lds, u64 address, bool replace) {
    for (int n = 0; n < count; ++n)
      orderings[n].publish(wave[n], lane, publications(n, wave, is_lds), address, replace);
  }
  Publications& publications(int order, WaveOrders& wave, bool is_lds) {
    return is_lds ? wave[order].block->lds : orderings[order].global;
  }

 private:
  void release_from(Order first, WaveOrders& wave, Mask lanes, bool agent) {
    for (int n = first; n < count; ++n) orderings[n].fence(wave[n], lanes, agent, false, true);
  }

  const int count;
  std::array<Ordering, kOrders> orderings;
};

}  // namespace pk
