"""`exec`, branches, calls, indexed registers and the limits of the register files."""

import numpy as np
import pytest
from support.assembly import Assembly
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault, NotEmulated

pytestmark = on("system gfx90a")
LANES = np.arange(64)
STORE = "v_lshlrev_b32 v2, 2, v0\nglobal_store_dword v2, v1, s[8:9]\ns_endpgm\n"
MACROS = r"""
.macro address_of low, high, name, offset=0
  s_getpc_b64 s[\low:\high]
  s_add_u32 s\low, s\low, \name@rel32@lo+4+\offset
  s_addc_u32 s\high, s\high, \name@rel32@hi+12+\offset
.endm
.rodata
.p2align 2
.type squares,@object
squares: .long 0, 1, 4, 9
.size squares, 16
.type cubes,@object
cubes: .long 0, 1, 8, 27
.size cubes, 16
"""
ARRAY = "".join(f"v_add_u32 v{10 + n}, {10 * n}, v0\n" for n in range(4))
# Each body leaves its result in v1, and runs with n = 2.
RIGHT = {
    "if_else": (
        """v_cmp_gt_u32 vcc, 10, v0
        s_and_saveexec_b64 s[20:21], vcc
        v_mov_b32 v1, 1
        s_xor_b64 exec, exec, s[20:21]
        v_mov_b32 v1, 2
        s_mov_b64 exec, s[20:21]""",
        np.where(LANES < 10, 1, 2),
    ),
    "unset_registers_that_cancel": (
        """v_xor_b32 v1, v1, v1
        s_xor_b64 s[40:41], s[42:43], s[42:43]
        s_sub_u32 s44, s44, s44
        v_sub_co_u32 v3, vcc, v3, v3
        v_add3_u32 v1, v1, v3, s41
        v_cmp_eq_u32 vcc, v9, v9
        v_addc_co_u32 v1, vcc, v1, v0, vcc
        v_add_u32 v1, s44, v1
        s_cmp_le_i32 s45, s45
        s_cselect_b32 s45, 2, 9
        v_add_u32 v1, s45, v1""",
        LANES + 3,
    ),
    "half_of_exec": (
        "v_mov_b32 v1, 7\ns_mov_b32 exec_hi, 1\nv_mov_b32 v1, 8\ns_mov_b32 exec_hi, -1",
        np.where(LANES <= 32, 8, 7),
    ),
    "divergent_loop": (
        """v_mov_b32 v1, 0
        v_mov_b32 v3, 0
        again: v_add_u32 v1, v1, v3
        v_add_u32 v3, 1, v3
        v_cmp_le_u32 vcc, v3, v0
        s_and_b64 exec, exec, vcc
        s_cbranch_execnz again
        s_mov_b64 exec, -1""",
        LANES * (LANES + 1) // 2,
    ),
    "two_calls": (
        """v_mov_b32 v1, v0
        s_call_b64 s[30:31], triple
        v_add_u32 v1, 1, v1
        address_of 20, 21, triple
        s_swappc_b64 s[30:31], s[20:21]
        s_branch called
        triple: v_mul_lo_u32 v1, v1, 3
        s_setpc_b64 s[30:31]
        called:""",
        9 * LANES + 3,
    ),
    "function_pointer": (
        """address_of 20, 21, five
        address_of 22, 23, six
        s_cmp_eq_u32 s16, 2
        s_cselect_b64 s[20:21], s[22:23], s[20:21]
        s_swappc_b64 s[30:31], s[20:21]
        s_branch chosen
        five: v_mov_b32 v1, 5
        s_setpc_b64 s[30:31]
        six: v_mov_b32 v1, 6
        s_setpc_b64 s[30:31]
        chosen:""",
        6,
    ),
    "table": (
        """address_of 20, 21, squares
        v_and_b32 v1, 3, v0
        v_lshlrev_b32 v1, 2, v1
        global_load_dword v1, v1, s[20:21]
        s_waitcnt vmcnt(0)""",
        (LANES % 4) ** 2,
    ),
    "table_less_one": (
        """address_of 20, 21, cubes, -4
        v_and_b32 v1, 3, v0
        v_lshl_add_u32 v1, v1, 2, 4
        global_load_dword v1, v1, s[20:21]
        s_waitcnt vmcnt(0)""",
        (LANES % 4) ** 3,
    ),
    "indexed_read": (
        ARRAY + "s_set_gpr_idx_on s16, gpr_idx(SRC0)\nv_mov_b32 v1, v10\ns_set_gpr_idx_off",
        LANES + 20,
    ),
    "indexed_write": (
        ARRAY + "s_set_gpr_idx_on s16, gpr_idx(DST)\nv_mov_b32 v10, 0\ns_set_gpr_idx_off\n"
        "v_add3_u32 v1, v10, v12, v13",
        2 * LANES + 30,
    ),
    "indexed_scalar": (
        "s_mov_b32 s22, 9\ns_mov_b32 m0, s16\ns_nop 0\ns_movrels_b32 s5, s20\nv_mov_b32 v1, s5",
        9,
    ),
}
WRONG = {
    "lanes_left_out": (
        "s_mov_b32 exec_hi, 0\nv_mov_b32 v1, 0\ns_mov_b64 exec, -1",
        "uninitialized",
    ),
    "two_unset_registers": ("v_xor_b32 v1, v8, v9", "uninitialized"),
    "unset_float_comparison": (
        "v_cmp_eq_f32 vcc, v9, v9\nv_cndmask_b32 v1, 0, 1, vcc",
        "uninitialized",
    ),
    "branch_on_unset": (
        "s_cmp_eq_u32 s40, 0\ns_cbranch_scc1 on\non: v_mov_b32 v1, 0",
        "uninitialized",
    ),
    "past_the_table": (RIGHT["table"][0].replace("v1, 3, v0", "v1, 7, v0"), "out-of-bounds"),
    "past_the_next_table": (RIGHT["table_less_one"][0].replace("2, 4", "2, 8"), "out-of-bounds"),
    "vgpr_not_allocated": ("v_mov_b32 v128, 0\nv_mov_b32 v1, 0", "out-of-bounds"),
    "null_function": ("s_mov_b64 s[20:21], 0\ns_swappc_b64 s[30:31], s[20:21]", "trap"),
    "endless": ("spin: s_branch spin", "hang"),
}
UNMODELLED = {
    "computed_jump": "s_getpc_b64 s[20:21]\ns_add_u32 s20, s20, s16\ns_setpc_b64 s[20:21]",
    "indexed_sum": "s_set_gpr_idx_on s16, gpr_idx(SRC0)\nv_add_u32 v1, v0, v0\ns_set_gpr_idx_off",
    "quad_mask": "s_quadmask_b32 s20, s16",
}
BODIES = {**{name: row[0] for name, row in (RIGHT | WRONG).items()}, **UNMODELLED}
KERNELS = Assembly({name: f"{body}\n{STORE}" for name, body in BODIES.items()}, preamble=MACROS)
KERNELS.add("thread_id", f"v_mov_b32 v1, v0\n{STORE}")


def run(gpu, name, threads=64):
    result = gpu.out(threads, "int32")
    KERNELS.run(gpu, name, result, n=2, block=threads)
    return result.numpy()


@pytest.mark.parametrize("name", RIGHT)
def test_right(gpu, name):
    assert (run(gpu, name) == RIGHT[name][1]).all()


@pytest.mark.parametrize("name", WRONG)
def test_wrong(gpu, name):
    with pytest.raises(KernelFault, match=r"kernels\.s:\d+") as caught:
        run(gpu, name)
    assert caught.value.kind == WRONG[name][1]
    assert ("from a register" in str(caught.value)) == (caught.value.kind == "uninitialized")


@pytest.mark.parametrize("name", UNMODELLED)
def test_what_is_not_modelled_cites_its_line(gpu, name):
    with pytest.raises(NotEmulated, match=r"kernels\.s:\d+"):
        run(gpu, name)


def test_the_last_wave_starts_with_only_its_threads_enabled(gpu):
    assert run(gpu, "thread_id", 70).tolist() == [*range(70)]
