// A line that ends in `ran` must be covered, one that ends in `missed` must not be, and one that
// ends in `none` must not count. `never:` lists the outcomes that a line's branches never have.
#pragma once
#define DEVICE __host__ __device__ inline
#define EACH(i, n) for (int i = 0; i < n; ++i)
#define UNROLL _Pragma("unroll")
#define LIMIT 100
// clang-format off
#define CLAMP(v) do {                    \
    if (v > LIMIT) /* ran never:true */  \
      v = LIMIT; /* missed */            \
  } while (0)
#define FUNCTION(name, op) DEVICE int name(int a) { return a op 2; }
#define WITH(v, ...) { int z = v; __VA_ARGS__ }
#define UNINDENTED(name) DEVICE int name(int a) { \
if (a >= 0 && /* ran never:false */               \
a < 0) /* ran never:true */                       \
return 1; /* missed */                            \
return 0; /* ran */                               \
}

UNINDENTED(zero)      // ran
FUNCTION(doubled, *)  // ran
FUNCTION(halved, /)   // missed

DEVICE int never_called(int v) {  // missed
  return v > 0 && v < 9;          // missed never:true,false,true,false
}

template <class T> DEVICE T never_instantiated(T v) {  // missed
  return -v;                                           // missed
}

template <int N> DEVICE int pick(int v) {  // ran
  if constexpr (N == 1) {                  // ran
    return v;                              // ran
  } else if constexpr (N == 2) {           // ran never:else
    return v + 1;                          // ran
  } else {
    static_assert(N == 3);  // none
    return v + 2;           // missed
  }
}

template <bool Negates> DEVICE int sign(int v) {
  if constexpr (Negates) v = -v;            // missed never:then
  constexpr int kOne = Negates ? -1 : 1;    // none
  const int one = Negates ? -1 : 1;         // ran
  static_assert(one == kOne);
  return v * one;                           // ran
}

constexpr int used_on_device(int v) { return v ? v : 1; }  // ran
constexpr int only_constant(int v) { return v + 1; }       // none
inline int on_host(int v) { return v; }                    // none

DEVICE int spellings(int v, const int* p) {
  if (int whole = v * 0.001f) return whole;       // ran never:true
  if (auto odd = v % 2; auto q = p) v = *q + odd; // ran never:true
  while (int low = v & 1) v -= low;               // ran
  if (bool once = false) v = once;                // ran
  if (const int& same = v) v = same;              // ran
  if (v < 0 and v > -9)                           // ran never:true,true,false
    return 1;                                     // missed
  v = v < 0 ? 0 : v > (99) ? 99 : v;              // ran never:true,true
  if (v<-9||v>-1) v += sign<false>(0);            // ran never:true,false
  bool is_big = not(v < 99 or v % 2);             // ran never:false,true,false
  switch (v % 2) {                                // ran never:default
    case 0:                                       // ran
      switch (v) {
        default: break;
      }
      [[fallthrough]];
    case 5: {                                     // ran never:case
      return is_big;                              // ran
    }
  }
  return 1;                                       // missed
}

struct Counter {
  int count;
  DEVICE Counter(int n) : count(n < 0 ? 0 : n) {}  // ran never:true
  DEVICE void unused() { ++count; }                // missed
};

DEVICE int excluded(int v) {  // pragma: no cover
  return v;                   // none
}
