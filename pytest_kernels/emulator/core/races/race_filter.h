// The first pass of race detection. It cheaply flags every cell (a few bytes of memory) where two
// accesses may be unordered. RaceJudge then decides whether those accesses race.
#pragma once

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "memory/memory.h"
#include "races/ordering.h"

namespace pk {

// A flag for each cell, keyed by the region's base address. All blocks share an LDS array's flags.
using Suspects = std::unordered_map<u64, Plane<u8>>;

class RaceFilter {
 public:
  RaceFilter(Ordering& ordering, WaveOrder& wave, Suspects& suspects, Region& region, u32 shift)
      : ordering(ordering),
        wave(wave),
        suspects(suspects),
        region(region),
        shift(shift),
        cells((region.size >> shift) + 1),
        mine(ordering.epoch(wave)),
        // LDS arrays are reused, and the epochs that earlier blocks left are below this too.
        ordered_below(region.space == Space::kLds ? wave.block->barrier : 1),
        writes(region.stamps.write.ensure(cells)),
        reads(region.stamps.read.ensure(cells)),
        atomics(region.stamps.atomic.get()) {}

  template <class A> void read(const A* offsets, Mask lanes, u32 size, u32 align) {
    if constexpr (std::is_same_v<A, u32>) {
      if (region.stamps.last_write < ordered_below) return defer(offsets, lanes, size, align);
    }
    each_cell(offsets, lanes, size, align, [&](u64 cell) {
      check(writes[cell], cell);
      if (atomics) check(atomics[cell], cell);
      merge(reads[cell]);
    });
  }

  template <class A> void write(const A* offsets, Mask lanes, u32 size, u32 align) {
    start_write();
    each_cell(offsets, lanes, size, align, [&](u64 cell) {
      check(writes[cell], cell);
      check(reads[cell], cell);
      if (atomics) check(atomics[cell], cell);
      writes[cell] = mine;
    });
  }

  template <class A> void atomic(const A* offsets, Mask lanes, u32 size, u32 align) {
    start_write();
    atomics = region.stamps.atomic.ensure(cells);
    each_cell(offsets, lanes, size, align, [&](u64 cell) {
      check(writes[cell], cell);
      check(reads[cell], cell);
      merge(atomics[cell]);
    });
  }

  template <class A> void suspect(const A* offsets, Mask lanes, u32 size, u32 align) {
    u8* const flags = suspects[region.base].ensure(cells);
    each_cell(offsets, lanes, size, align, [=](u64 cell) { flags[cell] = true; });
  }

  // Flags the addresses that several lanes write, which is how lanes lose an update.
  template <class A> void suspect_shared(const A* offsets, Mask lanes, u32 size, u32 align) {
    A sorted[kLanes], *end = sorted;
    each_lane_unrolled(lanes, [&](int lane) { *end++ = offsets[lane]; });
    if (std::adjacent_find(sorted, end, std::greater_equal<A>{}) == end) return;
    std::sort(sorted, end);
    for (A* at = sorted; (at = std::adjacent_find(at, end)) != end; ++at)
      suspect(at, lane_bit(0), size, align);
  }

 private:
  template <class A, class F>
  [[gnu::always_inline]] void each_cell(const A* offsets, Mask lanes, u32 size, u32 align,
                                        F f) const {
    const u32 by = shift, cell_bytes = 1u << by;
    if (align >= cell_bytes || align >= size) {
      for (u32 step = 0; step << by < size; ++step)
        each_lane_unrolled(lanes, [&](int lane) { f(u64(offsets[lane] >> by) + step); });
      return;
    }
    each_lane(lanes, [&](int lane) {
      for (u64 cell = offsets[lane] >> by; cell <= (offsets[lane] + size - 1) >> by; ++cell)
        f(cell);
    });
  }

  // Postpones recording an LDS read. Usually no write occurs before the next barrier, and the read
  // can then be dropped.
  void defer(const u32* offsets, Mask lanes, u32 size, u32 align) {
    constexpr std::size_t kMostDeferred = 512;
    auto& deferred = region.stamps.deferred;
    const bool is_stale = !deferred.empty() && deferred.back().epoch < ordered_below;
    if (is_stale || deferred.size() == kMostDeferred) stamp_deferred();
    deferred.emplace_back(mine, size, align, lanes, offsets);
  }

  void stamp_deferred() {
    auto& deferred = region.stamps.deferred;
    if (deferred.back().epoch >= ordered_below) {
      const Epoch below = ordered_below, shared = ordering.shared_epoch(*wave.block);
      for (const Stamps::Read& read : deferred)
        each_cell(read.offsets, read.lanes, read.size, read.align,
                  [=, own = read.epoch, stamps = reads](u64 cell) {
                    const Epoch last = stamps[cell] == own ? 0 : stamps[cell];
                    stamps[cell] = last < below ? own : shared;
                  });
    }
    deferred.clear();
  }

  void start_write() {
    if (!region.stamps.deferred.empty()) stamp_deferred();
    region.stamps.last_write = std::max(region.stamps.last_write, mine);
  }

  [[gnu::always_inline]] void check(Epoch stamp, u64 cell) {
    if (stamp >= ordered_below && stamp != mine) check_other(stamp, cell);
  }

  [[gnu::noinline]] void check_other(Epoch stamp, u64 cell) {
    if (stamp == last_ordered) return;
    if (ordering.is_after(wave, stamp))
      last_ordered = stamp;
    else
      suspects[region.base].ensure(cells)[cell] = true;
  }

  [[gnu::always_inline]] void merge(Epoch& stamp) {
    stamp = stamp < ordered_below || stamp == mine ? mine : ordering.merge(wave, stamp);
  }

  Ordering& ordering;
  WaveOrder& wave;
  Suspects& suspects;
  Region& region;
  const u32 shift;
  const u64 cells;
  const Epoch mine, ordered_below;
  Epoch *const writes, *const reads, *atomics;
  Epoch last_ordered = 0;
};

}  // namespace pk
