// Shows that the blocks of a launch are independent in global memory, so that they may run at once.
//
// A block claims each cell before it accesses it. A claim fails if another block has a claim on the
// cell and either writes it, or if the same holds for two of the block's threads between barriers.
// So no two CPU threads ever race on a byte, and whether some claim fails does not depend on
// timing.
#pragma once

#include <vector>

#include "memory/group.h"

namespace pk {

// The thread that makes an access. In lockstep that is a wave, and `per_lane` is 0.
struct Claimant {
  u32 first, per_lane;
  u32 barrier;  // the epoch of the block's last barrier
};

// The claims of the one block that a CPU thread is running.
class BlockClaims {
 public:
  BlockClaims(u32 shift, bool is_alone) : shift(shift), is_alone(is_alone) {}

  void start_block();
  // Returns whether all the claims succeeded.
  template <class A> bool claim(const Group<A>& group, u32 size, const Claimant& by, bool writes);

  // Whether the block, or an earlier lane, had read or written some cell of its last write.
  bool has_read_before = false, has_written_before = false;

 private:
  static constexpr u16 kCells = 32, kSeveral = 0x7fff, kWritten = 0x8000;
  // Past this, the stamps of the race filter need less memory.
  static constexpr std::size_t kMostLines = 1 << 18;

  // The block's accesses to `kCells` adjacent cells.
  struct alignas(64) Line {
    // For each cell since the barrier: 0, or its thread's number from 1 or kSeveral, and kWritten.
    u16 threads[kCells];
    u64* shared;        // the launch's claims on the cells
    u32 read, written;  // the block's own, as masks
    u32 barrier, bucket;
  };

  Line* find(u64* shared);
  Line* add(u64* shared, u32 bucket);
  u32 bucket_of(const u64* shared) const;
  template <bool kWrites> bool claim_shared(Line& line, u32 cells);
  template <bool kWrites>
  bool claim_range(Region& region, u64 first, u64 end, u32 thread, u32 per_lane, u32 cells_shift,
                   u32 barrier);
  template <bool kWrites, class A> bool claim(const Group<A>& group, u32 size, const Claimant& by);

  const u32 shift;
  const bool is_alone;  // no other CPU thread runs, so plain writes will do
  std::vector<Line> lines;
  std::vector<u32> buckets = std::vector<u32>(64);  // an index into `lines` from 1, or 0
};

}  // namespace pk
