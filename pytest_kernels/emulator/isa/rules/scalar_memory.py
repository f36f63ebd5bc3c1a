"""Loads, stores and atomics of the scalar unit. They ignore `exec`."""

from __future__ import annotations

from dataclasses import replace

from pytest_kernels.emulator.isa import accesses, entry, neighbours
from pytest_kernels.emulator.isa.accesses import ATOMIC, Atomic
from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.lower import memory
from pytest_kernels.emulator.lower.access_roles import Role
from pytest_kernels.emulator.lower.code import ZERO, Reg, signed
from pytest_kernels.emulator.lower.descriptors import BufferDescriptor
from pytest_kernels.emulator.lower.memory import AGENT, Place
from pytest_kernels.emulator.lower.types import GLOBAL, I64

_DWORDS = r"dword(?:x\d+)?"


def _place(step: Step, scope: int, align: int = 4) -> Place:
    """The hardware ignores the low bits of an address, so a misaligned one gives other bytes."""
    code, address, offset = step.code, step.get(1, I64), step.get(2)
    displacement = step.number("offset")
    if not step.operands[2].registers:
        displacement += signed(code.literals[offset], 32)
    elif offset in code.literals:
        displacement += code.literals[offset]
    else:
        address = code.op("add_scaled_unsigned", address, offset, imms=(1,), wide=True)
    return neighbours.follow(step, Place(address, GLOBAL, align, scope, displacement=displacement))


def _buffer(step: Step, scope: int) -> BufferDescriptor:
    code, (low, high, records, flags) = step.code, step.words(1)
    stride = code.op("extract", high, imms=(16, 14))
    size = code.select(stride, code.op("mul32", stride, records), records)
    offset = code.op("add32", step.get(2), code.literal(step.number("offset")))
    offset = code.op("and32", offset, code.literal(~3))
    return BufferDescriptor(
        code, step.context.target, (low, high, size, flags), offset, ZERO, None, scope
    )


def _first_lane(step: Step) -> Reg:
    return step.code.per_lane(lambda lane: lane == 0)


def _argument_word(step: Step, offset: int) -> Reg:
    if 0 <= offset < step.context.kernel.argument_bytes:
        return step.uniform("argument_word", offset, wide=False)
    note = step.context.note("read", "bytes outside the kernel's arguments")
    return step.code.op("undefined", imms=(note, step.code.site))


@lowers(f"s_load_{_DWORDS}")
def _load(step: Step) -> None:
    code, size = step.code, 4 * len(step.operands[0].registers)
    place = _place(step, accesses.scope(step))
    block, start = memory.without_offset(code, place.address)
    start = signed(start, 64) + place.displacement
    if block == entry.argument_block(step.context, code) and start % 4 == 0:
        words = [_argument_word(step, at) for at in range(start, start + size, 4)]
    else:
        words = memory.load_words(code, place, size)
        code.definitions[words[0]].imms[memory.ROLES] |= Role.SCALAR
    step.set_words(0, words)


@lowers(f"s_buffer_load_{_DWORDS}")
def _load_from_buffer(step: Step) -> None:
    step.set_words(0, _buffer(step, accesses.scope(step)).load(4 * len(step.operands[0].registers)))


@lowers(f"s_(buffer_|)store_{_DWORDS}")
def _store(step: Step, is_buffer: str) -> None:
    words, scope = step.words(0), accesses.scope(step)
    if is_buffer:
        buffer = _buffer(step, scope)
        buffer.restrict_to(_first_lane(step))
        buffer.store(4 * len(words), words)
    else:
        place = replace(_place(step, scope), condition=_first_lane(step))
        memory.store_words(step.code, place, 4 * len(words), words)


@lowers(f"s_(buffer_|)atomic_{ATOMIC}")
def _update(step: Step, is_buffer: str, name: str) -> None:
    code, atomic, words = step.code, Atomic.named(name), step.words(0)
    if is_buffer:
        buffer = _buffer(step, AGENT)
        buffer.restrict_to(_first_lane(step))
        place = buffer.atomic_place(atomic.size)
    else:
        place = replace(_place(step, AGENT, atomic.size), condition=_first_lane(step))
    old = atomic.apply(code, place, words)
    if accesses.returns_old_value(step):
        step.set_words(0, [*(code.op("first_active", word) for word in old), *words[len(old) :]])
