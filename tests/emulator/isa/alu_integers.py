"""The forms of the integer and cross-lane instructions, with what each must give."""

import operator

import numpy as np
from alu_forms import COUNT

LANE = np.arange(COUNT) % 64
TESTS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
TESTS |= {"f": lambda a, b: a != a, "t": lambda a, b: a == a}


def big(column, signed=False):
    """As Python's integers, which never overflow."""
    return column.view(f"{'i' if signed else 'u'}{column.itemsize}").astype(object)


def wrapped(values, bits=32):
    return (np.asarray(values, object) % 2**bits).astype(f"u{bits // 8}")


def limited(values, bits, signed):
    lowest = -(2 ** (bits - 1)) * signed
    return wrapped(np.clip(values, lowest, lowest + 2**bits - 1), bits)


def field(column, start, width, signed=False):
    value = big(column) >> start & 2**width - 1
    return value - (value >> width - 1 << width) * signed


def each(function, *columns):
    return wrapped([function(*map(int, row)) for row in zip(*columns, strict=True)])


def halves(low, high):
    return np.stack(np.broadcast_arrays(low, high), axis=1)


def _arithmetic(kind, bits):
    """The forms that 16 and 32 bits share, with rules over integers of that size."""
    signed, type_ = kind == "i", f"{kind}{bits}"
    rules = {
        f"v_add_{type_} $d, $a, $b": lambda a, b, c: a + b,
        f"v_sub_{type_} $d, $a, $b": lambda a, b, c: a - b,
        f"v_min_{type_} $d, $a, $b": lambda a, b, c: np.minimum(a, b),
        f"v_max_{type_} $d, $a, $b": lambda a, b, c: np.maximum(a, b),
    }
    for n, name in enumerate(("min3", "med3", "max3")):
        rules[f"v_{name}_{type_} $d, $a, $b, $c"] = lambda *abc, n=n: np.sort(abc, axis=0)[n]
    if not signed:
        rules[f"v_subrev_{type_} $d, $a, $b"] = lambda a, b, c: b - a
    if bits == 16:
        rules[f"v_mad_{type_} $d, $a, $b, $c"] = lambda a, b, c: a * b + c

    def exact(rule, x):
        return rule(*(big(column, signed) for column in (x.a, x.b, x.c)))

    forms = {form: lambda x, r=r: wrapped(exact(r, x), bits) for form, r in rules.items()}
    for form, rule in rules.items():
        if form.startswith(("v_add", "v_sub", "v_mad")):
            forms[f"{form} clamp"] = lambda x, r=rule: limited(exact(r, x), bits, signed)
    return forms


def _comparisons(bits, a="$a", b="$b"):
    def rule(test, signed):
        return lambda x: test(*(big(c, signed).reshape(COUNT, -1)[:, 0] for c in (x.a, x.b)))

    return {
        f"v_cmp_{name}_{kind}{bits} $m, {a}, {b}": rule(test, kind == "i")
        for name, test in TESTS.items()
        for kind in "iu"
    }


def _carried(total):
    return wrapped(total), (total >> 32).astype(bool)


def _bit_field(signed):
    def rule(a, offset, width):
        value, width = (a - (a >> 31 << 32) * signed) >> offset % 32, width % 32
        value &= 2**width - 1
        return value - (value >> width - 1 << width) * signed if width else 0

    return rule


def _permuted(a, b, selectors):
    data = (a << 32 | b).to_bytes(8, "little")
    choices = [*data, *(255 * (byte >> 7) for byte in data[1::2]), 0, *[255] * 243]
    return sum(choices[selectors >> at & 255] << at for at in range(0, 32, 8))


def _differences(a, b, bits=8, skips_zeros=False):
    pairs = ((field(a, at, bits), field(b, at, bits)) for at in range(0, 32, bits))
    return sum(abs(p - q) * ((q != 0) | (not skips_zeros)) for p, q in pairs)


def _dot(x, bits, signed):
    starts = range(0, 32, bits)
    return sum(field(x.a, at, bits, signed) * field(x.b, at, bits, signed) for at in starts)


