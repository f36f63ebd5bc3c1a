"""Races in assembly, where waits and cache instructions are all that is left of fences."""

import functools

import numpy as np
import pytest
from support.assembly import Assembly
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

# Block 1 hands the word b[1] to block 0, which stores it in b[0]. The flags are a[lane * m].
HAND_OVER = """
    v_mov_b32 v1, 0
    v_mov_b32 v2, 7
    v_mul_lo_u32 v4, v0, s17
    v_lshlrev_b32 v4, 2, v4
    s_cmp_eq_u32 s2, 0
    s_cbranch_scc1 1f
    global_store_dword v1, v2, s[10:11] offset:4 {data_store}
    {release}
    global_store_dword v4, v2, s[8:9] {flag_store}
    s_endpgm
1:  global_load_dword v3, v4, s[8:9] {coherent}
    s_waitcnt vmcnt(0)
    v_cmp_eq_u32 vcc, 0, v3
    s_cbranch_vccnz 1b
    {acquire}
    global_load_dword v3, v1, s[10:11] offset:4 {data_load}
    s_waitcnt vmcnt(0)
    global_store_dword v1, v3, s[10:11]
"""
WAIT = "s_waitcnt vmcnt(0)"
COUNTED = "global_load_dword v5, v1, s[12:13]\ns_waitcnt vmcnt({})"
UNFENCED, UNACQUIRED = "no fence that reaches the second", "has no fence after its wait"
# The data store's modifier, the release, the acquire, the data load's modifier, and the finding.
HAND_OVERS = {
    "gfx90a": [
        ("", WAIT, "buffer_wbinvl1_vol", "", None),
        ("", WAIT, "", "glc slc", None),
        ("", COUNTED.format(1), "buffer_wbinvl1_vol", "", None),
        ("", COUNTED.format(2), "buffer_wbinvl1_vol", "", UNFENCED),
        ("", "", "", "glc", UNFENCED),
        ("", WAIT, "", "", UNACQUIRED),
    ],
    "gfx942": [
        ("", f"buffer_wbl2 sc1\n{WAIT}", "buffer_inv sc1", "", None),
        ("sc0 sc1", WAIT, "", "sc0 sc1", None),
        ("", WAIT, "buffer_inv sc1", "", UNFENCED),
        ("sc1", "", "", "sc1", UNFENCED),
        ("", "buffer_wbl2 sc1", "buffer_inv sc1", "", UNFENCED),
        ("", f"{WAIT}\nbuffer_wbl2 sc1", "buffer_inv sc1", "", None),
        ("", f"buffer_wbl2 sc1\n{WAIT}", "buffer_inv sc0", "", UNACQUIRED),
    ],
}
# Each thread writes its word of LDS, and reads that of a thread in the other wave into v3.
EXCHANGE = """
    v_lshlrev_b32 v1, 2, v0
    v_xor_b32 v2, 256, v1
    {first}
    ds_write_b32 v1, v0
    s_waitcnt lgkmcnt(0)
    {barrier}
    ds_read_b32 v3, v2
    s_waitcnt lgkmcnt(0)
"""
CLEAR, STORE = (
    "ds_write_b32 v1, v1\ns_waitcnt lgkmcnt(0)\ns_barrier",
    "global_store_dword v1, {}, s[8:9]",
)
TEST = f"""
    v_cmp_le_i32 vcc, 0, v3
    s_and_saveexec_b64 s[20:21], vcc
    v_mov_b32 v2, v0
    s_mov_b64 exec, s[20:21]
    {STORE.format("v2")}
"""
# The second wave polls a word of LDS, and then reads what the first wrote before it.
MAILBOX = f"""
    v_lshlrev_b32 v1, 2, v0
    v_mov_b32 v2, 0
    {CLEAR}
    v_cmp_gt_u32 vcc, 64, v0
    s_cbranch_vccz 1f
    v_mov_b32 v3, 1
    ds_write_b32 v1, v0 offset:256
    ds_write_b32 v2, v3
    s_endpgm
1:  ds_read_b32 v3, v2
    s_waitcnt lgkmcnt(0)
    v_cmp_eq_u32 vcc, 0, v3
    s_cbranch_vccnz 1b
    ds_read_b32 v3, v1
    s_waitcnt lgkmcnt(0)
    {STORE.format("v3")}
"""
IN_A_BLOCK = {
    "barrier": EXCHANGE.format(first="", barrier="s_barrier") + STORE.format("v3"),
    "mailbox": MAILBOX,
    "tests_a_flag": EXCHANGE.format(first=CLEAR, barrier="") + TEST,
    "tests_too_early": EXCHANGE.format(first="", barrier="") + TEST,
    "reads_data": EXCHANGE.format(first=CLEAR, barrier="") + STORE.format("v3"),
}
ONE_LANE = "s_mov_b64 exec, 1\nv_mov_b32 v1, 0\n"
BETWEEN_BLOCKS = {
    "different_values": f"{ONE_LANE}v_mov_b32 v2, s2\n{STORE.format('v2')}",
    "counts": f"""{ONE_LANE}
        s_load_dword s20, s[8:9], 0
        s_waitcnt lgkmcnt(0)
        v_add_u32 v2, s20, v1
        {STORE.format("v2")}""",
}


