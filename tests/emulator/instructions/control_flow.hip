#include "portable.h"

CALLED u32 collatz(u32 x) {
  u32 steps = 0;
  for (u64 n = x % 1000 + 1; n != 1; ++steps) n = n & 1 ? 3 * n + 1 : n / 2;
  return steps;
}

CALLED u32 loop_exits(u32 x) {
  u32 sum = 0;
  for (u32 i = 0; i < x % 13; ++i) {
    if ((x >> i & 3) == 1) continue;
    for (u32 j = 0;; ++j) {
      if (i * j == 21) return ~sum;
      if (j > (x >> 8) % 9) break;
      if (sum % 31 == 30) goto done;
      sum += i ^ j * x;
    }
  }
  sum *= 3;
done:
  return sum;
}

CALLED u32 switches(u32 x) {
  u32 y = x;
  switch (x % 11) {
    case 0: y += 5; [[fallthrough]];
    case 1:
    case 7: y *= 9; break;
    case 3: return collatz(x);
    default: y = ~y;
  }
  switch (u64(x % 4) << 40) {
    case 1ull << 40: return y + collatz(y);
    case 3ull << 40: return y ^ loop_exits(y);
  }
  return y;
}

CALLED u32 rotating_phis(u32 x) {
  u32 a = 1, b = 2, c = x;
#pragma nounroll
  for (u32 i = 0; i < x % 17; ++i) {
    const u32 old = a;
    a = b, b = c, c = old;
  }
  return a + 10 * b + 100 * c;
}

CALLED u32 irreducible(u32 x) {
  u32 y = x, left = x % 23;
  if (x & 32) goto second;
  if (x & 64) goto third;
first:
  y = y * 5 + 1;
second:
  y ^= y >> 3;
  if (!left--) return y;
  if (y & 4) goto first;
third:
  y += collatz(y % 7);
  if (y & 8) goto second;
  goto first;
}

CALLED u32 duffs_device(u32 x) {
  u32 y = x, rounds = x % 5 + 1;
  switch (x >> 3 & 3) {
    case 0: do { y = y * 3 + 1;
        case 3: y ^= y >> 5;
        case 2: y += 77;
        case 1: y *= 11;
      } while (--rounds);
  }
  return y;
}

CALLED u32 tree(u32 depth, u32* visits) {
  u32 own[2] = {depth, 1};
  ++*visits;
  if (depth > 1) own[1] += tree(depth - 1, own) * tree(depth - 2, visits);
  return own[0] + own[1];
}

CALLED u32 recursion(u32 x) { return tree(x % 8, &x) + x; }

__device__ u32 (*table[])(u32) = {collatz, loop_exits, switches};

CALLED u32 function_pointers(u32 x) {
  u32 (*chosen)(u32) = x & 8 ? table[x % 3] : +[](u32 y) { return y + 1; };
  return chosen(x);
}

struct Shape {
  __device__ virtual u32 area() const = 0;
  __device__ virtual ~Shape() {}
};
struct Named {
  __device__ virtual u32 name(u32 x) { return x + id; }
  u32 id = 9;
};
struct Square : Shape {
  __device__ Square(u32 side) : side(side) {}
  __device__ u32 area() const override { return side * side; }
  u32 side;
};
struct Ring : Named, Square {
  __device__ Ring(u32 side) : Square(side) {}
  __device__ u32 area() const override { return 3 * side + id; }
};

CALLED u32 area_of(const Shape& shape) { return shape.area(); }
CALLED u32 call_member(Named& named, u32 (Named::*member)(u32)) { return (named.*member)(4); }

CALLED u32 virtual_calls(u32 x) {
  Square square(x);
  Ring ring(x);
  return area_of(x & 1 ? square : ring) + call_member(ring, &Named::name);
}

struct Padded {
  u8 tag;
  double weight;
  u16 parts[3];
  bool flag;
};
struct Large {
  u32 values[70];
};

