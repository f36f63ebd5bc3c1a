// The collectives and barriers of a warp, whose lanes may reach them at different instructions.
//
// A collective's first operand is each lane's mask. Lanes meet only if their `imm` is the same.
#include <algorithm>

#include "ops/lanewise.h"
#include "schedule/run.h"

namespace pk {
namespace {

// An operand or result of all the parties. Only undefined lanes have a shadow and an origin.
struct Word {
  void spoil(int lane, u32 bits, u32 from) {
    undefined |= Mask(bits != 0) << lane;
    shadow[lane] = bits;
    origin[lane] = from;
  }
  u32 origin_among(Mask lanes) const {
    u32 greatest = 0;
    each_lane(undefined & lanes, [&](int lane) { greatest = std::max(greatest, origin[lane]); });
    return greatest;
  }
  Mask true_lanes() const {
    return lanes_where(kWarpLanes, [&](int lane) { return value[lane] != 0; });
  }

  alignas(32) u32 value[kWarpLanes];
  u32 shadow[kWarpLanes], origin[kWarpLanes];
  Mask undefined = 0;
};

Word operand(const Parties& parties, std::size_t index) {
  Word word;
  for (const Parked& party : parties) {
    const Registers& registers = party.frame->registers;
    const u32 reg = party.instr().ins[index];
    if (&party == parties.first)
      std::memcpy(word.value, registers.value(reg), sizeof word.value);
    else
      blend(word.value, registers.value(reg), party.lanes);
    each_lane(registers.undefined[reg] & party.lanes, [&](int lane) {
      word.spoil(lane, registers.shadow(reg)[lane], registers.origin(reg)[lane]);
    });
  }
  return word;
}

void set_result(const Parties& parties, const Word& word) {
  for (const Parked& party : parties) {
    const Registers& registers = party.frame->registers;
    const u32 reg = party.instr().d;
    blend(registers.value(reg), word.value, party.lanes);
    registers.undefined[reg] &= ~party.lanes;
    each_lane(word.undefined & party.lanes, [&](int lane) {
      registers.set_shadow(reg, lane, word.shadow[lane], word.origin[lane]);
    });
  }
}

// Calls f(team, named) for each set of lanes that have the same mask.
template <class F> void each_team(const Parties& parties, F f) {
  const Word masks = operand(parties, 0);
  for (Mask left = parties.lanes; left;) {
    const u32 named = masks.value[first_lane(left)];
    const Mask team =
        left & lanes_where(kWarpLanes, [&](int lane) { return masks.value[lane] == named; });
    left &= ~team;
    f(team, Mask(named));
  }
}

void fill(Word& word, Mask lanes, u32 value) {
  all_lanes(kWarpLanes, [&](int lane) {
    word.value[lane] = lanes & kLaneBits[lane] ? value : word.value[lane];
  });
}

// Makes a team's result undefined if any of its lanes has an undefined operand.
void spread(Word& result, const Word& from, Mask team) {
  if (!(from.undefined & team)) return;
  const u32 origin = std::max(from.origin_among(team), result.origin_among(team));
  each_lane(team, [&](int lane) { result.spoil(lane, ~0u, origin); });
}

// Named lanes that have exited are ordered too, as they are by a block's barrier.
void sync(Wave& wave, const Parties& parties) {
  each_team(parties, [&](Mask team, Mask named) {
    const bool is_whole = team == wave.live && !(wave.launched & ~named);
    const Mask exited = named & wave.launched & ~wave.live;
    wave.run.synchronisation.sync(wave.orders, is_whole ? kWarp : team | exited,
                                  is_whole ? kWarp : team);
  });
}

// Each lane reads `b` from lane `c`.
void shuffle(Wave& wave, const Parties& parties) {
  const Word masks = operand(parties, 0), given = operand(parties, 1),
             sources = operand(parties, 2);
  const auto source = [&](int lane) { return sources.value[lane] % kWarpLanes; };
  const u32 present = u32(parties.lanes);
  Word result;
  all_lanes(kWarpLanes, [&](int lane) { result.value[lane] = given.value[source(lane)]; });
  each_lane(given.undefined ? parties.lanes : 0, [&](int lane) {
    if (const u32 from = source(lane); has(given.undefined, from))
      result.spoil(lane, given.shadow[from], given.origin[from]);
  });
  const Mask absent = lanes_where(
      kWarpLanes, [&](int lane) { return ~(masks.value[lane] & present) >> source(lane) & 1; });
  Origins& origins = wave.run.origins;
  for (const Parked& party : parties) {
    u32 origin = 0;
    each_lane(absent & party.lanes, [&](int lane) {
      if (!origin || origins[origin].place.thread != kAnyThread)
        origin = origins.record({"shuffle", wave.place(party, lane), {}, 0});
      result.spoil(lane, ~0u, origin);
    });
  }
  each_lane(sources.undefined, [&](int lane) { result.spoil(lane, ~0u, sources.origin[lane]); });
  set_result(parties, result);
}

// Gives the lanes of the team in which `b` is true.
void vote(Wave&, const Parties& parties) {
  const Word flags = operand(parties, 1);
  const Mask votes = flags.true_lanes();
  Word result = operand(parties, 0);
  all_lanes(kWarpLanes, [&](int lane) { result.value[lane] &= u32(votes & parties.lanes); });
  if (flags.undefined)
    each_team(parties, [&](Mask team, Mask) {
      const u32 origin = flags.origin_among(team);
      each_lane(team, [&](int lane) { result.spoil(lane, u32(flags.undefined & team), origin); });
    });
  set_result(parties, result);
}

// Gives the lanes of the team whose other operands are equal to this lane's.
void match(Wave&, const Parties& parties) {
  Word result = operand(parties, 0);
  for (std::size_t n = 1; n < parties.first->instr().ins.size(); ++n) {
    const Word word = operand(parties, n);
    each_lane(parties.lanes, [&](int lane) {
      result.value[lane] &= u32(parties.lanes & lanes_where(kWarpLanes, [&](int other) {
                                  return word.value[other] == word.value[lane];
                                }));
    });
    if (word.undefined) each_team(parties, [&](Mask team, Mask) { spread(result, word, team); });
  }
  set_result(parties, result);
}

// Combines the team's `b`. `imm` is the operation, in the order of ptx/rules/lanes.py.
void reduce(Wave&, const Parties& parties) {
  enum { kAdd, kAnd, kOr, kXor, kUmin, kUmax, kSmin, kSmax };
  const auto combine = [operation = parties.first->instr().imm](u32 a, u32 b) -> u32 {
    switch (operation) {
      case kAdd: return a + b;
      case kAnd: return a & b;
      case kOr: return a | b;
      case kXor: return a ^ b;
      case kUmin: return std::min(a, b);
      case kUmax: return std::max(a, b);
      case kSmin: return std::min(i32(a), i32(b));
      default: return std::max(i32(a), i32(b));
    }
  };
  const Word given = operand(parties, 1);
  Word result{};
  each_team(parties, [&](Mask team, Mask) {
    u32 total = given.value[first_lane(team)];
    each_lane(team & (team - 1), [&](int lane) { total = combine(total, given.value[lane]); });
    fill(result, team, total);
    spread(result, given, team);
  });
  set_result(parties, result);
}

template <void (*kPerform)(Wave&, const Parties&)> void collective(Wave& wave, const Instr& instr) {
  wave.require_defined(instr, instr.a, wave.active, "mask");
  meet(wave, instr, {kPerform, u64(instr.imm)}, wave.registers.value(instr.a));
}

// Precedes a store that lies after the collectives at the sites in `imms`. A lane that one of those
// waits for may still meet it from a later instruction, but not by exiting.
void skipped(Wave& wave, const Instr& instr) {
  for (Parked& each : wave.parked) {
    const Mask lanes = each.named & wave.active;
    if (!lanes || each.skipping || each.frame != &wave.frame()) continue;
    if (!std::binary_search(instr.imms.begin(), instr.imms.end(), each.instr().site)) continue;
    each.skipping = lanes;
    each.skipped_to = wave.place(instr, first_lane(lanes));
  }
}

void report_apart(Wave& wave, const char* cause, Place first, Place other) {
  wave.run.report({"barrier-divergence", cause, {{"waits", first}, {"waits", other}}});
}

// Waits until all 32 lanes are here, for a matrix instruction.
void converge(Wave& wave, const Instr& instr) {
  if (wave.active == kWarp) return;
  const auto check = [](Wave& wave, const Parties& parties) {
    if (parties.lanes != kWarp)
      wave.run.report({"barrier-divergence",
                       "whole-warp",
                       {{"calls", wave.place(*parties.first)}},
                       {},
                       i64(parties.lanes)});
    for (const Parked& party : parties)
      if (party.frame != parties.first->frame)
        report_apart(wave, "aligned", wave.place(*parties.first), wave.place(party));
  };
  meet(wave, instr, {check, reinterpret_cast<std::uintptr_t>(&instr)}, nullptr);
}

// The operands of `named_barrier`. Its `imms` are whether it has iterations, its `Arrival::Form`,
// and whether it is aligned.
enum BarrierOperand { kName, kThreads, kPredicate, kFirstIteration };

// The optimiser may copy a barrier, so it is known by its source site and not by its instruction.
Arrival arrival_of(const Wave& wave, const Parked& party, int lane) {
  const Instr& instr = party.instr();
  const auto value = [&](std::size_t n) {
    return party.frame->registers.value(instr.ins[n])[lane];
  };
  u64 identity = mix(party.frame->call_path, instr.site);
  for (std::size_t n = kFirstIteration; n < instr.ins.size(); ++n)
    identity = mix(identity, value(n));
  return {Arrival::Form(instr.imms[1]),
          value(kName),
          value(kThreads),
          instr.imms[2] ? identity | 1 : 0,
          wave.place(party, lane),
          {}};
}

// The first lane, and any lanes whose operands differ from that one's.
Mask distinct_lanes(const Parked& party) {
  const std::vector<u32>& ins = party.instr().ins;
  const int first = first_lane(party.lanes);
  Mask lanes = lane_bit(first);
  for (std::size_t n = 0; n < ins.size(); ++n) {
    if (n == kPredicate || ins[n] == kZero) continue;
    const u32* values = party.frame->registers.value(ins[n]);
    lanes |= lanes_where(kWarpLanes, [=](int lane) { return values[lane] != values[first]; });
  }
  return lanes & party.lanes;
}

void arrive_together(Wave& wave, const Parties& parties) {
  const int first = first_lane(parties.first->lanes);
  Arrival arrival = arrival_of(wave, *parties.first, first);
  for (const Parked& party : parties)
    each_lane(distinct_lanes(party) & ~lane_bit(first), [&](int lane) {
      const Arrival other = arrival_of(wave, party, lane);
      if (other.form != arrival.form || other.name != arrival.name ||
          other.threads != arrival.threads ||
          (other.identity && arrival.identity && other.identity != arrival.identity))
        report_apart(wave, "aligned", arrival.place, other.place);
    });
  // Warps with different jobs meet at the other barriers from different places.
  if (arrival.name || arrival.threads) arrival.identity = 0;
  if (arrival.form >= Arrival::kCount) {
    const Word flags = operand(parties, kPredicate);
    arrival.votes = {u32(__builtin_popcountll(flags.true_lanes() & parties.lanes)),
                     bool(flags.undefined), flags.origin_among(kWarp)};
  }
  arrive(wave, arrival);
}

void named_barrier(Wave& wave, const Instr& instr) {
  for (u32 reg : {instr.a, instr.b}) wave.require_defined(instr, reg, wave.active, "barrier");
  meet(wave, instr, {arrive_together}, nullptr);
}

// Gives the number of threads whose predicate was true at the last barrier.
void barrier_votes(Wave& wave, const Instr& instr) {
  const Votes& votes = wave.barrier.votes;
  write_result<u32>(wave, instr, [&](u32* out) { std::fill_n(out, kWarpLanes, votes.count); });
  each_lane(votes.is_undefined ? wave.active : 0,
            [&](int lane) { wave.registers.set_shadow(instr.d, lane, ~0u, votes.origin); });
}

}  // namespace

void add_warp_handlers(Handlers& handlers) {
  handlers.insert({{"warp_sync", collective<sync>},
                   {"warp_shuffle", collective<shuffle>},
                   {"warp_vote", collective<vote>},
                   {"warp_match", collective<match>},
                   {"warp_reduce", collective<reduce>},
                   {"skipped", skipped},
                   {"converge", converge},
                   {"named_barrier", named_barrier},
                   {"barrier_votes", barrier_votes}});
}

}  // namespace pk
