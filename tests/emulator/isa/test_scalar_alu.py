"""The scalar ALU against a model in Python's integers, on edge values and seeded random ones."""

import itertools
import operator

import numpy as np
from support.assembly import Assembly
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

pytestmark = on("system gfx90a")
M32, M64 = 2**32 - 1, 2**64 - 1
# Operands are a and b, with 64 bits in A and B. The result d starts as a, and SCC as c.
OPERANDS = dict(d="s30", D="s[30:31]", a="s20", A="s[20:21]", b="s22", B="s[22:23]")


def signed(value, bits=32):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def with_scc(value, bits=32):
    return value, value % 2**bits != 0


def field(value, b, bits, is_signed):
    width = min(b >> 16 & 127, bits)
    found = (signed(value, bits) if is_signed else value) >> b % bits & 2**width - 1
    return with_scc(signed(found, width) if is_signed and width else found, bits)


def overflowing(total):
    return total, total != signed(total)


def first_bit(value):
    return (value & -value).bit_length() - 1


def leading(value, bits):
    return bits - value.bit_length() if value else -1


LOGIC = {
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor},
    **{"andn2": lambda a, b: a & ~b, "orn2": lambda a, b: a | ~b},
    **{"nand": lambda a, b: ~(a & b), "nor": lambda a, b: ~(a | b), "xnor": lambda a, b: ~(a ^ b)},
}
TESTS = {name: getattr(operator, name) for name in ("eq", "gt", "ge", "lt", "le")}
TESTS["lg"] = operator.ne
# Each model takes a, b and c, and gives d and SCC.
FORMS = {
    "s_add_u32 {d}, {a}, {b}": lambda a, b, c: (a + b, a + b > M32),
    "s_addc_u32 {d}, {a}, {b}": lambda a, b, c: (a + b + c, a + b + c > M32),
    "s_sub_u32 {d}, {a}, {b}": lambda a, b, c: (a - b, a < b),
    "s_subb_u32 {d}, {a}, {b}": lambda a, b, c: (a - b - c, a < b + c),
    "s_add_i32 {d}, {a}, {b}": lambda a, b, c: overflowing(signed(a) + signed(b)),
    "s_sub_i32 {d}, {a}, {b}": lambda a, b, c: overflowing(signed(a) - signed(b)),
    "s_addk_i32 {d}, 0x8001": lambda a, b, c: overflowing(signed(a) - 0x7FFF),
    "s_mulk_i32 {d}, 0xfffd": lambda a, b, c: (a * -3, c),
    "s_movk_i32 {d}, 0x8000": lambda a, b, c: (-0x8000, c),
    "s_cmovk_i32 {d}, 0x8000": lambda a, b, c: (-0x8000 if c else a, c),
    "s_cmov_b32 {d}, {b}": lambda a, b, c: (b if c else a, c),
    "s_cselect_b64 {D}, {A}, {B}": lambda a, b, c: (a if c else b, c),
    "s_mov_b64 {D}, 0x80000000": lambda a, b, c: (2**31, c),
    "s_mov_b64 {D}, -16": lambda a, b, c: (-16, c),
    "s_mov_b64 {D}, 1.0": lambda a, b, c: (0x3FF << 52, c),
    "s_ashr_i64 {D}, 0x80000000, 4": lambda a, b, c: (-(2**27), 1),
    "s_mul_i32 {d}, {a}, {b}": lambda a, b, c: (a * b, c),
    "s_mul_hi_u32 {d}, {a}, {b}": lambda a, b, c: (a * b >> 32, c),
    "s_mul_hi_i32 {d}, {a}, {b}": lambda a, b, c: (signed(a) * signed(b) >> 32, c),
    "s_lshl3_add_u32 {d}, {a}, {b}": lambda a, b, c: (8 * a + b, 8 * a + b > M32),
    "s_min_u32 {d}, {a}, {b}": lambda a, b, c: (min(a, b), a < b),
    "s_min_i32 {d}, {a}, {b}": lambda a, b, c: (min(a, b, key=signed), signed(a) < signed(b)),
    "s_abs_i32 {d}, {a}": lambda a, b, c: with_scc(abs(signed(a))),
    "s_absdiff_i32 {d}, {a}, {b}": lambda a, b, c: with_scc(abs(signed(a - b))),
    "s_not_b64 {D}, {A}": lambda a, b, c: with_scc(~a, 64),
    "s_lshl_b32 {d}, {a}, {b}": lambda a, b, c: with_scc(a << b % 32),
    "s_lshr_b64 {D}, {A}, {b}": lambda a, b, c: with_scc(a >> b % 64, 64),
    "s_ashr_i64 {D}, {A}, {b}": lambda a, b, c: with_scc(signed(a, 64) >> b % 64, 64),
    "s_bfm_b32 {d}, {a}, {b}": lambda a, b, c: (2 ** (a % 32) - 1 << b % 32, c),
    "s_bfm_b64 {D}, {a}, {b}": lambda a, b, c: (2 ** (a % 64) - 1 << b % 64, c),
    "s_bfe_u32 {d}, {a}, {b}": lambda a, b, c: field(a, b, 32, False),
    "s_bfe_i32 {d}, {a}, {b}": lambda a, b, c: field(a, b, 32, True),
    "s_bfe_i64 {D}, {A}, {b}": lambda a, b, c: field(a, b, 64, True),
    "s_bitset0_b32 {d}, {b}": lambda a, b, c: (a & ~(1 << b % 32), c),
    "s_bitset1_b64 {D}, {b}": lambda a, b, c: (a | 1 << b % 64, c),
    "s_bitcmp0_b32 {a}, {b}": lambda a, b, c: (a, not a >> b % 32 & 1),
    "s_bitcmp1_b64 {A}, {b}": lambda a, b, c: (a, a >> b % 64 & 1),
    "s_brev_b32 {d}, {a}": lambda a, b, c: (int(f"{a:032b}"[::-1], 2), c),
    "s_bcnt0_i32_b32 {d}, {a}": lambda a, b, c: with_scc(32 - a.bit_count()),
    "s_bcnt1_i32_b64 {d}, {A}": lambda a, b, c: with_scc(a.bit_count()),
    "s_ff0_i32_b32 {d}, {a}": lambda a, b, c: (first_bit(a ^ M32), c),
    "s_ff1_i32_b64 {d}, {A}": lambda a, b, c: (first_bit(a), c),
    "s_flbit_i32_b64 {d}, {A}": lambda a, b, c: (leading(a, 64), c),
    "s_flbit_i32 {d}, {a}": lambda a, b, c: (leading(a ^ M32 * (a >> 31), 32), c),
    "s_sext_i32_i8 {d}, {a}": lambda a, b, c: (signed(a, 8), c),
    "s_pack_lh_b32_b16 {d}, {a}, {b}": lambda a, b, c: (a & 0xFFFF | b & ~0xFFFF, c),
    "s_cmpk_lt_u32 {a}, 0x8000": lambda a, b, c: (a, a < 0x8000),
    "s_cmpk_lt_i32 {a}, 0x8000": lambda a, b, c: (a, signed(a) < -0x8000),
    "s_cmp_lg_u64 {A}, {B}": lambda a, b, c: (a, a != b),
}
for name, holds in TESTS.items():
    FORMS[f"s_cmp_{name}_u32 {{a}}, {{b}}"] = lambda a, b, c, f=holds: (a, f(a, b))
    FORMS[f"s_cmp_{name}_i32 {{a}}, {{b}}"] = lambda a, b, c, f=holds: (a, f(signed(a), signed(b)))
