"""Builds one function's wave operations, on unlimited registers that are each defined once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

Reg = int
ZERO, TRUE = 0, 1  # the core expects these registers first
MASK32, MASK64 = (1 << 32) - 1, (1 << 64) - 1


class Constant(IntEnum):
    LITERAL = 0
    PER_LANE = 1
    UNDEFINED = 2
    UNIFORM = 3
    STACK_SLOT = 4


@dataclass(slots=True, eq=False)
class WaveOp:
    name: str
    outs: list[Reg]
    ins: list[Reg]
    imms: list[int]
    site: int
    removable: bool


@dataclass(frozen=True)
class Flushing:
    """The kinds of float, such as "half", whose subnormals arithmetic treats as zero."""

    operands: frozenset[str]
    results: frozenset[str]


@dataclass
class WaitRecords:
    """What `waits` notes during lowering, for the checks that it adds afterwards."""

    # Whether vmcnt counts stores as well as loads.
    counts_stores: bool
    tickets: dict[Reg, dict[int, Reg]] = field(default_factory=dict)
    issuers: dict[WaveOp, int] = field(default_factory=dict)
    masked: set[Reg] = field(default_factory=set)


def signed(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


# Constants are often repacked, so these operations are folded here instead of run by every wave.
_FOLDS: dict[str, Callable[..., int]] = {
    "extract": lambda a, offset, width: a >> offset & (1 << width) - 1,
    "append": lambda a, b, at: a | b << at,
    "low": lambda a: a,
    "high": lambda a: a >> 32,
    "zext": lambda a: a,
    "sext": lambda a: signed(a, 32),
    "pair": lambda low, high: low | high << 32,
    "add32": lambda a, b: a + b,
    "add64": lambda a, b: a + b,
    "shl_by32": lambda a, by: a << by,
    "ashr_by32": lambda a, by: signed(a, 32) >> by,
}


class Code:
    def __init__(self, wave_size: int, flushing: Flushing) -> None:
        self.wave_size = wave_size
        self.flushing = flushing
        # This is set only if the code may have loads that it must wait for itself.
        self.waits: WaitRecords | None = None
        self.wide: list[bool] = []
        self.constants: dict[tuple[Constant, tuple[int, ...], bool], Reg] = {}
        self.literals: dict[Reg, int] = {}
        self.definitions: dict[Reg, WaveOp] = {}
        self.read_across: set[Reg] = set()
        self.blocks: list[list[WaveOp]] = []
        # The factors of each product in the current block that may fuse with an addition.
        self.products: dict[Reg, tuple[Reg, Reg]] = {}
        self.site = 0
        self._known: dict[tuple[object, ...], Reg] = {}
        self.literal(0)
        self.literal(1)

    def start_block(self) -> None:
        self.blocks.append([])
        self.products.clear()
        self._known.clear()

    def register(self, wide: bool = False) -> Reg:
        self.wide.append(wide)
        return len(self.wide) - 1

    def constant(self, kind: Constant, *values: int, wide: bool = False) -> Reg:
        key = (kind, values, wide)
        if key not in self.constants:
            self.constants[key] = self.register(wide)
        return self.constants[key]

    def literal(self, value: int, wide: bool = False) -> Reg:
        value &= MASK64 if wide else MASK32
        reg = self.constant(Constant.LITERAL, value, wide=wide)
        self.literals[reg] = value
        return reg

    def per_lane(self, value: Callable[[int], int]) -> Reg:
        lanes = (value(lane) & MASK32 for lane in range(self.wave_size))
        return self.constant(Constant.PER_LANE, *lanes)

    def undefined(self, bits: int) -> Reg:
        return self.constant(Constant.UNDEFINED, (1 << bits) - 1, wide=bits > 32)

    def emit(
        self,
        name: str,
        ins: Sequence[Reg] = (),
        outs: Sequence[Reg] = (),
        imms: Sequence[int] = (),
        removable: bool = False,
    ) -> WaveOp:
        op = WaveOp(name, list(outs), list(ins), list(imms), self.site, removable)
        self.blocks[-1].append(op)
        if name not in ("branch", "return"):
            for reg in outs:
                self.definitions[reg] = op
        return op

    def op(self, name: str, *ins: Reg, imms: Sequence[int] = (), wide: bool = False) -> Reg:
        """Emit an operation without side effects, or reuse an equal one, and return its result."""
        if name in _FOLDS and all(reg in self.literals for reg in ins):
            return self.literal(_FOLDS[name](*(self.literals[reg] for reg in ins), *imms), wide)
        key = (name, ins, *imms)
        if key not in self._known:
            self._known[key] = self.register(wide)
            self.emit(name, ins, [self._known[key]], imms, removable=True)
        return self._known[key]

    def sized(
        self, name: str, *ins: Reg, imms: Sequence[int] = (), wide: bool | None = None
    ) -> Reg:
        """Emit the 32- or 64-bit form of `name`, according to the width of its last operand.

        The result has the same width unless `wide` is given.
        """
        is_wide = self.wide[ins[-1]]
        name += "64" if is_wide else "32"
        return self.op(name, *ins, imms=imms, wide=is_wide if wide is None else wide)

    def like(self, reg: Reg, value: int) -> Reg:
        return self.literal(value, self.wide[reg])

    def select(self, condition: Reg, yes: Reg, no: Reg) -> Reg:
        return self.sized("select", condition, yes, no)

    def made_by(self, reg: Reg, *names: str) -> WaveOp | None:
        op = self.definitions.get(reg)
        return op if op and op.name in names else None
