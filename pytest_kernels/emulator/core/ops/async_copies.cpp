// `cp.async` and its waits. Lowering moves the data with a load and a store, and then records it.
#include "ops/async_copies.h"

namespace pk {
namespace {

using Copies = std::vector<std::unique_ptr<AsyncCopy>>;

Epoch epoch_of(Wave& wave) { return wave.run.synchronisation[kStrict].epoch(wave.orders[kStrict]); }

bool is_own(const Wave& wave, const AsyncCopy& copy) {
  return copy.place.thread == wave.index * kWarpLanes;
}

std::array<u32, kWarpLanes>& commits_of(Wave& wave) {
  auto& commits = wave.block.async.commits;
  commits.resize(wave.block.waves.size());
  return commits[wave.index];
}

template <class F> void forget(Copies& copies, F is_finished) {
  const auto has_finished = [&](const auto& copy) { return !copy->pending && is_finished(*copy); };
  copies.erase(std::remove_if(copies.begin(), copies.end(), has_finished), copies.end());
}

// The block's copies, without those that were complete at its last barrier.
Copies& copies_of(Block& block) {
  const Epoch barrier = block.orders[kStrict].barrier;
  if (std::exchange(block.async.barrier, barrier) != barrier)
    forget(block.async.copies, [=](const AsyncCopy& copy) {
      Mask left = copy.lanes;
      for (const AsyncCopy::Wait& wait : copy.waits)
        left &= wait.epoch < barrier ? ~wait.copies : left;
      return !left;
    });
  return block.async.copies;
}

// The lanes whose copies a group of lanes knows to be complete. `own` is a lane of it, or none.
Mask known_complete(Wave& wave, LaneGroup& group, Mask own, const AsyncCopy& copy) {
  Ordering& ordering = wave.run.synchronisation[kStrict];
  WaveOrder& order = wave.orders[kStrict];
  Mask complete = 0;
  for (auto wait = copy.waits.rbegin(); wait != copy.waits.rend(); ++wait) {
    if (!(wait->copies & ~complete)) continue;
    const Mask wanted = wait->waiters ? wait->waiters : wait->copies;
    Mask before = ordering.is_own(order, wait->epoch) ? own : 0;
    if (!(before & wait->waiters))
      before |= ordering.preceding(order, group, wait->epoch, wanted, order.block->barrier);
    complete |= !wait->waiters ? before & wanted : before & wanted ? wait->copies : 0;
  }
  return complete;
}

bool is_certain(Wave& wave, AsyncCopy& copy) {
  if (has(copy.certain_warps, wave.index)) return true;
  if (copy.pending) return false;
  for (LaneGroup& group : wave.orders[kStrict].groups)
    if (copy.lanes & ~known_complete(wave, group, 0, copy)) return false;
  copy.certain_warps |= lane_bit(wave.index);
  return true;
}

// The copy by the lane `copier`. Its role tells machine/messages.py whether any thread has waited.
Origin origin_of(const AsyncCopy& copy, int copier, const Spot& spot) {
  Place place = copy.place;
  place.thread += copier;
  return {has(copy.pending, copier) ? "copy" : "awaited-copy", place, spot, 0};
}

// Calls f(copy, copier, lane, start) where the access of `lane` overlaps a destination that may
// not be written yet. That starts `start` bytes after the access does.
template <class F>
void each_overlap(Wave& wave, const Instr& instr, const Region& region, Mask lanes,
                  const u64* offsets, F f) {
  const u32 size = Access(instr).size;
  u32 lowest = ~0u, highest = 0;
  each_lane_unrolled(lanes, [&](int lane) {
    lowest = std::min(lowest, u32(region.base + offsets[lane]));
    highest = std::max(highest, u32(region.base + offsets[lane]));
  });
  for (const auto& each : copies_of(wave.block)) {
    AsyncCopy& copy = *each;
    if (highest + size <= copy.lowest || copy.highest + copy.size <= lowest) continue;
    if (is_certain(wave, copy)) continue;
    each_lane(lanes, [&](int lane) {
      const u32 address = u32(region.base + offsets[lane]);
      Mask copiers =
          copy.lanes & lanes_where(kWarpLanes, [&](int other) {
            return copy.destinations[other] + copy.size - 1 - address < copy.size + size - 1;
          });
      if (!copiers) return;
      copiers &= ~known_complete(wave, wave.orders[kStrict].group_of(lane), lane_bit(lane), copy);
      each_lane(copiers, [&](int copier) {
        f(copy, copier, lane, i32(copy.destinations[copier] - address));
      });
    });
  }
}

// Whether a store leaves some of its bytes as they are, and so cannot be told from the copy.
bool keeps(const Wave& wave, const Instr& instr, const Region& region, int lane, u64 offset,
           i64 from, i64 count) {
  if (!instr.outs.empty()) return false;
  const i64 end = std::min<i64>(from + count, Access(instr).size);
  for (i64 byte = std::max<i64>(from, 0); byte < end; ++byte)
    if (region.data[offset + byte] !=
        u8(wave.registers.value(instr.ins[2 + byte / 4])[lane] >> byte % 4 * 8))
      return false;
  return true;
}

void report_write(Wave& wave, const Instr& instr, const char* cause, int lane, const Origin& copy) {
  const char* role = instr.outs.empty() ? "write" : "atomic";
  wave.run.report({"missing-wait",
                   cause,
                   {{copy.role, copy.place}, {role, wave.place(instr, lane)}},
                   copy.spot});
}

void check_sources(Wave& wave, const Instr& instr, Block& block, const Region& region, Mask lanes,
                   const u64* offsets) {
  const i64 size = Access(instr).size;
  for (const auto& each : copies_of(block)) {
    AsyncCopy& copy = *each;
    const Mask copiers = copy.lanes & lanes_where(kWarpLanes, [&](int lane) {
                           return copy.sources[lane] - region.base < region.size;
                         });
    if (!copiers || (&block == &wave.block && is_certain(wave, copy))) continue;
    each_lane(lanes, [&](int lane) {
      LaneGroup& group = wave.orders[kStrict].group_of(lane);
      each_lane(copiers & ~known_complete(wave, group, lane_bit(lane), copy), [&](int copier) {
        const i64 start = copy.sources[copier] - region.base - offsets[lane];
        const i64 count = copy.source_sizes[copier];
        if (start >= size || start + count <= 0) return;
        if (keeps(wave, instr, region, lane, offsets[lane], start, count)) return;
        report_write(wave, instr, "source", lane,
                     origin_of(copy, copier, region.spot(offsets[lane] + std::max<i64>(start, 0))));
      });
    });
  }
}

// Records a copy of `imm` bytes to the LDS address `a`. It read `c` bytes at the address `b`.
void start_copy(Wave& wave, const Instr& instr) {
  const Registers& r = wave.registers;
  auto made = std::make_unique<AsyncCopy>();
  AsyncCopy& copy = *made;
  copy.place = wave.place(instr, 0);
  copy.size = u32(instr.imm);
  copy.lanes = copy.pending = wave.active;
  copy.groups = commits_of(wave);
  each_lane_unrolled(wave.active, [&](int lane) {
    copy.destinations[lane] = r.value(instr.a)[lane];
    copy.source_sizes[lane] = r.value(instr.c)[lane];
    copy.sources[lane] = copy.source_sizes[lane] ? r.value<u64>(instr.b)[lane] : 0;
    copy.lowest = std::min(copy.lowest, copy.destinations[lane]);
    copy.highest = std::max(copy.highest, copy.destinations[lane]);
  });
  // A pipeline may have no barrier, so a copy also takes the place of the one that it overwrites.
  Copies& copies = copies_of(wave.block);
  forget(copies, [&](const AsyncCopy& old) {
    return old.lowest == copy.lowest && old.size <= copy.size &&
           old.destinations == copy.destinations;
  });
  copies.push_back(std::move(made));
  wave.run.has_copies = true;
}

void commit_copies(Wave& wave, const Instr&) {
  auto& commits = commits_of(wave);
  each_lane_unrolled(wave.active, [&](int lane) { ++commits[lane]; });
}

void add_wait(AsyncCopy& copy, const AsyncCopy::Wait& wait) {
  copy.pending &= ~wait.copies;
  copy.waits.push_back(wait);
}

// The lanes whose copies `wait_group` has completed.
Mask awaited_by_copiers(const AsyncCopy& copy) {
  Mask lanes = 0;
  for (const AsyncCopy::Wait& wait : copy.waits) lanes |= wait.waiters ? 0 : wait.copies;
  return lanes;
}

// Each lane waits for all but the newest `imm` of its groups.
void await_copies(Wave& wave, const Instr& instr) {
  const auto& commits = commits_of(wave);
  for (const auto& copy : copies_of(wave.block)) {
    const Mask left = is_own(wave, *copy) ? copy->lanes & ~awaited_by_copiers(*copy) : 0;
    if (!(left & wave.active)) continue;
    const Mask covered = left & wave.active & lanes_where(kWarpLanes, [&](int lane) {
                           return commits[lane] - copy->groups[lane] > u32(instr.imm);
                         });
    if (covered) add_wait(*copy, {covered, epoch_of(wave), 0});
  }
}

}  // namespace

void check_copies_read(Wave& wave, const Instr& instr, const Region& region, Mask lanes,
                       const u64* offsets) {
  if (region.space != Space::kLds) return;
  const Registers& r = wave.registers;
  Origins& origins = wave.run.origins;
  const i32 size = Access(instr).size;
  const auto spoil = [&](const AsyncCopy& copy, int copier, int lane, i32 start) {
    const Spot spot = region.spot(offsets[lane] + std::max(start, 0));
    const u32 parent = origins.record(origin_of(copy, copier, spot));
    const u32 origin = origins.record({kEarlyRead, wave.place(instr, lane), spot, parent});
    for (i32 byte = std::max(start, 0); byte < std::min<i32>(start + copy.size, size); ++byte) {
      const u32 reg = instr.outs[byte / 4];
      r.set_shadow(reg, lane, r.shadow_at(reg, lane) | 0xffu << byte % 4 * 8, origin);
    }
  };
  each_overlap(wave, instr, region, lanes, offsets, spoil);
}

void check_copies_written(Wave& wave, const Instr& instr, const Region& region, Mask lanes,
                          const u64* offsets) {
  if (region.space == Space::kGlobal)
    for (const auto& block : wave.run.resident_blocks())
      if (block) check_sources(wave, instr, *block, region, lanes, offsets);
  if (region.space != Space::kLds) return;
  const auto check = [&](const AsyncCopy& copy, int copier, int lane, i32 start) {
    if (keeps(wave, instr, region, lane, offsets[lane], start, copy.size)) return;
    report_write(wave, instr, "destination", lane,
                 origin_of(copy, copier, region.spot(offsets[lane] + std::max(start, 0))));
  };
  each_overlap(wave, instr, region, lanes, offsets, check);
}

void track_copies(Wave& wave, Mask lanes, u32 barrier, u32 phase) {
  for (const auto& copy : copies_of(wave.block))
    if (is_own(wave, *copy) && copy->lanes & lanes && !has(copy->certain_warps, wave.index))
      copy->trackers.push_back({copy->lanes & lanes, barrier, phase});
}

void await_tracked_copies(Wave& wave, Mask lanes, u32 barrier, u32 phase) {
  for (const auto& copy : copies_of(wave.block)) {
    if (has(copy->certain_warps, wave.index)) continue;
    Mask covered = 0;
    for (const AsyncCopy::Tracker& tracker : copy->trackers)
      if (tracker.barrier == barrier && tracker.phase == phase) covered |= tracker.copies;
    if (!covered) continue;
    add_wait(*copy, {covered, epoch_of(wave), lanes});
    if (covered == copy->lanes && lanes == wave.live) copy->certain_warps |= lane_bit(wave.index);
  }
}

void add_async_copy_handlers(Handlers& handlers) {
  handlers.insert({{"start_copy", start_copy},
                   {"commit_copies", commit_copies},
                   {"await_copies", await_copies}});
}

}  // namespace pk
