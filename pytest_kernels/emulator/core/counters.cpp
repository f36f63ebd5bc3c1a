#include "counters.h"

#include <algorithm>

#include "ops/access.h"

namespace pk {
namespace {

constexpr u64 kSegmentBytes = 64;
constexpr u32 kMostBanks = 64, kBankBytes = 4, kWidestLdsAccess = 16;

void count_segments(Counts& counts, Mask lanes, const u64* offsets, u32 size) {
  u64 starts[kLanes], *last = starts;
  each_lane(lanes, [&](int lane) { *last++ = offsets[lane]; });
  if (!std::is_sorted(starts, last)) std::sort(starts, last);
  u64 bytes = 0, segments = 0, covered = 0, next_segment = 0;
  for (const u64* start = starts; start != last; ++start) {
    const u64 end = *start + size, end_segment = (end - 1) / kSegmentBytes + 1;
    bytes += end - std::max(*start, covered);
    segments += end_segment - std::max(*start / kSegmentBytes, next_segment);
    covered = end, next_segment = end_segment;
  }
  counts.global_bytes += bytes;
  counts.transactions += segments;
  counts.excess_transactions += segments - (bytes + kSegmentBytes - 1) / kSegmentBytes;
}

// The lanes that LDS serves in one phase: as many as can access each bank once.
Mask lanes_of_phase(int phase, u32 banks, u32 words, bool interleaves) {
  const int count = banks / words;
  if (!interleaves) return first_lanes(count) << phase * count;
  // With 64 banks, ds_read_b128 serves lanes 0-3, 12-15 and 20-27, and then the others below 32.
  if (banks == 64) return Mask{phase % 2 ? ~0x0ff0f00fu : 0x0ff0f00fu} << phase / 2 * 32;
  // With 32, it pairs lanes 0-3 with 20-23, 4-7 with 16-19, 8-11 with 28-31, 12-15 with 24-27.
  const int quad = phase % 4;
  return (Mask{0xf} << 4 * quad | Mask{0xf} << (16 + 4 * (quad ^ 1))) << phase / 4 * 32;
}

// The extra cycles that one phase takes. Lanes that access the same word do not conflict.
u32 conflicts_of_phase(Mask lanes, const u64* offsets, u32 at, u32 banks, u32 words) {
  u32 held[kMostBanks][kLanes], depth[kMostBanks] = {}, deepest = 1;
  each_lane(lanes, [&](int lane) {
    const u32 first = u32(offsets[lane] + at) / kBankBytes;
    for (u32 word = first; word < first + words; ++word) {
      u32 *bank = held[word & (banks - 1)], &count = depth[word & (banks - 1)];
      if (std::find(bank, bank + count, word) == bank + count) bank[count++] = word;
      deepest = std::max(deepest, count);
    }
  });
  return deepest - 1;
}

u64 bank_conflicts(const Wave& wave, const Instr& instr, Mask lanes, const u64* offsets,
                   u32 banks) {
  const Access access(instr);
  const u32 align = wave.run.program.sets_exec ? kWidestLdsAccess : access.align;
  u64 conflicts = 0;
  // The back end splits an access into pieces that are no wider than its alignment.
  for (u32 at = 0, piece; at < access.size; at += piece) {
    piece = std::clamp(align, kBankBytes, kWidestLdsAccess);
    while (piece > kBankBytes && piece > access.size - at) piece /= 2;
    const u32 words = piece / kBankBytes;
    const bool interleaves = words == 4 && wave.width == kLanes && !instr.outs.empty();
    for (int phase = 0; phase * banks < wave.width * words; ++phase)
      conflicts += conflicts_of_phase(lanes & lanes_of_phase(phase, banks, words, interleaves),
                                      offsets, at, banks, words);
  }
  return conflicts;
}

}  // namespace

void Counters::add(const Counters& other) {
  for (std::size_t site = 0; site < sites.size(); ++site)
    for (const auto count :
         {&Counts::instructions, &Counts::lanes, &Counts::matrix, &Counts::global_bytes,
          &Counts::transactions, &Counts::excess_transactions, &Counts::bank_conflicts})
      sites[site].*count += other.sites[site].*count;
}

void Counters::execute(const Wave& wave, const Instr& instr) {
  const Function& function = wave.frame().function;
  for (const auto& [site, instructions, matrix] : function.work[&instr - function.code.data()]) {
    Counts& counts = sites[wave.cited(site)];
    counts.instructions += instructions;
    counts.lanes += u64(instructions) * __builtin_popcountll(wave.active & wave.exec);
    counts.matrix += matrix;
  }
}

void Counters::access(const Wave& wave, const Instr& instr, const Region& region, Mask lanes,
                      const u64* offsets) {
  Counts& counts = sites[wave.cited(instr.site)];
  if (region.space == Space::kLds)
    counts.bank_conflicts += bank_conflicts(wave, instr, lanes, offsets, lds_banks);
  else if (region.space == Space::kGlobal && region.counted && !region.unchecked)
    count_segments(counts, lanes, offsets, Access(instr).size);
}

}  // namespace pk
