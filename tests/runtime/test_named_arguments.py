"""Arguments given by name, to a kernel whose metadata has names and sizes but no real types."""

import struct

import numpy as np
import pytest
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import SpecError

pytestmark = on("system gfx90a")
SIZES = {"Out": 8, "Null": 8, "Sizes": 12, "Alpha": 4, "Halves": 4, "Total": 8}
OFFSETS = np.cumsum([0, *SIZES.values()])
METADATA = ", ".join(
    f"{{.name: '{name}_', .offset: {offset}, .size: {size}, .value_kind: by_value,"
    f" .value_type: u{8 * size}}}"
    for (name, size), offset in zip(SIZES.items(), OFFSETS, strict=False)
)
# Lane n copies word n of the arguments that follow the first.
ECHO = f"""
.globl echo
.p2align 8
.type echo,@function
echo:
  s_load_dwordx2 s[4:5], s[0:1], 0
  v_lshlrev_b32 v0, 2, v0
  global_load_dword v1, v0, s[0:1] offset:8
  s_waitcnt vmcnt(0) lgkmcnt(0)
  global_store_dword v0, v1, s[4:5]
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel echo
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_next_free_vgpr 4
  .amdhsa_next_free_sgpr 6
  .amdhsa_accum_offset 4
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 1]
amdhsa.kernels:
  - {{.name: echo, .symbol: echo.kd, .kernarg_segment_size: 48, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 64,
     .sgpr_count: 6, .vgpr_count: 4, .max_flat_workgroup_size: 64, .args: [{METADATA}]}}
.end_amdgpu_metadata
"""
VALUES = {"Total_": 1 << 40, "Halves_": (1.5, -2.0), "Alpha_": 0.75, "Sizes_": (3, -1, 5)}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("named") / "echo.s"
    path.write_text(ECHO)
    return path


def echo(gpu, source, values):
    out = gpu.out(9, "uint32")
    gpu.kernel(source, "echo").launch({"Null_": None, **values, "Out_": out}, grid=1, block=9)
    return out.numpy().tobytes()


def test_each_value_implies_its_type(gpu, source):
    expected = struct.pack("<Q3if2eQ", 0, 3, -1, 5, 0.75, 1.5, -2.0, 1 << 40)
    assert echo(gpu, source, {**VALUES, "OfAnotherKernel": 1}) == expected


def test_mistakes(gpu, source):
    misspelt = {name.replace("Alpha_", "Alfa_"): value for name, value in VALUES.items()}
    for values, message in (
        (misspelt, "lacks `Alpha_`, which `echo` takes; is `Alfa_` misspelt"),
        ({**VALUES, "Sizes_": (1, 2, 3, 4, 5)}, "5 numbers, which cannot share 12 bytes"),
        ({**VALUES, "Sizes_": (1, 2)}, "2 numbers, which cannot share 12 bytes"),
        ({**VALUES, "Sizes_": (1, 2, 1 << 32)}, "member 2, got 4294967296, which does not fit"),
        ({**VALUES, "Alpha_": gpu.out(1, "fp32")}, "Alpha_`: got a buffer"),
    ):
        with pytest.raises(SpecError, match=message):
            echo(gpu, source, values)