def _words(kind):
    s = kind == "i"

    def product(x, bits):
        return field(x.a, 0, bits, s) * field(x.b, 0, bits, s)

    forms = {
        **_arithmetic(kind, 32),
        "v_mul_hi_K32 $d, $a, $b": lambda x: wrapped(product(x, 32) >> 32),
        "v_mul_K32_K24 $d, $a, $b": lambda x: wrapped(product(x, 24)),
        "v_mul_hi_K32_K24 $d, $a, $b": lambda x: wrapped(product(x, 24) >> 32),
        "v_mad_K32_K24 $d, $a, $b, $c": lambda x: wrapped(product(x, 24) + big(x.c)),
        "v_mad_K32_K24 $d, $a, $b, $c clamp": lambda x: limited(
            product(x, 24) + big(x.c, s), 32, s
        ),
        "v_mad_K32_K16 $d, $a, $b, $c op_sel:[1,0,0,0]": lambda x: wrapped(
            field(x.a, 16, 16, s) * field(x.b, 0, 16, s) + big(x.c)
        ),
        "v_bfe_K32 $d, $a, $b, $c": lambda x: each(_bit_field(s), x.a, x.b, x.c),
        "v_bfe_K32 $d, $a, 28, 7": lambda x: wrapped(field(x.a, 28, 4, s)),
        "v_bfe_K32 $d, $a, 3, 32": lambda x: x.a * 0,
        "v_cvt_pk_K16_K32 $d, $a, $b": lambda x: halves(
            *(limited(big(c, s), 16, s) for c in (x.a, x.b))
        ),
        "v_ashr_pk_K8_i32 $d, $a, $b, 9": lambda x: (
            x.d & 0xFFFF0000
            | halves(*(limited(big(c, True) >> 9, 8, s) for c in (x.a, x.b))).view("u2")[:, 0]
        ),
    }
    for bits in (4, 8, 16):
        form = f"v_dot{32 // bits}_K32_K{bits} $d, $a, $b, $c"
        forms[form] = lambda x, n=bits: wrapped(_dot(x, n, s) + big(x.c))
        forms[f"{form} clamp"] = lambda x, n=bits: limited(_dot(x, n, s) + big(x.c, s), 32, s)
        forms[f"v_dot{32 // bits}c_i32_i{bits} $d, $a, $b"] = lambda x, n=bits: wrapped(
            _dot(x, n, True) + big(x.d)
        )
    return {form.replace("K", kind): rule for form, rule in forms.items()}


_PARTS = {"WORD_0": (0, 16), "WORD_1": (16, 16), **{f"BYTE_{n}": (8 * n, 8) for n in range(4)}}


def _sdwa(part, start, width):
    form, mask = (
        "v_add_u32_sdwa $d, {}, $b dst_sel:{} dst_unused:UNUSED_{} src0_sel:{}",
        2**width - 1,
    )

    def placed(x, signed=False):
        return wrapped(field(x.a + x.b, 0, width, signed) << start)

    return {
        form.format("$a", "DWORD", "PAD", part): lambda x: (x.a >> start & mask) + x.b,
        form.format("sext($a)", "DWORD", "PAD", part) + " src1_sel:BYTE_1": lambda x: wrapped(
            field(x.a, start, width, True) + field(x.b, 8, 8)
        ),
        form.format("$a", part, "PAD", "DWORD"): placed,
        form.format("$a", part, "SEXT", "DWORD"): lambda x: placed(x, True),
        form.format("$a", part, "PRESERVE", "DWORD"): lambda x: (
            placed(x) | x.d & ~np.uint32(mask << start)
        ),
    }


