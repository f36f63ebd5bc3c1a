// Reads and writes the race filter's stamps for lanes with any addresses. Its loops have no branch
// that depends on a stamp, because the CPU would mispredict those for random data.
#pragma once

#include "races/ordering.h"
#include "rows.h"

namespace pk {

// Each lane accesses `kCells` adjacent cells.
template <u32 kCells> class ScatteredCells {
 public:
  ScatteredCells(const u32* offsets, Mask lanes, u32 shift) : count(__builtin_popcountll(lanes)) {
    if (lanes == kAllLanes) {
      all_lanes(kLanes, [=](int lane) { firsts[lane] = offsets[lane] >> shift; });
      return;
    }
    u32* next = firsts;
    each_lane(lanes, [&](int lane) { *next++ = offsets[lane] >> shift; });
  }

  // Copies the cells' stamps to this object.
  void fetch(const Epoch* plane) {
    pad();
    each([=](Epoch* held, u32 first) { std::memcpy(held, plane + first, kBytes); });
  }
  // Like `fetch`, and sets the stamps to `epoch`. A lane sees what earlier lanes have set.
  void exchange(Epoch* plane, Epoch epoch) {
    pad();
    each([=](Epoch* held, u32 first) {
      std::memcpy(held, plane + first, kBytes);
      for (Epoch *cell = plane + first, *end = cell + kCells; cell < end; ++cell) *cell = epoch;
    });
  }
  // Copies the stamps back. Of lanes that share a cell, the first has the last word.
  void put(Epoch* plane) const {
#pragma GCC unroll 4
    for (u32 n = count; n--;) std::memcpy(plane + firsts[n], stamps + n * kCells, kBytes);
  }

  template <class F> bool any_is(F holds) const {
    Row found{};
    for (u32 at = 0; at < count * kCells; at += kRowLanes) found |= Row(holds(row_at(stamps + at)));
    return any(found);
  }
  template <class F> void change(F f) {
    for (u32 at = 0; at < count * kCells; at += kRowLanes)
      row_at(stamps + at) = f(row_at(stamps + at));
  }

 private:
  static constexpr u32 kBytes = kCells * sizeof(Epoch);

  void pad() { row_at(stamps + count * kCells / kRowLanes * kRowLanes) = Row{}; }
  template <class F> void each(F f) {
#pragma GCC unroll 4
    for (u32 n = 0, end = count; n < end; ++n) f(stamps + n * kCells, firsts[n]);
  }

  const u32 count;
  alignas(64) u32 firsts[kLanes];
  alignas(64) Epoch stamps[kLanes * kCells + kRowLanes];
};

}  // namespace pk