@functools.cache
def kernels(arch):
    made = Assembly(IN_A_BLOCK | BETWEEN_BLOCKS, group_segment_fixed_size=512)
    coherent, flag_store = ("glc", "") if arch == "gfx90a" else ("sc1", "sc1")
    for n, (data_store, release, acquire, data_load, _) in enumerate(HAND_OVERS[arch]):
        parts = dict(data_store=data_store, release=release, acquire=acquire, data_load=data_load)
        made.add(f"over_{n}", HAND_OVER.format(coherent=coherent, flag_store=flag_store, **parts))
    return made


def race_in(gpu, name, **launch):
    """The message of the kernel's race, or None, and its first two buffers."""
    buffers = [gpu.inout(np.zeros(128, np.int32)) for _ in range(3)]
    try:
        kernels(gpu.target.arch).run(gpu, name, *buffers, **launch)
    except KernelFault as fault:
        if fault.kind != "race":
            raise
        return str(fault), None, None
    return None, buffers[0].numpy(), buffers[1].numpy()


@pytest.mark.parametrize("stride", [0, 1], ids=["one-flag", "a-flag-for-each-lane"])
@on("system gfx90a", "recent gfx942")
def test_a_hand_over_needs_its_wait_and_its_cache_instructions(gpu, stride):
    for n, (*parts, words) in enumerate(HAND_OVERS[gpu.target.arch]):
        race, _, b = race_in(gpu, f"over_{n}", grid=2, m=stride)
        if words:
            assert words in (race or ""), parts
        else:
            assert race is None, parts
            assert b[0] == 7


@on("system gfx90a", "recent gfx942")
def test_a_read_of_lds_needs_a_barrier_unless_it_may_be_a_flags(gpu):
    threads = np.arange(128)
    assert (race_in(gpu, "barrier", block=128)[1] == threads ^ 64).all()
    assert (race_in(gpu, "mailbox", block=128)[1][64:] == threads[:64]).all()
    assert (race_in(gpu, "tests_a_flag", block=128)[1] == threads).all()
    for name in ("tests_too_early", "reads_data"):
        race = race_in(gpu, name, block=128)[0]
        assert "no barrier lies between them" in race
        assert kernels(gpu.target.arch).line_of(gpu, name, "ds_read_b32") in race


@on("system gfx90a", "recent gfx942")
def test_blocks_race_on_one_element(gpu):
    assert race_in(gpu, "different_values", grid=1)[0] is None
    assert "nothing orders these accesses" in race_in(gpu, "different_values", grid=2)[0]
    assert race_in(gpu, "counts", grid=1)[0] is None
    assert "an update can be lost" in race_in(gpu, "counts", grid=2)[0]
