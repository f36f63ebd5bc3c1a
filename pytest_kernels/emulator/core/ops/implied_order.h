// The order that machine code implies. It has no fences, and its plain accesses may be atomic.
//
// docs/internals/races.md has the rules.
#pragma once

#include "ops/access.h"

namespace pk {

// The widest scope that an access may have had in the source.
inline Scope reach_of(const Program& program, const Access& access, Touch::Kind kind) {
  if (!program.sets_exec || access.scope != Scope::kPlain || access.roles & kScalar)
    return access.scope;
  return kind == Touch::kStore && program.writes_through ? Scope::kAgent : Scope::kBlock;
}

// Releases cost memory, so the filter makes them only if some read may acquire one.
inline bool keeps_implied_order(const Run& run) {
  return run.pass == Pass::kJudge || (run.pass == Pass::kFilter && run.program.has_polls);
}

// The wave has no global write in flight, which is all that a release waits for.
inline void release_completed(Wave& wave) {
  Synchronisation& synchronisation = wave.run.synchronisation;
  if (!wave.run.program.writes_through) synchronisation.drain(wave.orders, true);
  synchronisation.fence(wave.orders, kAllLanes, wave.run.program.writes_through, false, true);
}

// Comes before each write to memory that waves share. `signals` says whether it may be a flag's.
inline void release_before_write(Wave& wave, const Region& region, bool signals) {
  const bool is_global = region.space == Space::kGlobal, is_complete = !wave.since_write;
  wave.since_write += is_global;
  if (!keeps_implied_order(wave.run)) return;
  if (is_complete && (is_global || signals))
    release_completed(wave);
  else if (signals)
    wave.run.synchronisation.fence(wave.orders, kAllLanes, false, false, true);
}

// Whether the lanes of a plain store write one address, as those of a flag's store nearly always
// do.
template <class A> bool has_one_address(const Wave& wave, const A* offsets, Mask lanes) {
  const A first = offsets[first_lane(lanes)];
  return !(lanes & lanes_where(wave.width, [=](int lane) { return offsets[lane] != first; }));
}

}  // namespace pk
