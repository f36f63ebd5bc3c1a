"""`s_waitcnt` in machine code. Each kernel passes with its count, and fails with one more."""
# ruff: noqa: E501  (the tables have one kernel to a line)

import re

import numpy as np
import pytest
from support.assembly import Assembly
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

X = np.arange(256, dtype="i4")
# v1 is the thread's word, v2 that of a thread in the other wave, v[4:5] and v[6:7] are flat
# addresses of the first in `a` and in LDS, and m0 is the wave's part of LDS.
START = """
    v_lshlrev_b32 v1, 2, v0; v_xor_b32 v2, 256, v1; v_mov_b32 v10, 0
    v_mov_b32 v5, s9; v_add_co_u32 v4, vcc, s8, v1; v_addc_co_u32 v5, vcc, 0, v5, vcc
    s_mov_b64 s[20:21], src_shared_base; v_mov_b32 v6, v1; v_mov_b32 v7, s21
    v_readfirstlane_b32 s22, v1; s_mov_b32 m0, s22
    ds_write_b32 v1, v0; s_waitcnt lgkmcnt(0); s_barrier
"""
WORDS = {
    "LOAD": "global_load_dword v10, v1, s[8:9]",
    "OTHER": "global_load_dword v11, v1, s[8:9]",
    "READ": "ds_read_b32 v10, v1",
    "SCALAR": "s_load_dword s30, s[8:9], 0",
    "USE": "v_mov_b32 v12, v10",
    "STORE": "global_store_dword v1, v0, s[10:11]",
    "SUM": "s_waitcnt lgkmcnt(0)\ns_add_u32 s32, s30, 1",
    "ONE_WAVE": "s_cmp_eq_u32 s22, 0\ns_cbranch_scc1 9f\ns_endpgm\n9:",
    "DESCRIBE": "s_mov_b64 s[24:25], s[10:11]\ns_mov_b32 s26, 1024\ns_mov_b32 s27, 0x20000",
    "TO_LDS": "global_load_dword v1, s[8:9] lds",
}
VM, LGKM = "s_waitcnt vmcnt(COUNT)", "s_waitcnt lgkmcnt(COUNT)"

