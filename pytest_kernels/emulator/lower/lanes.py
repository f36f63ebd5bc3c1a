"""AMD's moves between the lanes of a wave: DPP, swizzles, swaps and counts."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pytest_kernels.emulator.lower.code import MASK32, ZERO, Code, Reg

NO_LANE = -1

# Encodings of the DPP controls. A control in _DPP_BASES takes a number, which is added to its base.
_DPP_BASES = {"row_shl": 0x100, "row_shr": 0x110, "row_ror": 0x120, "row_xmask": 0x160}
_DPP_BASES |= {"row_share": 0x150, "row_newbcast": 0x150}
_DPP_WORDS = {"wave_shl:1": 0x130, "wave_rol:1": 0x134, "wave_shr:1": 0x138, "wave_ror:1": 0x13C}
_DPP_WORDS |= {"row_mirror": 0x140, "row_half_mirror": 0x141}
_DPP_WORDS |= {"row_bcast:15": 0x142, "row_bcast:31": 0x143}


def gather(code: Code, word: Reg, lane: Reg, fallback: Reg = ZERO, any_lane: bool = False) -> Reg:
    """Read `word` from `lane`, or give `fallback` for NO_LANE.

    An inactive lane also gives `fallback`, unless `any_lane` is set.
    """
    if any_lane:
        code.read_across.add(word)
    return code.op("gather", word, lane, fallback, imms=(any_lane,))


def count_below(code: Code, mask: Reg, is_high: bool) -> Reg:
    """`mbcnt`: how many lower lanes have their bit set in one half of a mask."""

    def below(lane: int) -> int:
        return ((1 << lane) - 1) >> 32 * is_high & MASK32

    if mask in code.literals:
        return code.per_lane(lambda lane: (below(lane) & code.literals[mask]).bit_count())
    return code.op("ctpop32", code.op("and32", mask, code.per_lane(below)))


def dpp_control(modifier: str, integer: Callable[[str], int]) -> int | None:
    """The encoding of a modifier such as `row_shr:1`, or None if it is not a DPP control."""
    name, _, value = modifier.partition(":")
    if name == "quad_perm":
        return sum(integer(n.strip()) << 2 * at for at, n in enumerate(value[1:-1].split(",")))
    return _DPP_BASES[name] + integer(value) if name in _DPP_BASES else _DPP_WORDS.get(modifier)


def _dpp_source(control: int, lane: int) -> int:
    row, column, amount = lane & ~15, lane % 16, control % 16
    if control <= 0xFF:
        return lane & ~3 | control >> 2 * (lane % 4) & 3
    within_row = {
        0x100: column + amount,
        0x110: column - amount,
        0x120: (column - amount) % 16,
        0x150: amount,
        0x160: column ^ amount,
    }.get(control - amount)
    if within_row is not None:
        return row + within_row if 0 <= within_row < 16 else NO_LANE
    return {
        0x130: lane + 1,
        0x134: (lane + 1) % 64,
        0x138: lane - 1,
        0x13C: (lane - 1) % 64,
        0x140: lane ^ 15,
        0x141: lane ^ 7,
        0x142: row - 1,
        0x143: 31 if lane > 31 else NO_LANE,
    }[control]


def dpp_lanes(code: Code, control: int, rows: int, banks: int) -> tuple[Reg, Reg]:
    """For each lane: its DPP source lane, and whether the row and bank masks let it write."""
    sources = code.per_lane(lambda lane: _dpp_source(control, lane))
    return sources, code.per_lane(lambda lane: rows >> lane // 16 & banks >> lane // 4 % 4 & 1)


def swizzle_lanes(code: Code, pattern: int) -> Reg:
    """The lane that each lane reads in a `ds_swizzle_b32` with this offset."""
    kept = pattern & 31

    def source(lane: int) -> int:
        if pattern >= 0xE000:  # FFT mode
            return lane & (32 | kept) | int(f"{lane % 32:05b}"[::-1], 2) >> kept.bit_count()
        if pattern >= 0xC000:
            by = (pattern >> 5 & 31) * (-1 if pattern & 0x400 else 1)
            return lane & (32 | kept) | (lane + by) % 32 & ~kept
        if pattern & 0x8000:
            return _dpp_source(pattern & 0xFF, lane)
        return lane & 32 | ((lane & pattern | pattern >> 5) ^ pattern >> 10) & 31

    return code.per_lane(source)


def partners(code: Code, group: int) -> Reg:
    return code.per_lane(lambda lane: lane ^ group)


def swap_groups(code: Code, first: Reg, second: Reg, group: int) -> Sequence[Reg]:
    """Swap the first word's odd groups of lanes with the second word's even groups."""
    is_odd = code.per_lane(lambda lane: lane // group % 2)
    received = gather(code, code.select(is_odd, first, second), partners(code, group))
    return code.select(is_odd, received, first), code.select(is_odd, second, received)
