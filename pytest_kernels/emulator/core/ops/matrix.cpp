// The multiply-accumulate for MFMA, WMMA and MMA. Python widens the inputs and supplies the layout.
//
// `ins` holds a register of A for each term, a register of B for each k, and then the accumulators.
// If A is sparse, a register for each term precedes the accumulators and picks that term's k from a
// group of four.
//
// `imms` holds the number of terms, K, the length of a run (the 4, 16 or 32 lanes that share a row
// of A), and whether subnormal results are flushed. Next comes the first lane of each register of
// A, then of B. Last come the lane offsets of the row and first column for each accumulator and
// run.
#include <cmath>
#include <limits>

#include "ops/lanewise.h"
#include "ops/truncated_sums.h"
#include "schedule/run.h"

namespace pk {
namespace {

constexpr int kMaxDepth = 128;

struct Layout {
  explicit Layout(const Instr& instr)
      : terms(int(instr.imms[0])),
        depth(int(instr.imms[1])),
        run(int(instr.imms[2])),
        flushes(instr.imms[3]),
        a_lanes(&instr.imms[4]),
        b_lanes(a_lanes + terms),
        runs(b_lanes + depth),
        a(instr.ins.data()),
        b(a + terms),
        picks(b + depth),
        c(picks + (is_sparse() ? terms : 0)) {}

  bool is_sparse() const { return terms != depth; }
  int k_of(const Registers& r, int term, i64 row) const {
    return is_sparse() ? term / 2 * 4 + (r.value(picks[term])[a_lanes[term] + row] & 3) : term;
  }

  int terms, depth, run;
  bool flushes;
  const i64 *a_lanes, *b_lanes, *runs;
  const u32 *a, *b, *picks, *c;
};

template <class T> T multiply_add(T a, T b, T c) {
  if constexpr (std::is_integral_v<T>)
    return a * b + c;
  else
    return std::fma(a, b, c);
}

template <class T, class V> [[gnu::always_inline]] inline V multiply_add_row(T a, V b, V c) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<T, float>) return _mm512_fmadd_ps(_mm512_set1_ps(a), b, c);
#elif defined(__AVX2__)
  if constexpr (std::is_same_v<T, float>) return _mm256_fmadd_ps(_mm256_set1_ps(a), b, c);
#endif
  for (std::size_t n = 0; n < sizeof(V) / sizeof(T); ++n) c[n] = multiply_add<T>(a, b[n], c[n]);
  return c;
}

template <class T> T flush_below(T x, [[maybe_unused]] T smallest) {
  if constexpr (std::is_same_v<T, float>)
    return bit_cast<float>(bit_cast<u32>(x) & ~(-u32(std::fabs(x) < smallest) >> 1));
  else
    return x;
}

// Sums are copied with these loops, because a memcpy would keep them out of CPU registers.
template <int kRuns, int kRun, class F> [[gnu::always_inline]] inline void each_sum(F f) {
#pragma GCC unroll 4
  for (int at = 0; at < kRuns; ++at) {
#pragma GCC ivdep
#pragma GCC unroll 1
    for (int j = 0; j < kRun; ++j) f(at, j);
  }
}

// Interleaves kRuns runs to hide latency, since each FMA depends on the previous one in its run.
template <class T, int kRun, int kRuns, bool kSparse>
void accumulate(Wave& wave, const Instr& instr, const Layout& layout) {
  const Registers& r = wave.registers;
  const T *a[kMaxDepth], *b[kMaxDepth];
  for (int n = 0; n < layout.terms; ++n) a[n] = r.value<T>(layout.a[n]) + layout.a_lanes[n];
  for (int k = 0; k < layout.depth; ++k) b[k] = r.value<T>(layout.b[k]) + layout.b_lanes[k];
  const i64* runs = layout.runs;
  const T smallest = layout.flushes ? std::numeric_limits<T>::min() : 0;
  for (std::size_t n = 0; n < instr.outs.size(); ++n) {
    const T* c = r.value<T>(layout.c[n]);
    alignas(64) T aside[kLanes];
    T* out = wave.active == first_lanes(wave.width) ? r.value<T>(instr.outs[n]) : aside;
    for (int lane = 0; lane < wave.width; lane += kRuns * kRun, runs += 2 * kRuns) {
      T sums[kRuns][kRun];
      each_sum<kRuns, kRun>([&](int at, int j) { sums[at][j] = c[lane + at * kRun + j]; });
      for (int term = 0; term < layout.terms; ++term) {
#pragma GCC unroll 4
        for (int at = 0; at < kRuns; ++at) {
          const i64 row = runs[2 * at];
          const T factor = a[term][row];
          const T* columns = b[kSparse ? layout.k_of(r, term, row) : term] + runs[2 * at + 1];
#pragma GCC unroll 1
          for (int j = 0; j < kRun; ++j)
            sums[at][j] = multiply_add(factor, columns[j], sums[at][j]);
        }
      }
      each_sum<kRuns, kRun>(
          [&](int at, int j) { out[lane + at * kRun + j] = flush_below(sums[at][j], smallest); });
    }
    if (out == aside)
      blend(r.value<Bits<T>>(instr.outs[n]), reinterpret_cast<Bits<T>*>(aside), wave.active);
    r.undefined[instr.outs[n]] &= ~wave.active;
  }
}