# The greatest count that is enough, and a body. `<` marks the first access and `>` the second.
WEAKENED = {
    "in_order": (1, f"<LOAD; OTHER; {VM}; >USE"),
    "stores_count": (1, f"<LOAD; global_store_dword v1, v0, s[10:11]; {VM}; >USE"),
    "atomics_count": (1, f"<LOAD; global_atomic_add v1, v0, s[10:11]; {VM}; >USE"),
    "atomic_result": (0, f"<global_atomic_add v10, v1, v0, s[10:11] glc; {VM}; >USE"),
    "no_lanes_count": (1, f"<LOAD; s_mov_b64 exec, 0; OTHER; s_mov_b64 exec, -1; {VM}; >USE"),
    "newest_operand": (0, f"OTHER; <LOAD; {VM}; >v_add_u32 v12, v11, v10"),
    "one_of_four": (0, f"<global_load_dwordx4 v[8:11], v1, s[8:9]; {VM}; >USE"),
    "as_store_data": (0, f"<LOAD; {VM}; >global_store_dword v1, v10, s[10:11]"),
    "accumulator": (0, f"<ds_read_b32 a0, v1; {LGKM}; >v_accvgpr_read_b32 v12, a0"),
    "overwritten": (0, f"<LOAD; {VM}; >v_mov_b32 v10, 1; s_waitcnt vmcnt(0); USE"),
    "other_queue": (0, f"<LOAD; {VM}; >READ; s_waitcnt vmcnt(0) lgkmcnt(0); USE"),
    "same_queue": (0, f"LOAD; <LOAD; {VM}; >USE"),
    "halves": (0, f"ds_read_u16_d16 v10, v1; <ds_read_u16_d16_hi v10, v1; {LGKM}; >USE"),
    "lds_in_order": (2, f"<READ; ds_write_b32 v1, v0; ds_swizzle_b32 v11, v0; {LGKM}; >USE"),
    "scalars_prove_nothing": (0, f"<READ; SCALAR; {LGKM}; >USE"),
    "scalars_do_no_harm": (1, f"SCALAR; <READ; ds_read_b32 v11, v1; {LGKM}; >USE"),
    "scalars_in_any_order": (0, f"<SCALAR; s_load_dword s31, s[8:9], 4; READ; {LGKM}; >s_mov_b32 s32, s30"),
    "scalar_twice": (0, f"<SCALAR; {LGKM}; >SCALAR; s_waitcnt lgkmcnt(0); s_mov_b32 s32, s30"),
    "clock": (0, f"<s_memtime s[30:31]; {LGKM}; >s_mov_b32 s32, s30"),
    "flat_global": (0, f"<flat_load_dword v10, v[4:5]; s_waitcnt lgkmcnt(0); {VM}; >USE"),
    "flat_lds": (0, f"<flat_load_dword v10, v[6:7]; s_waitcnt vmcnt(0); {LGKM}; >USE"),
    "flat_lds_passes_loads": (0, f"<LOAD; flat_load_dword v11, v[6:7]; {VM}; >USE"),
    "flat_global_passes_reads": (0, f"<READ; flat_load_dword v11, v[4:5]; {LGKM}; >USE"),
    "one_lane_in_common": (0, f"s_mov_b64 exec, 3; <LOAD; s_mov_b64 exec, 6; {VM}; >USE"),
    "disabled_lane": (0, f"<LOAD; s_mov_b64 exec, 0; {VM}; >v_readlane_b32 s30, v10, 5"),
    "mfma_ignores_exec": (0, f"<LOAD; s_mov_b64 exec, 0; {VM}; >v_mfma_f32_4x4x1f32 a[0:3], v10, v0, 0"),
    "indexed": (0, f"<LOAD; s_set_gpr_idx_on 2, gpr_idx(SRC0); {VM}; >v_mov_b32 v12, v8; s_set_gpr_idx_off"),
    "around_a_loop": (1, f"s_mov_b32 s30, 1; 1:; {VM}; >USE; <LOAD; OTHER; s_sub_u32 s30, s30, 1; s_cbranch_scc0 1b"),
    "skipped_load": (0, f"<LOAD; s_cmp_eq_u32 s16, 0; s_cbranch_scc1 1f; OTHER; 1:; {VM}; >USE"),
    "vmcnt_high_bits": (40, f"<LOAD; .rept 40; OTHER; .endr; {VM}; >USE"),
    "almost_full": (14, f"<READ; .rept 14; ds_read_b32 v11, v1; .endr; {LGKM}; >USE"),
    "write_at_barrier": (1, f"<ds_write_b32 v1, v0; ds_write_b32 v1, v0 offset:512; {LGKM}; s_barrier; s_waitcnt lgkmcnt(0); >ds_read_b32 v10, v2"),
    "read_at_barrier": (0, f"<READ; {LGKM}; s_barrier; >ds_write_b32 v2, v0"),
    "two_barriers": (0, f"<ds_write_b32 v1, v0; s_barrier; {LGKM}; s_barrier; >ds_read_b32 v10, v2"),
    "flat_at_barrier": (0, f"<flat_store_dword v[6:7], v0; {LGKM}; s_barrier; >ds_read_b32 v10, v2"),
    "sum_at_barrier": (0, f"<ds_add_u32 v1, v0; {LGKM}; s_barrier; >ds_read_b32 v10, v2"),
    "to_lds_own_wave": (1, f"<TO_LDS; OTHER; {VM}; >READ"),
    "to_lds_other_wave": (0, f"<TO_LDS; {VM}; s_barrier; s_waitcnt vmcnt(0); >ds_read_b32 v10, v2"),
    "to_lds_flag": (0, f"""
        v_mov_b32 v3, 1020; ds_write_b32 v3, v10; s_waitcnt lgkmcnt(0); s_barrier
        s_cmp_eq_u32 s22, 0; s_cbranch_scc0 1f
        <TO_LDS; {VM}; v_mov_b32 v11, 1; ds_write_b32 v3, v11; s_endpgm
        1:; ds_read_b32 v11, v3; s_waitcnt lgkmcnt(0); v_cmp_eq_u32 vcc, 0, v11; s_cbranch_vccnz 1b
        >ds_read_b32 v10, v2"""),
    "to_lds_over_read": (1, f"<READ; ds_read_b32 v11, v1 offset:512; {LGKM}; >TO_LDS"),
    "to_lds_over_write": (0, f"<ds_write_b32 v1, v0; {LGKM}; >TO_LDS"),
    "to_lds_over_flat": (0, f"<flat_load_dword v10, v[6:7]; {LGKM}; >TO_LDS"),
    "to_lds_newest": (0, f"READ; <ds_read_b32 v11, v1; {LGKM}; >TO_LDS"),
    "scalar_after_store": (1, f"ONE_WAVE; <STORE; OTHER; {VM}; >s_load_dword s30, s[10:11], 4; SUM"),
    "scalar_after_flat": (0, f"ONE_WAVE; v_mov_b32 v4, s10; v_mov_b32 v5, s11; <flat_store_dword v[4:5], v10; {VM}; >s_load_dword s30, s[10:11], 0; SUM"),
    "scalar_after_atomic": (0, f"ONE_WAVE; <global_atomic_add v1, v0, s[10:11]; {VM}; >s_load_dword s30, s[10:11], 0 glc; SUM"),
    "scalar_last_word": (0, f"ONE_WAVE; <STORE offset:8; {VM}; >s_load_dwordx4 s[28:31], s[10:11], 0; s_waitcnt lgkmcnt(0); s_mov_b32 s32, s28; SUM"),
    "scalar_buffer": (0, f"ONE_WAVE; DESCRIBE; <buffer_store_dword v0, v1, s[24:27], 0 offen offset:4; {VM}; >s_buffer_load_dwordx2 s[30:31], s[24:27], 0; SUM; s_mov_b32 s32, s31"),
    "scalar_around_a_loop": (0, f"ONE_WAVE; s_mov_b32 s33, 1; 1:; {VM}; >s_load_dword s30, s[10:11], 0 glc; SUM; <STORE; s_sub_u32 s33, s33, 1; s_cbranch_scc0 1b"),
    "scalar_other_wave": (0, f"<STORE; {VM}; s_barrier; s_xor_b32 s33, s22, 256; >s_load_dword s30, s[10:11], s33; SUM"),
    "after_scalar_store": (0, f"ONE_WAVE; <s_store_dword s22, s[10:11], 0 glc; {LGKM}; >global_load_dword v10, v1, s[10:11] glc"),
    "scalar_store_after": (0, f"ONE_WAVE; <global_load_dword v10, v1, s[10:11]; {VM}; >s_store_dword s22, s[10:11], 0 glc"),
    "split_block": (0, f"<global_store_dword v1, v0, s[10:11]; {VM}; s_barrier; >global_load_dword v10, v2, s[10:11] glc"),
}  # fmt: skip
RIGHT = {
    "other_lanes": "s_mov_b64 exec, 3; LOAD; s_mov_b64 exec, 12; USE; v_mov_b32 v10, 1",
    "other_lanes_and_queue": "s_mov_b64 exec, 3; LOAD; s_mov_b64 exec, 12; READ; s_waitcnt lgkmcnt(0); USE",
    "another_lane": "s_mov_b64 exec, 3; LOAD; v_readlane_b32 s30, v10, 5",
    "no_lane_loads": "s_mov_b64 exec, 0; LOAD; s_mov_b64 exec, -1; USE",
    "no_lane_uses": "LOAD; s_mov_b64 exec, 0; USE",
    "another_index": "LOAD; s_set_gpr_idx_on 1, gpr_idx(SRC0); v_mov_b32 v12, v8; s_set_gpr_idx_off",
    "unselected_word": "OTHER; v_pk_add_f32 v[12:13], v[10:11], v[0:1] op_sel_hi:[0,1]; v_mov_b32 v3, v0; s_waitcnt vmcnt(0); v_mov_b32 v3, v11",
    "path_not_taken": "s_cmp_eq_u32 s16, 0; s_cbranch_scc1 1f; LOAD; 1:; USE",
    "full_lgkmcnt": "READ; s_mov_b32 s30, 14; 1:; ds_read_b32 v11, v1; s_sub_u32 s30, s30, 1; s_cbranch_scc0 1b; USE",
    "full_vmcnt": "LOAD; s_mov_b32 s30, 62; 1:; OTHER; s_sub_u32 s30, s30, 1; s_cbranch_scc0 1b; USE",
    "prefetches": "SCALAR; SCALAR",
    "own_bytes": "ds_write_b32 v1, v0; s_barrier; READ",
    "other_bytes": "ds_write_b32 v1, v0 offset:512; s_barrier; ds_read_b32 v10, v2",
    "two_readers": "READ; s_barrier; ds_read_b32 v11, v2",
    "two_sums": "ds_add_u32 v1, v0; s_barrier; ds_add_u32 v2, v0",
    "writer_has_ended": "s_cmp_eq_u32 s22, 0; s_cbranch_scc1 1f; ds_write_b32 v1, v0; s_endpgm; 1:; s_barrier; ds_read_b32 v10, v2",
    "global_at_barrier": "global_store_dword v1, v0, s[10:11]; s_barrier; global_load_dword v10, v2, s[10:11]",
    "to_lds_beside_read": "ds_write_b32 v1, v0 offset:512; ds_read_b32 v10, v1 offset:512; TO_LDS",
    "scalar_beside_store": "STORE offset:4; s_load_dword s30, s[10:11], 0; SUM",
    "widened_scalar": "STORE offset:12; s_load_dwordx4 s[28:31], s[10:11], 0; SUM; s_mov_b32 s31, 0; s_mov_b32 s32, s31",
    "argument_after_store": "STORE; s_load_dword s30, s[0:1], 32; SUM",
    "scalar_poll": "global_atomic_add v10, v1, s[10:11]; 1:; s_load_dword s30, s[10:11], 0 glc; s_waitcnt lgkmcnt(0); s_cmp_eq_u32 s30, 0; s_cbranch_scc1 1b",
    "to_other_bytes": "TO_LDS; s_barrier; ds_write_b32 v2, v0 offset:512",
}  # fmt: skip


