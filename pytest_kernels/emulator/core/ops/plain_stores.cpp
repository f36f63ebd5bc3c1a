// The handlers for the usual stores.
#include "ops/plain_access.h"

namespace pk {
namespace {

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
  each_row(group.adjacent, [=](int lane) { f(lane, Size<kRowLanes * kSize>{}); });
  each_lane_unrolled(group.lanes & ~group.adjacent, [=](int lane) { f(lane, Size<kSize>{}); });
}

// The race filter's commonest write, inline: adjacent rows of LDS cells that nothing has accessed
// since the barrier. Returns whether it was that, in which case no two lanes share a byte.
template <u32 kSize> INLINE bool stamp_fresh_rows(Wave& wave, const Located& group) {
  Run& run = wave.run;
  Stamps& stamps = group.region->stamps;
  Epoch* const written = stamps.write.epochs.get();
  const Epoch barrier = wave.block.orders[kStrict].barrier;
  if (run.pass != Pass::kFilter || !wave.lockstep || wave.absent || group.adjacent != group.lanes ||
      group.align != kSize || kSize != 1u << run.program.lds_shift || !written ||
      stamps.atomic.epochs || std::max(stamps.last_read, stamps.last_deferred) >= barrier)
    return false;
  const Epoch own = run.synchronisation[kStrict].epoch(wave.orders[kStrict]);
  stamps.last_write = stamps.last_store = std::max(stamps.last_write, own);
  bool is_fresh = true;
  each_row(group.lanes, [&](int lane) {
    Row& row = row_at(written + group.offsets[lane] / kSize);
    if ((is_fresh &= !any(Row(row >= barrier)))) row = Row{} + own;
  });
  return is_fresh;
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
  const bool are_lanes_apart = (kSpace == Space::kLds && stamp_fresh_rows<kSize>(wave, group)) ||
                               filter_plain(wave, instr, group, Touch::kStore);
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

}  // namespace

void add_plain_store_handlers(Handlers& handlers) {
  each_plain_size([&](auto size) {
    const std::string suffix = std::to_string(size());
    handlers["store_flat" + suffix] = store<Space::kGlobal, size()>;
    handlers["store_lds" + suffix] = store<Space::kLds, size()>;
    handlers["store_private" + suffix] = store<Space::kPrivate, size()>;
  });
}

}  // namespace pk