// Like `accumulate`, for a full wave. It takes four accumulators at a time. They nearly always have
// the same columns, and then share each read of B.
template <class T, int kRun>
void accumulate_rows(Wave& wave, const Instr& instr, const Layout& layout) {
  constexpr int kAtOnce = 4, kEach = sizeof(Row) / sizeof(T), kParts = std::min(kRun / kEach, 2);
  typedef T Sums __attribute__((vector_size(sizeof(Row)), aligned(1)));
  const Registers r = wave.registers;
  const int terms = layout.terms, width = wave.width, next = 2 * width / kRun;
  const T *a[kMaxDepth], *b[kMaxDepth];
  for (int n = 0; n < terms; ++n) {
    a[n] = r.value<T>(layout.a[n]) + layout.a_lanes[n];
    b[n] = r.value<T>(layout.b[n]) + layout.b_lanes[n];
  }
  const T smallest = layout.flushes ? std::numeric_limits<T>::min() : 0;
  const auto each = [](auto f) {
#pragma GCC unroll 8
    for (int n = 0; n < kAtOnce * kParts; ++n) f(n / kParts, n % kParts);
  };
  const auto at = [](const T* first, int part) {
    return reinterpret_cast<Sums*>(const_cast<T*>(first)) + part;
  };
  for (std::size_t first = 0; first < instr.outs.size(); first += kAtOnce) {
    T *c[kAtOnce], *outs[kAtOnce];
    for (int n = 0; n < kAtOnce; ++n) {
      c[n] = r.value<T>(layout.c[first + n]), outs[n] = r.value<T>(instr.outs[first + n]);
      r.undefined[instr.outs[first + n]] = 0;
    }
    for (int lane = 0; lane < width; lane += kParts * kEach) {
      const i64* const run = layout.runs + first * next + lane / kRun * 2;
      i64 rows[kAtOnce], other_columns = 0;
      Sums sums[kAtOnce][kParts];
      each([&](int n, int part) {
        rows[n] = run[n * next], other_columns |= run[n * next + 1] ^ run[1];
        sums[n][part] = *at(c[n] + lane, part);
      });
      const auto add_terms = [&](auto column_of) {
        for (int term = 0; term < terms; ++term)
          each([&, factors = a[term], others = b[term] + lane % kRun](int n, int part) {
            sums[n][part] =
                multiply_add_row(factors[rows[n]], *at(others + column_of(n), part), sums[n][part]);
          });
      };
      if (other_columns)
        add_terms([&](int n) { return run[n * next + 1]; });
      else
        add_terms([column = run[1]](int) { return column; });
      each([&](int n, int part) {
        Sums sum = sums[n][part];
        if constexpr (std::is_same_v<T, float>)
          sum = Sums(Row(sum) & ~(Row(Sums(Row(sum) & 0x7fffffff) < smallest) >> 1));
        *at(outs[n] + lane, part) = sum;
      });
    }
  }
}

