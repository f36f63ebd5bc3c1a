// A set of the bytes of one page. It is a range until that will not do, and then a bitmap.
#pragma once

#include <algorithm>
#include <memory>

#include "lanes.h"

namespace pk::standin {

constexpr u32 kPageBytes = 4096;

class PageBytes {
 public:
  PageBytes() = default;
  PageBytes(u32 start, u32 end) : low(start), high(end) {}

  bool is_empty() const { return low >= high; }

  u32 first() const { return low; }
  // No byte of the set lies further than this from `first`.
  u32 span() const { return high - low; }

  void add(u32 start, u32 end) {
    if (is_empty()) return void(*this = {start, end});
    if (!bits && (start > high || end < low)) make_bitmap();
    if (bits) each_word(start, end, [&](u32 n, u64 mask) { bits[n] |= mask; });
    low = std::min(low, start), high = std::max(high, end);
  }

  void add(const PageBytes& other) {
    other.each_range([&](u32 start, u32 end) { add(start, end); });
  }

  void remove(const PageBytes& other) {
    if (other.low >= high || other.high <= low) return;
    if (!other.bits && other.low <= low && other.high >= high) return void(*this = {});
    if (!bits) make_bitmap();
    u64 left = 0;
    each_word(low, high, [&](u32 n, u64) { left |= bits[n] &= ~other.word(n); });
    if (!left) *this = {};
  }

  // The first byte that both sets hold, or -1.
  int first_shared(const PageBytes& other) const {
    const u32 start = std::max(low, other.low), end = std::min(high, other.high);
    for (u32 n = start / 64; start < end && n * 64 < end; ++n)
      if (const u64 shared = word(n) & other.word(n)) return int(n * 64) + first_lane(shared);
    return -1;
  }

  template <class F> void each_range(F f) const {
    if (!bits) return is_empty() ? void() : f(low, high);
    const auto holds = [&](u32 byte) { return has(bits[byte / 64], byte % 64); };
    for (u32 start = low, end; start < high; start = end + 1) {
      for (end = start; end < high && holds(end);) ++end;
      if (end > start) f(start, end);
    }
  }

 private:
  static u64 mask_of(u32 n, u32 start, u32 end) {
    const auto below = [&](u32 byte) { return first_lanes(std::max(0, int(byte - n * 64))); };
    return below(end) & ~below(start);
  }
  template <class F> static void each_word(u32 start, u32 end, F f) {
    for (u32 n = start / 64; n * 64 < end; ++n) f(n, mask_of(n, start, end));
  }
  u64 word(u32 n) const { return bits ? bits[n] : mask_of(n, low, high); }
  void make_bitmap() {
    bits = std::make_unique<u64[]>(kPageBytes / 64);
    each_word(low, high, [&](u32 n, u64 mask) { bits[n] = mask; });
  }

  u32 low = 0, high = 0;  // every byte of the set lies between these
  std::unique_ptr<u64[]> bits;
};

// Calls f(page, start, end) for each page's part of a range of addresses.
template <class F> void each_page(u64 address, u64 count, F f) {
  for (const u64 end = address + count; address < end;) {
    const u64 page = address / kPageBytes, base = page * kPageBytes;
    const u64 stop = std::min(end, base + kPageBytes);
    f(page, u32(address - base), u32(stop - base));
    address = stop;
  }
}

}  // namespace pk::standin
