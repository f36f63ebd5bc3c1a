#include "races/claims.h"

#include <algorithm>

#include "rows.h"

namespace pk {
namespace {

using Cells = u16 __attribute__((vector_size(sizeof(Row))));

Cells cell_indices() { return Cells(row_indices() * 0x20002 + 0x10000); }

}  // namespace

void BlockClaims::start_block() {
  for (const Line& line : lines) buckets[line.bucket] = 0;
  lines.clear();
}

// The bucket that holds the line, or the empty one that would.
u32 BlockClaims::bucket_of(const u64* shared) const {
  const u32 last = u32(buckets.size() - 1);
  u32 at = u32(reinterpret_cast<std::uintptr_t>(shared) * 0x9e3779b97f4a7c15u >> 40) & last;
  while (buckets[at] && lines[buckets[at] - 1].shared != shared) at = (at + 1) & last;
  return at;
}

BlockClaims::Line* BlockClaims::add(u64* shared, u32 bucket) {
  if (lines.size() == kMostLines) return nullptr;
  if (2 * lines.size() >= buckets.size()) {
    buckets.assign(4 * buckets.size(), 0);
    for (u32 n = 0; n < lines.size(); ++n)
      buckets[lines[n].bucket = bucket_of(lines[n].shared)] = n + 1;
    bucket = bucket_of(shared);
  }
  Line& line = lines.emplace_back();
  line.shared = shared, line.bucket = bucket;
  buckets[bucket] = u32(lines.size());
  return &line;
}

inline BlockClaims::Line* BlockClaims::find(u64* shared) {
  const u32 bucket = bucket_of(shared);
  return buckets[bucket] ? &lines[buckets[bucket] - 1] : add(shared, bucket);
}

// A cell has a bit in each half of the shared word. The low one alone says that one block has read
// it, the high one alone that a block has written it, and both that several blocks have read it.
template <bool kWrites> inline bool BlockClaims::claim_shared(Line& line, u32 cells) {
  if (kWrites)
    has_read_before |= bool(cells & line.read), has_written_before |= bool(cells & line.written);
  const u32 wanted = cells & ~(line.written | (kWrites ? 0 : line.read));
  (kWrites ? line.written : line.read) |= cells;
  if (!wanted) return true;
  for (u64 old = __atomic_load_n(line.shared, __ATOMIC_RELAXED);;) {
    const u32 low = u32(old), high = u32(old >> 32);
    if (wanted & (kWrites ? high | (low & ~line.read) : high & ~low)) return false;
    const u64 next =
        kWrites ? (old & ~u64{wanted}) | u64{wanted} << 32 : old | wanted | u64{wanted & low} << 32;
    if (next == old) break;
    if (is_alone) {
      *line.shared = next;
      break;
    }
    if (__atomic_compare_exchange_n(line.shared, &old, next, true, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED))
      break;
  }
  return true;
}

// Claims the cells from `first` to `end`. The thread grows by `per_lane` after each 2^`lane_shift`.
template <bool kWrites>
inline bool BlockClaims::claim_range(Region& region, u64 first, u64 end, u32 thread, u32 per_lane,
                                     u32 lane_shift, u32 barrier) {
  for (u64 start = first & -u64{kCells}; start < end; start += kCells) {
    Line* const line = find(&region.sharing.claims[start / kCells]);
    const u16 from = u16(std::max(first, start) - start),
              to = u16(std::min(end - start, u64{kCells}));
    if (!line || !claim_shared<kWrites>(*line, u32(first_lanes(to) & ~first_lanes(from))))
      return false;
    u16* const threads = line->threads;
    if (std::exchange(line->barrier, barrier) != barrier) std::fill_n(threads, kCells, 0);
    // Takes a cell's entry, or a vector of them, and returns whether the access conflicts with it.
    const auto note = [](auto& entry, auto own) {
      const auto is_other = (entry != 0) & ((entry & kSeveral) != own);
      const auto conflicts = is_other & (kWrites ? is_other : entry >= kWritten);
      entry = kWrites ? own | kWritten : is_other ? (own | kSeveral) : entry | own;
      return conflicts;
    };
    if (end - first == 1) return !note(threads[from], u16(thread));
    Cells conflicts{};
    for (u16 at = 0; at < kCells; at += sizeof(Cells) / 2) {
      const Cells cells = cell_indices() + at, is_claimed = Cells(cells - from < u16(to - from));
      Cells& entries = *reinterpret_cast<Cells*>(threads + at);
      Cells next = entries;
      const Cells lanes = (cells + u16(start - first)) >> u16(lane_shift);
      conflicts |= is_claimed & Cells(note(next, (lanes & u16(-per_lane)) + u16(thread)));
      entries = (next & is_claimed) | (entries & ~is_claimed);
    }
    if (any(Row(conflicts))) return false;
  }
  return true;
}

template <bool kWrites, class A>
bool BlockClaims::claim(const Group<A>& group, u32 size, const Claimant& by) {
  const A* const offsets = group.offsets;
  const bool has_whole_cells = std::min(size, group.align) >> shift && !(size & (size - 1));
  // Lanes that share a cell are different threads, unless they are in lockstep.
  const bool joins_lanes = has_whole_cells || !by.per_lane;
  const u32 lane_shift = has_whole_cells ? __builtin_ctz(size) - shift : 0;
  // Each turn takes a run of lanes whose bytes follow one another.
  for (Mask left = group.lanes; left;) {
    const int lane = first_lane(left);
    int last = lane;
    if (joins_lanes) {
      do last += has(group.adjacent, last) ? kRowLanes - last % kRowLanes : 1;
      while (last < kLanes && has(left, last) && offsets[last] == offsets[last - 1] + size);
      --last;
    }
    if (!claim_range<kWrites>(*group.region, offsets[lane] >> shift,
                              ((u64(offsets[last]) + size - 1) >> shift) + 1,
                              1 + by.first + by.per_lane * lane, last > lane ? by.per_lane : 0,
                              lane_shift, by.barrier))
      return false;
    left &= ~first_lanes(last + 1);
  }
  return true;
}

template <class A>
bool BlockClaims::claim(const Group<A>& group, u32 size, const Claimant& by, bool writes) {
  has_read_before = has_written_before = false;
  return writes ? claim<true>(group, size, by) : claim<false>(group, size, by);
}

template bool BlockClaims::claim(const Group<u32>&, u32, const Claimant&, bool);
template bool BlockClaims::claim(const Group<u64>&, u32, const Claimant&, bool);

}  // namespace pk
