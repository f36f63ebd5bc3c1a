// Buffers, LDS arrays and stack slots. Each has a virtual range of its own, far from the others,
// so that bounds are exact and a stray address still tells which one it was meant for.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "findings.h"
#include "memory/plane.h"

namespace pk {

// An address is an index, then an offset from the middle of that index's range.
constexpr int kGlobalShift = 40, kLocalShift = 20;
constexpr u64 global_base(u64 index) { return (2 * index + 1) << (kGlobalShift - 1); }
constexpr u32 local_base(u32 index) { return (2 * index + 1) << (kLocalShift - 1); }
constexpr u32 kLocalRegions = (1u << (32 - kLocalShift)) - 1;
constexpr u64 kMaxBufferBytes = u64{1} << (kGlobalShift - 1);
constexpr u64 kMaxLocalBytes = u64{1} << (kLocalShift - 1);
// A buffer descriptor holds 48 bits of an address.
constexpr u64 kNearBuffers = u64{1} << (48 - kGlobalShift);
// The high half of a flat pointer into LDS or the stack.
constexpr u32 kLdsAperture = 0xffffff03, kPrivateAperture = 0xffffff05;

enum State : u8 { kUnwritten, kDefined, kUndefined };

// The race filter's last accesses, as epochs, per cell.
struct Stamps {
  // A read of LDS whose cells have yet to be stamped.
  struct Read {
    Read(u32 epoch, u32 size, u32 align, Mask lanes, const u32* from)
        : epoch(epoch), size(size), align(align), lanes(lanes) {
      std::memcpy(offsets, from, sizeof offsets);
    }

    u32 epoch, size, align;
    Mask lanes;
    u32 offsets[kLanes];
  };

  Plane<u32> write, read, atomic;
  u32 last_write = 0;
  std::vector<Read> deferred;
};

struct Region {
  Region(Space space, u32 label, u64 base, u64 size);

  Spot spot(u64 offset) const {
    return {space, label, i64(space == Space::kPrivate && size ? offset % size : offset), size};
  }
  State state_at(u64 offset) const { return all_defined ? kDefined : State(state[offset]); }
  bool can_race() const { return !read_only && !unchecked && space != Space::kPrivate; }
  void set_undefined(u64 offset, u32 origin);
  void forget();

  // The host's own write.
  void write(u64 offset, const u8* bytes, u64 count);

  // Judging races replays a launch, so a launch keeps each page as it was before its first write.
  void preserve(u64 offset, u64 count) {
    for (u64 page = offset / kPage; page <= (offset + count - 1) / kPage; ++page)
      if (!preserved || !preserved[page]) preserve_page(page);
  }
  void roll_back();
  void commit();

  Space space;
  u32 label;
  u64 base, size;
  u64 stored;            // a stack slot stores `size` bytes for each lane
  u64 row_bytes, pitch;  // what lies between rows is padding
  bool read_only = false;
  bool unchecked = false;    // the emulator's own, shared with the host
  bool counted = true;       // the launch's own packets are not
  bool all_defined = false;  // `state` is not kept until this ends
  Plane<u8> data, state;
  Plane<u32> origins;
  Stamps stamps;

 private:
  static constexpr u64 kPage = 4096;
  struct Page {
    u64 offset;
    std::vector<u8> data, state;  // empty: as allocated
    std::vector<u32> origins;
  };
  void preserve_page(u64 page);

  Plane<u8> preserved;
  std::vector<Page> pages;
};

// What outlives a launch: the buffers, and the origins of the undefined values in them.
class Device {
 public:
  std::shared_ptr<Region> allocate(u64 rows, u64 row_bytes, u64 pitch);
  void free(const Region& buffer);
  Region* find(u64 index) const { return index < buffers.size() ? buffers[index].get() : nullptr; }

  bool has_far_buffers() const;

  u32 record(const Origin& origin);
  void truncate_origins(std::size_t count);
  // Adds the events that led to an undefined value, and its spot, to `finding`.
  void trace(u32 origin, Finding& finding) const;

  std::vector<std::shared_ptr<Region>> buffers{1};  // index 0 is the null pointer's
  std::vector<Origin> origins{1};

 private:
  u32 labels = 0;
  std::deque<u64> freed;  // indices of near buffers, oldest first
  std::map<std::tuple<u32, u32, const char*, u32, u32>, u32> origin_by_site;
};

// The block and thread of an origin that stands for all of its site's.
constexpr u32 kAnyThread = ~0u;

}  // namespace pk
