"""Dot products, packed conversions and byte operations, against numpy."""

import ml_dtypes
import numpy as np
import pytest
from support.variants import builddir_fixture, gpu_fixture  # noqa: F401
from wordwise import Table, random_words, words

from pytest_kernels import NotEmulated

TABLE = Table()
run_fixture = TABLE.fixture()
A, B, C = random_words()
BF16 = ml_dtypes.bfloat16


def fields(column, bits, is_signed=False):
    parts = column.astype(np.int64)[:, None] >> np.arange(0, 32, bits) & (1 << bits) - 1
    return parts - (parts >> bits - 1 << bits) * is_signed


def packed(parts, bits):
    return (parts % (1 << bits) << bits * np.arange(parts.shape[1])).sum(axis=1)


def signed(*columns):
    return np.stack([column.view(np.int32) for column in columns], axis=1).astype(np.int64)


def dots(call, count, signs):
    return {call.format(clamp): (32 // count, signs, clamp) for clamp in (0, 1)}


INTEGER_DOTS = {
    **dots("@sdot2(as<s2>(a), as<s2>(b), c, {})", 2, (1, 1, 1)),
    **dots("@udot2(as<us2>(a), as<us2>(b), c, {})", 2, (0, 0, 0)),
    **dots("@sdot4(a, b, c, {})", 4, (1, 1, 1)),
    **dots("@udot4(a, b, c, {})", 4, (0, 0, 0)),
    **dots("@sdot8(a, b, c, {})", 8, (1, 1, 1)),
    **dots("@udot8(a, b, c, {})", 8, (0, 0, 0)),
    'ASM("v_dot4c_i32_i8 %0, %1, %2")': (8, (1, 1, 1), 0),
    'ASM("v_dot4_u32_u8 %0, %1, %2, %0 clamp")': (8, (0, 0, 0), 1),
}
MIXED_DOTS = {
    **dots("@sudot4(true, a, false, b, c, {})", 4, (1, 0, 1)),
    **dots("@sudot4(true, a, true, b, c, {})", 4, (1, 1, 1)),
    **dots("@sudot8(false, a, true, b, c, {})", 8, (0, 1, 1)),
}


def check_integer_dot(run, bits, signs, clamps):
    total = (fields(A, bits, signs[0]) * fields(B, bits, signs[1])).sum(axis=1)
    total += fields(C, 32, signs[2])[:, 0]
    if clamps:
        total = np.clip(total, *((-(2**31), 2**31 - 1) if signs[2] else (0, 2**32 - 1)))
    assert np.array_equal(run(A, B, C), total % 2**32)


@TABLE.rows("gfx90a", INTEGER_DOTS)
def test_integer_dot(run, rule):
    check_integer_dot(run, *rule)


@TABLE.rows("gfx1201", MIXED_DOTS)
def test_dot_of_mixed_signs(run, rule):
    check_integer_dot(run, *rule)


def check_float_dot(run, a_type, b_type, sum_type):
    rng, count = np.random.default_rng(0), 4 // np.dtype(a_type).itemsize
    a, b = (rng.normal(size=(256, count)).astype(type_) for type_ in (a_type, b_type))
    c = rng.normal(size=256).astype(sum_type)
    exact = (a.astype(float) * b.astype(float)).sum(axis=1) + c.astype(float)
    bits = f"u{c.itemsize}"
    assert np.array_equal(run(words(a), words(b), c.view(bits)), exact.astype(sum_type).view(bits))


HALF_DOT = (np.float16, np.float16, np.float32)
HALF_DOTS = {
    "@fdot2(H(a), H(b), F(c), false)": HALF_DOT,
    'ASM("v_dot2_f32_f16 %0, %1, %2, %0")': HALF_DOT,
}
RECENT_DOTS = {
    "@fdot2_f32_bf16(as<s2>(a), as<s2>(b), F(c), false)": (BF16, BF16, np.float32),
    "@fdot2_f16_f16(H(a), H(b), H(c).x)": (np.float16,) * 3,
    "@fdot2_bf16_bf16(as<s2>(a), as<s2>(b), c)": (BF16,) * 3,
    "@dot4_f32_fp8_bf8(a, b, F(c))": (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.float32),
    "@dot4_f32_bf8_fp8(a, b, F(c))": (ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn, np.float32),
}


@TABLE.rows("gfx90a gfx1201", HALF_DOTS)
def test_half_dot(gpu, run, rule):
    check_float_dot(run, *rule)
    subnormal_times_one = run(np.full(64, 1), 0x3C00).view(np.float32)[0]
    assert subnormal_times_one == (0 if gpu.target.arch == "gfx90a" else 2**-24)


@TABLE.rows("gfx1201", RECENT_DOTS)
def test_other_float_dots(run, rule):
    check_float_dot(run, *rule)


@TABLE.rows("gfx90a", {"@fdot2(H(a), H(b), F(c), true)": 0x3800})
def test_a_clamp_whose_meaning_is_disputed_is_not_guessed(run, rule):
    assert run(np.full(64, rule), rule).view(np.float32)[0] == 0.25
    with pytest.raises(NotEmulated, match="clamped float dot"):
        run(np.full(64, 0x4000), 0x4000)


def permuted(a, b, c):
    source = np.concatenate([fields(b, 8), fields(a, 8)], axis=1)
    constants = np.broadcast_to([0, 255], (len(a), 2))
    choices = np.concatenate([source, 255 * (source[:, 1::2] >> 7), constants], axis=1)
    return packed(np.take_along_axis(choices, np.minimum(fields(c, 8), 13), axis=1), 8)


def funnel(a, b, by):
    return (a.astype(np.uint64) << 32 | b) >> by


def distances(a, b):
    return abs(fields(a, 8) - fields(b, 8))


WORDS = {
    "@perm(a, b, c & 0x0f0f0f0f)": lambda a, b, c: permuted(a, b, c & 0x0F0F0F0F),
    "@perm(a, b, 0x0c090d03)": lambda a, b, c: permuted(a, b, c * 0 + 0x0C090D03),
    "@alignbit(a, b, c)": lambda a, b, c: funnel(a, b, c % 32),
    "@alignbyte(a, b, c & 3)": lambda a, b, c: funnel(a, b, c % 4 * 8),
    "@cvt_pk_i16(a, b)": lambda a, b, c: packed(np.clip(signed(a, b), -32768, 32767), 16),
    "@cvt_pk_u16(a, b)": lambda a, b, c: np.minimum(a, 65535) | np.minimum(b, 65535) << 16,
    "@lerp(a, b, c)": lambda a, b, c: packed(
        (fields(a, 8) + fields(b, 8) + fields(c, 8) % 2) // 2, 8
    ),
    "@sad_u8(a, b, c)": lambda a, b, c: distances(a, b).sum(axis=1) + c,
    "@msad_u8(a, b, c)": lambda a, b, c: (distances(a, b) * (fields(b, 8) > 0)).sum(axis=1) + c,
    "@cvt_pk_u8_f32(int(a) >> 22, b, c)": lambda a, b, c: packed(
        np.where(np.arange(4) == b[:, None] % 4, np.clip(signed(a) >> 22, 0, 255), fields(c, 8)), 8
    ),
}
RECENT_WORDS = {
    "@bitop3_b32(a, b, c, 0xca)": lambda a, b, c: a & b | ~a & c,
    "@bitop3_b16(a, b, c, 0x69)": lambda a, b, c: ~(a ^ b ^ c) % 65536,
    "@prng_b32(a)": lambda a, b, c: a << 1 ^ (a >> 31) * 197,
    "@ashr_pk_i8_i32(a, b, c)": lambda a, b, c: packed(
        np.clip(signed(a, b) >> signed(c) % 32, -128, 127), 8
    ),
    "@ashr_pk_u8_i32(a, b, c)": lambda a, b, c: packed(
        np.clip(signed(a, b) >> signed(c) % 32, 0, 255), 8
    ),
    "@cvt_off_f32_i4(a)": lambda a, b, c: words(np.float32(fields(a, 4, True)[:, 0] / 16)),
}


@TABLE.rows("gfx90a", WORDS)
def test_words(run, rule):
    assert np.array_equal(run(A, B, C), rule(A, B, C).astype(np.uint32))


@TABLE.rows("gfx950", RECENT_WORDS)
def test_recent_words(run, rule):
    assert np.array_equal(run(A, B, C), rule(A, B, C).astype(np.uint32))


NORMALIZED = {"@cvt_pknorm_i16(F(a), F(b))": (-1, 32767), "@cvt_pknorm_u16(F(a), F(b))": (0, 65535)}


@TABLE.rows("gfx90a", NORMALIZED)
def test_normalized(run, rule):
    x = np.random.default_rng(0).normal(size=(256, 2)).astype(np.float32)
    x[:2] = [[np.nan, np.inf], [-np.inf, -1]]
    expected = np.rint(np.clip(np.nan_to_num(x.astype(float)), rule[0], 1) * rule[1])
    assert np.array_equal(run(*x.view(np.uint32).T), packed(expected.astype(int), 16))


# The element type, and the result in double precision.
FLOATS = {
    "H(a) * H(b) + H(c)": (np.float16, lambda a, b, c: a * b + c),
    'ASM("v_pk_fma_f16 %0, %1, %2, %0")': (np.float16, lambda a, b, c: a * b + c),
    'ASM("v_pk_add_f16 %0, %1, %2")': (np.float16, lambda a, b, c: a + b),
    'ASM("v_pk_max_f16 %0, %1, %2")': (np.float16, lambda a, b, c: np.maximum(a, b)),
    'ASM("v_fmac_f32 %0, %1, %2")': (np.float32, lambda a, b, c: a * b + c),
    'ASM("v_sub_f32_e32 %0, 0.5, %1 ; a note")': (np.float32, lambda a, b, c: 0.5 - a),
    'ASM("v_max3_f32 %0, %1, %2, %0")': (np.float32, lambda *x: np.max(x, axis=0)),
    'ASM("v_rcp_f32 %0, %1")': (np.float32, lambda a, b, c: 1 / a),
    'ASM("v_cvt_f16_f32 %0, %1\\n\\tv_cvt_f32_f16 %0, %0")': (
        np.float32,
        lambda a, b, c: a.astype(np.float16),
    ),
    'ASM("s_nop 0\\n v_add_f32 %0, %1, %2 row_shr:1 bound_ctrl:0")': (
        np.float32,
        lambda a, b, c: np.roll(a, 1) * (np.arange(len(a)) % 16 > 0) + b,
    ),
}


@TABLE.rows("gfx90a", FLOATS)
def test_floats(run, rule):
    dtype, reference = rule
    x = np.random.default_rng(0).normal(size=(3, 256)).astype(dtype)
    assert np.array_equal(run(*map(words, x)), words(reference(*x.astype(float)).astype(dtype)))


ASSEMBLY = {
    'ASM("v_lshrrev_b32 %0, %1, %2")': lambda a, b, c: b >> a % 32,
    'ASM("v_lshl_or_b32 %0, %1, 4, %2")': lambda a, b, c: a << 4 | b,
    'ASM("v_and_or_b32 %0, %1, %2, %0")': lambda a, b, c: a & b | c,
    'ASM("v_and_b32 %0, 0x0f0f0f0f, %1")': lambda a, b, c: a & 0x0F0F0F0F,
    'ASM("v_bfe_u32 %0, %1, 4, 8")': lambda a, b, c: a >> 4 & 255,
    'ASM("v_add3_u32 %0, %1, %2, -1")': lambda a, b, c: a + b - 1,
    'ASM("v_sad_u32 %0, %1, %2, %0")': lambda a, b, c: abs(a.astype(int) - b) + c,
    'ASM("v_alignbit_b32 %0, %1, %2, %0")': lambda a, b, c: funnel(a, b, c % 32),
    'ASM("v_perm_b32 %0, %1, %2, %0")': permuted,
    '({ u32 d; asm("v_mov_b32 %0, %2\\n v_add_u32 %0, %1, %1" : "=v"(d) : "0"(a), "v"(b)); d; })': (
        lambda a, b, c: b + b
    ),
    '({ @sched_barrier(0); @s_setprio(1); @s_waitcnt(0); ASM("s_waitcnt vmcnt(0)"); })': (
        lambda a, b, c: c
    ),
}
RECENT_ASSEMBLY = {
    'ASM("v_cvt_pk_bf16_f32 %0, %1, %2")': lambda a, b, c: words(
        np.stack([a, b], axis=1).view(np.float32).astype(BF16)
    ),
    "({ @iglp_opt(0); @sched_group_barrier(8, 1, 0); a; })": lambda a, b, c: a,
}


@TABLE.rows("gfx90a", ASSEMBLY)
def test_assembly(run, rule):
    assert np.array_equal(run(A, B, C), rule(A, B, C).astype(np.uint32))


@TABLE.rows("gfx950", RECENT_ASSEMBLY)
def test_recent_assembly_and_hints(run, rule):
    a, b = A & 0xBFFFFFFF, B & 0xBFFFFFFF  # finite
    assert np.array_equal(run(a, b, C), rule(a, b, C))


UNKNOWN = {
    'ASM("v_pk_add_f16 %0, %1, %2 op_sel:[1,0]")': "op_sel",
    'ASM("v_add_f32 %0, -%1, %2")': "v_add_f32",
    'ASM("v_pk_add_f16 %0, %1, 1")': "v_pk_add_f16",
    'ASM("v_mov_b32 %0, v7")': "v7",
    'ASM("v_cmpx_le_u32 exec, 1, %1")': "changes `exec`",
    "@cvt_pk_u8_f32(a + 0.75f, 0, 0)": "v_cvt_pk_u8_f32",
    "@s_getreg(4)": "s.getreg",
}


@TABLE.rows("gfx90a", UNKNOWN)
def test_what_is_not_understood_is_refused_by_name(run, rule):
    with pytest.raises(NotEmulated, match=rule):
        run(np.zeros(64))
