#include "ops/access_races.h"

namespace pk {
namespace {

// The role of a swap that stands for an atomic of 1 or 2 bytes, and of the load before it.
constexpr u16 kWidened = 2048;

// Other threads may own the rest of that word, so only the bytes that the swap changes are judged.
bool changes_byte(const Wave& wave, const Instr& instr, int lane, u32 byte) {
  const auto word = [&](std::size_t n) { return wave.registers.value(instr.ins[n])[lane]; };
  return instr.ins.size() > 3 && u8((word(2) ^ word(3)) >> 8 * byte);
}

// Whether a store's value is computed from `read`. lower/access_roles.py lists a store's sources.
bool is_source(const Wave& wave, const Instr& store, const Touch& read) {
  return std::any_of(store.imms.begin() + kFirstSource, store.imms.end(), [&](i64 source) {
    // The value went through memory or a call, so any read since the last barrier may be in it.
    if (source == 0) return read.epochs[kStrict] >= wave.block.orders[kStrict].barrier;
    // A loop carries the value, so any execution of that load may be in it.
    if (source < 0) return read.load == -source;
    const auto last = wave.last_reads.find(u32(source));
    return read.load == source && last != wave.last_reads.end() && last->second == read.serial;
  });
}

}  // namespace

template bool filter<false, u32>(Wave&, const Instr&, const Access&, const Group<u32>&,
                                 Touch::Kind);
template bool filter<false, u64>(Wave&, const Instr&, const Access&, const Group<u64>&,
                                 Touch::Kind);

bool filter_plain(Wave& wave, const Instr& instr, const Group<u32>& group, Touch::Kind kind) {
  return filter(wave, instr, Access(instr), group, kind);
}

void judge(Wave& wave, const Instr& instr, Region& region, const u8* suspects, u64 offset,
           Mask lanes, Touch::Kind kind, bool changes) {
  Run& run = wave.run;
  const Access access(instr);
  const int lane = first_lane(lanes);
  Histories& histories = region.space == Space::kLds ? wave.block.histories : run.histories;
  const Epochs barriers =
      has(wave.absent, lane) ? wave.absent_since[lane] : wave.block.barrier_epochs();

  Touch touch{};
  touch.kind = kind;
  touch.scope = access.scope;
  touch.reach = reach_of(run.program, access, kind);
  touch.is_volatile = access.is_volatile;
  touch.roles = access.roles;
  touch.derived = access.roles & kWritesBack;
  touch.changes = changes;
  touch.signals = wave.has_released(lanes);
  touch.load = access.number;
  touch.lanes = lanes;
  touch.epochs = run.synchronisation.epochs(wave.orders);
  touch.place = wave.place(instr, lane);
  touch.serial = run.accesses;
  for (u32 byte = 0; byte < access.size && offset + byte < region.size; ++byte) {
    const u64 at = offset + byte;
    if (!suspects[at >> cell_shift(run, region)]) continue;
    if (access.roles & kWidened && byte < 4 && !changes_byte(wave, instr, lane, byte)) continue;
    touch.byte = u16(byte);
    RaceJudge judge(run.synchronisation, wave.orders, barriers, run.inquiry.verdicts,
                    run.on_conflict, histories[region.base + at], touch,
                    region.spot(at - byte % 4));
    if (kind == Touch::kStore) {
      const u32 reg = instr.ins[2 + byte / 4], shift = 8 * (byte % 4);
      touch.value = u8(wave.registers.value(reg)[lane] >> shift);
      touch.defined = !u8(wave.registers.shadow_at(reg, lane) >> shift);
      if (instr.imms.size() > kFirstSource)
        touch.derived =
            judge.has_read([&](const Touch& read) { return is_source(wave, instr, read); });
    }
    judge.judge();
  }
}

void follow_racy_reads(Wave& wave, const Instr& instr) {
  const std::vector<Conflict>& reads = wave.run.inquiry.racy_reads;
  const Registers& registers = wave.registers;
  std::size_t& next = wave.run.next_racy_read;
  for (; next < reads.size() && reads[next].other.serial <= wave.run.accesses; ++next) {
    const Touch& read = reads[next].other;
    if (read.serial != wave.run.accesses) continue;
    const u32 reg = instr.outs[read.byte / 4];
    const u32 byte = 0xffu << 8 * (read.byte % 4);
    each_lane(read.lanes, [&](int lane) {
      const u32 bits = registers.shadow_at(reg, lane), earlier = registers.origin_at(reg, lane);
      // No flag is tested before it has been written once.
      const bool is_early =
          reads[next].cause == Conflict::kUnlessTest && bits & byte && !(earlier & kRacy);
      const u32 origin = kRacy | (reads[next].is_tentative() && !is_early ? 0 : kCertain) | next;
      registers.set_shadow(reg, lane, bits | byte, std::max(origin, earlier));
    });
  }
}

}  // namespace pk
