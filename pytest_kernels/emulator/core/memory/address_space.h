// Chooses the addresses of buffers, and says which buffer a stray address was meant for.
//
// Addresses fit in the 48 bits of a buffer descriptor, and none is given out twice. That leaves too
// little room to keep every buffer far from all others, so the space is cut into zones. A zone's
// buffers lie in a window, with wide empty margins, and share it only when no zone is empty. The
// window for small buffers has 2^32 bytes, so a wrapped 32-bit offset always leaves it.
#pragma once

#include <map>
#include <vector>

#include "lanes.h"

namespace pk {

constexpr u64 kGiB = u64{1} << 30, kTiB = 1024 * kGiB, kMaxBufferBytes = 511 * kGiB;

class AddressSpace {
 public:
  // No two zones have the same address bits from this one upwards.
  static constexpr int kZoneShift = 37, kAddressBits = 48;

  AddressSpace();
  // Uses only the TiBs that start at these addresses.
  explicit AddressSpace(const std::vector<u64>& starts);
  // Returns the address of a new buffer. Throws std::bad_alloc if there is no room.
  u64 reserve(u64 size);
  // Adds a buffer that lies outside the zones.
  void adopt(u64 base, u64 size) { live[base] = {size, kNoZone}; }
  void release(u64 base);
  // Undoes `release`.
  void restore(u64 base);
  // The address of the live buffer that holds `address`, or that it strayed from. It is 0 if the
  // address is in a freed buffer or far from all.
  u64 owner(u64 address) const;

 private:
  static constexpr u32 kNoZone = ~0u;

  struct Zone {
    u64 next, end;  // the part of the window that has never been used
    bool is_large;
    u32 live = 0;
    u64 last_used = 0;

    u64 gap() const;
  };
  struct Extent {
    u64 size;
    u32 zone;
  };
  using Extents = std::map<u64, Extent>;

  Zone* emptiest(u64 size, bool is_large);
  Extents::const_iterator nearest(u64 address) const;

  std::vector<Zone> zones;
  Extents live, freed;
  u64 reservations = 0;
};

}  // namespace pk