// A warp's product of 8 rows and 8 columns, whose two accumulators hold four columns each. The
// fields of `Truncation` end `imms`.
void accumulate_truncated(Wave& wave, const Instr& instr, const Layout& layout) {
  constexpr int kRows = 8, kRun = 4, kMostRegisters = kMaxDepth / 4;
  const Registers& r = wave.registers;
  const Truncation how(&instr.imms.back() + 1 - Truncation::kFields);
  Split<32> splits[2 * kMostRegisters], *end = splits;
  bool is_finite = true;
  const auto split_all = [&](Factor* to, const u32* regs, const i64* lanes, int count, int least) {
    Split<32>* const first = end;
    for (int n = 0; n < count; ++n) {
      const float* values = r.value<float>(regs[n]);
      Split<32>* found =
          std::find_if(first, end, [=](auto& each) { return each.values == values; });
      if (found == end) end++->assign(values, least), is_finite &= found->is_finite;
      to[n] = {found, lanes[n]};
    }
  };
  Factor a[kMaxDepth], b[kMaxDepth], picked[kMaxDepth];
  split_all(a, layout.a, layout.a_lanes, layout.terms, how.least_a);
  split_all(b, layout.b, layout.b_lanes, layout.depth, how.least_b);

  float sums[kRows][kColumns];
  for (int row = 0; row < kRows; ++row)
    for (int n = 0; n < 2; ++n)
      std::copy_n(r.value<float>(layout.c[n]) + kRun * row, kRun, &sums[row][kRun * n]);
  for (int row = 0; row < kRows; ++row) {
    for (int n = 0; n < layout.terms; ++n) a[n].lane = layout.a_lanes[n] + kRun * row;
    for (int n = 0; n < (layout.is_sparse() ? layout.terms : 0); ++n)
      picked[n] = b[layout.k_of(r, n, kRun * row)];
    for (int n = 0; n < layout.terms; n += how.block)
      add_block(how, sums[row], a + n, (layout.is_sparse() ? picked : b) + n,
                std::min(how.block, layout.terms - n), is_finite);
  }
  for (int n = 0; n < 2; ++n) {
    u32 results[32];
    for (int lane = 0; lane < 32; ++lane) {
      const float sum = sums[lane / kRun][kRun * n + lane % kRun];
      // The hardware never gives -0.
      results[lane] = sum == sum ? bit_cast<u32>(sum + 0.0f) : 0x7fffffff;
    }
    blend(r.value(instr.outs[n]), results, wave.active);
    r.undefined[instr.outs[n]] &= ~wave.active;
  }
}

// Finds the results that depend on an undefined operand. Its methods return 0 for a defined value,
// and otherwise the origin + 1.
template <class T> class Spread {
 public:
  Spread(Wave& wave, const Instr& instr, const Layout& layout)
      : r(wave.registers), layout(layout), inactive(first_lanes(wave.width) & ~wave.active) {
    if (inactive)
      idle = wave.run.origins.record({"lane", wave.place(instr, first_lane(wave.active)), {}, 0});
    for (int n = 0; n < layout.terms; ++n) note(rows, layout.a[n], layout.a_lanes[n]);
    for (int k = 0; k < layout.depth; ++k) note(columns, layout.b[k], layout.b_lanes[k]);
    if (layout.is_sparse())
      for (int n = 0; n < layout.terms; ++n) note(rows, layout.picks[n], layout.a_lanes[n]);
  }

  // A matrix instruction reads every lane, so the values in inactive lanes count as undefined.
  u64 of_lane(u32 reg, i64 lane) const {
    if (has(inactive, int(lane))) return u64(idle) + 1;
    return has(r.undefined[reg], int(lane)) ? u64(r.origin(reg)[lane]) + 1 : 0;
  }

  u64 of_sum(i64 row, i64 column) const {
    const u64 any = std::max(rows[row], columns[column]);
    if (!any || (!std::is_integral_v<T> && !layout.is_sparse())) return any;
    u64 open = 0;
    for (int term = 0; term < layout.terms; ++term)
      open = std::max(open, of_term(term, row, column));
    return open;
  }

 private:
  void note(u64* lines, u32 reg, i64 first) const {
    each_lane((r.undefined[reg] | inactive) >> first,
              [&](int line) { lines[line] = std::max(lines[line], of_lane(reg, first + line)); });
  }

  // With a sparse A, half of B is never read. Zero times an undefined integer is defined, but zero
  // times an undefined float is not, as the float may be NaN.
  u64 of_term(int term, i64 row, i64 column) const {
    const int k = layout.k_of(r, term, row);
    const i64 a_lane = layout.a_lanes[term] + row, b_lane = layout.b_lanes[k] + column;
    const u64 a = of_lane(layout.a[term], a_lane);
    const u64 pick = layout.is_sparse() ? of_lane(layout.picks[term], a_lane) : 0;
    const u64 b = pick ? pick : of_lane(layout.b[k], b_lane);
    const bool has_zero = (!a && r.value<T>(layout.a[term])[a_lane] == 0) ||
                          (!b && r.value<T>(layout.b[k])[b_lane] == 0);
    return std::is_integral_v<T> && has_zero ? 0 : std::max(a, b);
  }

  const Registers& r;
  const Layout& layout;
  const Mask inactive;
  u32 idle = 0;
  u64 rows[kLanes] = {}, columns[kLanes] = {};
};

