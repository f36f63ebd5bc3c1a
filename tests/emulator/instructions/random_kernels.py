"""Seeded random kernels: random programs with every width and float, between which lanes trade.

Their results do not depend on what the compiler fuses, or on the bits of a NaN.
"""

import random

from random_programs import Writer

BLOCK = 96
# Clang 15 miscompiles an indexed write to an array of 8 bytes in registers: it replaces two.
_BYTES = 19
_INTEGERS = "i8 u8 i16 u16 i32 u32 i64 u64".split()
_FLOATS = {"half": "f16", "float": "f", "double": ""}
_PRELUDE = """#include "expressions.h"
#pragma clang fp contract(off)
#define CALLED __device__ __attribute__((noinline))
#define INLINED __device__ __forceinline__
#define half _Float16
template <class T> INLINED u32 hash(T x) { return u32(u64(x) >> 32) * 3 + u32(x); }
INLINED u32 bits(half x) { return x != x || x == 0 ? 0 : as<u16>(x); }
INLINED u32 bits(float x) { return x != x || x == 0 ? 0 : as<u32>(x); }
INLINED u32 bits(double x) { return x != x || x == 0 ? 0 : hash(as<u64>(x)); }
template <class T> INLINED T least(T a, T b) { return a < b ? a : b; }
template <class T> INLINED T most(T a, T b) { return a < b ? b : a; }
template <class T> INLINED T ranged(T x) { return x > -30000 && x < 30000 ? x : T(7); }
"""
# The operands have the type T, which has N bits.
_ON_INTEGERS = (
    *(f"u64({{}}) {sign} u64({{}})" for sign in "+-*"),
    *(f"{{}} {sign} {{}}" for sign in ("&", "| ~", "^", "<", ">=", "!=")),
    *(f"{{}} {sign} T({{}} & 0x7e7e7e7e7e7e7e7e | 2)" for sign in "/%"),
    "{} / T(7)",
    "u64({}) << ({} & (N - 1))",
    "{} >> ({} & (N - 1))",
    "{} >> (N / 2) & 0x3f",
    "least({}, {})",
    "most({}, least({}, {}))",
    "least(most({}, T(3)), T(100))",
    "({} & 0xff00ff) | ({} & 0xff00)",
    "__builtin_rotateleftN({}, {})",
    "__builtin_bitreverseN({})",
    "__builtin_bswap64({}) >> (64 - N)",
    "__popcll({}) + __clzll({}) + __ffs(u32({}))",
    "__mul24({}, {})",
    "__umul64hi({}, {})",
)
_ON_FLOATS = (
    *(f"{{}} {sign} {{}}" for sign in "+-*/"),
    "-{} * T(0.5)",
    "{} < {} ? {} : T(2)",
    "least(most({}, T(0)), T(1))",
    *(f"__builtin_{name}F({{}})" for name in ("fabs", "floor", "ceil", "trunc", "rint")),
    *(f"__builtin_{name}F({{}}, {{}})" for name in ("fmin", "fmax")),
    "__builtin_fmaF({}, {}, {})",
)
_VECTORS = {"u8, 4": "+-*^", "u16, 2": "+-*&", "half, 2": "+-*", "float, 2": "+-*"}


