"""What only assembly can ask of an MFMA. instructions/test_matrix.py checks the layouts."""

import numpy as np
import pytest
from support.assembly import Assembly
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

# LLVM 15 disassembles some of gfx940's MFMAs with the wrong registers.
pytestmark = on("system gfx90a", "system gfx940", "recent gfx942")
LANES = np.arange(64)
# The 16 blocks of a 4x4x1 product of each lane's number: 4 results for each lane.
PRODUCTS = (LANES // 4 * 4 + np.arange(4)[:, None]).T * LANES[:, None]
SETTLE = "s_nop 7\ns_nop 7\ns_nop 7"


def storing(body, results="a[0:3]"):
    return f"""
        v_cvt_f32_u32 v1, v0
        v_cvt_f64_u32 v[2:3], v0
        v_lshlrev_b32 v8, 4, v0
        {SETTLE}
        {body}
        {SETTLE}
        s_mov_b64 exec, -1
        global_store_dwordx4 v8, {results}, s[8:9]"""


KERNELS = Assembly(
    {
        "constant": storing("v_mfma_f32_4x4x1f32 v[4:7], v1, v1, -0.5", "v[4:7]"),
        "in_vgprs": storing(
            "v_accvgpr_write_b32 a0, v1\ns_nop 3\nv_mfma_f32_4x4x1f32 v[4:7], a0, v1, 0\n"
            f"{SETTLE}\nv_mfma_f32_4x4x1f32 v[4:7], v1, a0, v[4:7]",
            "v[4:7]",
        ),
        "integer": storing("v_mfma_f32_4x4x1f32 a[0:3], v1, v1, 0"),
        "double": storing(
            "v_mov_b32 v4, 0\nv_mov_b32 v5, 0\ns_nop 3\n"
            "v_mfma_f64_16x16x4f64 a[0:7], v[2:3], v[4:5], 4.0"
        ),
        # Lane 0 alone is enabled, and is the only one whose A has changed.
        "masked": storing(
            "s_mov_b64 exec, 1\nv_accvgpr_write_b32 a4, 2.0\nv_accvgpr_read_b32 v1, a4\n"
            f"{SETTLE}\nv_mfma_f32_4x4x1f32 a[0:3], v1, v1, 0"
        ),
        "moves": storing(
            "v_accvgpr_write_b32 a0, v1\nv_accvgpr_write_b32 a1, 1.0\nv_accvgpr_mov_b32 a2, a0\n"
            "v_accvgpr_write_b32 a3, 0\ns_mov_b64 exec, 15\nv_accvgpr_mov_b32 a3, a1"
        ),
        "held": storing(
            "v_cvt_f32_u32 v4, v0\nv_mfma_f32_4x4x1f32 a[4:7], v1, v1, 0\n"
            "v_mfma_f32_4x4x1f32 a[0:3], v4, v4, 0"
        ),
        "early": storing("v_cvt_f32_u32 v4, v0\ns_nop 0\nv_mfma_f32_4x4x1f32 a[0:3], v4, v4, 0"),
        "unwritten": storing("v_mfma_f32_4x4x1f32 a[0:3], v1, v1, a[0:3]"),
    }
)


def results(gpu, name, dtype="fp32", count=4):
    out = gpu.out((64, count), dtype)
    KERNELS.run(gpu, name, out)
    return out.numpy()


def test_a_constant_fills_c(gpu):
    np.testing.assert_array_equal(results(gpu, "constant"), PRODUCTS - 0.5)
    np.testing.assert_array_equal(results(gpu, "integer"), PRODUCTS)
    np.testing.assert_array_equal(results(gpu, "double", "fp64", 2), np.full((64, 2), 4.0))


def test_each_operand_is_in_its_own_register_file(gpu):
    np.testing.assert_array_equal(results(gpu, "in_vgprs"), 2 * PRODUCTS)


def test_exec_guards_moves_but_not_products(gpu):
    factors = np.where(LANES == 0, 2, LANES)
    expected = factors.reshape(16, 4).repeat(4, axis=0) * factors[:, None]
    np.testing.assert_array_equal(results(gpu, "masked"), expected)
    np.testing.assert_array_equal(results(gpu, "moves").T, [LANES, LANES**0, LANES, LANES < 4])


def test_an_accumulator_starts_undefined(gpu):
    with pytest.raises(KernelFault) as caught:
        results(gpu, "unwritten")
    assert caught.value.kind == "uninitialized"


def test_one_product_gives_the_next_its_two_wait_states(gpu):
    np.testing.assert_array_equal(results(gpu, "held"), PRODUCTS)
    with pytest.raises(KernelFault, match="needs 2 wait states"):
        results(gpu, "early")
