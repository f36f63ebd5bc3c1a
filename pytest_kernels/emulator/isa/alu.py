"""The table of the vector ALU's operations, and what their encodings have in common.

An operation computes on plain values. Its signature says how to read and write them, and so it
serves the VOP3, SDWA, DPP and packed forms alike.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pytest_kernels.emulator.isa import vector_operands
from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.isa.vector_operands import Dpp
from pytest_kernels.emulator.lower import floats, rounding, values
from pytest_kernels.emulator.lower.code import TRUE, Reg
from pytest_kernels.emulator.lower.rounding import Rounding
from pytest_kernels.emulator.lower.types import (
    BFLOAT,
    DOUBLE,
    FLOAT,
    HALF,
    I1,
    I16,
    I32,
    I64,
    Scalar,
)

TYPES = {"f16": HALF, "bf16": BFLOAT, "f32": FLOAT, "f64": DOUBLE, "mask": I1}
TYPES |= {f"{kind}{type_.bits}": type_ for kind in "biu" for type_ in (I16, I32, I64)}
# On gfx9 a 16-bit result clears the high half of its register, except for these.
_KEEPS_OTHER_HALF = re.compile(
    r"v_(mad|fma|div_fixup|m..3|mac|mad[am]k|bitop3)_.16|v_(add|sub)_i16|v_ashr_pk_\w+"
)
_OUTPUT_FACTORS = {("mul", "2"): 2.0, ("mul", "4"): 4.0, ("div", "2"): 0.5}

Compute = Callable[..., Any]


class Operation(NamedTuple):
    compute: Compute
    groups: tuple[str, ...]
    results: tuple[Scalar, ...]
    sources: tuple[Scalar, ...]
    # The last type in the mnemonic, such as `i32`.
    suffix: str


_OPERATIONS: list[tuple[re.Pattern[str], str, Compute]] = []


def computes(pattern: str, signature: str) -> Callable[[Compute], Compute]:
    """Registers an operation, which gets an `Alu`, the groups of the match, and its sources.

    In a signature such as "T mask = T f32", `T` is the mnemonic's last type and `R` the one before
    it, and a mask is each lane's own bit. A source past the last operand is the destination.
    """

    def register(compute: Compute) -> Compute:
        _OPERATIONS.append((re.compile(pattern), signature, compute))
        lowers(pattern)(_lower)
        return compute

    return register


@functools.cache
def operation_for(mnemonic: str) -> Operation | None:
    for pattern, signature, compute in _OPERATIONS:
        if found := pattern.fullmatch(mnemonic):
            names = dict(zip("TR", reversed(mnemonic.split("_")), strict=False))
            results, sources = (
                tuple(TYPES[names.get(name, name)] for name in side.split())
                for side in signature.split("=")
            )
            return Operation(compute, found.groups(""), results, sources, names["T"])
    return None


class Alu:
    """What an operation may ask of the instruction that it computes for."""

    def __init__(self, step: Step, suffix: str) -> None:
        self.step, self.code, self.mode = step, step.code, step.mode
        self.type, self.is_signed = TYPES.get(suffix, I32), suffix[0] == "i"
        self.bits = self.type.bits

    def require_mode(self) -> None:
        if not self.mode.is_known_for_floats:
            raise self.step.unsupported(", since the MODE register may hold several values there")

    def clamps(self) -> bool:
        self.step.flag("clamp")
        return "clamp" in self.step.instruction.modifiers

    def refuse(self, text: str, condition: Reg) -> None:
        enabled = self.step.registers.enabled
        self.step.fail("not-emulated", text, self.code.op("and32", condition, enabled))

    def narrow(self, type_: Scalar, wide: Reg, way: Rounding | None = None) -> Reg:
        """Rounds an fp32 or fp64 register to `type_`, and flushes it, as the mode asks."""
        if type_ == HALF and self.mode.saturates_small_floats:
            wide = self.limited(wide, 65504)
        way = self.mode.rounding(type_) if way is None else way
        return floats.as_result(self.code, type_, rounding.narrow(self.code, type_, wide, way))

    def limited(self, wide: Reg, largest: float) -> Reg:
        """An fp32 or fp64 register, in which a finite value is no larger than `largest`."""
        code, type_ = self.code, DOUBLE if self.code.wide[wide] else FLOAT
        size, limit = floats.absolute(code, type_, wide), floats.constant(code, type_, largest)
        is_finite = floats.compare(code, "olt", type_, size, floats.constant(code, type_, math.inf))
        overflows = code.op("and32", is_finite, floats.compare(code, "ogt", type_, size, limit))
        return code.select(overflows, floats.copy_sign(code, type_, limit, wide), wide)

    def apply(self, name: str, type_: Scalar, *operands: Reg) -> Reg:
        """Adds, subtracts or multiplies, or does an `fma`, in the current mode."""
        code, way = self.code, self.mode.rounding(type_)
        if way == Rounding.NEAREST and not self.mode.saturates_small_floats:
            return floats.apply(code, name, type_, *operands)
        wider = DOUBLE if type_ == HALF else type_
        wide = (
            floats.convert(code, floats.as_operand(code, type_, x), type_, wider) for x in operands
        )
        return self.narrow(type_, rounding.apply(code, name, *wide, rounding=way))

    def finish(self, type_: Scalar, result: Reg) -> Reg:
        """Applies the output modifiers to a float, or zero-extends a 16-bit integer."""
        code, modifiers = self.code, self.step.instruction.modifiers
        factor = next((by for key, by in _OUTPUT_FACTORS.items() if key in modifiers.items()), None)
        self.step.flag("mul", "div")
        if type_.kind == "int":
            return vector_operands.half(code, result) if type_ == I16 else result
        # The hardware ignores the factor in IEEE mode, and where it keeps subnormal results.
        if factor and not self.mode.is_ieee and type_.kind in code.flushing.results:
            result = self.apply("fmul", type_, result, floats.constant(code, type_, factor))
            zero = floats.constant(code, type_, 0)
            result = code.select(floats.compare(code, "oeq", type_, result, zero), zero, result)
        return self._in_unit_range(type_, result) if self.clamps() else result

    def _in_unit_range(self, type_: Scalar, value: Reg) -> Reg:
        code = self.code
        zero, one = (floats.constant(code, type_, limit) for limit in (0, 1))
        is_low = "ule" if self.mode.clamps_nan_to_zero else "ole"
        value = code.select(floats.compare(code, is_low, type_, value, zero), zero, value)
        return code.select(floats.compare(code, "ogt", type_, value, one), one, value)


def run(step: Step, operation: Operation, sources: Sequence[Reg]) -> list[Reg]:
    """The results of an operation, with the instruction's output modifiers."""
    alu, first = Alu(step, operation.suffix), operation.results[0]
    if first.kind != "int" or operation.sources[0].kind != "int":
        alu.require_mode()
    found = operation.compute(alu, *operation.groups, *sources)
    results = list(found) if isinstance(found, tuple) else [found]
    if step.modifiers or first.bits == 16 or "clamp" in step.instruction.modifiers:
        results[0] = alu.finish(first, results[0])
    return results


