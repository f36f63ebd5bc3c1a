// Arrivals at an `mbarrier`, and tests of its phase. Each accesses its 8 bytes of LDS as an atomic
// does, and gives their old value.
//
// A test acquires only what the arrivals of its phase released, so each parity has its own clock.
#include "ops/access_races.h"
#include "ops/async_copies.h"

namespace pk {
namespace {

// ptx/rules/mbarriers.py reads and writes the same fields.
struct BarrierState {
  static constexpr u32 kPhases = 1 << 12;

  u32 pending;
  u32 expected : 20, phase : 12;
};

BarrierState read_state(Wave& wave, const Instr& instr, Region& region, u64 offset, int lane,
                        Touch::Kind kind) {
  for (u32 word = 0; word < 2; ++word) {
    wave.registers.value(instr.outs[word])[lane] = read_as<u32>(&region.data[offset + 4 * word]);
    load_shadow(wave, instr, region, offset + 4 * word, 4, instr.outs[word], lane);
  }
  if (const u8* suspects = suspects_to_judge(wave, region))
    judge(wave, instr, region, suspects, offset, lane_bit(lane), kind, kind == Touch::kUpdate);
  return read_as<BarrierState>(&region.data[offset]);
}

// Collects neighbouring lanes that have the same barrier and phase, to pass them to `kApply`.
template <auto kApply> struct Batch {
  void add(int lane, u32 its_barrier, u32 its_phase) {
    if (its_barrier != barrier || its_phase != phase) finish();
    lanes |= lane_bit(lane), barrier = its_barrier, phase = its_phase;
  }
  void finish() {
    if (lanes) kApply(wave, std::exchange(lanes, 0), barrier, phase);
  }

  Wave& wave;
  Mask lanes = 0;
  u32 barrier = 0, phase = 0;
};

template <class F> void each_barrier(Wave& wave, const Instr& instr, Touch::Kind kind, F f) {
  const Access access(instr);
  for (u32 reg : instr.outs) wave.registers.undefined[reg] &= ~wave.active;
  wave.require_defined(instr, instr.c, wave.active, "mbarrier");
  each_group<Space::kLds>(wave, instr, access, "atomic", [&](const Group<u32>& group) {
    Region& region = *group.region;
    note_read(wave, region);
    filter(wave, instr, access, group, kind);
    each_lane(group.lanes, [&](int lane) {
      const u32 offset = group.offsets[lane];
      f(lane, region, offset, read_state(wave, instr, region, offset, lane, kind));
    });
  });
  if (wave.run.pass == Pass::kFollow) follow_racy_reads(wave, instr);
}

// Makes `c` arrivals. After the fields of `Access`, `imms` says whether later phases expect that
// many fewer, and whether the phase also waits for the lanes' copies.
void arrive(Wave& wave, const Instr& instr) {
  const bool drops = instr.imms[6], tracks = instr.imms[7];
  Batch<track_copies> copiers{wave};
  wave.run.synchronisation.before_signal(wave.orders, wave.active);
  each_barrier(wave, instr, Touch::kUpdate,
               [&](int lane, Region& region, u32 offset, BarrierState state) {
                 const u32 count = wave.registers.value(instr.c)[lane];
                 publish(wave, lane, region, offset + 1 + state.phase % 2, false);
                 if (tracks) copiers.add(lane, u32(region.base + offset), state.phase);
                 state.expected -= drops ? count : 0;
                 state.pending -= count;
                 if (count && !state.pending) state.pending = state.expected, ++state.phase;
                 std::memcpy(&region.data[offset], &state, sizeof state);
                 note_write(wave, region, count);
               });
  copiers.finish();
  wave.run.synchronised(wave, false, true);
}

// Tests whether the phase of parity `c` has ended. The last imm says whether it then acquires.
void test(Wave& wave, const Instr& instr) {
  Batch<await_tracked_copies> waiters{wave};
  Mask passed = 0;
  each_barrier(
      wave, instr, Touch::kRead, [&](int lane, Region& region, u32 offset, BarrierState state) {
        const u32 parity = wave.registers.value(instr.c)[lane];
        if (state.phase % 2 == parity) return;
        passed |= lane_bit(lane);
        observe(wave, lane, Access(instr), region, offset + 1 + parity, true);
        waiters.add(lane, u32(region.base + offset), (state.phase - 1u) % BarrierState::kPhases);
      });
  waiters.finish();
  if (passed && instr.imms[6])
    wave.run.synchronisation.fence(wave.orders, passed, false, true, false);
  if (passed != wave.active) note_poll(wave, instr, wave.active & ~passed);
  wave.run.synchronised(wave, true, false);
}

}  // namespace

void add_mbarrier_handlers(Handlers& handlers) {
  handlers.insert({{"mbarrier_arrive", arrive}, {"mbarrier_test", test}});
}

}  // namespace pk