def expand(body):
    lines = [line.strip() for line in re.split(r"[;\n]", START + body)]
    text = "\n".join(re.sub(r"^([<>])(.*)", r"\2 // \1", line) for line in lines)
    return re.sub("|".join(WORDS), lambda found: WORDS[found[0]], text)


KERNELS = Assembly(
    {name: expand(body) for name, body in RIGHT.items()}, group_segment_fixed_size=1024
)
for name, (enough, body) in WEAKENED.items():
    for suffix, count in (("", enough), ("_weak", enough + 1)):
        text = expand(body).replace("COUNT", str(count))
        KERNELS.add(name + suffix, text, tg_split=int(name == "split_block"))


def run(gpu, name, **options):
    KERNELS.run(gpu, name, X, gpu.inout(0 * X), grid=1, block=128, **options)


@on("system gfx90a")
@pytest.mark.parametrize("name", WEAKENED)
def test_the_count_is_exact(gpu, name):
    run(gpu, name)
    with pytest.raises(KernelFault) as caught:
        run(gpu, f"{name}_weak")
    enough, body = WEAKENED[name]
    assert caught.value.kind == "missing-wait"
    cited = re.findall(r"kernels\.s:\d+", str(caught.value))
    assert [cited[0], cited[-1]] == [KERNELS.line_of(gpu, f"{name}_weak", f"// {m}") for m in "<>"]
    assert f"`s_waitcnt {'vmcnt' if VM in body else 'lgkmcnt'}({enough})`" in str(caught.value)


