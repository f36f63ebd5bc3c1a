"""DPP, swizzles and permutes. Each rule is written from the ISA guides' words and examples."""

import numpy as np
import pytest
from support.variants import builddir_fixture, gpu_fixture  # noqa: F401
from wordwise import ALL_LANES, Table

from pytest_kernels import NotEmulated

TABLE = Table()
run_fixture = TABLE.fixture()
LANE = np.arange(64)
A, B = 100 + LANE, 200 + LANE
SOME_LANES = 0xF7FF_7F0F_FFDB_FFFE
NONE = -1


def flags(lanes):
    return np.array([bool(lanes >> lane & 1) for lane in range(64)])


def in_groups(pattern):
    """The same move within each group of lanes."""
    own = np.resize(pattern, 64)
    return np.where(own == NONE, NONE, LANE - LANE % len(pattern) + own)


def check_moves(gpu, run, expected):
    """`expected` takes what the active lanes offer and whether each does, by source lane."""
    size = gpu.target.wave_size
    for lanes in (ALL_LANES, SOME_LANES):
        is_active = flags(lanes)
        right = np.where(is_active, expected(np.append(is_active, False)), 0)
        assert run(A[:size], B[:size], B[:size], lanes=lanes).tolist() == right[:size].tolist()


ROW = list(range(16))
DPP = {
    (0x1B, "quad_perm:[3,2,1,0]"): in_groups([3, 2, 1, 0]),
    (0x50, "quad_perm:[0,0,1,1]"): in_groups([0, 0, 1, 1]),
    **{(0x100 + n, f"row_shl:{n}"): in_groups(ROW[n:] + [NONE] * n) for n in (1, 15)},
    **{(0x110 + n, f"row_shr:{n}"): in_groups([NONE] * n + ROW[:-n]) for n in (1, 8)},
    (0x123, "row_ror:3"): in_groups(np.roll(ROW, 3)),
    (0x140, "row_mirror"): in_groups(ROW[::-1]),
    (0x141, "row_half_mirror"): in_groups(ROW[7::-1]),
}
CDNA_DPP = {
    (0x130, "wave_shl:1"): np.array([*range(1, 64), NONE]),
    (0x134, "wave_rol:1"): np.roll(LANE, -1),
    (0x138, "wave_shr:1"): np.array([NONE, *range(63)]),
    (0x13C, "wave_ror:1"): np.roll(LANE, 1),
    (0x142, "row_bcast:15"): np.repeat([NONE, 15, 31, 47], 16),
    (0x143, "row_bcast:31"): np.repeat([NONE, 31], 32),
    (0x155, "row_newbcast:5"): in_groups([5] * 16),
}
RDNA_DPP = {
    (0x155, "row_share:5"): in_groups([5] * 16),
    (0x166, "row_xmask:6"): LANE ^ 6,
}


def dpp_rows(controls):
    rows = {}
    for (control, text), sources in controls.items():
        for masks in ((15, 15, 0), (15, 15, 1), (0b1010, 0b1101, 1)):
            rows[f"@update_dpp(b, a, {control:#x}, {str(masks)[1:-1]})"] = (sources, *masks)
        rows[f'ASM("v_mov_b32_dpp %0, %1 {text} bank_mask:0xe")'] = (sources, 15, 14, 0)
    return rows


