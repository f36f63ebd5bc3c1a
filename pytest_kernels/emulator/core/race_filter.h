// The first pass of race detection. It marks every cell where two accesses may be unordered, at a
// few instructions a lane, and leaves the verdict to the judge.
#pragma once

#include <unordered_map>

#include "memory.h"
#include "ordering.h"

namespace pk {

// Per region's base address, a flag for each cell. The blocks share their LDS arrays' flags.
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
        // Earlier blocks' stamps in a reused LDS array lie below the barrier too.
        ordered_below(region.space == Space::kLds ? wave.block->barrier : 1),
        writes(region.stamps.write.ensure(cells)),
        reads(region.stamps.read.ensure(cells)),
        atomics(region.stamps.atomic.get()) {}

  template <class A> void read(const A* offsets, Mask lanes, u32 size, u32 align) {
    if (region.space == Space::kLds && !atomics) {
      if (read_lds(offsets, lanes, size, align)) return;
    }
    each_cell(offsets, lanes, size, align, [&](u64 cell) {
      check(writes[cell], cell);
      if (atomics) check(atomics[cell], cell);
      merge(reads[cell]);
    });
  }

  template <class A> void write(const A* offsets, Mask lanes, u32 size, u32 align) {
    each_cell(offsets, lanes, size, align, [&](u64 cell) {
      check(writes[cell], cell);
      check(reads[cell], cell);
      if (atomics) check(atomics[cell], cell);
      writes[cell] = mine;
    });
  }

  template <class A> void atomic(const A* offsets, Mask lanes, u32 size, u32 align) {
    atomics = region.stamps.atomic.ensure(cells);
    each_cell(offsets, lanes, size, align, [&](u64 cell) {
      check(writes[cell], cell);
      check(reads[cell], cell);
      merge(atomics[cell]);
    });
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

  // The hottest loop of most kernels, so it has no branch. True if all writes lie before a barrier.
  template <class A> bool read_lds(const A* offsets, Mask lanes, u32 size, u32 align) {
    const Epoch own = mine, below = ordered_below, shared = ordering.shared_epoch(*wave.block);
    const Epoch* const written = writes;
    Epoch* const read = reads;
    Epoch latest = 0;
    each_cell(offsets, lanes, size, align, [&](u64 cell) {
      latest = std::max(latest, written[cell]);
      const Epoch last = read[cell] == own ? 0 : read[cell];
      read[cell] = last < below ? own : shared;
    });
    return latest < below;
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