WORDS = {
    **_words("i"),
    **_words("u"),
    **_comparisons(32),
    **{form: r for part, where in _PARTS.items() for form, r in _sdwa(part, *where).items()},
    "v_mov_b32 $d, -16": lambda x: wrapped([-16] * COUNT),
    "v_mov_b32 $d, 0.15915494": lambda x: wrapped([0x3E22F983] * COUNT),
    "v_add_u32 $d, 0x87654321, $a": lambda x: x.a + 0x87654321,
    "v_add_u32 $d, -4.0, $a": lambda x: x.a + 0xC0800000,
    "v_cndmask_b32 $d, $a, $b, vcc": lambda x: np.where(x.flag, x.b, x.a),
    "v_cndmask_b32 $d, -$a, |$b|, vcc": lambda x: np.where(x.flag, x.b % 2**31, x.a ^ 2**31),
    "v_add_co_u32 $d, $m, $a, $b": lambda x: _carried(big(x.a) + big(x.b)),
    "v_sub_co_u32 $d, $m, $a, $b": lambda x: _carried(big(x.a) - big(x.b)),
    "v_subrev_co_u32 $d, $m, $a, $b": lambda x: _carried(big(x.b) - big(x.a)),
    "v_add_co_u32 $d, $m, $a, $b clamp": lambda x: limited(big(x.a) + big(x.b), 32, False),
    "v_addc_co_u32 $d, $m, $a, $b, vcc": lambda x: _carried(big(x.a) + big(x.b) + x.flag),
    "v_subb_co_u32 $d, $m, $a, $b, vcc": lambda x: _carried(big(x.a) - big(x.b) - x.flag),
    "v_subbrev_co_u32 $d, $m, $a, $b, vcc": lambda x: _carried(big(x.b) - big(x.a) - x.flag),
    "v_add3_u32 $d, $a, $b, $c": lambda x: x.a + x.b + x.c,
    "v_mul_lo_u32 $d, $a, $b": lambda x: x.a * x.b,
    "v_and_b32 $d, $a, $b": lambda x: x.a & x.b,
    "v_or_b32 $d, $a, $b": lambda x: x.a | x.b,
    "v_xor_b32 $d, $a, $b": lambda x: x.a ^ x.b,
    "v_xnor_b32 $d, $a, $b": lambda x: ~(x.a ^ x.b),
    "v_not_b32 $d, $a": lambda x: ~x.a,
    "v_or3_b32 $d, $a, $b, $c": lambda x: x.a | x.b | x.c,
    "v_and_or_b32 $d, $a, $b, $c": lambda x: x.a & x.b | x.c,
    "v_xad_u32 $d, $a, $b, $c": lambda x: (x.a ^ x.b) + x.c,
    "v_bitop3_b32 $d, $a, $b, $c bitop3:0xca": lambda x: x.a & x.b | ~x.a & x.c,
    "v_bfi_b32 $d, $a, $b, $c": lambda x: x.a & x.b | ~x.a & x.c,
    "v_bfm_b32 $d, $a, $b": lambda x: (np.uint32(1) << x.a % 32) - 1 << x.b % 32,
    "v_lshlrev_b32 $d, $a, $b": lambda x: x.b << x.a % 32,
    "v_lshrrev_b32 $d, 33, $b": lambda x: x.b >> 1,
    "v_ashrrev_i32 $d, $a, $b": lambda x: wrapped(big(x.b, True) >> big(x.a) % 32),
    "v_lshl_or_b32 $d, $a, $b, $c": lambda x: x.a << x.b % 32 | x.c,
    "v_lshl_add_u32 $d, $a, $b, $c": lambda x: (x.a << x.b % 32) + x.c,
    "v_lshl_add_u32 $d, $a, 31, $c": lambda x: (x.a << 31) + x.c,
    "v_add_lshl_u32 $d, $a, $b, $c": lambda x: x.a + x.b << x.c % 32,
    "v_alignbit_b32 $d, $a, $b, $c": lambda x: each(
        lambda a, b, c: (a << 32 | b) >> c % 32, x.a, x.b, x.c
    ),
    "v_alignbit_b32 $d, $a, $b, 16": lambda x: x.a << 16 | x.b >> 16,
    "v_alignbit_b32 $d, $a, $b, 0": lambda x: x.b,
    "v_alignbyte_b32 $d, $a, $b, 7": lambda x: x.a << 8 | x.b >> 24,
    "v_bfrev_b32 $d, $a": lambda x: each(lambda a: int(f"{a:032b}"[::-1], 2), x.a),
    "v_bfrev_b32 $d, -2": lambda x: wrapped([2**31 - 1] * COUNT),
    "v_bcnt_u32_b32 $d, $a, $b": lambda x: each(int.bit_count, x.a) + x.b,
    "v_ffbh_u32 $d, $a": lambda x: each(lambda a: 32 - a.bit_length() if a else -1, x.a),
    "v_ffbh_i32 $d, $a": lambda x: each(
        lambda a: 32 - max(a, ~a).bit_length() if a not in (0, -1) else -1, big(x.a, True)
    ),
    "v_ffbl_b32 $d, $a": lambda x: each(lambda a: (a & -a).bit_length() - 1, x.a),
    "v_and_b32 $d, 0x0f8f0f0f, $c; v_perm_b32 $d, $a, $b, $d": lambda x: each(
        _permuted, x.a, x.b, x.c & 0x0F8F0F0F
    ),
    **{
        f"s_mov_b32 s22, {n}; v_perm_b32 $d, $a, $b, s22": lambda x, n=n: each(
            _permuted, x.a, x.b, [n] * COUNT
        )
        for n in (0x05040100, 0x04030807, 0x0C0D0B09)
    },
    "v_sad_u8 $d, $a, $b, $c": lambda x: wrapped(_differences(x.a, x.b)) + x.c,
    "v_sad_hi_u8 $d, $a, $b, $c": lambda x: wrapped(_differences(x.a, x.b) << 16) + x.c,
    "v_sad_u16 $d, $a, $b, $c": lambda x: wrapped(_differences(x.a, x.b, 16)) + x.c,
    "v_sad_u32 $d, $a, $b, $c clamp": lambda x: limited(
        _differences(x.a, x.b, 32) + big(x.c), 32, False
    ),
    "v_msad_u8 $d, $a, $b, $c": lambda x: wrapped(_differences(x.a, x.b, 8, True)) + x.c,
    "v_lerp_u8 $d, $a, $b, $c": lambda x: wrapped(
        sum(
            field(x.a, at, 8) + field(x.b, at, 8) + field(x.c, at, 1) >> 1 << at
            for at in range(0, 32, 8)
        )
    ),
    "v_sat_pk_u8_i16 $d, $a": lambda x: halves(
        *(limited(field(x.a, at, 16, True), 8, False) for at in (0, 16))
    ),
    "v_prng_b32 $d, $a": lambda x: x.a << 1 ^ (x.a >> 31) * 197,
    "v_cvt_f32_u32 $d, $a": lambda x: x.a.astype("f4"),
    "v_cvt_f32_i32 $d, $a": lambda x: x.a.view("i4").astype("f4"),
    "v_cvt_f64_u32 $D, $a": lambda x: x.a.astype("f8"),
    "v_cvt_f64_i32 $D, $a": lambda x: x.a.view("i4").astype("f8"),
    "v_cvt_f32_ubyte2 $d, $a": lambda x: field(x.a, 16, 8).astype("f4"),
    "v_cvt_off_f32_i4 $d, $a": lambda x: field(x.a, 0, 4, True).astype("f4") / 16,
    "v_cmp_lt_i32_sdwa $m, sext($a), $b src0_sel:BYTE_1 src1_sel:WORD_1": lambda x: (
        field(x.a, 8, 8, True) < field(x.b, 16, 16)
    ),
    "s_mov_b64 exec, vcc; v_cmpx_lt_u32 $m, $a, $b; v_mov_b32 $d, $c": lambda x: (
        np.where(x.flag & (x.a < x.b), x.c, x.d),
        x.flag & (x.a < x.b),
    ),
    "v_mov_b32 v13, $a; s_mov_b64 exec, vcc; v_swap_b32 $d, v13": lambda x: np.where(
        x.flag[:, None], halves(x.a, x.d), halves(x.d, x.a)
    ),
}


