"""Parses an instruction as LLVM's disassembler prints it."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pytest_kernels.device.disassembly import Line

# A register is known by its number in the hardware's encoding of operands. SGPRs start at 0.
FLAT_SCRATCH, VCC, M0, EXEC, SCC, VGPRS, AGPRS, REGISTERS = 102, 106, 124, 126, 253, 256, 512, 768
_FILES = {"s": 0, "v": VGPRS, "a": AGPRS}
_PAIRS = {"flat_scratch": FLAT_SCRATCH, "vcc": VCC, "exec": EXEC}
_NAMED = {
    **{name: range(first, first + 2) for name, first in _PAIRS.items()},
    **{f"{name}_lo": range(first, first + 1) for name, first in _PAIRS.items()},
    **{f"{name}_hi": range(first + 1, first + 2) for name, first in _PAIRS.items()},
    "m0": range(M0, M0 + 1),
    **dict.fromkeys(("scc", "src_scc"), range(SCC, SCC + 1)),
}
_NAMES = {each[0]: name for name, each in reversed(_NAMED.items()) if len(each) == 1}

_WORD = re.compile(r"(,\s*)?((?:[^\s,(\[]|\((?:[^()]|\([^()]*\))*\)|\[[^\]]*\])+)")
_REGISTER = re.compile(r"([sva])(?:(\d+)|\[(\d+):(\d+)\])")
_INTEGER = re.compile(r"-?(0x[\da-f]+|\d+)")
_FLOAT = re.compile(r"-?\d+\.\d+")
_WRAPPED = re.compile(r"(neg|abs|sext|lit)\((.*)\)|\|(.*)\||-([^\d].*)")
_ENCODING = re.compile(r"_(e32|e64|dpp|sdwa)$")


@dataclass(frozen=True, slots=True)
class Operand:
    """A run of registers, a constant, or another word such as `off` or `src_shared_base`."""

    text: str
    registers: range = range(0)
    # A float is an inline constant, whose bits depend on the operand's type.
    value: int | float | None = None
    neg: bool = False
    abs: bool = False
    sext: bool = False

    @property
    def is_vector(self) -> bool:
        return bool(self.registers) and self.registers[0] >= VGPRS


@dataclass(frozen=True, slots=True)
class Instruction:
    address: int
    line: Line
    # Without its suffix, which is in `form`: e32, e64, dpp, sdwa, or empty.
    mnemonic: str
    form: str
    operands: tuple[Operand, ...]
    # Such as `offset:16`. A flag such as `glc` has the empty value.
    modifiers: Mapping[str, str]
    # The registers among which `m0` chooses, for an indexed move.
    indexed: range = range(0)

    @property
    def next(self) -> int:
        return self.address + len(self.line.encoding)

    @property
    def immediate(self) -> int:
        """The 16-bit field of a branch, a wait, or an instruction such as `s_getreg_b32`."""
        return int.from_bytes(self.line.encoding[:2], "little")


def register_name(number: int) -> str:
    if number in _NAMES:
        return _NAMES[number]
    file = max((each for each in _FILES if _FILES[each] <= number), key=_FILES.__getitem__)
    return f"{file}{number - _FILES[file]}"


@functools.lru_cache(maxsize=1 << 12)
def _operand(word: str) -> Operand:
    if found := _REGISTER.fullmatch(word):
        first, last = (_FILES[found[1]] + int(found[2] or found[n]) for n in (3, 4))
        return Operand(word, range(first, last + 1))
    if _INTEGER.fullmatch(word):
        return Operand(word, value=int(word, 16 if "x" in word else 10))
    if _FLOAT.fullmatch(word):
        return Operand(word, value=float(word))
    if found := _WRAPPED.fullmatch(word):
        how, inner = (
            found[1] or ("abs" if found[3] else "neg"),
            _operand(found[found.lastindex or 0]),
        )
        return replace(
            inner,
            neg=inner.neg or how == "neg",
            abs=inner.abs or how == "abs",
            sext=inner.sext or how == "sext",
        )
    return Operand(word, _NAMED.get(word, range(0)))


def parse(address: int, line: Line) -> Instruction:
    name, _, rest = line.text.partition(" ")
    operands: list[Operand] = []
    modifiers: dict[str, str] = {}
    for comma, word in _WORD.findall(rest):
        if comma or not operands:
            operands.append(_operand(word))
        else:
            key, _, value = word.partition(":")
            modifiers[key] = value
    form = found[1] if (found := _ENCODING.search(name)) else ""
    return Instruction(address, line, _ENCODING.sub("", name), form, tuple(operands), modifiers)
