"""`cp.async`, which copies from global to shared memory while its thread goes on."""

from __future__ import annotations

import functools
from dataclasses import replace

from pytest_kernels.emulator.lower import memory
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg
from pytest_kernels.emulator.ptx.rules import mbarriers
from pytest_kernels.emulator.ptx.rules.access import skip_cache_hints
from pytest_kernels.emulator.ptx.step import Step, lowers
from pytest_kernels.emulator.ptx.syntax import Register


@lowers("cp")
def _async_copy(step: Step) -> None:
    step.need("async")
    if "bulk" in step.modifiers:
        raise step.unsupported()
    if step.take("mbarrier"):
        mbarriers.arrive_after_copies(step)
    elif step.take("commit_group"):
        step.code.emit("commit_copies")
    elif step.take("wait_group"):
        step.code.emit("await_copies", imms=[step.known(0)])
    elif step.take("wait_all"):
        step.code.emit("commit_copies")
        step.code.emit("await_copies", imms=[0])
    else:
        _copy(step)


def _copy(step: Step) -> None:
    code, size = step.code, step.known(2)
    has_source_size = len(step.operands) > 3 + ("L2::cache_hint" in step.modifiers)
    skip_cache_hints(step)
    to = step.place(0, step.need("shared", "shared::cta"), size)
    source, count = step.place(1, step.need("global"), size), code.literal(size)
    if not has_source_size or step.get(3, "u32") == count:
        words = memory.load_words(code, source, size)
    elif isinstance(last := step.operand(3), Register) and last.bits == 1:
        count = code.select(step.get(3, "pred"), ZERO, count)
        words = memory.load_words(code, replace(source, condition=count), size)
    else:
        is_more = code.op("ult32", count, count := step.get(3, "u32"))
        step.fail("trap", f"`cp.async` copies {size} bytes, but its source size is more", is_more)
        words = _load_start(code, source, size, count)
    memory.store_words(code, to, size, words)
    addresses = (
        code.sized("add", at.address, code.like(at.address, at.displacement)) for at in (to, source)
    )
    code.emit("start_copy", [*addresses, count], imms=[size])


def _load_start(code: Code, source: memory.Place, size: int, count: Reg) -> list[Reg]:
    """The first `count` of `size` bytes, followed by zeros. Each bit of `count` is one load."""
    memory.load_words(code, memory.where_misaligned(code, replace(source, condition=count)), 1)
    parts: list[list[Reg]] = [[] for _ in range(size // 4)]
    for piece in (1 << bit for bit in range(size.bit_length())):
        start = code.op("and32", count, code.literal(-2 * piece))
        address = code.op("add_scaled_unsigned", source.address, start, imms=(1,), wide=True)
        is_needed = code.op("and32", count, code.literal(piece))
        words = memory.load_words(
            code, replace(source, address=address, align=piece, condition=is_needed), piece
        )
        if piece < 4:  # a shift takes its amount modulo 32
            words = [code.op("shl32", words[0], code.op("shl_by32", start, imms=(3,)))]
        first = code.op("lshr_by32", start, imms=(2,))
        for index in range(0, len(parts), max(piece // 2, 1)):
            is_here = code.op("eq32", first, code.literal(index))
            for part, word in zip(parts[index:], words, strict=False):
                part.append(code.select(is_here, word, ZERO))
    return [functools.reduce(functools.partial(code.op, "or32"), part) for part in parts]
