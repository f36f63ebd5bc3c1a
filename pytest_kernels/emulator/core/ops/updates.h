// The arithmetic of atomic read-modify-write operations.
#pragma once

#include "memory/memory.h"

namespace pk {

struct Arithmetic {
  // These two enums are in the order of the lists in lower/memory.py.
  enum Operation : u8 {
    kExchange,
    kCompareSwap,
    kAdd,
    kSub,
    kAnd,
    kNand,
    kOr,
    kXor,
    kMax,
    kMin,
    kUmax,
    kUmin,
    kIncrement,
    kDecrement,
    kSubIfFits,
    kSubSaturated,
    kReverseSub,
    kMaskOr,
    kWrap,
    kFadd,
    kFsub,
    kFmax,
    kFmin
  };
  enum Type : u8 { kInteger, kHalf, kBfloat, kFloat, kDouble };

  // The new value of memory that holds `a`. `expected` is a second operand, if there is one.
  u64 apply(u64 a, u64 b, u64 expected) const;

  Operation operation;
  Type type;
  bool has_one_nan, flushes;
  u32 size;
};

// One instruction's updates, with one operand each, which is defined.
struct Updates {
  // Whether all the bytes that they change are defined, as `apply` requires.
  bool are_defined() const;
  // Returns whether memory has changed. `old`, if given, receives each word of the old values.
  bool apply(u32* const* old = nullptr) const;

  Region* region;
  Mask lanes;
  Arithmetic arithmetic;
  u32 offsets[kLanes], operands[2][kLanes];
};

}  // namespace pk
