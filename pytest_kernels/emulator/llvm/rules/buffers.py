"""Buffer loads, stores and atomics, and loads straight to LDS."""

from __future__ import annotations

from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import memory, values
from pytest_kernels.emulator.lower.code import Reg, signed
from pytest_kernels.emulator.lower.descriptors import (
    BufferDescriptor,
    store_in_lds_slots,
)
from pytest_kernels.emulator.lower.memory import AGENT, PLAIN
from pytest_kernels.emulator.lower.values import Value
from pytest_kernels.emulator.program import Unsupported

_ATOMICS = {
    **{name: name for name in "add sub and or xor umin umax fadd fmin fmax".split()},
    "swap": "xchg",
    "cmpswap": "cmpxchg",
    "smin": "min",
    "smax": "max",
    "inc": "uinc_wrap",
    "dec": "udec_wrap",
    "cond.sub.u32": "usub_cond",
}
_GLC, _SC1, _VOLATILE = 1, 1 << 4, 1 << 31


def _forms(*names: str) -> str:
    kinds = ("raw", "raw.ptr", "struct", "struct.ptr")
    return " ".join(f"llvm.amdgcn.{kind}.{name}" for kind in kinds for name in names)


def _scope(step: Step) -> int:
    """A volatile or device-coherent access counts as a relaxed atomic, which compiles to one."""
    coherent = _VOLATILE | (_SC1 if step.context.target.architecture.has_scope_bits else _GLC)
    return AGENT if step.known(-1) & coherent else PLAIN


def _buffer(step: Step, descriptor: int, scope: int) -> BufferDescriptor:
    """The intrinsic's operands end with an index (if structured), two offsets and cache flags."""
    index = step.reg(-4) if ".struct." in step.name else None
    return step.buffer(step.words(descriptor), step.reg(-3), step.reg(-2), index, scope)


def _size(value: Value) -> int:
    if value.plain.bits % 8:
        raise Unsupported(f"a buffer access of {value.plain.bits} bits")
    return value.plain.bits // 8


@lowers("llvm.amdgcn.make.buffer.rsrc")
def _describe(step: Step) -> Value:
    code, (low, high) = step.code, step.words(0)
    high = code.op("append", values.bit_field(code, [high], 0, 16), step.reg(1), imms=(16,))
    return Value(step.type, words=[low, high, step.words(2)[0], step.reg(3)])


@lowers(_forms("buffer.load", "atomic.buffer.load"))
def _load(step: Step) -> Value:
    buffer = _buffer(step, 0, AGENT if ".atomic." in step.name else _scope(step))
    return Value(step.type, words=buffer.load(_size(Value(step.type))))


@lowers(_forms("buffer.store"))
def _store(step: Step) -> None:
    _buffer(step, 1, _scope(step)).store(_size(step.operands[0]), step.words(0))


@lowers(_forms(*(f"buffer.atomic.{name}" for name in _ATOMICS)))
def _update(step: Step) -> Value:
    operation = _ATOMICS[step.name.partition(".atomic.")[2]]
    data = step.operands[: 2 if operation == "cmpxchg" else 1]
    place = _buffer(step, len(data), AGENT).atomic_place(_size(data[0]))
    return memory.update(step.code, place, operation, *data)


def _store_in_lds(step: Step, words: list[Reg]) -> None:
    """Store loaded words to LDS. The immediate offset applies to the destination too."""
    store_in_lds_slots(step.code, step.reg(1), signed(step.known(-2), 32), words, is_builtin=True)


@lowers(_forms("buffer.load.lds"))
def _load_to_lds(step: Step) -> None:
    offset = step.code.op("add32", step.reg(-4), step.reg(-2))
    index = step.reg(-5) if ".struct." in step.name else None
    buffer = step.buffer(step.words(0), offset, step.reg(-3), index, _scope(step))
    _store_in_lds(step, buffer.load(step.known(2)))


@lowers("global.load.lds load.to.lds", "llvm.amdgcn.")
def _load_global_to_lds(step: Step) -> None:
    source = memory.place_of(step.code, step.operands[0], 1, _scope(step))
    source = source.plus(signed(step.known(-2), 32))
    _store_in_lds(step, memory.load_words(step.code, source, step.known(2)))
