// A row is as many adjacent lanes as one of the CPU's vectors holds. No result depends on its size.
#pragma once

#include "lanes.h"

#if defined(__AVX512F__)
#define PK_ROWS rows_of_16
#elif defined(__AVX2__)
#define PK_ROWS rows_of_8
#else
#define PK_ROWS rows_of_4
#endif

namespace pk {
// Code that is built for different widths is linked together, so each needs its own names.
inline namespace PK_ROWS {

#if defined(__AVX512F__)
constexpr int kRowLanes = 16;
#elif defined(__AVX2__)
constexpr int kRowLanes = 8;
#else
constexpr int kRowLanes = 4;
#endif
constexpr Mask kRow = (Mask{1} << kRowLanes) - 1;

using Row = u32 __attribute__((vector_size(4 * kRowLanes), aligned(1)));

inline Row& row_at(void* words) { return *static_cast<Row*>(words); }
inline Row row_at(const void* words) { return *static_cast<const Row*>(words); }

// Each lane's index within its row.
inline Row row_indices() {
  static constexpr u32 kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return row_at(kIndices);
}

// All ones in the lanes that the low bits of `lanes` select.
inline Row row_mask(Mask lanes) {
#ifdef __AVX512F__
  return Row(_mm512_movm_epi32(__mmask16(lanes)));
#else
  return Row((row_at(kLaneBits.data()) & u32(lanes)) != 0);
#endif
}

inline bool any(Row row) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask(__m512i(row), __m512i(row));
#elif defined(__AVX2__)
  return !_mm256_testz_si256(__m256i(row), __m256i(row));
#else
  return row[0] | row[1] | row[2] | row[3];
#endif
}

// The lanes of a wave in which `words` are not 0.
[[gnu::always_inline]] inline Mask lanes_set(int width, const u32* words) {
#ifdef __AVX512F__
  const auto row = [=](int lane) {
    return Mask(
               _mm512_test_epi32_mask(__m512i(row_at(words + lane)), __m512i(row_at(words + lane))))
           << lane;
  };
  return row(0) | row(16) | (width == 32 ? 0 : row(32) | row(48));
#else
  return lanes_where(width, [=](int lane) { return words[lane] != 0; });
#endif
}

inline Row greater_of(Row a, Row b) { return a > b ? a : b; }

// The rows in which all lanes are set.
inline Mask full_rows(Mask lanes) {
  for (int by = 1; by < kRowLanes; by *= 2) lanes &= lanes >> by;
  return (lanes & kAllLanes / kRow) * kRow;
}

// The first lane of each of these full rows.
inline Mask row_starts(Mask rows) { return rows & kAllLanes / kRow; }

// Calls f with the first lane of each row that has any of `lanes`.
template <class F> [[gnu::always_inline]] inline void each_row(Mask lanes, F f) {
#pragma GCC unroll 4
  for (int lane = 0; lane < kLanes; lane += kRowLanes)
    if (lanes >> lane & kRow) f(lane);
}

}  // namespace PK_ROWS
}  // namespace pk
