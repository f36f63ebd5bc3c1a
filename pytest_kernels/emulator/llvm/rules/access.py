"""Instructions and intrinsics that touch memory."""

from __future__ import annotations

from collections.abc import Callable

from pytest_kernels.cxx.mangling import variable_name
from pytest_kernels.emulator.llvm import library
from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import integers, memory, types, values
from pytest_kernels.emulator.lower.code import Constant, Reg
from pytest_kernels.emulator.lower.memory import AGENT, PLAIN, VOLATILE, Place
from pytest_kernels.emulator.lower.types import FLAT, I1, PRIVATE, Struct, Type, Vector
from pytest_kernels.emulator.lower.values import Value
from pytest_kernels.emulator.program import Unsupported

_ACQUIRING = frozenset({"acquire", "acq_rel", "seq_cst"})
_RELEASING = frozenset({"release", "acq_rel", "seq_cst"})
_UNROLLED_BYTES = 1024


def stack_slot(step: Step, name: str, size: int) -> Reg:
    slot = step.context.stack_slot(variable_name(name) if not name.isdigit() else "", size)
    return step.code.constant(Constant.STACK_SLOT, slot, size)


@lowers("alloca llvm.stacksave")
def _allocate(step: Step) -> Value:
    is_variable = step.operands and step.reg(0) not in step.code.literals
    if is_variable or step.name != "alloca":
        raise Unsupported("a local array of variable length")
    size = step.type.size * (step.known(0) if step.operands else 1)
    return Value(types.pointer(PRIVATE), [stack_slot(step, step.instruction.result, size)])


@lowers("llvm.lifetime.start")
def _forget(step: Step) -> None:
    if step.operands[-1].type == types.pointer(PRIVATE):
        step.code.emit("forget", [step.reg(-1)])


@lowers("llvm.objectsize")
def _unknown_size(step: Step) -> Value:
    """Return "unknown": 0 if the second operand asks for a minimum size, and otherwise -1.

    The compiler folds this intrinsic except at -O0.
    """
    type_ = step.plain.element
    return values.literal(step.code, type_, 0 if step.known(1) else (1 << type_.bits) - 1)


@lowers("getelementptr")
def _element_pointer(step: Step) -> Value:
    widths = [index.scalar.bits for index in step.operands[1:]]

    def address(base: Reg, *indices: Reg) -> Reg:
        typed = list(zip(indices, widths, strict=True))
        return memory.element_pointer(step.code, base, step.type, typed)

    pointer, addresses = step.operands[0].scalar, step.each(address).elements or ()
    is_vector = any(isinstance(operand.type, Vector) for operand in step.operands)
    return Value(Vector(pointer, len(addresses)) if is_vector else pointer, addresses)


def _ordered(step: Step, pointer: int, access: Callable[[Place], Value | None]) -> Value | None:
    """Emit an access, with the fences that its memory ordering implies before and after it."""
    code, instruction = step.code, step.instruction
    is_atomic = step.name not in ("load", "store") or "atomic" in instruction.flags
    scope = VOLATILE if "volatile" in instruction.flags else PLAIN
    if is_atomic:
        scope = memory.scope_named(instruction.scope)
    releases = step.name != "load" and not _RELEASING.isdisjoint(instruction.flags)
    acquires = step.name != "store" and not _ACQUIRING.isdisjoint(instruction.flags)
    memory.fence(code, scope, False, releases)
    result = access(memory.place_of(code, step.operands[pointer], instruction.align, scope))
    memory.fence(code, scope, acquires, False)
    return result


@lowers("load")
def _load(step: Step) -> Value | None:
    return _ordered(step, 0, lambda place: memory.load(step.code, place, step.type))


@lowers("store")
def _store(step: Step) -> Value | None:
    return _ordered(step, 1, lambda place: memory.store(step.code, place, step.operands[0]))


@lowers("atomicrmw")
def _update(step: Step) -> Value | None:
    operation = next(flag for flag in step.instruction.flags if flag != "volatile")
    return _ordered(step, 0, lambda at: memory.update(step.code, at, operation, step.operands[1]))


@lowers("cmpxchg")
def _compare_and_swap(step: Step) -> Value | None:
    code, (_, expected, new) = step.code, step.operands

    def swap(place: Place) -> Value:
        old = memory.update(code, place, "cmpxchg", new, expected)
        swapped = code.sized("eq", values.element(code, old), step.reg(1), wide=False)
        return Value(Struct((old.type, I1)), members=[old, Value(I1, [swapped])])

    return _ordered(step, 0, swap)


@lowers("fence")
def _fence(step: Step) -> None:
    flags, scope = step.instruction.flags, memory.scope_named(step.instruction.scope)
    acquires, releases = not _ACQUIRING.isdisjoint(flags), not _RELEASING.isdisjoint(flags)
    memory.fence(step.code, scope, acquires, releases)


def _flat(step: Step, pointer: Value) -> Reg:
    code = step.code
    return memory.cast_pointer(code, values.element(code, pointer), pointer.scalar.space, FLAT)


def _fixed_length(step: Step) -> int | None:
    length = step.code.literals.get(step.reg(2))
    return length if length is not None and length <= _UNROLLED_BYTES else None


def _length(step: Step) -> Reg:
    return integers.resize(step.code, step.reg(2), step.operands[2].scalar.bits, 64)


def _argument_place(step: Step, index: int) -> Place:
    scope = AGENT if step.known(3) else PLAIN
    return memory.place_of(
        step.code, step.operands[index], step.instruction.aligns.get(index, 1), scope
    )


@lowers("memcpy memcpy.inline memmove", "llvm.")
def _copy(step: Step) -> None:
    if (length := _fixed_length(step)) is None:
        to, source = (_flat(step, pointer) for pointer in step.operands[:2])
        step.call(library.MOVE_BYTES, [to, source, _length(step)])
        return
    words = memory.load_words(step.code, _argument_place(step, 1), length)
    memory.store_words(step.code, _argument_place(step, 0), length, words)


@lowers("memset memset.inline", "llvm.")
def _fill(step: Step) -> None:
    if (length := _fixed_length(step)) is None:
        step.call(library.SET_BYTES, [_flat(step, step.operands[0]), step.reg(1), _length(step)])
        return
    (word,) = values.words(step.code, Value(Vector(types.I8, 4), [step.reg(1)] * 4))
    words = [word] * values.word_count(8 * length)
    memory.store_words(step.code, _argument_place(step, 0), length, words)


def private_copy(step: Step, pointer: Value, type_: Type) -> Value:
    """Copy what a `byval` argument points to into a stack slot, as the callee may modify it."""
    code, slot = step.code, stack_slot(step, "argument", type_.size)
    words = memory.load_words(code, memory.place_of(code, pointer, 1), type_.size)
    memory.store_words(code, Place(slot, PRIVATE, 1), type_.size, words)
    return Value(pointer.type, [slot])