for name, logic in LOGIC.items():
    FORMS[f"s_{name}_b64 {{D}}, {{A}}, {{B}}"] = lambda a, b, c, f=logic: with_scc(f(a, b), 64)
    # Masks that come straight from comparisons are combined by another route.
    FORMS[
        "v_mov_b32 v3, 1\nv_lshrrev_b64 v[4:5], v0, {A}\nv_and_b32 v4, 1, v4\n"
        "v_lshrrev_b64 v[6:7], v0, {B}\nv_and_b32 v6, 1, v6\n"
        "v_cmp_eq_u32 s[40:41], v3, v4\nv_cmp_eq_u32 s[42:43], v3, v6\n"
        f"s_{name}_b64 {{D}}, s[40:41], s[42:43]"
    ] = lambda a, b, c, f=logic: with_scc(f(a, b), 64)

KERNELS = Assembly()
KERNELS.add(
    "forms",
    """
    s_mul_i32 s5, s2, 24
    s_load_dwordx4 s[20:23], s[8:9], s5
    s_add_u32 s5, s5, 16
    s_load_dword s24, s[8:9], s5
    v_mov_b32 v13, 0
    s_waitcnt lgkmcnt(0)
    """
    f"s_mul_i32 s5, s2, {16 * len(FORMS)}\nv_mov_b32 v1, s5\n"
    + "".join(
        f"s_mov_b64 s[30:31], s[20:21]\ns_cmp_eq_u32 s24, 1\n{form.format(**OPERANDS)}\n"
        "s_cselect_b32 s32, 1, 0\nv_mov_b32 v10, s30\nv_mov_b32 v11, s31\nv_mov_b32 v12, s32\n"
        f"global_store_dwordx4 v1, v[10:13], s[10:11] offset:{16 * number}\ns_nop 1\n"
        for number, form in enumerate(FORMS)
    ),
)


def test_every_form_agrees_with_the_model(gpu):
    edges = [0, 1, 31, 0x8000, 0x80004, 2**31 - 1, 2**31, M32, 2**32, 2**63, M64]
    random = np.random.default_rng(0).integers(0, 2**64, (40, 2), np.uint64).tolist()
    cases = [(*pair, c) for pair in [*itertools.product(edges, edges), *random] for c in (0, 1)]
    results = gpu.out((len(cases), len(FORMS), 2), "uint64")
    KERNELS.run(gpu, "forms", np.array(cases, np.uint64), results, grid=len(cases))
    for (a, b, c), row in zip(cases, results.numpy().tolist(), strict=True):
        for (form, model), (d, scc) in zip(FORMS.items(), row, strict=True):
            is_wide = "{A}" in form or "s_bitset1_b64" in form
            value, flag = model(a if is_wide else a & M32, b if "{B}" in form else b & M32, c)
            mask = M64 if "{D}" in form else M32
            assert (d & mask, scc) == (value & mask, flag), (form, hex(a), hex(b), c)
