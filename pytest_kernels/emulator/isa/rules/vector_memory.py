"""Flat, global, scratch and buffer instructions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_kernels.emulator.isa import accesses, neighbours
from pytest_kernels.emulator.isa.accesses import ATOMIC, DATA, Atomic, Data
from pytest_kernels.emulator.isa.layout import SCRATCH_DESCRIPTOR
from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.isa.syntax import M0
from pytest_kernels.emulator.lower import integers, memory
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Code, Reg
from pytest_kernels.emulator.lower.descriptors import BufferDescriptor, lds_slots
from pytest_kernels.emulator.lower.memory import AGENT, PLAIN, Place
from pytest_kernels.emulator.lower.types import FLAT, I64, PRIVATE

_SEGMENT = "(flat|global|scratch)"


def _sum(code: Code, *terms: Reg) -> Reg:
    total, *others = [term for term in terms if term != ZERO] or [ZERO]
    for term in others:
        total = code.op("add32", total, term)
    return total


def _place(step: Step, segment: str, index: int, scope: int) -> Place:
    """ROCm runs the hardware in a mode that needs no alignment, except for atomics."""
    code, enabled, offset = step.code, step.registers.enabled, step.number("offset")
    if segment == "scratch":
        parts = (step.get(n) for n in (index, -1) if step.operands[n].registers)
        return Place(_sum(code, *parts), PRIVATE, 1, PLAIN, enabled, offset)
    if segment == "global" and step.operands[-1].registers:
        address = step.get(-1, I64)
        if (lane_part := step.get(index)) != ZERO:
            address = code.op("add_scaled_unsigned", address, lane_part, imms=(1,), wide=True)
    else:
        address = step.get(index, I64)
    return neighbours.follow(step, Place(address, FLAT, 1, scope, enabled, offset))


def _store_in_lds(step: Step, offset: int, words: Sequence[Reg]) -> None:
    code, bits = step.code, (step.context.architecture.lds_bytes - 1).bit_length()
    base = code.op("extract", step.registers.read(M0), imms=(0, bits))
    place = replace(lds_slots(code, base, offset, words), condition=step.registers.enabled)
    memory.store_words(code, place, 4 * len(words), words)


@lowers(f"{_SEGMENT}_load_(lds_|){DATA}")
def _load(step: Step, segment: str, lds: str, name: str) -> None:
    data, to_lds = Data.named(name), step.flag("lds") or bool(lds)
    place = _place(step, segment, 0 if to_lds else 1, accesses.scope(step))
    words = data.loaded(step.code, memory.load_words(step.code, place, data.size))
    if to_lds:
        _store_in_lds(step, place.displacement, words)
    else:
        step.set_words(0, words)


@lowers(f"{_SEGMENT}_store_{DATA}")
def _store(step: Step, segment: str, name: str) -> None:
    data, place = Data.named(name), _place(step, segment, 0, accesses.scope(step))
    memory.store_words(step.code, place, data.size, data.stored(step.code, step.words(1)))


@lowers(f"(flat|global)_atomic_{ATOMIC}")
def _update(step: Step, segment: str, name: str) -> None:
    atomic, returns = Atomic.named(name), accesses.returns_old_value(step)
    place = replace(_place(step, segment, returns, AGENT), align=atomic.size)
    old = atomic.apply(step.code, place, step.words(returns + 1))
    if returns:
        step.set_words(0, old)


class _Buffer:
    """The operands of a buffer instruction, whose descriptor may be the one for scratch memory.

    If that is known only at run time, both accesses are made, and one of them by no lane.
    """

    def __init__(self, step: Step, scope: int) -> None:
        code = self._code = step.code
        self.immediate, descriptor, scalar = step.number("offset"), step.words(-2), step.get(-1)
        has_index, has_offset = step.flag("idxen"), step.flag("offen")
        index = step.words(-3)[0] if has_index else None
        offset = _sum(
            code, step.words(-3)[-1] if has_offset else ZERO, code.literal(self.immediate)
        )
        is_scratch = ZERO if has_index else self._is_scratch(step, descriptor[3])
        enabled = step.registers.enabled
        self.scratch: Place | None = None
        self.buffer: BufferDescriptor | None = None
        if is_scratch != ZERO:
            # The base and the scalar offset count the bytes of all 64 lanes.
            frame = _sum(code, descriptor[0], scalar)
            frame = code.op("extract", frame, imms=(6, 26))
            lanes = enabled if is_scratch == TRUE else code.op("and32", enabled, is_scratch)
            self.scratch = Place(_sum(code, frame, offset), PRIVATE, 1, PLAIN, lanes)
        if is_scratch == TRUE:
            return
        target = step.context.target
        self.buffer = BufferDescriptor(code, target, descriptor, offset, scalar, index, scope)
        if self.scratch:
            enabled = code.op("and32", enabled, integers.negate(code, is_scratch))
        self.buffer.restrict_to(enabled)
        for text, holds in self.buffer.unmodelled():
            step.fail("not-emulated", text, code.select(enabled, holds, ZERO))

    def _is_scratch(self, step: Step, flags: Reg) -> Reg:
        code, expected = self._code, self._code.literal(SCRATCH_DESCRIPTOR[3])
        if flags in code.literals or "scratch_descriptor" not in step.context.descriptor.sgprs:
            return TRUE if flags == expected else ZERO
        return code.op("eq32", flags, expected) if step.context.program.scratch_bytes else ZERO

    def load(self, size: int) -> list[Reg]:
        loads = [memory.load_words(self._code, self.scratch, size)] if self.scratch else []
        loads += [self.buffer.load(size)] if self.buffer else []
        if len(loads) == 1:
            return loads[0]
        return [self._code.op("or32", *pair) for pair in zip(*loads, strict=True)]

    def store(self, size: int, words: Sequence[Reg]) -> None:
        if self.scratch:
            memory.store_words(self._code, self.scratch, size, words)
        if self.buffer:
            self.buffer.store(size, words)


@lowers(f"buffer_load_{DATA}")
def _load_from_buffer(step: Step, name: str) -> None:
    data, buffer = Data.named(name), _Buffer(step, accesses.scope(step))
    words = data.loaded(step.code, buffer.load(data.size))
    if step.flag("lds"):
        _store_in_lds(step, buffer.immediate, words)
    else:
        step.set_words(0, words)


@lowers(f"buffer_store_{DATA}")
def _store_in_buffer(step: Step, name: str) -> None:
    data = Data.named(name)
    _Buffer(step, accesses.scope(step)).store(data.size, data.stored(step.code, step.words(0)))


@lowers(f"buffer_atomic_{ATOMIC}")
def _update_buffer(step: Step, name: str) -> None:
    atomic, operands, words = Atomic.named(name), _Buffer(step, AGENT), step.words(0)
    if operands.scratch:
        step.fail("not-emulated", "an atomic in scratch memory", operands.scratch.condition)
    old = []
    if operands.buffer:
        old = atomic.apply(step.code, operands.buffer.atomic_place(atomic.size), words)
    if accesses.returns_old_value(step):
        step.set_words(0, [*old, *words[len(old) :]])
