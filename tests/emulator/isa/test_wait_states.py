"""Wait states. Each pair passes with the count in AMD's guide, and fails with one fewer."""

import functools

import numpy as np
import pytest
from support.assembly import Assembly
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

START = """
    v_lshlrev_b32 v1, 4, v0; s_mov_b32 m0, 0; s_mov_b64 vcc, 0; s_mov_b64 s[20:21], 0
    s_mov_b64 s[24:25], s[8:9]; s_mov_b32 s26, 1024; s_mov_b32 s27, 0x20000
    .irp n,2,3,4,5,6,7,8,9,10,11; v_mov_b32 v\\n, 0; .endr; s_nop 7
"""
ARCHS = "gfx908", "gfx90a", "gfx942", "gfx950"
_ = None  # the chip lacks an instruction
LANE, MASK, CMPX = (
    "v_readfirstlane_b32 s20, v2",
    "v_cmp_eq_u32 vcc, v0, v2",
    "v_cmpx_eq_u32 vcc, v0, v0",
)
MOVE, DPP = "v_mov_b32 v2, 0", "v_mov_b32_dpp v3, v2 row_shr:1 bound_ctrl:0"
WIDE, SETREG = "global_store_dwordx4 v1, v[2:5], s[8:9]", "s_setreg_imm32_b32 hwreg(1, 0, 2), 0"
DOT, READ, WRITE = (
    "v_dot2_f32_f16 v2, v3, v4, v2",
    "v_accvgpr_read_b32 v3, a1",
    "v_accvgpr_write_b32 a1, 0",
)
HALF = "v_mfma_f32_16x16x16f16 a[0:3], v[2:3], v[4:5], a[0:3]"
BIG = "v_mfma_f32_32x32x8f16 a[0:15], v[2:3], v[4:5], a[0:15]"
SMALL = "v_mfma_f32_4x4x4f16 a[0:3], v[2:3], v[4:5], a[0:3]"
SINGLE = "v_mfma_f32_16x16x4f32 a[0:3], v2, v4, a[0:3]"
DOUBLE = "v_mfma_f64_16x16x4f64 a[0:7], v[2:3], v[4:5], a[0:7]"
SMALL_DOUBLE = "v_mfma_f64_4x4x4f64 a[0:1], v[2:3], v[4:5], a[0:1]"
SPARSE = "v_smfmac_f32_16x16x32_f16 v[8:11], v[2:3], v[4:7], v2"
SCALED = "v_mfma_f32_16x16x128_f8f6f4 a[0:3], v[2:{0}], v[2:{0}], 0 cbsz:{1} blgp:{1}"
STORE = "global_store_dword v1, a1, s[8:9]"
UNSET = {"uninitialized": "only the timing matters"}

# The first instruction, the second, and the wait states between them on each of ARCHS.
PAIRS = [
    (SETREG, "s_getreg_b32 s20, hwreg(1, 0, 2)", 2, 2, 2, 2),
    (SETREG, SETREG, 2, 2, 2, 2),
    (MASK, "v_mov_b32 v3, src_vccz", 5, 5, 5, 5),
    (LANE, "v_readlane_b32 s21, v3, s20", 4, 4, 4, 4),
    (MASK, "v_div_fmas_f32 v3, v4, v5, v6", 4, 4, 4, 4),
    (LANE, "buffer_load_dword v3, v1, s[24:27], s20 offen", 5, 5, 5, 5),
    (LANE, "s_add_u32 s21, s20, 1", 0, 0, 0, 0),
    (LANE, "v_add_u32 v3, s20, v4", 0, 0, 2, 2),
    (MASK, "v_cndmask_b32 v3, v4, v5, vcc", 0, 0, 0, 0),
    (WIDE, MOVE, 1, 1, 2, 2),
    ("buffer_store_dwordx3 v[2:4], v1, s[24:27], 0 offen", MOVE, 1, 1, 2, 2),
    ("buffer_store_dwordx3 v[2:4], v1, s[24:27], s20 offen", MOVE, 0, 0, 0, 0),
    ("global_store_dwordx2 v1, v[2:3], s[8:9]", MOVE, 0, 0, 0, 0),
    ("s_mov_b32 m0, 0", "s_movrels_b32 s22, s20", 1, 1, 1, 1),
    ("s_mov_b32 m0, 0", "ds_write_addtid_b32 v2", 1, 1, 1, 1),
    ("s_mov_b32 m0, 0", "global_load_lds_dword v1, s[8:9]", _, _, 1, 1),
    ("s_mov_b32 m0, 0", "buffer_load_dword v1, s[24:27], 0 offen lds", 0, 0, 0, 0),
    (MOVE, DPP, 2, 2, 2, 2),
    (CMPX, DPP, 5, 5, 5, 5),
    (CMPX, "v_readfirstlane_b32 s20, v2", 0, 0, 4, 4),
    (MOVE, "v_readlane_b32 s20, v2, 1", 0, 0, 1, 1),
    (MOVE, "v_permlane32_swap_b32 v2, v3", _, _, _, 2),
    ("v_exp_f32 v2, v3", "v_add_f32 v4, v2, v3", 0, 0, 1, 1),
    ("v_exp_f32 v2, v3", "v_log_f32 v4, v2", 0, 0, 0, 0),
    ("v_mov_b32_sdwa v2, v3 dst_sel:WORD_1 dst_unused:UNUSED_PAD", "v_mov_b32 v4, v2", 0, 0, 1, 1),
    ("v_fma_f16 v2, v3, v4, v5 op_sel:[0,0,0,1]", "v_mov_b32 v4, v2", 0, 0, 1, 1),
    (DOT, DOT, 0, 0, 0, 0),
    (DOT, "v_dot2_f32_f16 v5, v2, v4, v5", 0, 3, 3, 3),
    (DOT, MOVE, 0, 3, 3, 3),
    (MOVE, HALF, 2, 2, 2, 2),
    (CMPX, HALF, 4, 4, 4, 4),
    (WRITE, HALF, 1, 2, 2, 2),
    (WRITE, READ, 3, 0, 0, 0),
    (READ, "global_store_dword v1, v3, s[8:9]", 2, 0, 0, 0),
    (HALF, HALF, 0, 0, 0, 0),
    (SMALL, SMALL, 0, 0, 2, 2),
    (HALF, BIG, 2, 8, 5, 6),
    (HALF, DOUBLE, _, 9, 5, 6),
    (HALF, "v_mfma_f32_16x16x4f32 a[4:7], a0, v4, a[4:7]", 4, 11, 7, 8),
    (SMALL, READ, 4, 5, 5, 5),
    (HALF, READ, 10, 11, 7, 8),
    (BIG, READ, 18, 19, 11, 12),
    (SINGLE, READ, 10, 11, 10, 10),
    (HALF, STORE, _, 11, 7, 8),
    (HALF, WRITE, 7, 11, 7, 8),
    ("v_mfma_f32_16x16x16f16 a[4:7], v[2:3], v[4:5], a[0:3]", WRITE, 5, 7, 3, 3),
    (HALF, MOVE, 0, 0, 0, 0),
    (DOUBLE, DOUBLE, _, 0, 0, 0),
    (DOUBLE, READ, _, 11, 11, 19),
    (DOUBLE, STORE, _, 18, 18, 18),
    (SMALL_DOUBLE, SMALL_DOUBLE, _, 4, 4, 4),
    (SMALL_DOUBLE, STORE, _, 9, 9, 9),
    (SPARSE, "v_mov_b32 v3, v9", _, _, 7, 8),
    (SCALED.format(9, 0), READ, _, _, _, 12),
    (SCALED.format(5, 4), READ, _, _, _, 8),
]  # fmt: skip


