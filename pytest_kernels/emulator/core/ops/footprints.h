// Finds the bytes of an access, for the operations that check waits.
#pragma once

#include "memory/footprint.h"
#include "schedule/wave.h"

namespace pk {

// The part of an access that lies in `space`, which is LDS or global memory. The instruction has
// the access's address and condition in `a` and `b`, and its displacement and size first in `imms`.
inline Footprint footprint_in(Space space, const Wave& wave, const Instr& instr) {
  const Registers& registers = wave.registers;
  const bool is_flat = registers.wide[instr.a];
  Footprint footprint{u32(instr.imms[1])};
  each_lane(wave.active, [&](int lane) {
    const u64 address =
        is_flat ? registers.value<u64>(instr.a)[lane] + instr.imm
                : u64(kLdsAperture) << 32 | u32(registers.value(instr.a)[lane] + instr.imm);
    const u32 aperture = u32(address >> 32);
    const Space found = aperture == kLdsAperture       ? Space::kLds
                        : aperture == kPrivateAperture ? Space::kPrivate
                                                       : Space::kGlobal;
    if (found == space && registers.value(instr.b)[lane]) footprint.add(lane, address);
  });
  return footprint;
}

}  // namespace pk