def _sixteen_bits():
    """Only the instructions that gfx9 added keep the high half. Those have `op_sel`."""
    rules = {
        **_arithmetic("i", 16),
        **_arithmetic("u", 16),
        "v_mul_lo_u16 $d, $a, $b": lambda x: x.a * x.b,
        "v_lshlrev_b16 $d, $a, $b": lambda x: x.b << x.a % 16,
        "v_lshrrev_b16 $d, $a, $b": lambda x: x.b >> x.a % 16,
        "v_ashrrev_i16 $d, $a, $b": lambda x: wrapped(big(x.b, True) >> big(x.a) % 16, 16),
    }
    for form, rule in rules.items():
        if "$c" in form or form.startswith(("v_add_i", "v_sub_i")):
            selectors = f"op_sel:[{'1,' * (form.count('$') - 1)}1]"
            yield form, lambda x, r=rule: halves(r(x)[:, 0], x.d[:, 1])
            high = form.replace(" clamp", "") + f" {selectors}" + " clamp" * ("clamp" in form)
            yield high, lambda x, r=rule: halves(x.d[:, 0], r(x)[:, 1])
        else:
            yield form, lambda x, r=rule: r(x)[:, 0]
        if "3_" not in form and "subrev" not in form:
            yield form.replace("v_", "v_pk_", 1), rule


