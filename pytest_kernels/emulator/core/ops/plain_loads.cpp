// The handlers for the usual loads.
#include "ops/plain_access.h"

namespace pk {
namespace {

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

template <u32 kSize, int kWidth, class A>
INLINE void copy_rows(Wave& wave, const Instr& instr, const u8* data, const A* starts,
                      bool is_uniform) {
  const auto outs = start_results<kSize>(wave, instr, first_lanes(kWidth));
#pragma GCC unroll 16
  for (int lane = 0; lane < kWidth; lane += kRowLanes)
    is_uniform ? load_uniform<kSize>(outs, lane, data + starts[lane / kRowLanes])
               : load_adjacent<kSize>(outs, lane, data + starts[lane / kRowLanes]);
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

  if (kSpace == Space::kLds && instr.is_repeated && kWidth == wave.width) {
    LdsRows& rows = wave.lds_rows[instr.a % wave.lds_rows.size()];
    rows.reg = instr.a, rows.barrier = wave.block.orders[kStrict].barrier;
    rows.step = is_uniform ? 0 : kSize, rows.bits = bits | rows.step;
    rows.data = region->data.get(), rows.displacement = instr.imm;
    rows.below = *std::min_element(starts, starts + kRows), rows.above = region->size - highest;
    std::copy_n(starts, kRows, rows.starts);
  }
  copy_rows<kSize, kWidth>(wave, instr, region->data.get(), starts, is_uniform);
  return true;
}

template <Space kSpace, u32 kSize> [[gnu::noinline]] void load(Wave& wave, const Instr& instr) {
  const Mask* const undefined = wave.registers.undefined;
  if (kSpace == Space::kLds) wave.lds_rows[instr.a % wave.lds_rows.size()].reg = kNoRegister;
  if (kSpace != Space::kPrivate && !(undefined[instr.a] | undefined[instr.b])) {
    const Mask lanes = enabled_lanes(wave, instr);
    if (lanes == kAllLanes && load_rows<kSpace, kSize, kLanes>(wave, instr)) return;
    if (lanes == kWarp && wave.active == kWarp && load_rows<kSpace, kSize, kWarpLanes>(wave, instr))
      return;
  }
  load_lanes<kSpace, kSize>(wave, instr);
}

// An unrolled loop reads LDS at many displacements from one address. If the last of those loads
// found rows, this one has the same rows.
template <u32 kSize> void load_again(Wave& wave, const Instr& instr) {
  const LdsRows& rows = wave.lds_rows[instr.a % wave.lds_rows.size()];
  const i64 shift = instr.imm - rows.displacement, bytes = rows.step ? kSize * kRowLanes : kSize;
  if (rows.reg != instr.a || rows.barrier != wave.block.orders[kStrict].barrier ||
      wave.active != first_lanes(wave.width) || wave.run.has_copies ||
      (rows.step && rows.step != kSize) || shift < -rows.below || shift + bytes > rows.above ||
      (rows.bits | shift) & (instr.align - 1))
    return load<Space::kLds, kSize>(wave, instr);
  if (wave.width == kLanes)
    return copy_rows<kSize, kLanes>(wave, instr, rows.data + shift, rows.starts, !rows.step);
  copy_rows<kSize, kWarpLanes>(wave, instr, rows.data + shift, rows.starts, !rows.step);
}

}  // namespace

void add_plain_load_handlers(Handlers& handlers) {
  each_plain_size([&](auto size) {
    const std::string suffix = std::to_string(size());
    handlers["load_flat" + suffix] = load<Space::kGlobal, size()>;
    handlers["load_lds" + suffix] = load<Space::kLds, size()>;
    handlers["load_private" + suffix] = load<Space::kPrivate, size()>;
    handlers["load_lds_again" + suffix] = load_again<size()>;
  });
}

}  // namespace pk
