// Faster handlers for the usual loads and stores: those that are neither atomic nor volatile, have
// a size of 1, 2, 4, 8 or 16 bytes, and lie in bounds in one region. Lanes that access adjacent
// bytes move a row at a time. Any other access goes to the handlers in ops/access.cpp.
#include "ops/access_races.h"
#include "ops/async_copies.h"
#include "rows.h"

#define INLINE [[gnu::always_inline]] inline

namespace pk {
namespace {

struct Located : Group<u32> {
  Mask uniform;  // whole rows of lanes that have one address
  Mask scattered() const { return lanes & ~(adjacent | uniform); }
};

template <u32 kSize> INLINE void find_rows(Located& group) {
  const Mask rows = full_rows(group.lanes);
  Row not_adjacent{}, not_uniform{};
  each_row(rows, [&](int lane) {
    const Row steps = row_at(group.offsets + lane) - group.offsets[lane];
    not_uniform |= steps;
    not_adjacent |= steps ^ row_indices() * kSize;
  });
  group.adjacent = any(not_adjacent) ? 0 : rows;
  group.uniform = any(not_uniform) ? 0 : rows;
}

// Returns whether the offsets fit in 32 bits.
template <class A>
INLINE bool find_offsets(Located& group, const A* addresses, A shift, int width) {
  u32* const offsets = group.offsets;
  all_lanes(width, [=](int lane) { offsets[lane] = u32(addresses[lane] + shift); });
  if constexpr (sizeof(A) == 4) return true;
  A all = 0;
  if (group.lanes != first_lanes(width))
    return !(group.lanes &
             lanes_where(width, [=](int lane) { return u64(addresses[lane] + shift) >> 32; }));
  all_lanes(width, [=, &all](int lane) { all |= addresses[lane] + shift; });
  return !(u64(all) >> 32);
}

// Whether the judge, or the pass that follows racy reads, has no interest in the next access.
[[gnu::noinline]] bool is_plain_in_replay(const Wave& wave, const Instr& instr,
                                          const Region& region) {
  const Run& run = wave.run;
  if (run.pass == Pass::kJudge) return !suspects_to_judge(wave, region) && !Access(instr).number;
  const std::vector<Conflict>& reads = run.inquiry.racy_reads;
  return run.next_racy_read == reads.size() ||
         reads[run.next_racy_read].other.serial > run.accesses + 1;
}

// Returns whether this file can make the access. It has no effect on the wave.
template <Space kSpace, u32 kSize>
INLINE bool locate(Wave& wave, const Instr& instr, Mask lanes, Located& group) {
  using A = Address<kSpace>;
  const Registers& r = wave.registers;
  if (!lanes || (r.undefined[instr.a] | r.undefined[instr.b]) & wave.active) return false;
  const A* const addresses = r.value<A>(instr.a);
  const auto [region, base] = find_region<kSpace>(wave, addresses[first_lane(lanes)] + instr.imm);
  if (!region || region->size < kSize || region->size >> 32) return false;
  if (!wave.run.is_plain && !is_plain_in_replay(wave, instr, *region)) return false;
  group.region = region;
  group.lanes = lanes;
  if (!find_offsets(group, addresses, A(instr.imm - base), lanes >> 32 ? 64 : 32)) return false;

  Row highest{}, bits{};
  each_row(lanes, [&](int lane) {
    const Row offsets = row_at(group.offsets + lane) & row_mask(lanes >> lane);
    highest = greater_of(highest, offsets), bits |= offsets;
  });
  const Row is_stray = Row(highest > u32(region->size - kSize)) | (bits & (instr.align - 1));
  group.align = kSize;
  if (any(is_stray | (bits & (kSize - 1)))) {
    if (any(is_stray)) return false;
    group.align = instr.align;
  }
  if (kSpace != Space::kLds && region->space == Space::kPrivate) {
    all_lanes(wave.width, [offsets = group.offsets, size = u32(region->size)](int lane) {
      offsets[lane] += lane * size;
    });
  }
  find_rows<kSize>(group);
  return true;
}

INLINE Mask enabled_lanes(const Wave& wave, const Instr& instr) {
  if (instr.b == kTrue) return wave.active;
  return wave.active & lanes_set(wave.width, wave.registers.value(instr.b));
}

// Does what `each_group` does for the counters and the observer.
[[gnu::noinline]] void announce(Wave& wave, const Instr& instr, const char* role,
                                const Located& group, u32 size) {
  if (wave.run.counters) count(wave, instr, group);
  if (!wave.run.observer || group.region->space != Space::kGlobal) return;
  Group<u64> wide;
  wide.region = group.region, wide.lanes = group.lanes;
  std::copy_n(group.offsets, wave.width, wide.offsets);
  // An observer takes the lanes one by one, so it is quicker to give it a row as one long access.
  if (group.adjacent == group.lanes && !wave.run.program.sets_exec)
    wide.lanes = row_starts(group.lanes), size *= kRowLanes;
  notify_observer(wave, instr, role, wide, size);
}

template <u32 kSize>
using Part = std::conditional_t<
    kSize == 1, u8, std::conditional_t<kSize == 2, u16, std::conditional_t<kSize == 4, u32, u64>>>;

template <u32 kSize> constexpr u32 kWords = (kSize + 3) / 4;
template <u32 kSize> using Word = Part<std::min(kSize, 4u)>;

template <u32 kSize> using Results = std::array<u32*, kWords<kSize>>;

// The registers of a load's result, which this makes defined in `lanes`.
template <u32 kSize>
INLINE Results<kSize> start_results(Wave& wave, const Instr& instr, Mask lanes) {
  Results<kSize> outs;
  for (u32 n = 0; n < kWords<kSize>; ++n) {
    const u32 reg = n ? instr.outs[n] : instr.d;
    outs[n] = wave.registers.value(reg);
    wave.registers.undefined[reg] &= ~lanes;
  }
  return outs;
}

template <u32 kSize> INLINE void load_lane(const Results<kSize>& outs, int lane, const u8* at) {
#pragma GCC unroll 4
  for (u32 n = 0; n < kWords<kSize>; ++n) outs[n][lane] = read_as<Word<kSize>>(at + 4 * n);
}

template <u32 kSize> INLINE void load_adjacent(const Results<kSize> outs, int first, const u8* at) {
  if constexpr (kSize == 4) return void(row_at(outs[0] + first) = row_at(at));
#pragma GCC ivdep
#pragma GCC unroll 1
  for (int lane = 0; lane < kRowLanes; ++lane)
    load_lane<kSize>(outs, first + lane, at + lane * kSize);
}

template <u32 kSize> INLINE void load_uniform(const Results<kSize>& outs, int first, const u8* at) {
#pragma GCC unroll 4
  for (u32 n = 0; n < kWords<kSize>; ++n)
    row_at(outs[n] + first) = Row{} + u32(read_as<Word<kSize>>(at + 4 * n));
}

template <u32 kSize> INLINE bool is_defined(const u8* state, const Located& group) {
  using P = Part<kSize>;
  constexpr P kAll = P(kAllLanes / 0xff * kDefined);
  const u32* const offsets = group.offsets;
  P all = kAll;
  const auto check = [=, &all](int lane, u32 bytes) {
    for (u32 at = 0; at < bytes; at += sizeof(P)) all &= read_as<P>(state + offsets[lane] + at);
  };
  Row others{};
  each_row(group.adjacent, [=, &others](int lane) {
    if constexpr (kSize < 4) return check(lane, kRowLanes * kSize);
    for (u32 at = 0; at < kRowLanes * kSize; at += sizeof(Row))
      others |= row_at(state + offsets[lane] + at) ^ kDefinedWord;
  });
  each_row(group.uniform, [=](int lane) { check(lane, kSize); });
  each_lane_unrolled(group.scattered(), [=](int lane) { check(lane, kSize); });
  return all == kAll && !any(others);
}

[[gnu::noinline]] void load_shadows(Wave& wave, const Instr& instr, const Located& group,
                                    u32 size) {
  for (u32 at = 0; at < size; at += 4)
    each_lane(group.lanes, [&](int lane) {
      load_shadow(wave, instr, *group.region, group.offsets[lane] + at, std::min(size, 4u),
                  instr.outs[at / 4], lane);
    });
}

template <Space kSpace, u32 kSize>
[[gnu::noinline]] void load_lanes(Wave& wave, const Instr& instr) {
  const Mask active = wave.active, lanes = enabled_lanes(wave, instr);
  Run& run = wave.run;
  Located group;
  if (!locate<kSpace, kSize>(wave, instr, lanes, group)) return load_any<kSpace>(wave, instr);
  Region& region = *group.region;
  ++run.accesses;
  if (kSpace == Space::kGlobal) wave.since_write += wave.since_write != 0;
  if (run.counters || (kSpace == Space::kGlobal && run.observer))
    announce(wave, instr, "read", group, kSize);
  note_read(wave, region);
  if (run.pass == Pass::kFilter && !is_read_settled(wave, group, kSize)) {
    // In lockstep a wave is one thread, so one lane stands for all that have its address.
    if (wave.lockstep) group.lanes = (lanes & ~group.uniform) | row_starts(group.uniform);
    filter_plain(wave, instr, group, Touch::kRead);
    group.lanes = lanes;
  }

  const auto outs = start_results<kSize>(wave, instr, active);
  const u8* const data = region.data.get();
  const u32* const offsets = group.offsets;
  for (u32* out : outs) each_lane(active & ~lanes, [=](int lane) { out[lane] = 0; });
  each_row(group.adjacent,
           [=](int lane) { load_adjacent<kSize>(outs, lane, data + offsets[lane]); });
  each_row(group.uniform, [=](int lane) { load_uniform<kSize>(outs, lane, data + offsets[lane]); });
  each_lane_unrolled(group.scattered(),
                     [=](int lane) { load_lane<kSize>(outs, lane, data + offsets[lane]); });
  if (!(kSpace == Space::kLds ? region.is_filled() : region.all_defined) &&
      !is_defined<kSize>(region.state.get(), group))
    load_shadows(wave, instr, group, kSize);
  if (run.has_copies) check_copies<u32>(wave, instr, group, false);
}

// Whether nothing but its bytes matters about a read: no check, count or record is due.
template <Space kSpace> INLINE bool is_free_to_read(const Wave& wave, const Region& region) {
  const Run& run = wave.run;
  if (!region.all_defined || run.counters || run.has_copies) return false;
  const Stamps& stamps = region.stamps;
  if (kSpace == Space::kLds)
    return stamps.drops_reads && stamps.last_deferred >= wave.block.orders[kStrict].barrier &&
           !wave.absent;
  return run.worker && !run.observer && !wave.since_write &&
         (region.read_only || region.sharing.use.load(std::memory_order_relaxed) == Sharing::kRead);
}

// The commonest load of all, by a full wave whose rows are all adjacent or all uniform. It needs no
// array of offsets, and so no stack frame. Returns whether it was one of those.
template <Space kSpace, u32 kSize, int kWidth>
INLINE bool load_rows(Wave& wave, const Instr& instr) {
  using A = Address<kSpace>;
  typedef A Addresses __attribute__((vector_size(sizeof(Row))));
  constexpr int kEach = sizeof(Row) / sizeof(A), kRows = kWidth / kRowLanes;
  const Registers& r = wave.registers;
  const A* const addresses = r.value<A>(instr.a);
  const auto [region, base] = find_known_region<kSpace>(wave, addresses[0] + instr.imm);
  if (!region || !is_free_to_read<kSpace>(wave, *region)) return false;

  Addresses not_uniform{}, not_adjacent{}, steps;
  for (int lane = 0; lane < kEach; ++lane) steps[lane] = lane * kSize;
#pragma GCC unroll 32
  for (int lane = 0; lane < kWidth; lane += kEach) {
    const Addresses offsets =
        *reinterpret_cast<const Addresses*>(addresses + lane) - addresses[lane & -kRowLanes];
    not_uniform |= offsets;
    not_adjacent |= offsets ^ (steps + lane % kRowLanes * kSize);
  }
  const bool is_uniform = !any(Row(not_uniform));
  if (!is_uniform && any(Row(not_adjacent))) return false;
  A starts[kRows], highest = 0, bits = 0;
#pragma GCC unroll 16
  for (int row = 0; row < kRows; ++row) {
    starts[row] = addresses[row * kRowLanes] + A(instr.imm - base);
    highest = std::max(highest, starts[row]), bits |= starts[row];
  }
  const u64 bytes = is_uniform ? kSize : kSize * kRowLanes;
  if (highest >= region->size || highest + bytes > region->size ||
      (bits | (is_uniform ? 0 : kSize)) & (instr.align - 1))
    return false;

  const u8* const data = region->data.get();
  const auto outs = start_results<kSize>(wave, instr, first_lanes(kWidth));
#pragma GCC unroll 16
  for (int row = 0; row < kRows; ++row)
    is_uniform ? load_uniform<kSize>(outs, row * kRowLanes, data + starts[row])
               : load_adjacent<kSize>(outs, row * kRowLanes, data + starts[row]);
  return true;
}

template <Space kSpace, u32 kSize> void load(Wave& wave, const Instr& instr) {
  if (kSpace != Space::kPrivate && instr.b == kTrue && !wave.registers.undefined[instr.a]) {
    if (wave.active == kAllLanes && load_rows<kSpace, kSize, kLanes>(wave, instr)) return;
    if (wave.active == kWarp && load_rows<kSpace, kSize, kWarpLanes>(wave, instr)) return;
  }
  load_lanes<kSpace, kSize>(wave, instr);
}

// Whether memory holds each lane's bytes of `packed`.
template <u32 kSize>
[[gnu::noinline]] bool holds(const u8* data, const u8* packed, const Located& group) {
  using P = Part<kSize>;
  const u32* const offsets = group.offsets;
  P differences = 0;
  const auto compare = [=, &differences](int lane, u32 bytes) {
    const u8 *const a = data + offsets[lane], *const b = packed + lane * kSize;
    for (u32 at = 0; at < bytes; at += sizeof(P))
      differences |= read_as<P>(a + at) ^ read_as<P>(b + at);
  };
  Row rows{};
  each_row(group.adjacent, [&](int lane) {
    if constexpr (kSize < 4) return compare(lane, kRowLanes * kSize);
    for (u32 at = 0; at < kRowLanes * kSize; at += sizeof(Row))
      rows |= row_at(data + offsets[lane] + at) ^ row_at(packed + lane * kSize + at);
  });
  each_lane_unrolled(group.lanes & ~group.adjacent, [=](int lane) { compare(lane, kSize); });
  return !differences && !any(rows);
}

// Calls f(lane, bytes) for each adjacent row and each other lane. `bytes` is a constant.
template <u32 kSize, class F> INLINE void each_piece(const Located& group, F f) {
  each_row(group.adjacent,
           [=](int lane) { f(lane, std::integral_constant<u32, kRowLanes * kSize>{}); });
  each_lane_unrolled(group.lanes & ~group.adjacent,
                     [=](int lane) { f(lane, std::integral_constant<u32, kSize>{}); });
}

template <Space kSpace, u32 kSize> void store(Wave& wave, const Instr& instr) {
  Run& run = wave.run;
  const Registers& r = wave.registers;
  Mask undefined = 0;
  for (u32 n = 0; n < kWords<kSize>; ++n) undefined |= r.undefined[n ? instr.ins[2 + n] : instr.c];
  Located group;
  if (run.program.has_polls || undefined & wave.active ||
      !locate<kSpace, kSize>(wave, instr, enabled_lanes(wave, instr), group) ||
      group.region->read_only || group.region->pitch != group.region->row_bytes)
    return store_any<kSpace>(wave, instr);
  Region& region = *group.region;
  ++run.accesses;
  const u32* const offsets = group.offsets;
  if (run.counters || (kSpace == Space::kGlobal && run.observer))
    announce(wave, instr, "write", group, kSize);
  if (run.has_copies) check_copies<u32>(wave, instr, group, true);
  if (run.program.sets_exec && region.can_race()) release_before_write(wave, region, false);
  const bool are_lanes_apart = filter_plain(wave, instr, group, Touch::kStore);
  if (kSpace == Space::kGlobal && region.space == Space::kGlobal)
    each_piece<kSize>(group, [&](int lane, u32 bytes) { region.preserve(offsets[lane], bytes); });

  alignas(64) Word<kSize> words[kLanes * kWords<kSize>];
  const u8* packed = r.value<u8>(instr.c);
  if constexpr (kSize != 4) {
    const u32* values[kWords<kSize>];
    for (u32 n = 0; n < kWords<kSize>; ++n) values[n] = r.value(instr.ins[2 + n]);
    all_lanes(wave.width, [&](int lane) {
      for (u32 n = 0; n < kWords<kSize>; ++n)
        words[lane * kWords<kSize> + n] = Word<kSize>(values[n][lane]);
    });
    packed = reinterpret_cast<const u8*>(words);
  }

  u8 *const data = region.data.get(), *const state = region.state.get();
  // The first lane nearly always shows that memory changes.
  if (const int lane = first_lane(group.lanes); region.stamps.was_read)
    note_write(wave, region,
               std::memcmp(data + offsets[lane], packed + lane * kSize, kSize) ||
                   !holds<kSize>(data, packed, group));
  const auto write = [=](int lane, auto bytes) {
    std::memcpy(data + offsets[lane], packed + lane * kSize, bytes());
  };
  if (region.all_defined)
    each_piece<kSize>(group, write);
  else
    each_piece<kSize>(group, [=](int lane, auto bytes) {
      u8* const states = state + offsets[lane];
      write(lane, bytes);
      std::memset(states, kDefined, bytes());
    });
  if (!are_lanes_apart && region.can_race() && !holds<kSize>(data, packed, group))
    report_clashes(wave, instr, group);
}

template <u32 kSize> void add_plain_handlers(Handlers& handlers) {
  const Handlers unsized = {{"load_flat", load<Space::kGlobal, kSize>},
                            {"load_lds", load<Space::kLds, kSize>},
                            {"load_private", load<Space::kPrivate, kSize>},
                            {"store_flat", store<Space::kGlobal, kSize>},
                            {"store_lds", store<Space::kLds, kSize>},
                            {"store_private", store<Space::kPrivate, kSize>}};
  for (const auto& [name, handler] : unsized) handlers[name + std::to_string(kSize)] = handler;
}

}  // namespace

void add_plain_access_handlers(Handlers& handlers) {
  add_plain_handlers<1>(handlers);
  add_plain_handlers<2>(handlers);
  add_plain_handlers<4>(handlers);
  add_plain_handlers<8>(handlers);
  add_plain_handlers<16>(handlers);
}

}  // namespace pk
