// The first pass of race detection. It cheaply flags every cell (a few bytes of memory) where two
// accesses may be unordered. RaceJudge then decides whether those accesses race.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "memory/group.h"
#include "races/lane_spans.h"
#include "races/ordering.h"
#include "rows.h"

namespace pk {

// A flag for each cell, keyed by the region's base address. All blocks share an LDS array's flags.
using Suspects = std::unordered_map<u64, Plane<u8>>;

// Postpones recording an LDS read, and returns whether it could. Usually no write occurs before the
// next barrier, and the read can then be dropped.
[[gnu::always_inline]] inline bool defer_read(Ordering& ordering, WaveOrder& wave,
                                              const Group<u32>& group, u32 size) {
  constexpr std::size_t kMostDeferred = 512;
  Stamps& stamps = group.region->stamps;
  const Epoch barrier = wave.block->barrier;
  // A deferred read does not record what a `__syncwarp` of only some lanes has ordered.
  if (stamps.last_write >= barrier || wave.partly_synced > barrier) return false;
  if (stamps.drops_reads) return stamps.last_deferred = ordering.epoch(wave), true;
  if (stamps.last_deferred < barrier) stamps.deferred.clear();
  if (stamps.deferred.size() == kMostDeferred) return false;
  stamps.last_deferred = ordering.epoch(wave);
  stamps.deferred.emplace_back(stamps.last_deferred, wave.groups[0].synced, size, group.align,
                               group.lanes, group.adjacent, group.offsets);
  return true;
}

// A cell's stamp is an epoch. Without lockstep, it also has a span that holds the accesses' lanes.
template <bool kLockstep> class RaceFilter {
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
        writes(ensure(region.stamps.write)),
        reads(ensure(region.stamps.read)),
        atomics{region.stamps.atomic.epochs.get(), region.stamps.atomic.spans.get()} {}

  // In these two, `rows` is `Group::adjacent`.
  template <class A> void read(const A* offsets, Mask lanes, Mask rows, u32 size, u32 align) {
    if (!region.stamps.deferred.empty()) stamp_deferred();
    region.stamps.last_read = std::max(region.stamps.last_read, mine);
    if (kLockstep && !(lanes &= ~stamp_rows(reads, offsets, rows, size, align))) return;
    if (!kLockstep && !(lanes = stamp_adjacent(reads, offsets, lanes, size))) return;
    each_cell(offsets, lanes, size, align, [&](u64 cell, int lane) {
      check(writes, cell, lane);
      if (atomics.epochs) check(atomics, cell, lane);
      merge(reads, cell, lane);
    });
  }

  template <class A> void write(const A* offsets, Mask lanes, Mask rows, u32 size, u32 align) {
    start_write();
    region.stamps.last_store = std::max(region.stamps.last_store, mine);
    are_lanes_apart = kLockstep;
    if (kLockstep && !(lanes &= ~stamp_rows(writes, offsets, rows, size, align))) return;
    if (kLockstep) {
      const Epoch* const read = region.stamps.last_read < ordered_below ? nullptr : reads.epochs;
      // The captures keep this loop's state in the CPU's registers.
      return each_cell(offsets, lanes, size, align,
                       [this, read, written = writes.epochs, updated = atomics.epochs, own = mine,
                        below = ordered_below](u64 cell, int lane) {
                         if (__builtin_expect(written[cell] >= below, 0))
                           are_lanes_apart = false, check(writes, cell, lane);
                         if (read && read[cell] >= below && read[cell] != own)
                           check(reads, cell, lane);
                         if (updated) check(atomics, cell, lane);
                         written[cell] = own;
                       });
    }
    if (!(lanes = stamp_adjacent(writes, offsets, lanes, size)))
      return void(are_lanes_apart = true);
    each_cell(offsets, lanes, size, align, [&](u64 cell, int lane) {
      check(writes, cell, lane);
      check(reads, cell, lane);
      if (atomics.epochs) check(atomics, cell, lane);
    });
    // The lanes of one store are compared elsewhere, so they must not see each other's stamps.
    each_cell(offsets, lanes, size, align, [stamps = writes, own = mine](u64 cell, int lane) {
      const bool is_first = std::exchange(stamps.epochs[cell], own) != own;
      stamps.spans[cell] = is_first ? span_of(lane) : kWiderSpans[stamps.spans[cell]][lane];
    });
  }

  template <class A> void atomic(const A* offsets, Mask lanes, u32 size, u32 align) {
    start_write();
    atomics = ensure(region.stamps.atomic);
    if (kLockstep && region.stamps.last_read < ordered_below &&
        region.stamps.last_store < ordered_below) {
      // Only atomics have come before, and a cell that the block's waves share stays so.
      return each_cell(
          offsets, lanes, size, align,
          [this, epochs = atomics.epochs, own = mine, shared = wave.block->shared](u64 cell,
                                                                                   int lane) {
            const Epoch stamp = epochs[cell];
            if ((stamp != own) & ((stamp != shared) | !shared) & (stamp != kManyBlocks))
              merge(atomics, cell, lane);
          });
    }
    each_cell(offsets, lanes, size, align, [&](u64 cell, int lane) {
      check(writes, cell, lane);
      check(reads, cell, lane);
      merge(atomics, cell, lane);
    });
  }

  template <class A> void suspect(const A* offsets, Mask lanes, u32 size, u32 align) {
    u8* const flags = suspects[region.base].ensure(cells);
    each_cell(offsets, lanes, size, align, [=](u64 cell, int) { flags[cell] = true; });
  }

  // Flags the addresses that several lanes write, which is how lanes lose an update.
  template <class A> void suspect_shared(const A* offsets, Mask lanes, u32 size, u32 align) {
    each_shared_offset(offsets, lanes, [&](const A* at) { suspect(at, lane_bit(0), size, align); });
  }

  // Set by `write` if no two of its lanes can share a byte.
  bool are_lanes_apart = false;

 private:
  struct Cells {
    Epoch* epochs;
    Span* spans;
    Epoch last_ordered = 0;  // one of the stamps, which precedes all the wave's lanes
  };

  Cells ensure(Stamps::Cells& stamps) const {
    return {stamps.epochs.ensure(cells), kLockstep ? nullptr : stamps.spans.ensure(cells)};
  }

  template <class A, class F>
  [[gnu::always_inline]] void each_cell(const A* offsets, Mask lanes, u32 size, u32 align,
                                        F f) const {
    const u32 by = shift, cell_bytes = 1u << by;
    if (align >= cell_bytes || align >= size) {
      for (u32 step = 0; step << by < size; ++step)
        each_lane_unrolled(lanes, [&](int lane) { f(u64(offsets[lane] >> by) + step, lane); });
      return;
    }
    each_lane(lanes, [&](int lane) {
      for (u64 cell = offsets[lane] >> by; cell <= (offsets[lane] + size - 1) >> by; ++cell)
        f(cell, lane);
    });
  }

  // Calls f with the first of each row of cells that an adjacent row of lanes accesses.
  template <class F> [[gnu::always_inline]] void each_cell_row(u64 offset, u32 size, F f) const {
    for (u64 cell = offset >> shift, end = cell + (size >> shift) * kRowLanes; cell < end;
         cell += kRowLanes)
      f(cell);
  }

  bool has_whole_cells(u32 size, u32 align) const { return std::min(size, align) >> shift; }

  // Stamps the rows that plainly follow their cells' accesses, and returns their lanes.
  template <class A>
  Mask stamp_rows(Cells& into, const A* offsets, Mask rows, u32 size, u32 align) {
    if (!rows || atomics.epochs || !has_whole_cells(size, align)) return 0;
    const Epoch *const written = writes.epochs, *const read = reads.epochs;
    const Epoch own = mine, below = ordered_below;
    Epoch* const stamped = into.epochs;
    // A plane that nothing has stamped is left alone, so that it needs no memory.
    const bool has_writes = region.stamps.last_write >= below,
               has_reads = region.stamps.last_read >= below;
    Row repeats{};
    each_row(rows, [&](int lane) {
      Row latest{};
      const auto add = [&](Row stamps) { latest = greater_of(latest, stamps == own ? 0 : stamps); };
      each_cell_row(offsets[lane], size, [&](u64 cell) {
        if (has_writes) add(row_at(written + cell)), repeats |= Row(row_at(written + cell) == own);
        if (has_reads) add(row_at(read + cell));
      });
      if (any(Row(latest >= below))) return void(rows &= ~(kRow << lane));
      each_cell_row(offsets[lane], size, [=](u64 cell) { row_at(stamped + cell) = Row{} + own; });
    });
    are_lanes_apart &= !any(repeats);
    return rows;
  }

  // Most often adjacent lanes access adjacent cells, which can then be checked all at once. This
  // stamps the lanes that plainly follow their cell's accesses, and returns the others.
  template <class A> Mask stamp_adjacent(Cells& into, const A* offsets, Mask lanes, u32 size) {
    const int lowest = first_lane(lanes);
    const A start = offsets[lowest] - A(lowest) * size;
    const u64 first = start >> shift;
    if (size != 1u << shift || start & (size - 1) || start > offsets[lowest] ||
        first + kWarpLanes > cells || lanes & lanes_where(kWarpLanes, [=](int lane) {
                                        return offsets[lane] != start + lane * size;
                                      }))
      return lanes;
    const Mask others = lanes_in_doubt(writes, first, lanes) | lanes_in_doubt(reads, first, lanes) |
                        (atomics.epochs ? lanes_in_doubt(atomics, first, lanes) : 0);
    all_lanes(kWarpLanes, [epochs = into.epochs + first, spans = into.spans + first, own = mine,
                           plain = u32(lanes & ~others)](int lane) {
      const u32 keep = 0u - ((plain & kLaneBits[lane]) == 0);
      epochs[lane] = (epochs[lane] & keep) | (own & ~keep);
      spans[lane] = Span((spans[lane] & keep) | (span_of(lane) & ~keep));
    });
    return others;
  }

  Mask lanes_in_doubt(const Cells& stamps, u64 first, Mask lanes) const {
    const Epoch *const epochs = stamps.epochs + first, below = ordered_below;
    const Span* const spans = stamps.spans + first;
    Mask others = 0;
    for (lanes &= lanes_where(kWarpLanes, [=](int lane) { return epochs[lane] >= below; });
         lanes;) {
      const Epoch epoch = epochs[first_lane(lanes)];
      const Mask alike =
          lanes & lanes_where(kWarpLanes, [=](int lane) { return epochs[lane] == epoch; });
      if (!ordering.is_own(wave, epoch)) return others | lanes;
      if (epoch >= wave.groups[0].synced)
        others |=
            alike & lanes_where(kWarpLanes, [=](int lane) { return spans[lane] != span_of(lane); });
      lanes &= ~alike;
    }
    return others;
  }

  void stamp_deferred() {
    auto& deferred = region.stamps.deferred;
    if (deferred.back().epoch >= ordered_below) {
      const Epoch below = ordered_below, shared = ordering.shared_epoch(*wave.block);
      region.stamps.last_read = std::max(region.stamps.last_read, deferred.back().epoch);
      for (const Stamps::Read& read : deferred) {
        const Mask rows = kLockstep && has_whole_cells(read.size, read.align) ? read.adjacent : 0;
        each_row(rows, [&](int lane) {
          each_cell_row(read.offsets[lane], read.size,
                        [=, own = read.epoch, epochs = reads.epochs](u64 cell) {
                          const Row last = row_at(epochs + cell);
                          row_at(epochs + cell) =
                              (last < below) | (last == own) ? Row{} + own : Row{} + shared;
                        });
        });
        each_cell(read.offsets, read.lanes & ~rows, read.size, read.align,
                  [&, below, shared, own = read.epoch, stamps = reads](u64 cell, int lane) {
                    const Epoch last = stamps.epochs[cell] == own ? 0 : stamps.epochs[cell];
                    if (kLockstep) return void(stamps.epochs[cell] = last < below ? own : shared);
                    const Epoch before = std::exchange(stamps.epochs[cell], own);
                    if (last >= below && !ordering.have_one_owner(last, own))
                      stamps.epochs[cell] = shared;
                    Span& span = stamps.spans[cell];
                    span = before < std::max(below, read.synced) ? span_of(lane)
                                                                 : kWiderSpans[span][lane];
                  });
      }
    }
    deferred.clear();
  }

  void start_write() {
    if (!region.stamps.deferred.empty()) stamp_deferred();
    region.stamps.last_write = std::max(region.stamps.last_write, mine);
  }

  [[gnu::always_inline]] void check(Cells& stamps, u64 cell, int lane) {
    const Epoch stamp = stamps.epochs[cell];
    if (stamp < ordered_below) return;
    const Span span = kLockstep ? kWholeSpan : stamps.spans[cell];
    if (stamp == mine ? kLockstep || span == span_of(lane) : stamp == stamps.last_ordered) return;
    check_other(stamps, cell, lane);
  }

  [[gnu::noinline]] void check_other(Cells& stamps, u64 cell, int lane) {
    if (!is_after(stamps, cell, lane)) suspects[region.base].ensure(cells)[cell] = true;
  }

  // Makes a stamp stand for this access too. A later one follows it only if it follows both.
  [[gnu::always_inline]] void merge(Cells& stamps, u64 cell, int lane) {
    Epoch& stamp = stamps.epochs[cell];
    if (stamp == mine) {
      if (!kLockstep) stamps.spans[cell] = kWiderSpans[stamps.spans[cell]][lane];
    } else if (stamp < ordered_below || stamp == stamps.last_ordered) {
      stamp = mine;
      if (!kLockstep) stamps.spans[cell] = span_of(lane);
    } else if (stamp != kManyBlocks) {
      merge_other(stamps, cell, lane);
    }
  }

  [[gnu::noinline]] void merge_other(Cells& stamps, u64 cell, int lane) {
    Epoch& stamp = stamps.epochs[cell];
    const bool follows = is_after(stamps, cell, lane);
    stamp = follows ? mine : ordering.merge(wave, stamp);
    if (!kLockstep)
      stamps.spans[cell] = follows ? span_of(lane) : kWiderSpans[stamps.spans[cell]][lane];
  }

  bool is_after(Cells& stamps, u64 cell, int lane) {
    const Epoch stamp = stamps.epochs[cell];
    Mask wanted = kSpanLanes[kLockstep ? kWholeSpan : stamps.spans[cell]];
    if (!kLockstep && ordering.is_own(wave, stamp)) wanted &= ~lane_bit(lane);
    if (!wanted) return true;
    LaneGroup& group = wave.group_of(lane);
    const Mask found = ordering.preceding(wave, group, stamp, wanted, wave.block->barrier);
    if (found == kAllLanes && wave.groups.size() == 1) stamps.last_ordered = stamp;
    return !(wanted & ~found);
  }

  Ordering& ordering;
  WaveOrder& wave;
  Suspects& suspects;
  Region& region;
  const u32 shift;
  const u64 cells;
  const Epoch mine, ordered_below;
  Cells writes, reads, atomics;
};

}  // namespace pk
