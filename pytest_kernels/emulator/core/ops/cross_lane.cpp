// Instructions that move 32-bit values between lanes. Python builds shuffles, DPP and swizzles
// from these.
#include "ops/lanewise.h"
#include "schedule/run.h"

namespace pk {
namespace {

// Each active lane reads `a` from lane source(lane), or its own `c` if that is negative.
template <class Source> void take(Wave& wave, const Instr& instr, Source source) {
  const Registers& r = wave.registers;
  const u32 *values = r.value(instr.a), *fallbacks = r.value(instr.c);
  u32* out = r.value(instr.d);
  each_lane_unrolled(wave.active, [&](int lane) {
    const int from = source(lane);
    out[lane] = from < 0 ? fallbacks[lane] : values[from];
  });
  r.undefined[instr.d] &= ~wave.active;
  if (!(r.undefined[instr.a] | ((r.undefined[instr.b] | r.undefined[instr.c]) & wave.active)))
    return;
  each_lane(wave.active, [&](int lane) {
    if (r.shadow_at(instr.b, lane))
      return r.set_shadow(instr.d, lane, ~0u, r.origin(instr.b)[lane]);
    const int from = source(lane);
    const u32 reg = from < 0 ? instr.c : instr.a;
    const int at = from < 0 ? lane : from;
    r.set_shadow(instr.d, lane, r.shadow_at(reg, at), r.origin_at(reg, at));
  });
}

// Each lane reads `a` from lane `b`. `imm` says whether that lane may be inactive.
void gather(Wave& wave, const Instr& instr) {
  const u32* indices = wave.registers.value(instr.b);
  const Mask readable = instr.imm ? first_lanes(wave.width) : wave.active;
  take(wave, instr, [=](int lane) {
    return indices[lane] < kLanes && has(readable, int(indices[lane])) ? int(indices[lane]) : -1;
  });
  if (!instr.imm) return;
  // Lanes that hold no thread may contain leftover results, so reading one gives an undefined
  // value.
  each_lane(wave.active, [&](int lane) {
    if (indices[lane] < u32(wave.width) && !has(wave.launched, int(indices[lane])))
      wave.registers.set_shadow(instr.d, lane, ~0u,
                                wave.run.origins.record({"lane", wave.place(instr, lane), {}, 0}));
  });
}

// Each lane sends `a` to lane `b`. If several send to one lane, the highest sender's value is kept.
void scatter(Wave& wave, const Instr& instr) {
  const Mask senders = wave.active & wave.exec;
  wave.require_defined(instr, instr.b, senders, "address");
  int writers[kLanes];
  std::fill_n(writers, kLanes, -1);
  each_lane(senders,
            [&](int lane) { writers[wave.registers.value(instr.b)[lane] % kLanes] = lane; });
  take(wave, instr, [&](int lane) { return writers[lane]; });
}

void first_active(Wave& wave, const Instr& instr) {
  take(wave, instr, [from = first_lane(wave.active)](int) { return from; });
}

// Moves 16-bit halves among the registers and lanes of a warp. `ins` holds the sources, and then a
// selector for each result. Each half of a selector is 64 × source + 2 × lane + half.
void rearrange(Wave& wave, const Instr& instr) {
  constexpr int kMostSources = 4, kHalves = 64;
  const Registers& r = wave.registers;
  const std::size_t sources = instr.ins.size() - instr.outs.size();
  u16 halves[kMostSources * kHalves];
  Mask undefined = 0;
  for (std::size_t n = 0; n < sources; ++n) {
    std::memcpy(halves + n * kHalves, r.value(instr.ins[n]), sizeof(u16) * kHalves);
    undefined |= r.undefined[instr.ins[n]];
  }
  for (std::size_t n = 0; n < instr.outs.size(); ++n) {
    const u32 *const selectors = r.value(instr.ins[sources + n]), reg = instr.outs[n];
    u32* const out = r.value(reg);
    each_lane_unrolled(wave.active, [&](int lane) {
      out[lane] = halves[selectors[lane] & 0xffff] | u32(halves[selectors[lane] >> 16]) << 16;
    });
    r.undefined[reg] &= ~wave.active;
    each_lane(undefined ? wave.active : 0, [&](int lane) {
      u32 bits = 0, origin = 0;
      for (int shift : {0, 16}) {
        const u32 at = selectors[lane] >> shift & 0xffff, source = instr.ins[at / kHalves];
        const int from = at % kHalves / 2;
        const u32 open = r.shadow_at(source, from) >> at % 2 * 16 & 0xffff;
        bits |= open << shift;
        origin = std::max(origin, open ? r.origin_at(source, from) : 0);
      }
      r.set_shadow(reg, lane, bits, origin);
    });
  }
}

void ballot(Wave& wave, const Instr& instr) {
  const Registers& r = wave.registers;
  const u32* flags = r.value(instr.a);
  const Mask votes = wave.active & lanes_set(wave.width, flags);
  write_result<u64>(wave, instr,
                    [&](u64* out) { all_lanes(wave.width, [=](int lane) { out[lane] = votes; }); });
  const Mask open = r.undefined[instr.a] & wave.active;
  if (!open) return;
  u32 origin = 0;
  each_lane(open, [&](int lane) { origin = std::max(origin, r.origin(instr.a)[lane]); });
  each_lane(wave.active, [&](int lane) { r.set_shadow<u64>(instr.d, lane, open, origin); });
}

// Gives each lane its own bit of the mask `a`, which is the same in every lane.
void own_bit(Wave& wave, const Instr& instr) {
  const Registers& r = wave.registers;
  const Mask mask = r.value<u64>(instr.a)[0];
  write_result<u32>(wave, instr, [&](u32* out) {
    for (int base = 0; base < wave.width; base += 32)
      for (int lane = 0; lane < 32; ++lane)
        out[base + lane] = (u32(mask >> base) & kLaneBits[lane]) != 0;
  });
  each_lane(r.shadow_at<u64>(instr.a, 0),
            [&](int lane) { r.set_shadow(instr.d, lane, 1, r.origin(instr.a)[0]); });
}

// `ins` holds the mask, and each lane's bit of it. A racy read that gets here decides a branch. If
// that is allowed, it must not pass into the values that the mask selects.
void set_exec(Wave& wave, const Instr& instr) {
  wave.exec = wave.registers.value<u64>(instr.a)[0];
  const u32 origin = wave.registers.origin_at(instr.a, 0);
  if (!(origin & kRacy)) return;
  const int lane = first_lane(wave.registers.shadow<u64>(instr.a)[0]);
  wave.run.report_undefined(origin, {"branch", wave.place(instr, lane)});
  for (u32 reg : instr.ins) wave.registers.undefined[reg] = 0;
}

}  // namespace

void add_cross_lane_handlers(Handlers& handlers) {
  handlers.insert({{"gather", gather},
                   {"scatter", scatter},
                   {"first_active", first_active},
                   {"rearrange", rearrange},
                   {"own_bit", own_bit},
                   {"set_exec", set_exec},
                   {"ballot", ballot}});
}

}  // namespace pk