CALLED Padded heavier(Padded p) { return p.weight *= 2, p.parts[p.tag % 3] = 5, p; }
CALLED Large bumped(Large large, u32 at) { return ++large.values[at % 70], large; }

CALLED u32 structs_by_value(u32 x) {
  const Padded p = heavier({u8(x), x / 4.0, {1, 2, u16(x)}, x > 9});
  Large large{};
  large.values[x % 70] = x;
  const Large other = bumped(large, x >> 1);
  return u32(p.weight) + p.parts[2] + p.flag + large.values[x / 2 % 70] + other.values[x % 70];
}

CALLED u32 private_sort(u32 x) {
  u16 keys[19];
  const u32 count = x % 19 + 1;
  for (u32 i = 0; i < count; ++i) {
    const u16 key = (x = x * 1664525 + 1013904223) >> 16;
    u32 at = i;
    for (; at && keys[at - 1] > key; --at) keys[at] = keys[at - 1];
    keys[at] = key;
  }
  return keys[count / 2];
}

// The optimiser makes vectors of these arrays, and copies their unwritten elements about.
CALLED u32 partly_written(u32 x) {
  struct {
    u8 bytes[8];
    u32 words[4];
  } a, b;
  a.bytes[x % 8] = x, a.words[x % 4] = x * 3;
  b = a;
  return b.bytes[x % 8] + b.words[x % 4];
}

CALLED u32 bit_fields(u32 x) {
  struct __attribute__((packed)) Fields {
    u32 low : 3;
    int middle : 14;
    u64 high : 39;
    u32 last : 24;
  } fields[3];
  Fields& f = fields[x % 3];
  f.middle = x, f.low = x >> 4, f.last = x;
  return f.middle + f.low + f.last;
}

CALLED u32 byte_copies(u32 x) {
  u8 bytes[1500], more[1500];
  __builtin_memset(bytes, x, sizeof bytes);
  for (u32 i = 0; i < 40; ++i) bytes[i] = i * x;
  __builtin_memmove(bytes + x % 7, bytes + 3, x % 29);
  __builtin_memset(bytes + 9, 1, x % 5);
  __builtin_memcpy(more, bytes, sizeof bytes);
  __builtin_memcpy(more + 1, bytes + x % 9, 7);
  for (u32 i = 0; i < 40; ++i) x = x * 31 + more[i];
  return x + more[x % 1500];
}

struct Node {
  short key;
  float weight;
  const char* text;
  const Node* next;
};
__device__ Node tails[2] = {{1, 2, "x", nullptr}, {3, 4, "y", nullptr}};
__device__ const Node nodes[3] = {
    {-3, 1.5f, "a \"b\"\\, !c", &tails[1]}, {4, 1e9f, "é\n", nullptr}, {5, 0.1f, "", tails}};
__constant__ u64 primes[2][3] = {{2, 3, 5}, {7, 11, 1ull << 61}};

CALLED u32 initialisers(u32 x) {
  static const u8 squares[] = {0, 1, 4, 9, 16};
  u32 y = squares[x % 5] + primes[x & 1][x % 3] % 1001;
  for (const Node* node = &nodes[x % 3]; node; node = node->next) {
    y += node->key + u32(node->weight);
    for (const char* c = node->text; *c; ++c) y = y * 7 + u8(*c);
  }
  return y;
}

__device__ u32 program(int which, u32 x) {
  switch (which) {
    case 0: return collatz(x);
    case 1: return loop_exits(x);
    case 2: return switches(x);
    case 3: return rotating_phis(x);
    case 4: return irreducible(x);
    case 5: return duffs_device(x);
    case 6: return recursion(x);
    case 7: return function_pointers(x);
    case 8: return virtual_calls(x);
    case 9: return structs_by_value(x);
    case 10: return private_sort(x);
    case 11: return partly_written(x);
    case 12: return bit_fields(x);
    case 13: return byte_copies(x);
    case 14: return initialisers(x);
  }
  __builtin_trap();
}
