"""The vector ALU and the MODE register, in assembly."""

import alu_floats
import alu_integers
import numpy as np
import pytest
from alu_forms import Tables
from support.assembly import Assembly
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault, NotEmulated

TABLES = Tables()
TABLES.add("words", "u4", alu_integers.WORDS)
TABLES.add("short_integers", "u2", alu_integers.HALVES)
TABLES.add("long_integers", "u8", alu_integers.PAIRS)
TABLES.add("lanes", "u4", alu_integers.LANES)
TABLES.add("halves", "f2", alu_floats.HALVES | alu_floats.in_each_mode(16))
TABLES.add("singles", "f4", alu_floats.SINGLES | alu_floats.in_each_mode(32))
TABLES.add("doubles", "f8", alu_floats.DOUBLES | alu_floats.in_each_mode(64))
TABLES.add("packed_singles", alu_floats.SINGLE_PAIRS, alu_floats.PACKED_SINGLES)
TABLES.add("minifloats", alu_floats.MINIFLOAT_INPUTS, alu_floats.MINIFLOATS)
TABLES.add("ieee", "f4", alu_floats.IN_IEEE_MODE)
TABLES.add(
    "other_modes",
    "f4",
    alu_floats.IN_OTHER_MODES,
    ieee_mode=0,
    dx10_clamp=0,
    fp16_overflow=1,
    float_denorm_mode_32=0,
)
with np.errstate(all="ignore"):
    for dtype, forms in alu_floats.DIVISIONS.items():
        TABLES.add(f"quotients_{dtype}", alu_floats.hard_quotients(dtype), forms)


@on("system gfx90a", "recent gfx950")
def test_every_form_agrees_with_numpy(gpu):
    faults = TABLES.faults(gpu)
    assert not faults, "\n".join(faults)


# v1 holds 0x1234 below a half that was never written, and v3 was never written at all.
_PARTLY_DEFINED = """
v_mov_b32 v2, 0x1234
v_mov_b32_sdwa v1, v2 dst_sel:WORD_0 dst_unused:UNUSED_PRESERVE
s_mov_b32 s20, 0xffff
s_mov_b32 s21, 0x0c0c0100
s_mov_b64 vcc, 0
s_nop 7
{}
s_nop 7
v_lshlrev_b32 v0, 2, v0
global_store_dword v0, v4, s[8:9]"""
_LOW_HALF = "\ns_nop 7\nv_and_b32 v4, s20, v4"
DEFINED = {
    "v_add_u16 v4, v1, v1": 0x2468,
    "v_perm_b32 v4, v3, v1, s21": 0x1234,
    "v_bfi_b32 v4, s20, v1, 0": 0x1234,
    "v_and_or_b32 v4, v1, s20, 1": 0x1235,
    "v_lshl_or_b32 v4, v1, 16, v2": 0x12341234,
    "v_lshl_add_u32 v4, v1, 16, v2": 0x12341234,
    "v_lshlrev_b32 v4, v1, 1": 1 << 20,
    "v_bfe_u32 v4, v1, 4, 12": 0x123,
    "v_alignbit_b32 v4, v1, v2, 16": 0x12340000,
    "v_cndmask_b32 v4, v2, v3, vcc": 0x1234,
    "v_mad_u64_u32 v[4:5], vcc, v2, 2, v[2:3]": 3 * 0x1234,
    "v_lshl_or_b32 v4, v3, 24, v2\nv_mul_u32_u24 v4, 2, v4": 0x2468,
    "v_min_u16 v4, v3, v3\nv_lshrrev_b32 v4, 16, v4": 0,
    f"v_pk_max_f16 v4, v1, v1{_LOW_HALF}": 0x1234,
    "v_pk_min_u16 v4, v1, v1 op_sel:[1,1] op_sel_hi:[0,0]\nv_lshrrev_b32 v4, 16, v4": 0x1234,
    f"v_mad_u16 v4, v1, 1, 0{_LOW_HALF}": 0x1234,
    "v_pk_mul_f32 v[4:5], v[2:3], 1.0 op_sel_hi:[1,0]": 0x1234,
}
UNDEFINED = [
    "v_mov_b32 v4, v1",
    "v_mad_u16 v4, v1, 1, 0",
    "v_pk_add_u16 v4, v1, v1",
    "v_mul_u32_u24 v4, 1, v1",
    "v_mov_b32_dpp v4, v2 row_shr:1",
]
_ROUND = "hwreg(HW_REG_MODE, 0, 2)"
REFUSED = {
    f"s_setreg_b32 {_ROUND}, s16\nv_add_f32 v4, v2, v2": "MODE register may hold several values",
    f"s_cmp_eq_u32 s16, 0\ns_cbranch_scc1 1f\ns_setreg_imm32_b32 {_ROUND}, 1\n1:\n"
    "v_add_f32 v4, v2, v2": "MODE register may hold several values",
    "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 28, 1), 1": "a bit of MODE that does not control",
    "s_getreg_b32 s22, hwreg(HW_REG_HW_ID)": "s_getreg_b32 s22",
    "v_screen_partition_4se_b32 v4, v2": "v_screen_partition",
}
# The mode is the same on both edges into the loop, although the loop changes it.
_LOOP = f"""
s_mov_b32 s22, 3
v_mov_b32 v4, 1.0
1:
s_setreg_imm32_b32 {_ROUND}, 1
s_nop 7
v_add_f32 v4, v2, v4
s_setreg_imm32_b32 {_ROUND}, 0
s_nop 7
v_add_f32 v4, v2, v4
s_sub_u32 s22, s22, 1
s_cmp_lg_u32 s22, 0
s_cbranch_scc1 1b
v_add_f32 v4, v2, v4"""
NAMES = {body: f"k{n}" for n, body in enumerate([*DEFINED, *UNDEFINED, *REFUSED, _LOOP])}
KERNELS = Assembly({name: _PARTLY_DEFINED.format(body) for body, name in NAMES.items()})


def _result(gpu, body):
    out = gpu.out(64, "uint32")
    KERNELS.run(gpu, NAMES[body], out)
    return set(out.numpy().tolist())


@on("system gfx90a")
def test_undefined_bits_spoil_only_what_depends_on_them(gpu):
    assert {body: _result(gpu, body) for body in DEFINED} == {k: {v} for k, v in DEFINED.items()}


@on("system gfx90a")
@pytest.mark.parametrize("body", UNDEFINED)
def test_a_result_with_undefined_bits_is_reported(gpu, body):
    with pytest.raises(KernelFault, match="uninitialized value stored") as caught:
        _result(gpu, body)
    assert caught.value.kind == "uninitialized"


@on("system gfx90a")
def test_the_mode_is_followed_through_a_loop(gpu):
    assert _result(gpu, _LOOP) == {0x3F800003}


@on("system gfx90a")
@pytest.mark.parametrize("body", REFUSED, ids=range(len(REFUSED)))
def test_what_is_not_modelled_says_so(gpu, body):
    with pytest.raises(NotEmulated, match=REFUSED[body]):
        _result(gpu, body)
