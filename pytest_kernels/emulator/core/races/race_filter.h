// The first pass of race detection. It cheaply flags every cell (a few bytes of memory) where two
// accesses may be unordered. RaceJudge then decides whether those accesses race.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "memory/group.h"
#include "races/lane_spans.h"
#include "races/ordering.h"
#include "races/scattered_cells.h"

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
    if (with_scattered(offsets, lanes, size, align, [&](auto& all) { return stamp_reads(all); }))
      return;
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
    if (with_scattered(offsets, lanes, size, align, [&](auto& all) { return stamp_writes(all); }))
      return;
    if (!kLockstep && !(lanes = stamp_adjacent(writes, offsets, lanes, size)))
      return void(are_lanes_apart = true);
    are_lanes_apart = false;
    each_cell(offsets, lanes, size, align, [&](u64 cell, int lane) {
      check(writes, cell, lane);
      check(reads, cell, lane);
      if (atomics.epochs) check(atomics, cell, lane);
      if (kLockstep) writes.epochs[cell] = mine;
    });
    if (kLockstep) return;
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
    u8* const flags = suspect_flags();
    each_cell(offsets, lanes, size, align, [=](u64 cell, int) { flags[cell] = true; });
  }

  // Flags the addresses that several lanes write, which is how lanes lose an update.
  template <class A> void suspect_shared(const A* offsets, Mask lanes, u32 size, u32 align) {
    each_shared_offset(offsets, lanes, size,
                       [&](const A* at) { suspect(at, lane_bit(0), size, align); });
  }

  // Set by `write` if no two of its lanes can share a byte.
  bool are_lanes_apart = false;
  bool has_suspected = false;

 private:
  struct Cells {
    Epoch* epochs;
    Span* spans;
    Epoch last_ordered = 0;  // one of the stamps, which precedes all the wave's lanes
  };

  u8* suspect_flags() { return has_suspected = true, suspects[region.base].ensure(cells); }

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

  // Returns what f makes of the lanes' ScatteredCells, or false if they cannot have those.
  template <class A, class F>
  bool with_scattered(const A* offsets, Mask lanes, u32 size, u32 align, F f) const {
    if constexpr (kLockstep && std::is_same_v<A, u32>) {
      const auto with = [&](auto cells) {
        ScatteredCells<cells()> all(offsets, lanes, shift);
        return f(all);
      };
      if (!has_whole_cells(size, align)) return false;
      if (size == 1u << shift) return with(std::integral_constant<u32, 1>{});
      if (size == 2u << shift) return with(std::integral_constant<u32, 2>{});
      if (size == 4u << shift) return with(std::integral_constant<u32, 4>{});
      if (size == 8u << shift) return with(std::integral_constant<u32, 8>{});
    }
    return false;
  }

  template <class Scattered> bool holds_others(const Scattered& all) const {
    return all.any_is([below = ordered_below, own = mine](Row stamps) {
      return (stamps >= below) & (stamps != own);
    });
  }
  template <class Scattered>
  bool has_others(Scattered& all, const Cells& stamps, Epoch last) const {
    return last >= ordered_below && (all.fetch(stamps.epochs), holds_others(all));
  }

  // These two return false, and change no stamp, unless the access plainly follows all others.
  template <class Scattered> bool stamp_writes(Scattered& all) {
    if (has_others(all, reads, region.stamps.last_read) ||
        (atomics.epochs && has_others(all, atomics, region.stamps.last_write)))
      return false;
    all.exchange(writes.epochs, mine);
    if (holds_others(all)) return all.put(writes.epochs), false;
    are_lanes_apart &= !all.any_is([own = mine](Row stamps) { return stamps == own; });
    return true;
  }
  template <class Scattered> bool stamp_reads(Scattered& all) {
    if (has_others(all, writes, region.stamps.last_store) ||
        (atomics.epochs && has_others(all, atomics, region.stamps.last_write)))
      return false;
    all.exchange(reads.epochs, mine);
    if (!holds_others(all)) return true;
    // With no release, the other reads are those of the block's other waves, and are unordered.
    const bool merges = region.space == Space::kLds && !ordering.has_releases();
    if (merges) merge_reads(all, mine);
    return all.put(reads.epochs), merges;
  }

  Row merged(Row stamps, Epoch own, Epoch shared) const {
    return (stamps < ordered_below) | (stamps == own) ? Row{} + own : Row{} + shared;
  }
  template <class Scattered> void merge_reads(Scattered& all, Epoch own) {
    all.change([&, shared = ordering.shared_epoch(*wave.block)](Row stamps) {
      return merged(stamps, own, shared);
    });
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
          each_cell_row(read.offsets[lane], read.size, [&, epochs = reads.epochs](u64 cell) {
            row_at(epochs + cell) = merged(row_at(epochs + cell), read.epoch, shared);
          });
        });
        const auto merge_all = [&](auto& all) {
          return all.fetch(reads.epochs), merge_reads(all, read.epoch), all.put(reads.epochs), true;
        };
        if (rows == read.lanes ||
            with_scattered(read.offsets, read.lanes & ~rows, read.size, read.align, merge_all))
          continue;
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
    if (!is_after(stamps, cell, lane)) suspect_flags()[cell] = true;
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
