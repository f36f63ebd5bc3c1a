// Lanes that are not in lockstep: some are parked while the others of their warp run.
#pragma once

#include "findings.h"
#include "program.h"

namespace pk {

struct Frame;
struct Parked;

// The lanes that take part in a collective, with one entry for each instruction that they are at.
struct Parties {
  const Parked* begin() const { return first; }
  const Parked* end() const { return last; }

  const Parked *first, *last;
  Mask lanes;
};

// An operation that lanes execute together. They meet only if they agree in both fields.
struct Collective {
  // It must reach registers through the parties, since no lanes may be active.
  void (*perform)(Wave&, const Parties&) = nullptr;
  u64 qualifiers = 0;
};

struct Parked {
  enum State { kReady, kSpins, kWaits };

  const Instr& instr() const { return pc[-1]; }

  Frame* frame;
  const Instr* pc;  // where the lanes go on
  Mask lanes;
  State state = kReady;
  // When they were parked: `Run::progress` if they spin, and `Wave::spin.parkings` if they wait.
  u64 since = 0;
  Collective collective = {};
  Mask named = 0;  // the lanes that they wait for
  // Those of them that have gone on past the collective, and where one was seen.
  Mask skipping = 0;
  Place skipped_to = {};
};

// Has the active lanes perform a collective, as soon as all the lanes that they name have come to
// it or exited. `masks` holds each lane's mask, or is null if all name the whole warp.
void meet(Wave& wave, const Instr& instr, const Collective& collective, const u32* masks);
// Parks the active lanes, which spin.
void let_other_lanes_run(Wave& wave);
// Chooses the next lanes to run, once the active ones are parked, pending or gone.
void switch_lanes(Wave& wave);

// The frame of an earlier execution of `call` that parked lanes are still in, or null.
Frame* parked_call(const Wave& wave, const Instr& call);
// The lanes that have waited at a collective since `Wave::spin.parkings` had this value.
Mask waiting_since(const Wave& wave, u64 parkings);

}  // namespace pk
