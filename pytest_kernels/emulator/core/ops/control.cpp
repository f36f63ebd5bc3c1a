// Branches, calls, barriers and other control instructions.
//
// Blocks are numbered in a loop-nested topological order, and a wave always runs its earliest
// pending block, so lanes reconverge as soon as they can. While any lanes are parked,
// schedule/parking.cpp chooses which ones run.
#include <algorithm>

#include "ops/lanewise.h"
#include "schedule/run.h"

namespace pk {
namespace {

constexpr std::size_t kMaxCallDepth = 1000;

Mask lanes_true(Wave& wave, const Instr& instr, u32 reg, const char* role) {
  if (reg == kTrue) return wave.active;
  wave.require_defined(instr, reg, wave.active, role);
  return wave.active & lanes_set(wave.width, wave.registers.value(reg));
}

void return_to_caller(Wave& wave) {
  const Frame& callee = wave.frame();
  wave.leave();
  if (wave.frames.empty()) return wave.end();
  callee.give_results(callee.entered);
  wave.active = callee.caller_active;
  wave.pc = callee.call + 1;
}

void run_next_block(Wave& wave) {
  if (!wave.parked.empty()) return switch_lanes(wave);
  Frame& frame = wave.frame();
  if (frame.pending.empty()) return return_to_caller(wave);
  wave.active = frame.pending.back().lanes;
  wave.pc = &frame.function.code[frame.function.block_starts[frame.pending.back().block]];
  frame.pending.pop_back();
}

// Assigns the target block's phis (`outs`). `ins` holds a condition, then their values.
void move_along_edge(Wave& wave, const Instr& instr, Mask lanes) {
  // If every launched lane takes this edge, a faster full copy can overwrite the unused lanes too.
  if (lanes == wave.launched && wave.width == kLanes) lanes = ~Mask{0};
  const Registers r = wave.registers;
  const u32* source = instr.ins.data();
  for (const u32 phi : instr.outs) {
    ++source;
    if (lanes != kAllLanes || r.undefined[*source] || r.wide[phi]) {
      copy_register(r, phi, r, *source, lanes);
      continue;
    }
    for (int lane = 0; lane < kLanes; lane += kRowLanes)
      row_at(r.value(phi) + lane) = row_at(r.value(*source) + lane);
    r.undefined[phi] = 0;
  }
}

// Whether the active lanes, which all take the branch, are the next to run.
bool goes_straight(const Wave& wave, const Instr& branch) {
  const auto& pending = wave.frame().pending;
  return wave.parked.empty() && (pending.empty() || pending.back().block > branch.imm);
}

[[gnu::noinline]] void take_branch(Wave& wave, const Instr& instr) {
  const Mask lanes = lanes_true(wave, instr, instr.a, instr.imms.size() > 1 ? "retry" : "branch");
  if (!lanes) return;
  move_along_edge(wave, instr, lanes);
  if (lanes == wave.active && goes_straight(wave, instr))
    return void(wave.pc = &instr + instr.jump);
  auto& pending = wave.frame().pending;
  auto at = pending.end();
  while (at != pending.begin() && (at - 1)->block <= instr.imm) --at;
  if (at != pending.end() && at->block == instr.imm)
    at->lanes |= lanes;
  else
    pending.insert(at, {u32(instr.imm), lanes});
  wave.active &= ~lanes;
  if (!wave.active) run_next_block(wave);
}

// Lanes whose condition is true branch to block `imm`. The others continue.
// A second imm marks a branch that decides whether a loop which may poll goes on.
void branch(Wave& wave, const Instr& instr) {
  const Registers& r = wave.registers;
  Mask lanes = wave.active;
  if (instr.a != kTrue) {
    if (r.undefined[instr.a] & lanes) return take_branch(wave, instr);
    if (!(lanes &= lanes_set(wave.width, r.value(instr.a)))) return;
  }
  if (lanes != wave.active || instr.d != kZero || !goes_straight(wave, instr))
    return take_branch(wave, instr);
  wave.pc = &instr + instr.jump;
}

void ret(Wave& wave, const Instr& instr) {
  move_along_edge(wave, instr, wave.active);
  if (!wave.lockstep && !wave.frame().caller) wave.live &= ~wave.active;
  run_next_block(wave);
}

// Ends the active lanes, from any depth of calls.
void exit_lanes(Wave& wave, const Instr&) {
  wave.live &= ~wave.active;
  for (Frame* frame : wave.frames) frame->caller_active &= wave.live;
  switch_lanes(wave);
}

// Calls function `imm`. `ins` holds a condition, then the arguments.
void call(Wave& wave, const Instr& instr) {
  const Mask lanes = lanes_true(wave, instr, instr.a, "call"), active = wave.active;
  if (!lanes) return;
  wave.run.tick(wave, instr);
  const Place place = wave.place(instr, first_lane(lanes));
  if (wave.frames.size() == kMaxCallDepth || wave.stack.size() >= kLocalRegions)
    wave.run.report({"not-emulated", "depth", {{"call", place}}, {}, i64(wave.frames.size())});
  const Frame& caller = wave.frame();
  Frame* const unfinished = wave.parked.empty() ? nullptr : parked_call(wave, instr);
  Frame& callee = unfinished ? wave.join(*unfinished, lanes) : wave.enter(u32(instr.imm), lanes);
  callee.call = &instr;
  callee.caller_active |= active;
  callee.user_site = place.site;
  callee.call_path = mix(caller.call_path, instr.site);
  for (std::size_t n = 1; n < instr.ins.size(); ++n)
    copy_register(callee.registers, callee.function.parameters[n - 1], caller.registers,
                  instr.ins[n], lanes);
}

// A hash of where the wave is, and of the first `count` operands of a `loop`.
u64 state_of(const Wave& wave, const Instr& instr, std::size_t count) {
  u64 hash = mix(mix(wave.frame().serial, &instr - wave.frame().function.code.data()), wave.active);
  for (std::size_t n = 0; n < count; ++n) {
    const u32 reg = instr.ins[n];
    each_lane(wave.active, [&](int lane) {
      hash = mix(hash, wave.registers.wide[reg] ? wave.registers.value<u64>(reg)[lane]
                                                : wave.registers.value(reg)[lane]);
    });
  }
  return hash;
}

// A loop whose counters alone decide when it ends is endless once they repeat, whatever happens to
// memory. Its `loop` has an imm: how many of its first operands are those counters.
void watch_counters(Wave& wave, const Instr& instr) {
  constexpr int kLongestCycle = 256;
  auto& watch = wave.spin.watch;
  const u64 frame = wave.frame().serial;
  // An inner loop's latch comes before the outer loop's, and a callee's frame after its caller's.
  if (watch.latch && (frame != watch.frame ? frame > watch.frame : &instr < watch.latch)) return;
  if (&instr != watch.latch || frame != watch.frame) {
    watch = {&instr, frame, state_of(wave, instr, instr.imm),
             instr.imms.empty() ? 0 : kLongestCycle};
  } else if (watch.left > 0) {
    --watch.left;
    if (state_of(wave, instr, instr.imm) != watch.state) return;
    wave.run.report({"hang", "endless", {{"loops", wave.place(instr, first_lane(wave.active))}}});
    // The finding is waived, and the wave can never do anything else.
    wave.status = Wave::kDone;
    wave.pause();
  }
}

// Remembers the wave's state at a back edge, to see whether it repeats while memory is unchanged.
void note_state(Wave& wave, const Instr& instr) {
  constexpr std::size_t kRemembered = 64;
  const u64 hash = state_of(wave, instr, instr.ins.size());
  auto& states = wave.spin.states;
  for (const auto& [earlier, barriers, parkings] : states) {
    if (earlier != hash) continue;
    wave.spin.repeating |= wave.active;
    if (!wave.lockstep && wave.live & ~wave.spin.repeating & ~waiting_since(wave, parkings))
      continue;
    wave.spin.cycle = barriers == wave.block.barriers ? Wave::kAlone : Wave::kThroughBarriers;
    if (!wave.spin.has_polled) wave.spin.place = wave.place(instr, first_lane(wave.active));
  }
  if (states.size() == kRemembered) states.erase(states.begin());
  states.push_back({hash, wave.block.barriers, wave.spin.parkings});
}

// Runs on every back edge. A wave that polls while nothing changes yields to the others. Without
// lockstep, its own lanes come first.
void loop(Wave& wave, const Instr& instr) {
  constexpr int kPollCost = kSliceBudget / 64, kMostSlicesApart = 4;
  auto& spin = wave.spin;
  wave.run.tick(wave, instr);
  const bool is_idle = spin.progress == wave.run.progress;
  if (spin.probes > 0 && is_idle) --spin.probes, note_state(wave, instr);
  if (spin.is_long) watch_counters(wave, instr);
  if (!wave.pc) return;
  const bool waits = spin.polled && is_idle;
  spin.budget -= waits ? kSliceBudget : spin.polled ? kPollCost : 1;
  spin.polled = false;
  spin.progress = wave.run.progress;
  if (spin.budget > 0) return;
  spin.budget = kSliceBudget;
  spin.is_long = true;
  if (!spin.watch.left) spin.watch = {};
  spin.slices_apart = wave.is_apart() ? spin.slices_apart + 1 : 0;
  if (spin.slices_apart < (waits ? 1 : kMostSlicesApart)) return wave.pause();
  spin.slices_apart = 0;
  let_other_lanes_run(wave);
}

// Waits at a barrier. `imm` identifies the __syncthreads call, or is 0 for a bare s_barrier.
// `ins` holds the iteration of each loop around it.
void barrier(Wave& wave, const Instr& instr) {
  const int lane = first_lane(wave.active);
  const Place place = wave.place(instr, lane);
  u64 identity = mix(wave.frame().call_path, instr.imm);
  for (u32 reg : instr.ins) identity = mix(identity, wave.registers.value(reg)[lane]);
  wave.barrier.place = place;
  wave.barrier.identity = instr.imm ? identity | 1 : 0;
  if (instr.imm) {
    if (const Mask late = wave.active & wave.absent)
      wave.run.report({"barrier-divergence",
                       "lanes",
                       {{"waits", wave.missed}, {"waits", wave.place(instr, first_lane(late))}}});
    const Mask skipping = wave.launched & ~wave.active & ~wave.absent;
    if (skipping) wave.missed = place;
    each_lane(skipping, [&](int lane) { wave.absent_since[lane] = wave.block.barrier_epochs(); });
    wave.absent |= wave.launched & ~wave.active;
  }
  wave.status = Wave::kAtBarrier;
  wave.pause();
}

// The first half of a split barrier.
void barrier_signal(Wave& wave, const Instr&) { wave.run.synchronisation.arrive(wave.orders); }

// The second half. The barrier cannot complete without this wave's own signal.
void barrier_wait(Wave& wave, const Instr& instr) {
  if (!wave.orders[kStrict].arrival)
    wave.run.report({"hang", "no-signal", {{"waits", wave.place(instr, first_lane(wave.active))}}});
  barrier(wave, instr);
}

// The wave waits until its LDS accesses are complete. imm: its global stores too.
void drain(Wave& wave, const Instr& instr) {
  wave.run.synchronisation.drain(wave.orders, instr.imm);
}

// `imms` holds three flags: whether the fence has agent scope, acquires and releases.
void fence(Wave& wave, const Instr& instr) {
  if (!instr.imms[2] && !wave.run.synchronisation.has_releases()) return;
  wave.run.synchronisation.fence(wave.orders, wave.active, instr.imms[0], instr.imms[1],
                                 instr.imms[2]);
}

// Reports the program's note `imm`, such as a trap or unsupported code, if any lane's condition is
// true.
void fail(Wave& wave, const Instr& instr) {
  Mask lanes = lanes_true(wave, instr, instr.a, "branch");
  if (lanes)
    wave.run.report({"note", "", {{"at", wave.place(instr, first_lane(lanes))}}, {}, instr.imm});
}

// Like `fail`, but ignores an undefined condition, because an `assume` is only an optimiser hint.
void assume_not(Wave& wave, const Instr& instr) {
  if (!(wave.registers.undefined[instr.a] & wave.active)) fail(wave, instr);
}

void hostcall(Wave& wave, const Instr& instr) {
  wave.run.require_order();
  wave.run.launch.on_hostcall(wave.place(instr, 0));
  ++wave.run.progress;
}

void thread_id(Wave& wave, const Instr& instr) {
  const Slot& ids = wave.thread_ids[instr.imm];
  if (!wave.parked.empty())
    return write_result<u32>(wave, instr, [&](u32* out) { std::copy_n(ids.lanes, kLanes, out); });
  all_lanes(kLanes,
            [&ids, out = wave.registers.value(instr.d)](int lane) { out[lane] = ids.lanes[lane]; });
  wave.registers.undefined[instr.d] = 0;
}

void block_id(Wave& wave, const Instr& instr) {
  const auto fill = [&](u32* out) {
    all_lanes(kLanes, [=, id = wave.block.index[instr.imm]](int lane) { out[lane] = id; });
  };
  if (!wave.parked.empty()) return write_result<u32>(wave, instr, fill);
  fill(wave.registers.value(instr.d));
  wave.registers.undefined[instr.d] = 0;
}

// The clock does not measure time. It advances on each read, so that loops which wait on it end.
void clock(Wave& wave, const Instr& instr) {
  constexpr u64 kStep = 1000;
  wave.run.require_order();
  const u64 now = wave.run.clock += kStep;
  each_lane(wave.active, [&](int lane) { wave.registers.value<u64>(instr.d)[lane] = now; });
  wave.registers.undefined[instr.d] &= ~wave.active;
  ++wave.run.progress;
}

// Marks a stack slot unwritten when its lifetime starts.
void forget(Wave& wave, const Instr& instr) {
  each_lane(wave.active, [&](int lane) {
    const u32 index = (wave.registers.value(instr.a)[lane] >> kLocalShift) - 1;
    if (index >= wave.stack.size()) return;
    const Region& slot = *wave.stack[index];
    std::memset(&slot.state[lane * slot.size], kUnwritten, slot.size);
  });
}

}  // namespace

void add_control_handlers(Handlers& handlers) {
  handlers.insert({{"branch", branch},
                   {"return", ret},
                   {"exit", exit_lanes},
                   {"call", call},
                   {"loop", loop},
                   {"barrier", barrier},
                   {"barrier_signal", barrier_signal},
                   {"barrier_wait", barrier_wait},
                   {"drain", drain},
                   {"fence", fence},
                   {"fail", fail},
                   {"assume_not", assume_not},
                   {"hostcall", hostcall},
                   {"thread_id", thread_id},
                   {"block_id", block_id},
                   {"clock", clock},
                   {"forget", forget}});
}

}  // namespace pk