@on("system gfx90a")
def test_what_needs_no_wait_passes(gpu):
    for name in RIGHT:
        run(gpu, name)


@on("system gfx90a")
def test_a_waiver_may_name_the_weak_wait(gpu):
    line = KERNELS.line_of(gpu, "in_order_weak", "vmcnt")
    run(gpu, "in_order_weak", allow={f"missing-wait@{line}": "it is on purpose"})


ADD = """
    s_load_dwordx4 s[8:11], s[0:1], 0; s_load_dwordx2 s[12:13], s[0:1], 16
    v_lshlrev_b32 v0, 2, v0; s_waitcnt lgkmcnt(SCALARS_LEFT)
    global_load_dword v1, v0, s[8:9]; global_load_dword v2, v0, s[10:11]; s_waitcnt vmcnt(LOADS_LEFT)
    v_add_u32 v1, v1, v2; s_waitcnt lgkmcnt(0); global_store_dword v0, v1, s[12:13]
"""
SUM = Assembly()
SUM.add("add", ADD.replace(";", "\n"), prologue="")


@on("system gfx90a", "recent gfx942")
def test_counts_that_are_given_as_defines(gpu):
    def add(loads_left=0, scalars_left=0):
        z, defines = gpu.out(64, "int32"), {"LOADS_LEFT": loads_left, "SCALARS_LEFT": scalars_left}
        SUM.run(gpu, "add", X, X * X, z, defines=defines)
        return z.numpy()

    assert (add() == (X + X * X)[:64]).all()
    for change, use in (({"loads_left": 1}, "v_add_u32"), ({"scalars_left": 1}, "global_load")):
        with pytest.raises(KernelFault, match=rf"use +{SUM.line_of(gpu, 'add', use)}\b") as caught:
            add(**change)
        assert caught.value.kind == "missing-wait"
