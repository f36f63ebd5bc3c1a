"""Loads and stores in assembly. The compiler adds no `s_waitcnt` for them."""

from __future__ import annotations

import re

from pytest_kernels.emulator.llvm.inline_asm import lds
from pytest_kernels.emulator.llvm.inline_asm.statement import Statement
from pytest_kernels.emulator.lower import memory, values, waits
from pytest_kernels.emulator.lower.code import TRUE, Reg, signed
from pytest_kernels.emulator.lower.descriptors import (
    BufferDescriptor,
    store_in_lds_slots,
)
from pytest_kernels.emulator.lower.memory import AGENT, PLAIN, Place
from pytest_kernels.emulator.lower.types import FLAT, I8, I16, I32, I64, LDS, Vector, pointer

_SIZES = {
    **dict.fromkeys(("byte", "ubyte", "b8", "u8"), 1),
    **dict.fromkeys(("short", "ushort", "b16", "u16"), 2),
    **{f"dword{suffix}": 4 * n for n, suffix in enumerate(("", "x2", "x3", "x4"), 1)},
    **{f"b{8 * size}": size for size in (4, 8, 12, 16)},
}
ACCESS = re.compile(rf"(ds|global|flat|buffer)_(read|load|write|store)_({'|'.join(_SIZES)})")
TRANSPOSED_READ = "ds_read_b64_tr_b16"


def _word(s: Statement, name: str) -> Reg:
    return values.element(s.code, s.read(name, I32))


def _offset(s: Statement) -> int:
    return signed(s.number("offset", 0), 32)


def _scope(s: Statement) -> int:
    """Consume an access's cache modifiers and return its scope.

    rocPRIM's 128-bit atomics look like plain accesses, so they are recognised by the name of the
    enclosing function.
    """
    location = s.step.instruction.location
    chain = s.step.context.lines.chain(location) if location is not None else ()
    is_atomic = any(at.function in ("atomic_load", "atomic_store") for at in chain[:1])
    is_coherent = s.flag("sc1" if s.step.context.target.architecture.has_scope_bits else "glc")
    is_coherent |= s.setting("scope") in ("scope_dev", "scope_sys")
    s.flag("sc0", "slc", "dlc", "nt")
    s.setting("th")
    return AGENT if is_coherent or is_atomic else PLAIN


def _buffer(s: Statement, lane_part: str, immediate: int) -> BufferDescriptor:
    descriptor = values.words(s.code, s.read(s.take(), Vector(I32, 4)))
    scalar_offset = _word(s, s.take())
    offset = s.code.literal(immediate)
    if s.flag("offen"):
        offset = s.code.op("add32", _word(s, lane_part), offset)
    buffer = s.step.buffer(descriptor, offset, scalar_offset, None, _scope(s))
    buffer.restrict_to(s.registers.running)
    return buffer


def _place(s: Statement, space: str, address: str) -> Place:
    code, running = s.code, s.registers.running
    if space == "ds":
        return Place(lds.address(s, address), LDS, 1, _scope(s), running, _offset(s))
    if space == "flat" or s.flag("off"):
        flat = values.element(code, s.read(address, I64))
    else:
        base = values.element(code, s.read(s.take(), I64))
        flat = code.op("add_scaled_unsigned", base, _word(s, address), imms=(1,), wide=True)
    return Place(flat, FLAT, 1, _scope(s), running, _offset(s))


def _counters(s: Statement, space: str, place: Place) -> dict[int, Reg]:
    """The counters that may have to wait for an access, each with the condition that it must."""
    if space != "flat":
        return {waits.LDS if space == "ds" else waits.VMEM: TRUE}
    code = s.code
    is_lds = code.op("eq32", code.op("high", place.address), code.literal(memory.APERTURES[LDS]))
    return {waits.LDS: is_lds, waits.VMEM: code.op("xor32", is_lds, TRUE)}


def run(s: Statement, space: str, verb: str, unit: str) -> None:
    code, size, is_load = s.code, _SIZES[unit], verb in ("read", "load")
    if space == "buffer" and s.registers.running == TRUE and is_load and s.flag("lds"):
        immediate = _offset(s)
        words = _buffer(s, s.take(), immediate).load(size)
        return store_in_lds_slots(code, lds.address(s, "m0"), immediate, words, is_builtin=False)
    data, address = s.take(), s.take()
    if not is_load and space != "buffer":
        data, address = address, data
    stored = [] if is_load else values.words(code, s.read(data, Vector(I8, size)))
    if space == "buffer":
        buffer = _buffer(s, address, _offset(s))
        loaded, counters = buffer.load(size) if is_load else [], {waits.VMEM: TRUE}
        if not is_load:
            buffer.store(size, stored)
    else:
        place = _place(s, space, address)
        loaded, counters = (
            memory.load_words(code, place, size) if is_load else [],
            _counters(s, space, place),
        )
        if not is_load:
            memory.store_words(code, place, size, stored)
    if not is_load and s.step.context.target.architecture.generation > 9:
        counters.pop(waits.VMEM, None)  # stores have a counter of their own
    waits.issue(code, counters, loaded)
    return s.write(data, loaded) if is_load else None


def read_transposed(s: Statement) -> None:
    data, address = s.take(), lds.address(s, s.take())
    source = values.Value(pointer(LDS), [s.code.op("add32", address, s.code.literal(_offset(s)))])
    result = s.apply("llvm.amdgcn.ds.read.tr16.b64", Vector(I16, 4), source)
    words = values.words(s.code, result)
    waits.issue(s.code, {waits.LDS: TRUE}, words)
    s.write(data, words)
