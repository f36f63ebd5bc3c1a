"""What the memory instructions share: the data that a mnemonic names, and cache modifiers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from pytest_kernels.emulator.isa.step import Step
from pytest_kernels.emulator.isa.syntax import EXEC
from pytest_kernels.emulator.lower import integers, memory, values
from pytest_kernels.emulator.lower.code import Code, Reg
from pytest_kernels.emulator.lower.memory import AGENT, BLOCK, PLAIN, Place
from pytest_kernels.emulator.lower.types import BFLOAT, DOUBLE, FLOAT, HALF, I32, I64, Plain, Vector
from pytest_kernels.emulator.lower.values import Value

# The ends of the mnemonics of loads and stores.
DATA = (
    r"((?:[us]?(?:byte|short)|[bui](?:8|16))(?:_d16(?:_hi)?)?|dword(?:x[234])?|b(?:32|64|96|128))"
)
_NAMED_SIZES = {"byte": 1, "short": 2, "dword": 4}

_OPERATIONS = {
    **{name: name for name in "add sub rsub and or xor umin umax wrap".split()},
    **{"smin": "min", "smax": "max", "inc": "uinc_wrap", "dec": "udec_wrap", "mskor": "mask_or"},
    **{"swap": "xchg", "cmpswap": "cmpxchg"},
}
_FLOATS: dict[str, Plain] = {
    "f16": Vector(HALF, 2),
    "bf16": Vector(BFLOAT, 2),
    "f32": FLOAT,
    "f64": DOUBLE,
}
# The ends of the mnemonics of atomics, but for those of LDS.
ATOMIC = rf"((?:{'|'.join(_OPERATIONS)})(?:_x2)?|(?:add|min|max)_f(?:32|64)|pk_add_b?f16)"


class Data(NamedTuple):
    """What a load or a store moves for each lane."""

    size: int
    is_signed: bool = False
    # The half of the register that a `d16` form uses, or None.
    half: int | None = None

    @staticmethod
    def named(text: str) -> Data:
        name, *rest = text.split("_")
        if found := re.fullmatch(r"[us]?(byte|short|dword)x?(\d?)", name):
            size = _NAMED_SIZES[found[1]] * int(found[2] or 1)
        else:
            size = int(name[1:]) // 8
        return Data(size, re.match("s[bs]|i", name) is not None, len(rest) - 1 if rest else None)

    def loaded(self, code: Code, words: Sequence[Reg]) -> Sequence[Reg]:
        """With ECC, which these chips have on, a `d16` load clears the register's other half."""
        if self.size >= 4:
            return words
        bits = 32 if self.half is None else 16
        word = integers.resize(code, words[0], 8 * self.size, bits, self.is_signed)
        return [integers.shift(code, "shl", word, 16 * (self.half or 0))]

    def stored(self, code: Code, words: Sequence[Reg]) -> Sequence[Reg]:
        return [integers.shift(code, "lshr", words[0], 16)] if self.half else words


class Atomic(NamedTuple):
    # One of `memory.OPERATIONS`.
    operation: str
    type: Plain

    @staticmethod
    def named(text: str) -> Atomic:
        name, _, suffix = text.removeprefix("pk_").partition("_")
        if suffix in _FLOATS:
            return Atomic(f"f{name}", _FLOATS[suffix])
        return Atomic(_OPERATIONS[name], I64 if suffix else I32)

    @property
    def size(self) -> int:
        return self.type.bits // 8

    def apply(self, code: Code, place: Place, words: Sequence[Reg]) -> list[Reg]:
        """`words` holds the operand, and then any value to compare with. Returns the old value."""
        count = self.size // 4
        operands = (
            Value(self.type, words=words[at : at + count]) for at in range(0, len(words), count)
        )
        return values.words(code, memory.update(code, place, self.operation, *operands))


def scope(step: Step) -> int:
    """Takes the cache modifiers of a load or a store. A volatile one looks like an atomic one."""
    is_coherent, is_block_wide = step.flag("glc", "sc1"), step.flag("sc0")
    step.flag("slc", "scc", "nt")
    return AGENT if is_coherent else BLOCK if is_block_wide else PLAIN


def returns_old_value(step: Step) -> bool:
    """Takes the cache modifiers of an atomic."""
    step.flag("slc", "scc", "nt", "sc1")
    return step.flag("glc", "sc0")


def first_enabled_lane(step: Step) -> tuple[Reg, Reg]:
    """Its number, and a flag that is set in that lane alone."""
    code = step.code
    lane = code.op("low", code.op("cttz64", step.pair(EXEC), wide=True))
    return lane, code.op("eq32", code.per_lane(int), lane)
