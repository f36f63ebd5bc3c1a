"""Integer instructions, against Python's exact integers."""

import numpy as np
from expressions import TYPES, Row, check_table
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401


def exact(type_, code, function, result="", **more):
    def reference(*columns):
        values = map(function, *(column.tolist() for column in columns))
        return np.array([int(value) % 2**64 for value in values], np.uint64)

    return Row(type_, code, reference, result, **more)


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def trailing_zeros(a):
    return (a & -a).bit_length() - 1


def rows_of_type(t):
    info = np.iinfo(TYPES[t])
    n, u, low, high = info.bits, f"u{info.bits}", info.min, info.max

    def divisible(a, b, c):
        return (b != 0) & ((a != low) | (b + 1 != 0))

    yield exact(t, f"u64({u}(a)) * {u}(b) + c - (a ^ ~b)", lambda a, b, c: a * b + c - (a ^ ~b))
    yield exact(t, "a / b", lambda a, b, c: quotient(a, b), domain=divisible)
    yield exact(t, "a % b", lambda a, b, c: a - b * quotient(a, b), domain=divisible)
    yield exact(t, "a / 7 + a % 5", lambda a, b, c: quotient(a, 7) + a - 5 * quotient(a, 5))
    yield exact(t, f"a >> (b & {n - 1})", lambda a, b, c: a >> b % n)
    yield exact(t, f"{u}(a) << (b & {n - 1})", lambda a, b, c: a << b % n)
    yield exact(t, "a < b ? a : b > c ? b : c", lambda a, b, c: a if a < b else max(b, c))
    yield exact(t, "(a > b) - (a < b)", lambda a, b, c: (a > b) - (a < b), "i32")
    yield exact(t, "(a <= b) + 2 * (a >= c)", lambda a, b, c: (a <= b) + 2 * (a >= c), "u8")
    yield exact(t, f"a < 0 ? -{u}(a) : a", lambda a, b, c: abs(a))
    yield exact(t, "a", lambda a, b, c: a, "i64")
    for name, f in {"add": int.__add__, "sub": int.__sub__, "mul": int.__mul__}.items():
        code = f"__builtin_{name}_overflow(a, b, &c)"
        yield exact(t, code, lambda a, b, c, f=f: not low <= f(a, b) <= high)
        if name != "mul" and n > 16:
            code = f"__builtin_elementwise_{name}_sat(a, b)"
            yield exact(t, code, lambda a, b, c, f=f: min(max(f(a, b), low), high))
    if t == u:
        yield exact(t, f"__builtin_bitreverse{n}(a)", lambda a, b, c: int(f"{a:0{n}b}"[::-1], 2))
        both = (1 << n) + 1
        yield exact(t, f"__builtin_rotateleft{n}(a, b)", lambda a, b, c: a * both << b % n >> n)
        yield exact(t, f"__builtin_rotateright{n}(a, b)", lambda a, b, c: a * both >> b % n)
    if t == u and n > 8:
        yield exact(
            t,
            f"__builtin_bswap{n}(a)",
            lambda a, b, c: int.from_bytes(a.to_bytes(n // 8, "big"), "little"),
        )


def byte_perm(a, b, c):
    return sum(((b << 32 | a) >> 8 * (c >> 4 * n & 7) & 255) << 8 * n for n in range(4))


INTRINSICS = [
    exact("u32", "__popc(a)", lambda a, b, c: a.bit_count()),
    exact("u64", "__popcll(a)", lambda a, b, c: a.bit_count()),
    exact("u32", "__clz(a)", lambda a, b, c: 32 - a.bit_length()),
    exact("u64", "__clzll(a)", lambda a, b, c: 64 - a.bit_length()),
    exact("u32", "__ffs(a)", lambda a, b, c: trailing_zeros(a) + 1),
    exact("i64", "__ffsll(a)", lambda a, b, c: trailing_zeros(a) + 1),
    exact("i32", "__mulhi(a, b)", lambda a, b, c: a * b >> 32),
    exact("u32", "__umulhi(a, b)", lambda a, b, c: a * b >> 32),
    exact("i64", "__mul64hi(a, b)", lambda a, b, c: a * b >> 64),
    exact("u64", "__umul64hi(a, b)", lambda a, b, c: a * b >> 64),
    exact("i32", "__mul24(a, b)", lambda a, b, c: signed(a, 24) * signed(b, 24)),
    exact("u32", "__umul24(a, b)", lambda a, b, c: a % 2**24 * (b % 2**24)),
    exact("u32", "__usad(a, b, c)", lambda a, b, c: abs(a - b) + c),
    exact("u32", "__byte_perm(a, b, c & 0x7777)", byte_perm),
    exact("u32", "__funnelshift_l(a, b, c)", lambda a, b, c: (b << 32 | a) << c % 32 >> 32),
    exact("u32", "__funnelshift_r(a, b, c)", lambda a, b, c: (b << 32 | a) >> c % 32),
    exact("u32", "__builtin_amdgcn_ubfe(a, b, c)", lambda a, b, c: (a >> b % 32) % 2 ** (c % 32)),
    exact(
        "i32",
        "__builtin_amdgcn_sbfe(a, b, c)",
        lambda a, b, c: c % 32 and signed(a >> b % 32, c % 32),
    ),
    exact(
        "u32",
        "__builtin_amdgcn_perm(b, a, c & 0x07070707)",
        lambda a, b, c: byte_perm(a, b, sum((c >> 8 * n & 7) << 4 * n for n in range(4))),
    ),
]


def wide(code, function, **more):
    """On x = a:b and y = c:a shifted by b, so that y has any length; sx and sy are signed."""

    def reference(a, b, c):
        x, y = a << 64 | b, (c << 64 | a) >> b % 128 | 1
        value = function(x, y, signed(x, 128), signed(y, 128) * (-1 if c & 1 else 1))
        return (value >> 64) * 3 + value

    names = "u128 x = wide(a, b), y = wide(c, a) >> b % 128 | 1; i128 sx = x, sy = c & 1 ? -y : y"
    return exact("u64", f"({{ {names}; fold({code}); }})", reference, **more)


def newly_wide(code, function):
    return wide(code, function, needs_recent=True)


WIDE = [
    wide("x * y + x - (y ^ x)", lambda x, y, sx, sy: x * y + x - (y ^ x)),
    wide("x << u32(y >> 1) % 128", lambda x, y, sx, sy: x << (y >> 1) % 128),
    wide("sx >> u32(y >> 1) % 128", lambda x, y, sx, sy: sx >> (y >> 1) % 128),
    wide("x << 37 | x >> 91", lambda x, y, sx, sy: x << 37 | x >> 91),
    wide("x << 37 | y >> 91", lambda x, y, sx, sy: x << 37 | y >> 91),
    wide("x < y ? x : y", lambda x, y, sx, sy: min(x, y)),
    wide("sx > sy ? sx : sy", lambda x, y, sx, sy: max(sx, sy)),
    wide("sx < 0 ? -x : x", lambda x, y, sx, sy: abs(sx)),
    wide("x > y ? x - y : 0", lambda x, y, sx, sy: max(x - y, 0)),
    wide("(sx > sy) - (sx < sy)", lambda x, y, sx, sy: (sx > sy) - (sx < sy)),
    wide("(x & (x - 1)) == 0", lambda x, y, sx, sy: x.bit_count() < 2),
    wide("__builtin_add_overflow(x, y, &x)", lambda x, y, sx, sy: x + y >> 128),
    wide(
        "__builtin_sub_overflow(sx, sy, &sx)", lambda x, y, sx, sy: signed(sx - sy, 128) != sx - sy
    ),
    wide("__builtin_mul_overflow(x, y, &x)", lambda x, y, sx, sy: x * y >= 2**128),
    wide(
        "({ switch (y) { case 1: x *= 3; break; case u128(1) << 64 | 1: ++x; break; "
        "case 3: x = ~x; } x; })",
        lambda x, y, sx, sy: {1: 3 * x, 2**64 + 1: x + 1, 3: ~x}.get(y, x),
    ),
    newly_wide("x / y", lambda x, y, sx, sy: x // y),
    newly_wide("x % y", lambda x, y, sx, sy: x % y),
    newly_wide("sx / sy", lambda x, y, sx, sy: quotient(sx, sy)),
    newly_wide("sx % sy", lambda x, y, sx, sy: sx - sy * quotient(sx, sy)),
    newly_wide("__builtin_clzg(y)", lambda x, y, sx, sy: 128 - y.bit_length()),
    newly_wide("__builtin_ctzg(x, 128)", lambda x, y, sx, sy: trailing_zeros(x | 1 << 128)),
    newly_wide("__builtin_popcountg(x)", lambda x, y, sx, sy: x.bit_count()),
    newly_wide("u128(f64(y >> 1))", lambda x, y, sx, sy: int(float(y >> 1))),
    newly_wide("i128(f64(sy >> 1) / 4)", lambda x, y, sx, sy: int(float(sy >> 1) / 4)),
    exact(
        "u64", "__builtin_mul_overflow(i64(a), b, &c)", lambda a, b, c: signed(a, 64) * b >> 64 != 0
    ),
]


def packed(type_, code, function):
    """On the vectors that fill 64 bits."""
    vector = f"vec<{type_}, {8 // TYPES[type_].itemsize}>"
    names = f"auto x = as<{vector}>(a), y = as<{vector}>(b)"

    def reference(a, b, c):
        result = function(a.view(TYPES[type_]), b.view(TYPES[type_]))
        return result.astype(TYPES[type_]).view(np.uint64)

    return Row("u64", f"({{ {names}; as<u64>({code}); }})", reference)


def vector_rows(t):
    yield packed(t, "x * y - (x >> 3)", lambda x, y: x * y - (x >> 3))
    yield packed(t, "x < y ? x + y : ~x", lambda x, y: np.where(x < y, x + y, ~x))
    yield packed(t, "__builtin_elementwise_max(x, y)", np.maximum)


VECTORS = [
    *(row for t in ("u8", "i8", "i16", "u32") for row in vector_rows(t)),
    packed("u16", "x.wzyx", lambda x, y: x.reshape(-1, 4)[:, ::-1].ravel()),
    exact("u64", "as<vec<u8, 8>>(a)[b & 7]", lambda a, b, c: a >> b % 8 * 8 & 255),
    exact(
        "u64",
        "({ auto v = as<vec<u16, 4>>(a); v[b & 3] = 0; as<u64>(v); })",
        lambda a, b, c: a & ~(0xFFFF << b % 4 * 16),
    ),
    exact("u32", "(make_uint3(a, b, c) * make_uint3(c, a, b) + 1u).z", lambda a, b, c: c * b + 1),
    exact("u8", "make_uchar4(a, b, c, a) == make_uchar4(b, a, c, b)", lambda a, b, c: a == b),
]
SCALARS = [row for t in TYPES if t[0] in "iu" for row in rows_of_type(t)]


@on(*BOTH)
def test_integer_operations(gpu, builddir, variant):
    check_table(gpu, builddir, variant, SCALARS + INTRINSICS + WIDE + VECTORS)


@on("recent gfx90a -O0")
def test_unoptimised_integer_operations(gpu, builddir, variant):
    check_table(gpu, builddir, variant, INTRINSICS + WIDE + VECTORS)
