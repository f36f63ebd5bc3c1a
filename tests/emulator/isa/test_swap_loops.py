"""A plain load may start a compare-and-swap loop, even if the first attempt precedes the loop."""

import numpy as np
import pytest
from support.assembly import Assembly
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

pytestmark = on("system gfx90a")
# As in generated code, nothing shows that the load has the same address as the swaps.
LOAD = """
    v_lshlrev_b32 v0, 2, v0
    v_add_u32 v1, 4, v0
    global_load_dword v2, v1, s[8:9] offset:-4
    s_waitcnt vmcnt(0)"""
ATTEMPT = """
    v_mov_b32 v3, v2
    v_add_u32 v2, 1, v3
    global_atomic_cmpswap v2, v0, v[2:3], s[8:9] glc
    s_waitcnt vmcnt(0)
    v_cmp_ne_u32 vcc, v2, v3
    s_and_b64 exec, exec, vcc"""
RETRIES = f"\ns_cbranch_execz 2f\n1:{ATTEMPT}\ns_cbranch_execnz 1b\n2:"
KERNELS = Assembly({"retries": LOAD + ATTEMPT + RETRIES, "gives_up": LOAD + ATTEMPT})


def test_only_a_retry_makes_a_stale_value_harmless(gpu):
    counts = gpu.inout(np.zeros(64, "u4"))
    KERNELS.run(gpu, "retries", counts, grid=3)
    assert (counts.numpy() == 3).all()
    with pytest.raises(KernelFault) as caught:
        KERNELS.run(gpu, "gives_up", counts, grid=3)
    assert caught.value.kind == "race"
