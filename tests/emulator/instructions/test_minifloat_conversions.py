"""The conversions of 8-, 6- and 4-bit floats, for every code, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from support.variants import builddir_fixture, gpu_fixture  # noqa: F401
from wordwise import Table, words

from pytest_kernels import NotEmulated

TABLE = Table()
run_fixture = TABLE.fixture()
FNUZ = {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}
OCP = {
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
}
WIDE = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
CODES = np.arange(256, dtype=np.uint8)
OLD = 0x12345678
# Only the exponent of a scale counts.
SCALES = [(1, 1), (-5.5, 4), (2**-9, 2**-9)]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def format_of(gpu, name):
    return (FNUZ if gpu.target.arch == "gfx942" else OCP)[name]


def assert_same(got, expected):
    got, expected = got.astype(float).ravel(), expected.astype(float).ravel()
    np.testing.assert_array_equal(got, expected)
    assert np.array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


def hard_floats(dtype):
    """Every code, every tie and its neighbours, and what lies past the largest."""
    codes = CODES[: 1 << ml_dtypes.finfo(dtype).bits].view(dtype).astype(np.float32)
    exact = np.unique(abs(codes[np.isfinite(codes)]))
    exact = np.append(exact, 2 * exact[-1] - exact[-2])
    ties = (exact[1:] + exact[:-1]) / 2
    near = (np.nextafter(ties, np.float32(end)) for end in (0, np.inf))
    special = [1e-40, 1e30, np.inf, np.nan if np.isnan(codes).any() else 0]
    positive = np.concatenate([exact, ties, *near, special]).astype(np.float32)
    return np.resize(np.concatenate([positive, -positive]), (576, 2))


WIDENINGS = {
    **{f"@cvt_f32_{name}(a, {byte})": (name, [byte]) for name in FNUZ for byte in (0, 3)},
    **{f"@cvt_pk_f32_{name}(a, true)": (name, [2, 3]) for name in FNUZ},
}
BYTES = np.stack([np.roll(CODES, 41 * n) for n in range(4)], axis=1)


@TABLE.rows("gfx942 gfx950 gfx1201", WIDENINGS)
def test_every_code_widens(gpu, run, rule):
    name, chosen = rule
    got = run(words(BYTES), words=len(chosen)).view(np.float32)
    assert_same(got, BYTES[:, chosen].view(format_of(gpu, name)))


NARROWINGS = {f"@cvt_pk_{name}_f32(F(a), F(b), c, {n})": (name, n) for name in FNUZ for n in (0, 1)}


def check_pairs(got, half, expected):
    pairs = got.view(np.uint16).reshape(-1, 2)
    assert_same(pairs[:, half].copy().view(expected.dtype), expected)
    assert np.all(pairs[:, 1 - half] == OLD >> 16 * (1 - half) & 0xFFFF)


@TABLE.rows("gfx942 gfx950 gfx1201", NARROWINGS)
def test_narrowing_rounds_to_even_and_does_not_saturate(gpu, run, rule):
    dtype = format_of(gpu, rule[0])
    x = hard_floats(dtype)
    check_pairs(run(*x.view(np.uint32).T, OLD), rule[1], x.astype(dtype))


def unpacked(packed, name):
    """The values of the codes in each row of words."""
    width = int(name[-1])
    bits = np.unpackbits(packed.view(np.uint8), axis=1, bitorder="little")
    codes = np.packbits(bits.reshape(len(packed), -1, width), axis=2, bitorder="little")
    return codes[..., 0].view(OCP[name])


SIX_WORDS = "vec<u32, 6>{a, a, a, a, a, a}"
# The format, the wide type, and which codes are read.
SCALED_WIDENINGS = {
    "@cvt_scalef32_f32_bf8(a, F(b), 2)": ("bf8", "f32", slice(2, 3)),
    "@cvt_scalef32_f16_fp8(H(c), a, F(b), 1, true)[1]": ("fp8", "f16", slice(1, 2)),
    **{
        f"@cvt_scalef32_pk_{wide}_{name}(a, F(b), 1)": (name, wide, slice(2, 4))
        for wide in WIDE
        for name in ("fp8", "bf8", "fp4")
    },
    f"@cvt_scalef32_pk32_f32_fp6({SIX_WORDS}, F(b))": ("fp6", "f32", slice(32)),
    f"@cvt_scalef32_pk32_f16_bf6({SIX_WORDS}, F(b))": ("bf6", "f16", slice(32)),
}


@TABLE.rows("gfx950", SCALED_WIDENINGS)
def test_scaled_widening(run, rule):
    name, wide, chosen = rule
    values = unpacked(np.tile(BYTES, 6).view(np.uint32), name)[:, chosen].astype(float)
    for scale, power in [*SCALES, (np.inf, np.nan), (0, 2.0**-127)]:
        expected = (values * power).astype(WIDE[wide])
        got = run(words(BYTES), words(np.float32(scale)), words=-(-expected[0].nbytes // 4))
        assert_same(got.view(WIDE[wide]).reshape(256, -1)[:, : values.shape[1]], expected)


# The format, the wide type, and which codes are written.
SCALED_NARROWINGS = {
    "@cvt_scalef32_pk_fp8_f32(s2{}, F(a), F(b), F(c), true)": ("fp8", "f32", slice(2, 4)),
    "@cvt_scalef32_pk_bf8_f16(s2{}, H(a), F(c), false)": ("bf8", "f16", slice(0, 2)),
    "@cvt_scalef32_pk_fp4_f32(0, F(a), F(b), F(c), 2)": ("fp4", "f32", slice(4, 6)),
    "@cvt_scalef32_pk_fp4_bf16(0, as<vec<__bf16, 2>>(a), F(c), 3)": ("fp4", "bf16", slice(6, 8)),
    "@cvt_scalef32_2xpk16_fp6_f32(vec<float, 16>(F(a)), vec<float, 16>(F(b)), F(c))": (
        "fp6",
        "f32",
        slice(32),
    ),
    "@cvt_scalef32_pk32_bf6_f16(as<vec<_Float16, 32>>(vec<u32, 16>(a)), F(c))": (
        "bf6",
        "f16",
        slice(32),
    ),
}


@TABLE.rows("gfx950", SCALED_NARROWINGS)
def test_scaled_narrowing(run, rule):
    name, wide, chosen = rule
    count = 6 if name.endswith("6") else 1
    for scale, power in SCALES:
        x = (hard_floats(OCP[name]) * np.float32(power)).astype(WIDE[wide])
        columns = x.view(np.uint32).T
        got = run(columns[0], columns[-1], words(np.float32(scale)), words=8).reshape(-1, 8)
        got = unpacked(got[:, :count].copy(), name)
        expected = np.zeros_like(got)
        pairs = (x.astype(np.float32) / np.float32(power)).astype(OCP[name])
        expected[:, chosen] = np.tile(pairs, expected[:, chosen].shape[1] // 2)
        assert_same(got, expected)


UNKNOWN = {
    "@cvt_sr_fp8_f32(F(a), b, c, 0)": "cvt.sr.fp8.f32",
    "@cvt_scalef32_pk_fp4_f32(0, F(a), F(a), 1, 0)": "a NaN converted",
}


@TABLE.rows("gfx950", UNKNOWN)
def test_what_the_guides_leave_open_is_not_guessed(run, rule):
    with pytest.raises(NotEmulated, match=rule):
        run(np.full(64, 0x7FC00000))
