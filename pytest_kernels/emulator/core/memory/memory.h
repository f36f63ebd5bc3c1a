// Buffers, LDS arrays and stack slots. Each has its own virtual address range, far from the others,
// so that bounds checks are exact and an out-of-bounds address still identifies its region.
#pragma once

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <vector>

#include "findings.h"
#include "memory/address_space.h"
#include "memory/backups.h"
#include "memory/origins.h"
#include "memory/plane.h"

namespace pk {

// The high bits of an LDS or stack address are a region's index. The region starts in the middle of
// that index's range, so that negative offsets stay in the range too.
// Machine code has one region of each kind, at address 0.
constexpr int kLocalShift = 20;
constexpr u32 local_base(u32 index) { return (2 * index + 1) << (kLocalShift - 1); }
constexpr u32 kLocalRegions = (1u << (32 - kLocalShift)) - 1;
constexpr u64 kMaxLocalBytes = u64{1} << (kLocalShift - 1);
// The high half of a flat pointer into LDS or the stack.
constexpr u32 kLdsAperture = 0xfff30000, kPrivateAperture = 0xfff50000;

enum State : u8 { kUnwritten, kDefined, kUndefined };
constexpr u32 kDefinedWord = 0x01010101u * kDefined;

// For each cell of a region, the epochs of its last accesses. The race filter keeps them.
struct Stamps {
  // An LDS read that has not yet been recorded in `read`.
  struct Read {
    Read(u32 epoch, u32 synced, u32 size, u32 align, Mask lanes, Mask adjacent, const u32* from)
        : epoch(epoch), synced(synced), size(size), align(align), lanes(lanes), adjacent(adjacent) {
      std::memcpy(offsets, from, sizeof offsets);
    }

    u32 epoch;
    u32 synced;  // the wave's epochs below this precede the read
    u32 size, align;
    Mask lanes, adjacent;
    alignas(64) u32 offsets[kLanes];
  };

  struct Cells {
    Plane<u32> epochs;
    Plane<u8> spans;  // the lanes that made those accesses, if they are not in lockstep
  };

  Cells write, read, atomic;
  bool was_read = false;  // by a load, or an atomic whose result is used
  // Whether a read that could be deferred is dropped, so that only `last_deferred` tells of it.
  bool drops_reads = false;
  // The latest epoch in `write` or `atomic`, in `write`, in `read` and in `deferred`.
  u32 last_write = 0, last_store = 0, last_read = 0, last_deferred = 0;
  std::vector<Read> deferred;
};

// How the blocks of a parallel pass use a writable buffer.
struct Sharing {
  enum Use : u8 {
    kUnused,
    kRead,     // they only read it, which needs no claims
    kClaimed,  // they claim each cell that they access
    kUpdated,  // they only make atomic updates whose results are unused
  };

  std::atomic<Use> use{kUnused};
  Plane<u64> claims;  // races/claims.cpp keeps these
};

struct Region {
  Region(Space space, u32 label, u64 base, u64 size);

  Spot spot(u64 offset) const {
    return {space, label, i64(space == Space::kPrivate && size ? offset % size : offset), size};
  }
  State state_at(u64 offset) const { return all_defined ? kDefined : State(state[offset]); }
  bool can_race() const { return !read_only && !unchecked && space != Space::kPrivate; }
  void set_undefined(u64 offset, u32 origin);
  // Whether all bytes are defined. It searches on from where it last stopped, so it is quick for
  // LDS.
  bool is_filled() { return all_defined || (state[defined_below] == kDefined && search_filled()); }
  void forget();
  void forget(u64 offset, u64 count);

  // These write from outside a kernel. A copy keeps bytes unwritten or undefined.
  void write(u64 offset, const u8* bytes, u64 count);
  void copy(u64 offset, const Region& source, u64 source_offset, u64 count);
  void define(u64 offset, u64 count);

  static constexpr u64 kPage = 4096;
  struct Page {
    u64 offset;
    std::vector<u8> data, state;  // both are empty if the page was unwritten
    std::vector<u32> origins;
  };
  u64 page_bytes(u64 offset) const { return std::min(kPage, size - offset); }
  PageView view(u64 index) const;
  Page page(u64 index) const { return copy_of(view(index)); }
  // The page as it was when the running launch started.
  Page original_page(u64 index) const;
  void restore(const Page& page);

  // Saves each page before the launch first writes to it, so that race detection can roll memory
  // back and replay the launch.
  void preserve(u64 offset, u64 count) {
    for (u64 page = offset / kPage; page <= (offset + count - 1) / kPage; ++page)
      backups.save(*this, page);
  }
  void expect_dense_use() const { data.expect_dense_use(), state.expect_dense_use(); }
  void roll_back();
  void commit();
  // Gives up the contents of a freed buffer, and makes new ones that nothing has written.
  void discard();
  void renew();

  Space space;
  u32 label;
  u64 base, size;
  u64 stored;            // a stack slot stores `size` bytes for each lane
  u64 row_bytes, pitch;  // the bytes between rows are padding
  bool read_only = false;
  bool unchecked = false;    // true for the runtime's own buffers, which are exempt from checks
  bool counted = true;       // whether accesses add to the performance counters
  bool all_defined = false;  // while true, `state` is not maintained
  bool is_adopted = false;   // whether it stands for the host's memory at the same address
  bool is_heap = false;      // whether device-side `malloc` made it
  bool acquires = false;     // whether a poll of it needs no fence, as in a grid sync
  bool is_touched = false;   // whether it is in `Device::touched`
  Plane<u8> data, state;
  Plane<u32> origins;
  Stamps stamps;
  Sharing sharing;

 private:
  void maintain_states();
  bool search_filled();
  Page copy_of(const PageView& page) const;
  void restore(const PageView& page);
  void forget_accesses();

  u64 defined_below = 0;  // the bytes below this were defined when `is_filled` saw them
  Backups backups;
};

// The state that lasts between launches: the buffers, and the origins of their undefined values.
class Device {
 public:
  explicit Device(AddressSpace addresses) : addresses(std::move(addresses)) {}

  std::shared_ptr<Region> allocate(u64 rows, u64 row_bytes, u64 pitch);
  // Makes a buffer at an address that the caller chose, outside the address space's zones.
  std::shared_ptr<Region> adopt(u64 address, u64 size);
  void free(const Region& buffer);
  // Undoes `free`.
  void restore(const std::shared_ptr<Region>& buffer);
  // The buffer that holds `address`, or that it strayed from, or else null.
  std::shared_ptr<Region> owner(u64 address) const;
  // The same, for a running launch.
  Region* find(u64 address);
  // Sets whether `find` passes over the buffers that can be written.
  void hide_writable(bool hides) { hides_writable = hides; }
  // Ends a launch: its writes can no longer be rolled back.
  void commit();

  // A byte that a checked kernel left undefined. It is marked after the real kernel has written it.
  struct Mark {
    std::shared_ptr<Region> buffer;
    u64 offset;
    u32 origin;
  };
  void apply_marks();

  std::vector<Mark> marks;
  std::vector<std::shared_ptr<Region>> touched;  // the buffers that the running launch has found
  u8 poison = 0;  // unless it is 0, the value of each byte that is loaded but was never written
  Origins origins;

 private:
  u32 labels = 0;
  bool hides_writable = false;
  AddressSpace addresses;
  std::unordered_map<u64, std::shared_ptr<Region>> buffers;  // those that are live, by address
};

}  // namespace pk
