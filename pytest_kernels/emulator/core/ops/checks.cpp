// Instructions for undefined behaviour that the hardware does not detect, and for coverage.
#include "ops/lanewise.h"
#include "schedule/run.h"

namespace pk {
namespace {

// Makes `lanes` of the result undefined. The origin's spot holds the note `imm`, which says why.
void spoil(Wave& wave, const Instr& instr, Mask lanes) {
  Origins& origins = wave.run.origins;
  const Spot note{Space::kNowhere, u32(instr.imm)};
  u32 origin = 0;
  each_lane(lanes, [&](int lane) {
    if (!origin || origins[origin].place.thread != kAnyThread)
      origin = origins.record({kNoted, wave.place(instr, lane), note, 0});
    wave.registers.set_shadow(instr.d, lane, ~0u, origin);
  });
}

void undefined(Wave& wave, const Instr& instr) {
  copy_register(wave.registers, instr.d, wave.registers, kZero, wave.active);
  spoil(wave, instr, wave.active);
}

// Copies `a`, which was read from lane `b`, and makes it undefined where that lane is inactive.
void from_active(Wave& wave, const Instr& instr) {
  copy_register(wave.registers, instr.d, wave.registers, instr.a, wave.active);
  if (wave.active == first_lanes(wave.width)) return;
  const u32* sources = wave.registers.value(instr.b);
  const Mask absent = lanes_where(
      wave.width, [&](int lane) { return !has(wave.active, int(sources[lane] % kLanes)); });
  spoil(wave, instr, absent & wave.active);
}

// Copies `a`, and makes it defined: always if `imm` is set, or else where its origin is a note.
void settle(Wave& wave, const Instr& instr) {
  const Registers& r = wave.registers;
  copy_register(r, instr.d, r, instr.a, wave.active);
  each_lane(r.undefined[instr.d] & wave.active, [&](int lane) {
    if (instr.imm || wave.run.origins.is_noted(r.origin(instr.d)[lane]))
      r.undefined[instr.d] ^= lane_bit(lane);
  });
}

// Reports the note `imm` with the 64-bit index `a`.
void bad_subscript(Wave& wave, const Instr& instr) {
  const int lane = first_lane(wave.active);
  const Spot index{Space::kNowhere, 0, wave.registers.value<i64>(instr.a)[lane]};
  wave.run.report({"note", "", {{"at", wave.place(instr, lane)}}, index, instr.imm});
}

// Marks the probe `imm` if `a` is true in some lane, and the next probe if it is false in some.
void probe(Wave& wave, const Instr& instr) {
  wave.run.require_order();
  std::vector<u8>& reached = *wave.run.launch.probes;
  const std::size_t first = instr.imm;
  if (reached.size() < first + 2) reached.resize(first + 2);
  if (reached[first] && (instr.a == kTrue || reached[first + 1])) return;
  const u32* values = wave.registers.value(instr.a);
  const Mask holds = lanes_where(wave.width, [&](int lane) { return values[lane] != 0; });
  reached[first] |= bool(wave.active & holds);
  reached[first + 1] |= bool(wave.active & ~holds);
}

}  // namespace

void add_check_handlers(Handlers& handlers) {
  handlers.insert({{"undefined", undefined},
                   {"from_active", from_active},
                   {"settle", settle},
                   {"probe", probe},
                   {"bad_subscript", bad_subscript}});
}

}  // namespace pk
