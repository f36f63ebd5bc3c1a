// Copies and fills, and the freeing of memory in a stream's order.
#pragma once

#include "allocations.h"
#include "streams.h"

namespace pk::standin {

// The bytes in a row, the rows in a slice, and the slices.
struct Extent {
  u64 bytes() const { return width * height * depth; }

  u64 width, height = 1, depth = 1;
};

// One end of a transfer, with the bytes from one row to the next and from one slice to the next.
struct Rows {
  Rows(const void* pointer, u64 pitch = 0, u64 slice_pitch = 0)
      : address(reinterpret_cast<u64>(pointer)), pitch(pitch), slice_pitch(slice_pitch) {}

  u64 at(u64 row, u64 slice) const { return address + row * pitch + slice * slice_pitch; }
  u64 span(const Extent& extent) const {
    return at(extent.height - 1, extent.depth - 1) + extent.width - address;
  }

  u64 address, pitch, slice_pitch;
};

// The allocation that holds `count` bytes at `address`, or null for pageable memory. Any other
// range is a finding, and if that is waived, this throws Error::kInvalidValue.
Allocation* locate(u64 address, u64 count, const char* role, const char* what, u32 call_site);

class Copy : public Work {
 public:
  Copy(Rows to, Rows from, Extent extent);
  bool run(Stream& stream) override;

  Rows to, from;
  Extent extent;
  std::vector<u8> staged;  // the pageable source of a copy that could not run at once
};

class Fill : public Work {
 public:
  // `pattern` is repeated, and `extent.width` is a multiple of its size.
  Fill(Rows to, Extent extent, std::string pattern);
  bool run(Stream& stream) override;

  Rows to;
  Extent extent;
  std::string pattern;
};

// Pageable memory is consumed, or written, before this returns.
std::shared_ptr<Completion> copy(Stream& stream, Rows to, Rows from, Extent extent);
std::shared_ptr<Completion> fill(Stream& stream, Rows to, Extent extent, std::string pattern);

// Makes the stream wait until the `size` bytes at `address` pass a test.
void wait_for_value(Stream& stream, u64 address, u32 size, std::function<bool(u64)> test);

// The allocation that a call frees. A second free is a finding. Throws Error::kInvalidValue.
Allocation& allocation_to_free(const void* pointer);
// Waits for the allocation's own device, as a free does, and frees.
void free_now(Allocation& allocation);
// The work that the next two queue. `what` is Actor::kAllocation or Actor::kFree.
std::unique_ptr<Work> lifetime_mark(Actor::What what, Allocation& allocation);
// Only work that is ordered after the first of these, and before the second, may use the memory.
void allocate_in_order(Stream& stream, Allocation& allocation);
void free_in_order(Stream& stream, Allocation& allocation);

}  // namespace pk::standin
