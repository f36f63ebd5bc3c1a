// Tells arithmetic on memory that was never written from a copy of it, which a program may make.
#pragma once

#include "schedule/run.h"

namespace pk {

// The role of the first arithmetic on an undefined value. Its parent is the read.
inline constexpr char kComputed[] = "compute";

// The origin of the result of arithmetic on a value from `origin`.
inline u32 computed_from(Wave& wave, const Instr& instr, int lane, u32 origin) {
  Origins& origins = wave.run.origins;
  if (!wave.run.device.poison || origin & kRacy) return origin;
  if (!origins[origin].spot || origins.is_noted(origin)) return origin;
  return origins.record({kComputed, wave.place(instr, lane), {}, origin});
}

}  // namespace pk
