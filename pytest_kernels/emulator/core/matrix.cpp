// The multiply-accumulate under MFMA and WMMA. Python widens the inputs and supplies the layout.
//
// ins: for each k a register of A, then for each k one of B, then the accumulators.
// imms: K; the run of lanes that share a row of A (4 or 16); for each k the first lane of A, then
// of B; then for each accumulator and run, the lanes of its row and its first column from those.
#include <cmath>

#include "lanewise.h"
#include "run.h"

namespace pk {
namespace {

constexpr int kMaxDepth = 128;

struct Layout {
  explicit Layout(const Instr& instr)
      : depth(int(instr.imms[0])),
        run(int(instr.imms[1])),
        a_lanes(&instr.imms[2]),
        b_lanes(a_lanes + depth),
        runs(b_lanes + depth) {}

  int depth, run;
  const i64 *a_lanes, *b_lanes, *runs;
};

template <class T> T multiply_add(T a, T b, T c) {
  if constexpr (std::is_integral_v<T>)
    return a * b + c;
  else
    return std::fma(a, b, c);
}

template <class T, int kRun> void accumulate(Wave& wave, const Instr& instr, const Layout& layout) {
  const Registers& r = wave.registers;
  const T *a[kMaxDepth], *b[kMaxDepth];
  for (int k = 0; k < layout.depth; ++k) {
    a[k] = r.value<T>(instr.ins[k]) + layout.a_lanes[k];
    b[k] = r.value<T>(instr.ins[layout.depth + k]) + layout.b_lanes[k];
  }
  const i64* runs = layout.runs;
  for (std::size_t n = 0; n < instr.outs.size(); ++n) {
    const T* c = r.value<T>(instr.ins[2 * layout.depth + n]);
    alignas(64) T aside[kLanes];
    T* out = wave.active == first_lanes(wave.width) ? r.value<T>(instr.outs[n]) : aside;
    // Two runs at once keep more multipliers busy.
    for (int lane = 0; lane < wave.width; lane += 2 * kRun, runs += 4) {
      T sums[2][kRun];
      std::memcpy(sums, c + lane, sizeof sums);
      for (int k = 0; k < layout.depth; ++k) {
        for (int half = 0; half < 2; ++half) {
          const T row = a[k][runs[2 * half]], *columns = b[k] + runs[2 * half + 1];
#pragma GCC unroll 1
          for (int j = 0; j < kRun; ++j)
            sums[half][j] = multiply_add(row, columns[j], sums[half][j]);
        }
      }
      std::memcpy(out + lane, sums, sizeof sums);
    }
    if (out == aside)
      blend(r.value<Bits<T>>(instr.outs[n]), reinterpret_cast<Bits<T>*>(aside), wave.active);
    r.undefined[instr.outs[n]] &= ~wave.active;
  }
}

// The matrix core reads every lane, so what inactive ones hold is undefined.
template <class T> void spread(Wave& wave, const Instr& instr, const Layout& layout) {
  const Registers& r = wave.registers;
  const Mask inactive = first_lanes(wave.width) & ~wave.active;
  const u32 idle_origin =
      inactive ? wave.run.device.record({"lane", wave.place(instr, first_lane(wave.active)), {}, 0})
               : 0;
  // Per lane offset: 0 if that row of A, or column of B, is defined, and else its origin + 1.
  u64 rows[kLanes] = {}, columns[kLanes] = {};
  const auto gather = [&](u64* lines, u32 reg, int first) {
    each_lane((r.undefined[reg] | inactive) >> first, [&](int line) {
      const u32 origin = has(inactive, first + line) ? idle_origin : r.origin(reg)[first + line];
      lines[line] = std::max(lines[line], u64(origin) + 1);
    });
  };
  for (int k = 0; k < layout.depth; ++k) {
    gather(rows, instr.ins[k], int(layout.a_lanes[k]));
    gather(columns, instr.ins[layout.depth + k], int(layout.b_lanes[k]));
  }
  for (std::size_t n = 0; n < instr.outs.size(); ++n) {
    const u32 c = instr.ins[2 * layout.depth + n];
    each_lane(wave.active, [&](int lane) {
      const i64* run = layout.runs + 2 * ((n * wave.width + lane) / layout.run);
      const u64 open = std::max({rows[run[0]], columns[run[1] + lane % layout.run],
                                 has(r.undefined[c], lane) ? u64(r.origin(c)[lane]) + 1 : 0});
      if (open) r.set_shadow<T>(instr.outs[n], lane, ~Bits<T>{0}, u32(open - 1));
    });
  }
}

template <class T> void matrix(Wave& wave, const Instr& instr) {
  const Layout layout(instr);
  layout.run == 16 ? accumulate<T, 16>(wave, instr, layout) : accumulate<T, 4>(wave, instr, layout);
  Mask open = ~wave.active;
  for (u32 reg : instr.ins) open |= wave.registers.undefined[reg];
  if (open & first_lanes(wave.width)) spread<T>(wave, instr, layout);
}

}  // namespace

void add_matrix_handlers(Handlers& handlers) {
  handlers.insert(
      {{"matrix_f32", matrix<float>}, {"matrix_f64", matrix<double>}, {"matrix_i32", matrix<u32>}});
}

}  // namespace pk