template <class T> void accumulate_in_order(Wave& wave, const Instr& instr, const Layout& layout) {
  const bool has_rows = wave.active == first_lanes(wave.width) && instr.outs.size() % 4 == 0;
  const bool is_sparse = layout.is_sparse();
  if (layout.run == 4)
    (is_sparse ? accumulate<T, 4, 4, true> : accumulate<T, 4, 4, false>)(wave, instr, layout);
  else if (layout.run == 16)
    (is_sparse  ? accumulate<T, 16, 2, true>
     : has_rows ? accumulate_rows<T, 16>
                : accumulate<T, 16, 2, false>)(wave, instr, layout);
  else
    (has_rows ? accumulate_rows<T, 32> : accumulate<T, 32, 1, false>)(wave, instr, layout);
}

template <class T, auto kAccumulate = accumulate_in_order<T>>
void matrix(Wave& wave, const Instr& instr) {
  const Layout layout(instr);
  const Registers& r = wave.registers;
  Mask open = ~wave.active;
  for (u32 reg : instr.ins) open |= r.undefined[reg];
  if (!(open & first_lanes(wave.width))) return kAccumulate(wave, instr, layout);

  // A result may have its accumulator's register, so the origins are found first.
  const Spread<T> spread(wave, instr, layout);
  std::vector<std::array<u64, kLanes>> origins(instr.outs.size());
  for (std::size_t n = 0; n < instr.outs.size(); ++n) {
    each_lane(wave.active, [&](int lane) {
      const i64* run = layout.runs + 2 * ((n * wave.width + lane) / layout.run);
      origins[n][lane] = std::max(spread.of_sum(run[0], run[1] + lane % layout.run),
                                  spread.of_lane(layout.c[n], lane));
    });
  }
  kAccumulate(wave, instr, layout);
  for (std::size_t n = 0; n < instr.outs.size(); ++n)
    each_lane(wave.active, [&](int lane) {
      if (const u64 origin = origins[n][lane])
        r.set_shadow<T>(instr.outs[n], lane, ~Bits<T>{0}, u32(origin - 1));
    });
}

// Copies `a`, which each lane and its partner, 16 lanes away, must both hold. Where they differ,
// the ISA does not define the product, so the copy is undefined.
void replicated(Wave& wave, const Instr& instr) {
  const Registers& r = wave.registers;
  const u32* values = r.value(instr.a);
  write_result<u32>(wave, instr, [&](u32* out) { std::copy_n(values, wave.width, out); });
  const Mask unequal =
      lanes_where(wave.width, [=](int lane) { return values[lane] != values[lane ^ 16]; });
  if (!((unequal | r.undefined[instr.a]) & wave.active)) return;
  u32 origin = 0;
  each_lane(wave.active, [&](int lane) {
    const int partner = has(wave.active, lane ^ 16) ? lane ^ 16 : lane;
    const u32 open = r.shadow_at(instr.a, lane) | r.shadow_at(instr.a, partner);
    const u32 differing = (values[lane] ^ values[partner]) & ~open;
    if (differing && !origin)
      origin = wave.run.origins.record({"wmma", wave.place(instr, lane), {}, 0});
    r.set_shadow(instr.d, lane, open | differing,
                 std::max({differing ? origin : 0, r.origin_at(instr.a, lane),
                           r.origin_at(instr.a, partner)}));
  });
}

}  // namespace

void add_matrix_handlers(Handlers& handlers) {
  handlers.insert({{"matrix_f32", matrix<float>},
                   {"matrix_f64", matrix<double>},
                   {"matrix_i32", matrix<u32>},
                   {"matrix_truncated", matrix<float, accumulate_truncated>},
                   {"replicated", replicated},
                   {"flush_below", VECTOR((float, float, float), [](float x, float smallest) {
                      return flush_below(x, smallest);
                    })}});
}

}  // namespace pk