def nops(count):
    return "".join(f"s_nop {min(count - done, 8) - 1};" for done in range(0, count, 8))


def lines(body):
    return (START + body).replace(";", "\n")


@functools.cache
def kernels(arch):
    found = Assembly(group_segment_fixed_size=256)
    for number, (first, second, *counts) in enumerate(PAIRS):
        if (needed := counts[ARCHS.index(arch)]) is not None:
            for count in range(max(needed - 1, 0), needed + 1):
                body = f"{first} // first; {nops(count)} {second} // second"
                found.add(f"pair{number}_{count}", lines(body))
    return found


@on("system gfx908", "system gfx90a", "recent gfx942", "recent gfx950")
def test_each_pair_needs_exactly_its_wait_states(gpu):
    arch, data = gpu.target.arch, gpu.inout(np.zeros(256, "i4"))
    for number, (first, second, *counts) in enumerate(PAIRS):
        if (needed := counts[ARCHS.index(arch)]) is not None:
            kernels(arch).run(gpu, f"pair{number}_{needed}", data, allow=UNSET)
        if needed:
            name = f"pair{number}_{needed - 1}"
            with pytest.raises(KernelFault, match=r"(?s)^missing wait.*`s_nop 0`") as caught:
                kernels(arch).run(gpu, name, data, allow=UNSET)
            for mark in ("// first", "// second"):
                assert kernels(arch).line_of(gpu, name, mark) in str(caught.value), (first, second)


SKIP = "s_cmp_eq_u32 s16, 1; s_cbranch_scc1 1f"
# Each is right if n is 0, and needs this `s_nop` if n is 1.
PATHS = {
    "skips_the_nops": (f"{HALF}; {SKIP}; s_nop 7; s_nop 0; 1:; {READ}", "`s_nop 8` just"),
    "skips_to_the_use": (f"{BIG}; {SKIP}; s_endpgm; 1:; {READ}", "`s_nop 15` and `s_nop 0` just"),
    "runs_the_first": (f"s_cmp_eq_u32 s16, 0; s_cbranch_scc1 1f; {MOVE}; 1:; {DPP}", "`s_nop 1`"),
    "loops": (
        f"1:; v_accvgpr_read_b32 v9, a1; {HALF}; s_sub_u32 s16, s16, 1; s_cbranch_scc0 1b",
        "`s_nop 8`",
    ),
}
BRANCHES = Assembly({name: lines(body) for name, (body, _) in PATHS.items()})


@on("system gfx90a")
@pytest.mark.parametrize("name", PATHS)
def test_only_the_path_that_runs_counts(gpu, name):
    BRANCHES.run(gpu, name, n=0)
    with pytest.raises(KernelFault, match=PATHS[name][1]) as caught:
        BRANCHES.run(gpu, name, n=1)
    assert caught.value.kind == "missing-wait"