def _source(step: Step, index: int, type_: Scalar, part: str | None, dpp: Dpp | None) -> Reg:
    if type_ == I1:
        return vector_operands.own_bit(step, step.lanes(index))
    value = step.get(index, type_)
    value = dpp.move(step.code, value) if dpp else value
    return vector_operands.narrowed(step, index, type_, value, part)


def _lower(step: Step, *_: str) -> None:
    operation = operation_for(step.mnemonic)
    assert operation
    dpp = Dpp.of(step) if step.instruction.form == "dpp" else None
    is_high, sources = vector_operands.selectors(step, "op_sel"), []
    for n, type_ in enumerate(operation.sources):
        index = (len(operation.results) + n) % len(step.operands)
        if is_high[n] and type_.bits != 16:
            raise step.unsupported(", for its `op_sel`")
        part = "WORD_1" if is_high[n] else step.setting(f"src{n}_sel")
        sources.append(_source(step, index, type_, part, None if n else dpp))
    results, writes = run(step, operation, sources), dpp.writes if dpp else TRUE
    for index, (type_, result) in enumerate(zip(operation.results, results, strict=True)):
        if type_ != I1:
            _write(step, type_, result, bool(is_high[-1]), writes)
            continue
        flags = result if writes == TRUE else step.code.op("and32", result, writes)
        step.set_lanes(index, flags)
    if step.mnemonic.startswith("v_cmpx_"):
        step.registers.write_exec(step.get(0, I64))


def _write(step: Step, type_: Scalar, result: Reg, is_high: bool, writes: Reg) -> None:
    if part := step.setting("dst_sel"):
        result = vector_operands.placed(step, result, part, step.setting("dst_unused") or "")
    elif is_high and type_.bits != 16:
        raise step.unsupported(", for its `op_sel`")
    elif type_.bits == 16 and (is_high or _KEEPS_OTHER_HALF.fullmatch(step.mnemonic)):
        result = vector_operands.placed(step, result, f"WORD_{is_high:d}", "UNUSED_PRESERVE")
    vector_operands.write(step, values.split(step.code, result), writes)