HALVES = {
    **dict(_sixteen_bits()),
    **_comparisons(16),
    "v_mad_legacy_u16 $d, $a, $b, $c": lambda x: (x.a * x.b + x.c)[:, 0],
    "v_pk_add_u16 $d, $a, $b op_sel:[1,0] op_sel_hi:[0,0]": lambda x: x.a[:, ::-1] + x.b[:, :1],
    "v_pk_add_u16 $d, $a, 5": lambda x: x.a + np.uint16([5, 0]),
    "v_pk_add_u16 $d, $a, -2": lambda x: x.a - np.uint16([2, 1]),
    "v_pk_add_u16 $d, $a, -2 op_sel_hi:[1,0]": lambda x: x.a - 2,
    "v_bitop3_b16 $d, $a, $b, $c bitop3:0x69": lambda x: halves(
        ~(x.a ^ x.b ^ x.c)[:, 0], x.d[:, 1]
    ),
    "v_cvt_f16_u16 $d, $a": lambda x: x.a[:, 0].astype("f2"),
    "v_cvt_f16_i16 $d, $a": lambda x: x.a.view("i2")[:, 0].astype("f2"),
    "v_max_i16_sdwa $d, sext($a), $b src0_sel:BYTE_3 src1_sel:WORD_1": lambda x: np.maximum(
        x.a.view("i1")[:, 3], x.b.view("i2")[:, 1]
    ),
}


def _wide_sum(x, signed):
    total = field(x.a, 0, 32, signed) * field(x.b, 0, 32, signed) + big(x.c, signed)
    return wrapped(total, 64), (total >> 64 & 1).astype(bool)


def _four_differences(x, skips_zeros):
    sums = [_differences(x.a >> 8 * n, x.b, 8, skips_zeros) for n in range(4)]
    return wrapped(np.stack(sums, axis=1), 16) + x.c.view("u2").reshape(-1, 4)


PAIRS = {
    **_comparisons(64, "$A", "$B"),
    "v_mov_b64 $D, $A": lambda x: x.a,
    "v_mov_b64 $D, -3": lambda x: wrapped([-3] * COUNT, 64),
    "v_pk_mov_b32 $D, $A, $B op_sel:[1,0]": lambda x: x.a >> 32 | x.b << 32,
    "v_lshlrev_b64 $D, $a, $B": lambda x: x.b << x.a % 64,
    "v_lshrrev_b64 $D, $a, $B": lambda x: x.b >> x.a % 64,
    "v_ashrrev_i64 $D, 35, $B": lambda x: x.b.view("i8") >> 35,
    "v_lshl_add_u64 $D, $A, 3, $C": lambda x: x.a * 8 + x.c,
    "v_lshl_add_u64 $D, $A, $b, $C": lambda x: (x.a << x.b % 8 * (x.b % 8 < 5)) + x.c,
    "v_mad_u64_u32 $D, $m, $a, $b, $C": lambda x: _wide_sum(x, False),
    "v_mad_i64_i32 $D, $m, $a, $b, $C": lambda x: _wide_sum(x, True),
    "v_qsad_pk_u16_u8 $D, $A, $b, $C": lambda x: _four_differences(x, False),
    "v_mqsad_pk_u16_u8 $D, $A, $b, $C": lambda x: _four_differences(x, True),
    "v_mov_b64_dpp $D, $A row_newbcast:3 row_mask:15 bank_mask:15": lambda x: _from(
        x.a, LANE & 48 | 3
    ),
}


def _from(column, lanes):
    return column[np.arange(COUNT) - LANE + lanes % 64]


