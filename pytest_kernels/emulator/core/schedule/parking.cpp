// The lanes that are earliest in the program run first, as in lockstep, so that lanes meet again as
// soon as they can. Frames form a tree, and a call site has one frame while any lanes are in it.
#include "schedule/parking.h"

#include <algorithm>

#include "schedule/run.h"

namespace pk {
namespace {

bool agree(const Parked& a, const Parked& b) {
  return a.state == b.state && a.named == b.named && a.collective.perform == b.collective.perform &&
         a.collective.qualifiers == b.collective.qualifiers;
}

template <class F> Mask parked_lanes(const Wave& wave, F matches) {
  Mask lanes = 0;
  for (const Parked& each : wave.parked) lanes |= matches(each) ? each.lanes : 0;
  return lanes;
}

template <class F> void unpark(Wave& wave, F matches) {
  auto& parked = wave.parked;
  parked.erase(std::remove_if(parked.begin(), parked.end(), matches), parked.end());
}

void park(Wave& wave, Parked lanes) {
  const auto is_beside = [&](const Parked& each) {
    return each.frame == lanes.frame && each.pc == lanes.pc && agree(each, lanes);
  };
  lanes.lanes |= parked_lanes(wave, is_beside);
  unpark(wave, is_beside);
  if (lanes.lanes) wave.parked.push_back(lanes);
}

// Parks the lanes that are pending in any frame, or have returned from one.
void park_the_rest(Wave& wave) {
  while (!wave.frames.empty()) {
    Frame& frame = wave.frame();
    const Function& function = frame.function;
    for (const auto& [block, lanes] : frame.pending)
      park(wave, {&frame, &function.code[function.block_starts[block]], lanes});
    frame.pending.clear();
    const Mask inside = frame.entered & parked_lanes(wave, [](const Parked&) { return true; });
    if (frame.caller) {
      frame.give_results(frame.entered & ~inside);
      park(wave, {frame.caller, frame.call + 1, frame.caller_active & ~inside});
    }
    frame.entered = frame.caller_active = inside;
    wave.leave(inside);
  }
}

// Performs the collective of `one` for all the lanes that wait for it.
void perform(Wave& wave, const Parked one) {
  auto& parked = wave.parked;
  const auto agrees = [&](const Parked& each) { return agree(each, one); };
  const Mask lanes = parked_lanes(wave, agrees);
  for (const Parked& each : parked)
    if (agrees(each) && each.skipping & ~lanes)
      wave.run.report({"barrier-divergence",
                       "skipped",
                       {{"waits", wave.place(each)}, {"skips", each.skipped_to}},
                       {},
                       i64(each.named)});
  const auto last = std::partition(parked.begin(), parked.end(), agrees);
  one.collective.perform(wave, {parked.data(), parked.data() + (last - parked.begin()), lanes});
  for (auto each = parked.begin(); each != last; ++each)
    *each = {each->frame, each->pc, each->lanes};
}

Mask missing_lanes(const Wave& wave, const Parked& one) {
  return one.named & wave.live &
         ~parked_lanes(wave, [&](const Parked& each) { return agree(each, one); });
}

void perform_complete(Wave& wave) {
  const auto is_complete = [&](const Parked& each) {
    return each.state == Parked::kWaits && !missing_lanes(wave, each);
  };
  for (auto& parked = wave.parked;;) {
    const auto found = std::find_if(parked.begin(), parked.end(), is_complete);
    if (found == parked.end()) return;
    perform(wave, *found);
  }
}

// The amount of such a finding holds both masks.
void report_mismatch(Wave& wave, const Parked& one, const Parked& other) {
  const bool is_same = one.collective.perform == other.collective.perform &&
                       one.collective.qualifiers == other.collective.qualifiers;
  const int lane = first_lane(other.lanes & one.named);
  wave.run.report({"barrier-divergence",
                   is_same ? "masks" : "operations",
                   {{"waits", wave.place(one)}, {"waits", wave.place(other, lane)}},
                   {},
                   i64(one.named | other.named << kWarpLanes)});
}

// Every lane waits for one that waits elsewhere. If that is waived, the first go on without them.
void break_deadlock(Wave& wave) {
  const Parked one = wave.parked.front();
  const Mask missing = missing_lanes(wave, one);
  report_mismatch(wave, one,
                  *std::find_if(wave.parked.begin(), wave.parked.end(),
                                [&](const Parked& each) { return each.lanes & missing; }));
  perform(wave, one);
}

bool is_earlier(const Parked& a, const Parked& b) {
  std::pair<const Frame*, const Instr*> x{a.frame, a.pc}, y{b.frame, b.pc};
  while (x.first != y.first) {
    auto& deeper = x.first->depth > y.first->depth ? x : y;
    deeper = {deeper.first->caller, deeper.first->call};
  }
  return x.second != y.second ? x.second < y.second : a.frame->depth < b.frame->depth;
}

// Returns false if no lanes are ready.
bool resume_earliest(Wave& wave) {
  const Parked* earliest = nullptr;
  for (const Parked& each : wave.parked)
    if (each.state == Parked::kReady && (!earliest || is_earlier(each, *earliest)))
      earliest = &each;
  if (!earliest) return false;
  const auto is_there = [frame = earliest->frame, pc = earliest->pc](const Parked& each) {
    return each.state == Parked::kReady && each.frame == frame && each.pc == pc;
  };
  wave.frames.resize(earliest->frame->depth + 1);
  for (Frame* frame = earliest->frame; frame; frame = frame->caller)
    wave.frames[frame->depth] = frame;
  wave.registers = wave.frame().registers;
  wave.pc = earliest->pc;
  wave.active = parked_lanes(wave, is_there);
  unpark(wave, is_there);
  return true;
}

// Spinning lanes try again as soon as memory changes, so that those which take a lock in turn meet
// right after it. The limit stops them from starving the other lanes.
void wake_early(Wave& wave) {
  constexpr int kMostEarlyWakes = 256;
  for (Parked& each : wave.parked) {
    if (each.state != Parked::kSpins || each.since == wave.run.progress) continue;
    if (wave.spin.early_wakes == kMostEarlyWakes) return;
    ++wave.spin.early_wakes;
    each.state = Parked::kReady;
    wave.spin.progress = wave.run.progress;
  }
}

// Returns whether any lanes were spinning.
bool wake_all(Wave& wave) {
  bool spins = false;
  for (Parked& each : wave.parked)
    if (each.state == Parked::kSpins) spins = true, each.state = Parked::kReady;
  wave.spin.early_wakes = 0;
  return spins;
}

// Calls f(lanes, named) for each set of active lanes that have the same mask.
template <class F> void each_mask(const Wave& wave, const u32* masks, F f) {
  if (!masks) return f(wave.active, kWarp);
  for (Mask left = wave.active; left;) {
    const u32 named = masks[first_lane(left)];
    const Mask lanes =
        left & lanes_where(kWarpLanes, [=](int lane) { return masks[lane] == named; });
    left &= ~lanes;
    f(lanes, named);
  }
}

}  // namespace

void switch_lanes(Wave& wave) {
  park_the_rest(wave);
  if (wave.parked.empty()) return wave.end();
  perform_complete(wave);
  wake_early(wave);
  bool yields = false;
  while (!resume_earliest(wave))
    if (!(yields = wake_all(wave))) break_deadlock(wave);
  if (wave.parked.empty()) wave.spin.early_wakes = 0;
  wave.spin.awaits = yields;
  if (yields || wave.status == Wave::kAtBarrier) wave.pause();
}

void let_other_lanes_run(Wave& wave) {
  park(wave, {&wave.frame(), wave.pc, wave.active, Parked::kSpins, wave.run.progress});
  switch_lanes(wave);
}

void meet(Wave& wave, const Instr& instr, const Collective& collective, const u32* masks) {
  const auto waiting = [&](Mask lanes, Mask named) {
    return Parked{&wave.frame(),      &instr + 1, lanes, Parked::kWaits,
                  wave.spin.parkings, collective, named};
  };
  bool is_complete = true;
  each_mask(wave, masks, [&](Mask lanes, Mask named) {
    is_complete &= !(named & wave.live & ~wave.active);
    if (const Mask left_out = lanes & ~named)
      wave.run.report({"barrier-divergence",
                       "own-mask",
                       {{"calls", wave.place(instr, first_lane(left_out))}},
                       {},
                       i64(named)});
    if (const Mask others = named & wave.active & ~lanes)
      report_mismatch(wave, waiting(lanes, named), waiting(others, masks[first_lane(others)]));
  });
  if (is_complete) {
    const Parked all = waiting(wave.active, kWarp);
    collective.perform(wave, {&all, &all + 1, wave.active});
    if (wave.status == Wave::kAtBarrier) wave.pause();
    return;
  }
  ++wave.spin.parkings;
  each_mask(wave, masks, [&](Mask lanes, Mask named) { park(wave, waiting(lanes, named)); });
  switch_lanes(wave);
}

Frame* parked_call(const Wave& wave, const Instr& call) {
  for (const Parked& each : wave.parked)
    for (Frame* frame = each.frame; frame; frame = frame->caller)
      if (frame->call == &call && frame->caller == &wave.frame()) return frame;
  return nullptr;
}

Mask waiting_since(const Wave& wave, u64 parkings) {
  return parked_lanes(wave, [=](const Parked& each) {
    return each.state == Parked::kWaits && each.since <= parkings;
  });
}

}  // namespace pk
