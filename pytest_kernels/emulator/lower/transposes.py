"""The exchange between lanes that follows gfx950's transposed reads of LDS."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from pytest_kernels.emulator.lower import integers, lanes
from pytest_kernels.emulator.lower.code import Code, Reg


def transpose(code: Code, words: Sequence[Reg], bits: int) -> list[Reg]:
    """Each 16 lanes hold the rows of a matrix 16 wide, 64 bits a lane, and each gets a column."""
    count, per_word = 64 // bits, 32 // bits
    is_high = code.per_lane(lambda lane: lane % count // per_word)
    shift = code.per_lane(lambda lane: lane % per_word * bits)

    def element(row: int) -> Reg:
        sources = code.per_lane(lambda lane: lane & ~15 | (16 * row + lane % 16) // count)
        low, high = (lanes.gather(code, word, sources) for word in words)
        return integers.wrap(code, code.op("lshr32", code.select(is_high, high, low), shift), bits)

    def word(first: int) -> Reg:
        def append(done: Reg, n: int) -> Reg:
            return code.op("append", done, element(first + n), imms=(n * bits,))

        return functools.reduce(append, range(1, per_word), element(first))

    return [word(0), word(per_word)]