def _dpp(control, sources):
    """`sources` is negative where a lane has none."""

    def rule(x, enabled=True, fills=False, masks=True):
        enabled = np.broadcast_to(enabled, COUNT)
        has_source = (sources >= 0) & _from(enabled, sources)
        result = np.where(has_source, _from(x.a, sources), 0) - x.b
        return np.where(enabled & masks & (has_source | fills), result, x.d)

    form, exec_ = f"v_sub_u32_dpp $d, $a, $b {control}", "s_mov_b64 exec, vcc;"
    masks = np.isin(LANE // 16, (1, 3)) & (LANE % 16 >= 4)
    return {
        form: rule,
        f"{exec_} {form}": lambda x: rule(x, x.flag),
        f"{exec_} {form} row_mask:10 bank_mask:14": lambda x: rule(x, x.flag, masks=masks),
        f"{exec_} {form} row_mask:10 bank_mask:14 bound_ctrl:1": lambda x: rule(
            x, x.flag, 1, masks
        ),
    }


_CONTROLS = {
    "quad_perm:[1,3,0,0]": LANE & 60 | np.array([1, 3, 0, 0])[LANE % 4],
    "row_shl:3": np.where(LANE % 16 < 13, LANE + 3, -1),
    "row_shr:5": np.where(LANE % 16 >= 5, LANE - 5, -1),
    "row_ror:1": LANE & 48 | (LANE - 1) % 16,
    "wave_shl:1": np.where(LANE < 63, LANE + 1, -1),
    "wave_rol:1": (LANE + 1) % 64,
    "wave_shr:1": LANE - 1,
    "wave_ror:1": (LANE - 1) % 64,
    "row_mirror": LANE & 48 | 15 - LANE % 16,
    "row_half_mirror": LANE & 56 | 7 - LANE % 8,
    "row_bcast:15": (LANE & 48) - 1,
    "row_bcast:31": np.where(LANE > 31, 31, -1),
    "row_newbcast:9": LANE & 48 | 9,
}


def _swapped(x, group):
    is_odd, partner = LANE & group > 0, LANE ^ group
    return halves(
        np.where(is_odd, _from(x.a, partner), x.d), np.where(is_odd, x.a, _from(x.d, partner))
    )


def _in_waves(column):
    return column.reshape(-1, 64)


_READ = "v_readfirstlane_b32 s22, $a; s_mov_b64 exec, -1; v_mov_b32 $d, s22"
LANES = {
    **{form: r for name, lanes in _CONTROLS.items() for form, r in _dpp(name, lanes).items()},
    f"s_mov_b64 exec, vcc; {_READ}": lambda x: _from(x.a, _in_waves(x.flag).argmax(1).repeat(64)),
    f"s_mov_b64 exec, 0; {_READ}": lambda x: _from(x.a, 0),
    "s_mov_b64 exec, 1; v_readlane_b32 s22, $a, 37; s_mov_b64 exec, -1; v_mov_b32 $d, s22": (
        lambda x: _from(x.a, 37)
    ),
    "v_readlane_b32 s22, $b, 5; v_readlane_b32 s22, $a, s22; v_mov_b32 $d, s22": lambda x: _from(
        x.a, _from(x.b, 5)
    ),
    "s_mov_b64 exec, 1; v_mov_b32 $d, 3; v_writelane_b32 $d, 9, 41": lambda x: np.select(
        [LANE == 0, LANE == 41], [3, 9], x.d.astype("i8")
    ).astype("u4"),
    "v_writelane_b32 $d, 9, 1; v_writelane_b32 $d, 8, 2; v_readlane_b32 s22, $d, 1;"
    "v_readlane_b32 s23, $d, 3; v_mov_b32 $d, s22; v_add_u32 $d, s23, $d": (
        lambda x: _from(x.d, 3) + 9
    ),
    "v_mbcnt_lo_u32_b32 $d, -1, 0; v_mbcnt_hi_u32_b32 $d, -1, $d": lambda x: LANE.astype("u4"),
    "v_mbcnt_lo_u32_b32 $d, vcc_lo, $a; v_mbcnt_hi_u32_b32 $d, vcc_hi, $d": lambda x: (
        x.a + (_in_waves(x.flag).cumsum(1).ravel() - x.flag).astype("u4")
    ),
    "v_mov_b32 v13, $a; v_permlane16_swap_b32 $d, v13": lambda x: _swapped(x, 16),
    "v_mov_b32 v13, $a; v_permlane32_swap_b32 $d, v13": lambda x: _swapped(x, 32),
}
