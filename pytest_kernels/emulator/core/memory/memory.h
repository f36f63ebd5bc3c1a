// Buffers, LDS arrays and stack slots. Each has its own virtual address range, far from the others,
// so that bounds checks are exact and an out-of-bounds address still identifies its region.
#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "findings.h"
#include "memory/address_space.h"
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

// For each cell of a region, the epochs of its last accesses. The race filter keeps them.
struct Stamps {
  // An LDS read that has not yet been recorded in `read`.
  struct Read {
    Read(u32 epoch, u32 synced, u32 size, u32 align, Mask lanes, const u32* from)
        : epoch(epoch), synced(synced), size(size), align(align), lanes(lanes) {
      std::memcpy(offsets, from, sizeof offsets);
    }

    u32 epoch;
    u32 synced;  // the wave's epochs below this precede the read
    u32 size, align;
    Mask lanes;
    u32 offsets[kLanes];
  };

  struct Cells {
    Plane<u32> epochs;
    Plane<u8> spans;  // the lanes that made those accesses, if they are not in lockstep
  };

  Cells write, read, atomic;
  bool was_read = false;  // by a load, or an atomic whose result is used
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
  Page page(u64 index) const;
  // The page as it was when the running launch started.
  Page original_page(u64 index) const;
  void restore(const Page& page);

  // Saves each page before the launch first writes to it, so that race detection can roll memory
  // back and replay the launch.
  void preserve(u64 offset, u64 count) {
    for (u64 page = offset / kPage; page <= (offset + count - 1) / kPage; ++page)
      if (!preserved || !preserved[page]) preserve_page(page);
  }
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

 private:
  void maintain_states();
  void preserve_page(u64 page);

  Plane<u8> preserved;
  std::vector<Page> pages;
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
  Region* find(u64 address) {
    Region*& last = last_found_near(address);
    return last && address - last->base < last->size ? last : last = search(address);
  }
  // Sets whether `find` passes over the buffers that can be written.
  void hide_writable(bool hides) { hides_writable = hides, last_found.fill(nullptr); }
  // Ends a launch: its writes can no longer be rolled back.
  void commit();

  u32 record(const Origin& origin);
  void truncate_origins(std::size_t count);
  // Adds the events that led to an undefined value, and its spot, to `finding`.
  void trace(u32 origin, Finding& finding) const;

  bool is_noted(u32 id) const { return id < origins.size() && origins[id].role == kNoted; }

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
  std::vector<Origin> origins{1};

 private:
  Region*& last_found_near(u64 address) {
    return last_found[(address >> AddressSpace::kZoneShift) % last_found.size()];
  }
  Region* search(u64 address);

  u32 labels = 0;
  bool hides_writable = false;
  AddressSpace addresses;
  std::unordered_map<u64, std::shared_ptr<Region>> buffers;  // those that are live, by address
  std::array<Region*, 1 << (AddressSpace::kAddressBits - AddressSpace::kZoneShift)> last_found{};
  std::map<std::tuple<u32, u32, const char*, u32, u32>, u32> origin_by_site;
};

// The `thread` of an origin that is shared by all the threads at its site.
constexpr u32 kAnyThread = ~0u;

}  // namespace pk
