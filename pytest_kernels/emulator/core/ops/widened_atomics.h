// The hardware has no atomics of 1 or 2 bytes, so machine code swaps the whole word around one,
// after a load of that word. Its other bytes may be padding, or lie past the end of the buffer.
#pragma once

#include "ops/access.h"

namespace pk {

// The bits of such a word that belong to no element, or 0 if the access cannot be one of those.
inline u32 foreign_bits(const Wave& wave, const Access& access, const Region& region, u64 offset) {
  if (!wave.run.program.sets_exec || access.size != 4 || offset % 4 || offset >= region.size ||
      region.space == Space::kPrivate ||
      (region.pitch == region.row_bytes && offset + 4 <= region.size))
    return 0;
  u32 bits = 0;
  for (u64 at = offset; at < offset + 4; ++at)
    if (at >= region.size || at % region.pitch >= region.row_bytes) bits |= 0xffu << 8 * (at % 4);
  return ~bits ? bits : 0;
}

// Those bits are only compared with themselves and written back, so they count as defined.
inline void define_bits(const Registers& registers, u32 reg, int lane, u32 bits) {
  registers.set_shadow(reg, lane, registers.shadow_at(reg, lane) & ~bits,
                       registers.origin_at(reg, lane));
}

}  // namespace pk
