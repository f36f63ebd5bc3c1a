"""The data that each memory instruction moves, against numpy."""

import functools

import numpy as np
import pytest
from support.assembly import Assembly
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault, NotEmulated

TARGETS = ("system gfx90a", "recent gfx942")
RANDOM = np.random.default_rng(0)
LANES = np.arange(64, dtype=np.uint32)
WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)"
# Each lane gets 16 bytes of `a` in v[4:7]. They lie at the offset v1, to which v[2:3] also points.
# s[20:23] describes `a`, and v[20:21] is a flat pointer to the offset v1 of LDS.
SETUP = f"""
    v_lshlrev_b32 v1, 4, v0
    global_load_dwordx4 v[4:7], v1, s[8:9]
    v_mov_b32 v3, s9
    v_add_co_u32 v2, vcc, s8, v1
    s_nop 4
    v_addc_co_u32 v3, vcc, 0, v3, vcc
    s_mov_b64 s[20:21], s[8:9]
    s_mov_b32 s22, 1024
    s_mov_b32 s23, 0x20000
    s_getreg_b32 s24, hwreg(HW_REG_SH_MEM_BASES, 16, 16)
    s_lshl_b32 s24, s24, 16
    v_mov_b32 v20, v1
    v_mov_b32 v21, s24
    {WAIT}
    ds_write_b128 v1, v[4:7]
    {WAIT}
"""
# A load, and a store, of the lane's own bytes. `{0}` ends the mnemonic, and `{1}` is the data.
SPACES = {
    "global": ("global_load_{0} {1}, v1, s[8:9]", "global_store_{0} v[2:3], {1}, off"),
    "flat": ("flat_load_{0} {1}, v[2:3]", "flat_store_{0} v[2:3], {1}"),
    "flat_lds": ("flat_load_{0} {1}, v[20:21]", "flat_store_{0} v[20:21], {1}"),
    "scratch": ("scratch_load_{0} {1}, off, s25", "scratch_store_{0} v22, {1}, off"),
    "buffer": tuple(f"buffer_{v}_{{0}} {{1}}, v1, s[20:23], 0 offen" for v in ("load", "store")),
    "lds": ("ds_read_{0} {1}, v1", "ds_write_{0} v1, {1}"),
}
# The two names of each load, its type, and the bits that it fills, from which bit.
LOADS = [
    ("ubyte", "u8", "u1", 32, 0),
    ("sbyte", "i8", "i1", 32, 0),
    ("ushort", "u16", "u2", 32, 0),
    ("sshort", "i16", "i2", 32, 0),
    ("dword", "b32", "u4", 32, 0),
    ("ubyte_d16", "u8_d16", "u1", 16, 0),
    ("sbyte_d16", "i8_d16", "i1", 16, 0),
    ("short_d16", "u16_d16", "u2", 16, 0),
    ("sbyte_d16_hi", "i8_d16_hi", "i1", 16, 16),
    ("short_d16_hi", "u16_d16_hi", "u2", 16, 16),
]
# The two names of each store, its bytes, and the first byte of the data that it takes.
STORES = [
    ("byte", "b8", 1, 0),
    ("short", "b16", 2, 0),
    ("byte_d16_hi", "b8_d16_hi", 1, 2),
    ("short_d16_hi", "b16_d16_hi", 2, 2),
    ("dwordx2", "b64", 8, 0),
    ("dwordx3", "b96", 12, 0),
]
# For each name: that of the LDS form, the type, and the new value.
ATOMICS = {
    "swap": ("wrxchg_rtn_b32", "u4", lambda old, x: x),
    "add": ("add_rtn_u32", "u4", np.add),
    "sub": ("sub_rtn_u32", "u4", np.subtract),
    "smin": ("min_rtn_i32", "i4", np.minimum),
    "umax": ("max_rtn_u32", "u4", np.maximum),
    "xor": ("xor_rtn_b32", "u4", np.bitwise_xor),
    "inc": ("inc_rtn_u32", "u4", lambda old, x: np.where(old >= x, 0, old + 1)),
    "dec": ("dec_rtn_u32", "u4", lambda old, x: np.where((old == 0) | (old > x), x, old - 1)),
    "add_x2": ("add_rtn_u64", "u8", np.add),
    "smax_x2": ("max_rtn_i64", "i8", np.maximum),
    "umin_x2": ("min_rtn_u64", "u8", np.minimum),
    "and_x2": ("and_rtn_b64", "u8", np.bitwise_and),
    "add_f32": ("add_rtn_f32", "f4", np.add),
    "add_f64": ("add_rtn_f64", "f8", np.add),
    "min_f64": ("min_rtn_f64", "f8", np.minimum),
    "pk_add_f16": (None, "f2", np.add),
}
# These take their operands in v8 and v9, and give the old value in v8.
WITH_TWO_OPERANDS = {
    "global_atomic_cmpswap v8, v1, v[8:9], s[8:9] RETURN": lambda o, x, y: np.where(o == y, x, o),
    "buffer_atomic_cmpswap v[8:9], v1, s[20:23], 0 offen RETURN": (
        lambda o, x, y: np.where(o == y, x, o)
    ),
    "ds_cmpst_rtn_b32 v8, v1, v8, v9": lambda o, x, y: np.where(o == x, y, o),
    "ds_mskor_rtn_b32 v8, v1, v8, v9": lambda o, x, y: o & ~x | y,
    "ds_wrap_rtn_b32 v8, v1, v8, v9": lambda o, x, y: np.where(o >= x, o - x, o + y),
    "ds_rsub_rtn_u32 v8, v1, v8": lambda o, x, y: x - o,
}
# Each gives v8 from the words w[lane, 0:4] of `a`, while lanes 48 to 63 are disabled.
MOVES = {
    "ds_read2_b32 v[8:9], v1 offset0:6 offset1:1": lambda w: w[LANES[:48] + 1, 2],
    "ds_read2_b64 v[6:9], v1 offset1:3": lambda w: w[LANES[:48] + 1, 2],
    "ds_read2st64_b32 v[8:9], v1 offset0:1": lambda w: w[16:, 0],
    "ds_write2_b32 v1, v4, v5 offset0:3 offset1:2; ds_read_b32 v8, v1 offset:8": lambda w: w[:, 1],
    "ds_write2st64_b64 v1, v[4:5], v[6:7] offset1:2; ds_read_b32 v8, v1 offset:1024": (
        lambda w: w[:, 2]
    ),
    "ds_wrxchg2_rtn_b32 v[8:9], v1, v4, v4 offset0:3 offset1:1": lambda w: w[:, 3],
    "ds_read_addtid_b32 v8 offset:4": lambda w: w.ravel()[5:],
    "ds_write_addtid_b32 v7; v_lshlrev_b32 v9, 2, v0; ds_read_b32 v8, v9 offset:16": (
        lambda w: w[:, 3]
    ),
    "ds_append v9 offset:4; ds_consume v8 offset:4": lambda w: np.full(48, w[1, 1] + 48),
    "ds_bpermute_b32 v8, v1, v5 offset:4": lambda w: (w[:, 1] * (LANES < 48))[(4 * LANES + 1) % 64],
    "ds_permute_b32 v8, v1, v5": lambda w: w[32 + LANES // 4, 1] * (LANES % 4 == 0),
    "ds_swizzle_b32 v8, v5 offset:swizzle(SWAP,16)": lambda w: (w[:, 1] * (LANES < 48))[LANES ^ 16],
    "s_buffer_load_dwordx2 s[26:27], s[20:23], 1020; WAIT; v_mov_b32 v8, s26;"
    "v_add_u32 v8, s27, v8": lambda w: np.full(48, w[63, 3]),
    "s_movk_i32 s26, 32; s_load_dwordx4 s[28:31], s[8:9], s26; WAIT; v_mov_b32 v8, s31": (
        lambda w: np.full(48, w[2, 3])
    ),
    "s_mov_b32 s26, 5; s_atomic_add s26, s[8:9], 4 glc; s_mov_b32 s27, 0; WAIT;"
    "s_atomic_swap s27, s[8:9], 4 glc; WAIT; s_sub_u32 s27, s27, s26; v_mov_b32 v8, s27": (
        lambda w: np.full(48, 5)
    ),
    "s_store_dword s22, s[8:9], 4; s_dcache_wb; WAIT; global_load_dword v8, v1, s[8:9] offset:4": (
        lambda w: np.r_[1024, w[1:, 1]]
    ),
    # The range check counts every offset, and is made for each dword.
    "s_movk_i32 s26, 500; buffer_load_dwordx2 v[8:9], v1, s[20:23], s26 offen offset:8": (
        lambda w: np.r_[w[31:, 3], [0] * 15]
    ),
    "s_or_b32 s21, s21, 32 << 16; s_mov_b32 s22, 7;"
    "buffer_load_dword v8, v0, s[20:23], 0 idxen offset:4": lambda w: np.r_[w[:14:2, 1], [0] * 41],
    "s_mov_b32 s22, 32; buffer_load_dword v1, s[20:23], 0 offen offset:4 lds; WAIT;"
    "v_lshlrev_b32 v9, 2, v0; ds_read_b32 v8, v9 offset:24": (
        lambda w: np.r_[w[1, 1], [0] * 46, w[13, 1]]
    ),
}


def registers(first, size):
    return f"v{first}" if size <= 4 else f"v[{first}:{first + size // 4 - 1}]"


def atomic_forms(name):
    lds_name, type_, _ = ATOMICS[name]
    data = registers(8, int(type_[1]))
    forms = [
        f"global_atomic_{name} {data}, v1, {data}, s[8:9] RETURN",
        f"buffer_atomic_{name} {data}, v1, s[20:23], 0 offen RETURN",
    ]
    forms += [f"ds_{lds_name} {data}, v1, {data}"] * bool(lds_name)
    return forms + [f"flat_atomic_{name} {data}, v[20:21], {data} RETURN"] * ("f" not in type_)


def name_of(text):
    return "k_" + "".join(letter if letter.isalnum() else "_" for letter in text)


@functools.cache
def kernels(arch):
    made = Assembly(group_segment_fixed_size=2048, private_segment_fixed_size=24)

    def add(name, *lines):
        text = "\n".join([SETUP, *lines]).replace("WAIT", WAIT).replace(";", "\n")
        made.add(name_of(name), text.replace("RETURN", "glc" if arch == "gfx90a" else "sc0"))

    def result(data, row, size=4):
        end = {4: "", 8: "x2", 16: "x4"}[size]
        return (
            f"WAIT; v_add_u32 v23, {1024 * row}, v1; global_store_dword{end} v23, {data}, s[10:11];"
            "WAIT"
        )

    for space, (load, store) in SPACES.items():
        is_lds = space == "lds"
        whole = "b128" if is_lds else "dwordx4"
        fill = f"s_mov_b32 s25, 8; v_mov_b32 v22, 8; {store.format(whole, 'v[4:7]')}; WAIT"
        loads = [
            f"v_mov_b32 v8, -1; {load.format(each[is_lds], 'v8')} offset:3; {result('v8', row)}"
            for row, each in enumerate(LOADS)
        ]
        stores = [
            f"{fill}; {store.format(each[is_lds], registers(4, each[2]))} offset:1; WAIT;"
            f"{load.format(whole, 'v[8:11]')}; {result('v[8:11]', row, 16)}"
            for row, each in enumerate(STORES, len(LOADS))
        ]
        add(space, fill, *loads, *stores)
    for form in [*(form for name in ATOMICS for form in atomic_forms(name)), *WITH_TWO_OPERANDS]:
        load = SPACES["lds" if form.startswith(("ds", "flat")) else "global"][0]
        load = load.format("b64" if load.startswith("ds") else "dwordx2", "v[10:11]")
        operands = "v_mov_b32 v8, v6; v_mov_b32 v9, v7"
        add(form, operands, form, "WAIT", load, result("v[8:11]", 0, 16))
    for move in MOVES:
        disable = "s_mov_b32 exec_hi, 0xffff; s_mov_b32 m0, 16; s_nop 4"
        add(move, disable, move, result("v8", 0))
    return made


def run(gpu, name, data, rows=1):
    results = gpu.inout(np.zeros((rows, 64, 4), np.uint32))
    kernels(gpu.target.arch).run(gpu, name_of(name), gpu.inout(data.copy()), results)
    return results.numpy()


@on(*TARGETS)
def test_loads_and_stores_of_each_width_need_no_alignment(gpu):
    data = RANDOM.integers(0, 256, (64, 16), dtype=np.uint8)
    for space in SPACES:
        results = run(gpu, space, data, len(LOADS) + len(STORES))
        for got, (name, _, type_, bits, shift) in zip(results, LOADS, strict=False):
            value = data[:, 3 : 3 + int(type_[1])].copy().view(type_)[:, 0].astype(np.int64)
            assert (got[:, 0] == (value % 2**bits) << shift).all(), (space, name)
        for got, (name, _, size, first) in zip(results[len(LOADS) :], STORES, strict=True):
            expected = data.copy()
            expected[:, 1 : 1 + size] = data[:, first : first + size]
            assert (got.view(np.uint8) == expected).all(), (space, name)


@on(*TARGETS)
def test_atomics_give_the_old_value_and_leave_the_new(gpu):
    for name, (_, type_, apply) in ATOMICS.items():
        size = max(int(type_[1]), 4) // int(type_[1])
        data = RANDOM.integers(-5, 6, (64, 16 // int(type_[1]))).astype(type_)
        old, operand = (half[:, :size] for half in np.hsplit(data, 2))
        for form in atomic_forms(name):
            returned, left = np.hsplit(run(gpu, form, data)[0].view(type_), 2)
            assert (returned[:, :size] == old).all(), form
            assert (left[:, :size] == apply(old, operand)).all(), form
    data = RANDOM.integers(0, 4, (64, 4), dtype=np.uint32)
    for form, apply in WITH_TWO_OPERANDS.items():
        returned, _, left, _ = run(gpu, form, data)[0].T
        assert (returned == data[:, 0]).all(), form
        assert (left == apply(data[:, 0], data[:, 2], data[:, 3])).all(), form


@on(*TARGETS)
def test_the_other_forms_of_addressing(gpu):
    words = RANDOM.integers(1, 2**31, (64, 4), dtype=np.uint32)
    for move, expected in MOVES.items():
        got = run(gpu, move, words)[0, :, 0]
        assert (got == np.r_[expected(words)[:48], [0] * 16]).all(), move


GFX950 = Assembly(
    {
        **{
            f"by_{bits}": f"""
                {SETUP}
                s_mov_b32 exec_hi, s16
                s_nop 4
                ds_read_b64_tr_b{bits} v[8:9], v1 offset:8
                {WAIT}
                global_store_dwordx2 v1, v[8:9], s[10:11]"""
            for bits in (4, 8, 16)
        },
        "wide_to_lds": f"""
            {SETUP}
            s_mov_b32 m0, 0x10000
            v_xor_b32 v9, 16, v1
            s_nop 4
            global_load_lds_dwordx4 v9, s[8:9]
            v_add_u32 v9, 0x10000, v1
            {WAIT}
            ds_read_b128 v[4:7], v9
            {WAIT}
            global_store_dwordx4 v1, v[4:7], s[10:11]""",
    },
    group_segment_fixed_size=0x10400,
)


@on("recent gfx950")
def test_gfx950_transposes_and_loads_wide_to_lds(gpu):
    def launch(name, exec_high=-1):
        results = gpu.inout(np.zeros((64, 16), np.uint8))
        GFX950.run(gpu, name, data, results, n=exec_high)
        return results.numpy()

    def elements(octets, bits):
        return np.unpackbits(octets, axis=1, bitorder="little").reshape(4, -1, bits)

    data = RANDOM.integers(0, 256, (64, 16), dtype=np.uint8)
    for bits in (4, 8, 16):
        matrices = elements(data[:, 8:], bits).reshape(4, -1, 16, bits)
        got = elements(launch(f"by_{bits}")[:, :8], bits).reshape(4, 16, -1, bits)
        assert (got == matrices.swapaxes(1, 2)).all(), bits
    with pytest.raises(NotEmulated, match="some lanes are disabled"):
        launch("by_8", exec_high=0)
    assert (launch("wide_to_lds") == data[LANES ^ 1]).all()


def _store(data):
    return f"{WAIT}\nv_lshlrev_b32 v1, 2, v0\nglobal_store_dword v1, {data}, s[10:11]"


# The body, the values of n for which it is right, and the words of the finding for each other.
LIMITS = {
    "lds_write": (
        f"v_mov_b32 v1, s16\nds_write_b32 v1, v1\n{_store('v0')}",
        (68, 0xF00000, -(2**31)),
        {72: "write of 4 bytes at LDS + 72", -4: "LDS - 4", 65536: "which has 72 bytes"},
    ),
    "lds_read": (
        f"v_mov_b32 v1, 68\nds_write_b32 v1, v1\nv_mov_b32 v1, s16\nds_read_b64 v[2:3], v1\n"
        f"ds_read_b32 v4, v1 offset:4096\n{_store('v2')}",
        (68,),
        {72: "read at LDS + 72", 0xF00000: "its value is used"},
    ),
    "scalar_load": (
        f"s_load_dwordx4 s[20:23], s[8:9], s16\n{WAIT}\nv_mov_b32 v2, s21\n{_store('v2')}",
        (0, 8),
        {12: "read at `a` + 16", 16: "read of 16 bytes at `a` + 16"},
    ),
    "scalar_word": (f"s_load_dword s20, s[8:9], s16\n{_store('v0')}", (4,), {2: "misaligned read"}),
    "scratch": (
        f"scratch_store_dword off, v0, s16\n{_store('v0')}",
        (0, 4),
        {5: "the thread's scratch memory, which has 8 bytes"},
    ),
    "atomic": (
        f"v_mov_b32 v1, s16\nds_write_b32 v1, v1\nds_add_u32 v1, v0\n{_store('v0')}",
        (4,),
        {2: "misaligned atomic at LDS + 2"},
    ),
    "arguments": (
        f"s_load_dwordx4 s[20:23], s[0:1], 32\n{WAIT}\ns_cmp_eq_u32 s20, 0\n"
        f"s_cselect_b32 s20, s21, s22\nv_mov_b32 v2, s20\n{_store('v2')}",
        (0,),
        {1: "bytes outside the kernel's arguments"},
    ),
}
BOUNDED = Assembly(
    {name: body for name, (body, _, _) in LIMITS.items()},
    group_segment_fixed_size=64,
    private_segment_fixed_size=8,
)


@pytest.mark.parametrize("name", LIMITS)
@on("system gfx90a")
def test_only_what_the_hardware_would_get_wrong_is_reported(gpu, name):
    def launch(n):
        y = gpu.out(64, "int32")
        BOUNDED.run(gpu, name, np.arange(4, dtype="i4"), y, n=n, shared=8)
        y.numpy()

    _, right, wrong = LIMITS[name]
    for n in right:
        launch(n)
    for n, words in wrong.items():
        with pytest.raises(KernelFault) as caught:
            launch(n)
        assert words in str(caught.value)
        kind = "misaligned" if "misaligned" in words else "out-of-bounds"
        assert caught.value.kind == ("uninitialized" if name == "arguments" else kind)
