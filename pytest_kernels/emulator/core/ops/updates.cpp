#include "ops/updates.h"

#include "ops/small_floats.h"

namespace pk {
namespace {

template <class F> F apply_float(Arithmetic::Operation operation, F a, F b) {
  if (operation == Arithmetic::kFmax) return extreme<F, true>(a, b);
  if (operation == Arithmetic::kFmin) return extreme<F, false>(a, b);
  return operation == Arithmetic::kFadd ? a + b : a - b;
}

// Applies a float operation to a scalar, or to each element of a packed vector.
u64 apply_floats(const Arithmetic& rules, u64 a, u64 b) {
  const Arithmetic::Operation operation = rules.operation;
  const Arithmetic::Type type = rules.type;
  if (type == Arithmetic::kDouble)
    return bit_cast<u64>(apply_float(operation, bit_cast<double>(a), bit_cast<double>(b)));
  const auto flush = [&](float x) {
    return rules.flushes && type == Arithmetic::kFloat ? flushed(x) : x;
  };
  const auto widen = [&](u32 x) {
    return type == Arithmetic::kFloat  ? flush(bit_cast<float>(x))
           : type == Arithmetic::kHalf ? from_half(x)
                                       : from_bfloat(x);
  };
  u64 result = 0;
  for (u32 at = 0; at < 8 * rules.size; at += type == Arithmetic::kFloat ? 32 : 16) {
    // fp32 has over twice the precision of a 16-bit float, so rounding twice is harmless.
    float x = flush(apply_float(operation, widen(u32(a >> at)), widen(u32(b >> at))));
    if (rules.has_one_nan) x = canonical(x);
    result |= u64(type == Arithmetic::kFloat  ? bit_cast<u32>(x)
                  : type == Arithmetic::kHalf ? to_half(x)
                                              : to_bfloat(x))
              << at;
  }
  return result;
}

template <class T, class F> bool update_each(const Updates& updates, u32* const* old, F f) {
  u8* const data = updates.region->data.get();
  u32 *const low = old ? old[0] : nullptr, *const high = old && sizeof(T) == 8 ? old[1] : nullptr;
  T changes = 0;
  each_lane_unrolled(updates.lanes, [=, &updates, &changes](int lane) {
    u8* const at = data + updates.offsets[lane];
    const u64 upper = sizeof(T) == 8 ? updates.operands[1][lane] : 0;
    const T before = read_as<T>(at), after = T(f(before, updates.operands[0][lane] | upper << 32));
    std::memcpy(at, &after, sizeof after);
    changes |= before ^ after;
    if (low) low[lane] = u32(before);
    if (high) high[lane] = u32(u64(before) >> 32);
  });
  return changes;
}

}  // namespace

u64 Arithmetic::apply(u64 a, u64 b, u64 expected) const {
  const auto is_less = [up = 64 - 8 * size](u64 x, u64 y) { return i64(x << up) < i64(y << up); };
  switch (operation) {
    case kExchange: return b;
    case kCompareSwap: return a == expected ? b : a;
    case kAdd: return a + b;
    case kSub: return a - b;
    case kAnd: return a & b;
    case kNand: return ~(a & b);
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kMax: return is_less(a, b) ? b : a;
    case kMin: return is_less(a, b) ? a : b;
    case kUmax: return std::max(a, b);
    case kUmin: return std::min(a, b);
    case kIncrement: return a >= b ? 0 : a + 1;
    case kDecrement: return a == 0 || a > b ? b : a - 1;
    case kSubIfFits: return a >= b ? a - b : a;
    case kSubSaturated: return a >= b ? a - b : 0;
    case kReverseSub: return b - a;
    case kMaskOr: return (a & ~b) | expected;
    case kWrap: return a >= b ? a - b : a + expected;
    default: return apply_floats(*this, a, b);
  }
}

bool Updates::are_defined() const {
  if (region->all_defined) return true;
  const u8* const state = region->state.get();
  u32 all = kDefinedWord;
  for (u32 at = 0; at < arithmetic.size; at += 4)
    each_lane_unrolled(lanes, [&](int lane) { all &= read_as<u32>(state + offsets[lane] + at); });
  return all == kDefinedWord;
}

bool Updates::apply(u32* const* old) const {
  const Arithmetic how = arithmetic;
  if (region->space == Space::kGlobal && region->size <= Region::kPage)
    region->preserve(0, region->size);
  else if (region->space == Space::kGlobal)
    each_lane(lanes, [&](int lane) { region->preserve(offsets[lane], how.size); });
  const auto any_operation = [=](u64 a, u64 b) { return how.apply(a, b, 0); };
  if (how.size == 8) return update_each<u64>(*this, old, any_operation);
  if (how.operation == Arithmetic::kAdd) return update_each<u32>(*this, old, std::plus<u32>{});
  return update_each<u32>(*this, old, any_operation);
}

}  // namespace pk