class _Writer(Writer):
    def _integer(self, type_, depth):
        rng = self._rng
        if depth <= 0:
            low, high = (Writer._value(self, 0) for _ in range(2))
            return f"{type_}({low} + (u64({high}) << 31))" if "64" in type_ else f"{type_}({low})"
        if rng.random() < 0.2:
            return f"{type_}({self._integer(rng.choice(_INTEGERS), depth - 1)})"
        pattern = rng.choice(_ON_INTEGERS).replace("T", type_).replace("N", type_[1:])
        return f"{type_}({pattern.format(*(self._integer(type_, depth - 1) for _ in range(3)))})"

    def _float(self, type_, depth):
        rng = self._rng
        if depth <= 0:
            # The lowest bit of the exponent is clear, so that these are finite.
            any_bits = {
                "half": "as<half>(u16({} & ~0x400))",
                "float": "as<float>({} & ~0x800000)",
                "double": "as<double>({} * 0x100000001 & ~(u64(1) << 52))",
            }[type_]
            whole = f"{type_}({rng.choice(_INTEGERS[: 4 if type_ == 'half' else 8])}({{}}))"
            return rng.choice((any_bits, whole)).format(Writer._value(self, 0))
        if rng.random() < 0.2:
            # The compiler may convert between fp64 and fp16 in one step or in two.
            other = rng.choice(list(_FLOATS)) if type_ == "float" else "float"
            return f"{type_}({self._float(other, depth - 1)})"
        pattern = rng.choice(_ON_FLOATS).replace("T", type_).replace("F", _FLOATS[type_])
        return f"{type_}({pattern.format(*(self._float(type_, depth - 1) for _ in range(3)))})"

    def _packed(self):
        rng = self._rng
        shape = rng.choice(list(_VECTORS))
        type_, count = shape.split(", ")
        make, digest = (self._float, "bits") if type_ in _FLOATS else (self._integer, "u32")
        a, b = (
            f"vec<{shape}>{{{', '.join(make(type_, 0) for _ in range(int(count)))}}}"
            for _ in range(2)
        )
        first, second = rng.choices(_VECTORS[shape], k=2)
        swizzle = "".join(rng.choices("xyzw"[: int(count)], k=int(count)))
        result = f"{digest}(w.x) + {digest}(w.{'xyzw'[int(count) - 1]}) * {rng.choice((0, 65536))}u"
        return (
            f"[&] {{ auto v = {a}, w = (v {first} {b}) {second} v.{swizzle}; return {result}; }}()"
        )

    def _value(self, depth=2):
        rng = self._rng
        if depth < 2 or rng.random() < 0.2:
            return super()._value(depth)
        return rng.choice(
            (
                *[lambda: f"hash({self._integer(rng.choice(_INTEGERS), 2)})"] * 3,
                *[lambda: f"bits({self._float(rng.choice(list(_FLOATS)), 2)})"] * 2,
                lambda: f"u32(int(ranged({self._float(rng.choice(list(_FLOATS)), 1)})))",
                self._packed,
            )
        )()

    def _block(self, depth, in_loop):
        return super()._block(min(depth, 2), in_loop)


def _trade(rng):
    """A statement that all the block's threads run. The second wave has only 32."""
    type_, width, amount = rng.choice(_INTEGERS), rng.choice((4, 16, 32)), rng.randint(1, 3)
    shuffled = f"{rng.choice(('int', 'u64', 'float'))}(v >> 8)"
    return rng.choice(
        (
            f"v += u32(__shfl_{rng.choice(('up', 'down', 'xor'))}({shuffled}, {amount}, {width}));",
            f"v ^= u32(__shfl({shuffled}, v % {width}, {width}));",
            "v += hash(__ballot(v & 16)) + __any(v % 61 == 0) + 2 * __all(v % 59);",
            "v += __builtin_amdgcn_readfirstlane(v);",
            f"v += __builtin_amdgcn_update_dpp(0, v, {0x110 + amount}, 15, 15, false);",
            f"{{ __shared__ {type_} s[{2 * BLOCK}]; s[2 * t] = v; s[2 * t + 1] = u64(v) * v;"
            f" __syncthreads(); v += hash(s[v % {2 * BLOCK}]) + s[t ^ {amount}];"
            " __syncthreads(); }",
            "{ __shared__ u32 s[8]; if (t < 8) s[t] = v; __syncthreads();"
            f" if (v & 2) atomic{rng.choice(('Add', 'Xor', 'Max'))}(s + v % 8, v);"
            " __syncthreads(); v ^= s[t % 8]; __syncthreads(); }",
        )
    )


def source(seed, count):
    """The kernels k0 onwards. Function 3n is called by the next two, one of which is uniform."""
    rng, parts = random.Random(seed), [_PRELUDE]
    for n in range(count):
        kinds = "CALLED", rng.choice(("CALLED", "INLINED")), "INLINED"
        parts += (_Writer(seed, 3 * n + at, _BYTES).function(k) for at, k in enumerate(kinds))
        parts.append(f"""__global__ void k{n}(const u32* x, u32* y, u32 rounds) {{
const u32 t = threadIdx.x, i = blockIdx.x * {BLOCK} + t;
u32 v = f{3 * n}(x[i]) + f{3 * n + 2}(x[blockIdx.x] + rounds);
for (u32 round = 0; round < rounds; ++round) {{
{_trade(rng)}
{_trade(rng)}
if (v % 3) v += f{3 * n + 1}(v);
{_trade(rng)}
}}
y[i] = v;
}}
""")
    return "".join(parts)