def check_dpp(gpu, run, sources, rows, banks, zero_fill):
    writes = flags(rows)[LANE // 16] & flags(banks)[LANE // 4 % 4]
    check_moves(
        gpu,
        run,
        lambda on: np.where(writes, np.where(on[sources], A[sources], 0 if zero_fill else B), B),
    )


@TABLE.rows("gfx90a", dpp_rows(DPP | CDNA_DPP))
def test_dpp_in_wave64(gpu, run, rule):
    check_dpp(gpu, run, *rule)


@TABLE.rows("gfx1201", dpp_rows(DPP | RDNA_DPP))
def test_dpp_in_wave32(gpu, run, rule):
    check_dpp(gpu, run, *rule)


def listed(text):
    """The guides' examples count lanes from 1, in hexadecimal."""
    return in_groups([int(number, 16) - 1 for number in text.split(",")])


SWIZZLES = {
    "@ds_swizzle(a, 0x801b)": in_groups([3, 2, 1, 0]),
    "@ds_swizzle(a, 0x401f)": LANE ^ 16,
    "@ds_swizzle(a, 0x1c1f)": in_groups(ROW[7::-1]),
    "@ds_swizzle(a, 0x0078)": in_groups([3] * 8),
    "@ds_swizzle(a, 0xc020)": in_groups(np.roll(range(32), -1)),
    "@ds_swizzle(a, 0xc420)": in_groups(np.roll(range(32), 1)),
    "@ds_swizzle(a, 0xc021)": listed(
        "1,4,3,6,5,8,7,a,9,c,b,e,d,10,f,12,11,14,13,16,15,18,17,1a,19,1c,1b,1e,1d,20,1f,2"
    ),
    "@ds_swizzle(a, 0xe000)": listed(
        "1,11,9,19,5,15,d,1d,3,13,b,1b,7,17,f,1f,2,12,a,1a,6,16,e,1e,4,14,c,1c,8,18,10,20"
    ),
    "@ds_swizzle(a, 0xe010)": in_groups(listed("1,9,5,d,3,b,7,f,2,a,6,e,4,c,8,10")[:16]),
    "@ds_swizzle(a, 0xe01f)": LANE,
    "@ds_bpermute(4 * (i ^ 21) + 1027, a)": LANE ^ 21,
}


def check_gather(gpu, run, sources):
    check_moves(gpu, run, lambda on: np.where(on[sources], A[sources], 0))


@TABLE.rows("gfx90a gfx1201", SWIZZLES)
def test_an_inactive_source_gives_zero(gpu, run, rule):
    check_gather(gpu, run, rule)


@TABLE.rows("gfx1201", {"@mov_dpp8(a, 076543217)": in_groups([7, *range(1, 8)])})
def test_dpp8(gpu, run, rule):
    check_gather(gpu, run, rule)


@TABLE.rows("gfx90a gfx1201", {"@ds_permute(4 * (i / 2), a)": LANE // 2})
def test_the_highest_sender_wins_a_permute(gpu, run, rule):
    def expected(on):
        received = np.zeros(64, int)
        for lane in np.flatnonzero(on[: gpu.target.wave_size]):
            received[rule[lane]] = A[lane]
        return received

    check_moves(gpu, run, expected)


TURNED = in_groups(np.roll(ROW, -1))
PERMLANES = {
    # The sources; then whether inactive lanes are read, and whether they give 0.
    "@permlane16(b, a, 0x87654321, 0x0fedcba9, false, false)": (TURNED, False, False),
    "@permlanex16(b, a, 0x87654321, 0x0fedcba9, false, true)": (TURNED ^ 16, False, True),
    "@permlanex16(b, a, 0x87654321, 0x0fedcba9, true, false)": (TURNED ^ 16, True, False),
    "@permlane16_var(b, a, i + 1, false, true)": (TURNED, False, True),
    "@permlanex16_var(b, a, i + 1, false, false)": (TURNED ^ 16, False, False),
    "@permlane64(a)": (LANE, False, False),
}


@TABLE.rows("gfx1201", PERMLANES)
def test_permlane(gpu, run, rule):
    sources, fetches, zero_fill = rule
    if fetches:
        assert run(A[:32]).tolist() == A[sources][:32].tolist()
    else:
        check_moves(gpu, run, lambda on: np.where(on[sources], A[sources], 0 if zero_fill else B))


SINGLE_LANES = {
    "@readfirstlane(a)": lambda on: A[np.argmax(on)],
    "@readlane(a, 9)": lambda on: A[9],
    '({ u32 s; asm volatile("v_readfirstlane_b32 %0, %1" : "=s"(s) : "v"(a)); s; })': (
        lambda on: A[np.argmax(on)]
    ),
    '({ __device__ int write(int, int, int) __asm("llvm.amdgcn.writelane"); write(7, 9, b); })': (
        lambda on: np.where(LANE == 9, 7, B)
    ),
}


@TABLE.rows("gfx90a gfx1201", SINGLE_LANES)
def test_single_lanes(gpu, run, rule):
    check_moves(gpu, run, rule)


SWAPS = {f"@permlane{n}_swap(a, b, false, false)": n for n in (16, 32)}


@TABLE.rows("gfx950", SWAPS)
def test_odd_groups_of_one_operand_swap_with_even_ones_of_the_other(run, rule):
    first, second = A.reshape(-1, 2, rule).copy(), B.reshape(-1, 2, rule).copy()
    first[:, 1], second[:, 0] = second[:, 0].copy(), first[:, 1].copy()
    assert np.array_equal(run(A, B, words=2).reshape(64, 2).T, [first.ravel(), second.ravel()])
    with pytest.raises(NotEmulated, match="swap` from an inactive lane"):
        run(A, B, words=2, lanes=SOME_LANES)


STAGED = (
    "({ __shared__ vec<u32, 2> s[64]; s[i] = {a, b}; __syncthreads(); vec<short, 4> d; %s; d; })"
)
TRANSPOSES = {
    STAGED
    % "d = @ds_read_tr16_b64_v4i16((__attribute__((address_space(3))) decltype(d)*)&s[i])": 0,
    STAGED
    % (
        'asm("ds_read_b64_tr_b16 %0, %1 offset:8\\n s_waitcnt 0"'
        ' : "=v"(d) : "v"(u32(u64(&s[i])) - 8))'
    ): 0,
}


@TABLE.rows("gfx950", TRANSPOSES)
def test_a_transposed_read_gives_each_lane_a_column(run, rule):
    matrices = np.arange(256, dtype=np.uint16).reshape(4, 4, 16)
    got = run(*matrices.view(np.uint32).reshape(64, 2).T, words=2).view(np.uint16)
    assert np.array_equal(got.reshape(4, 16, 4), matrices.transpose(0, 2, 1))
