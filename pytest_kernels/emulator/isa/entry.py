"""The registers that the hardware sets when it starts a wave."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from pytest_kernels.emulator.isa import layout
from pytest_kernels.emulator.isa.context import Context
from pytest_kernels.emulator.isa.register_file import RegisterFile
from pytest_kernels.emulator.isa.syntax import VGPRS
from pytest_kernels.emulator.lower import values
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg


def argument_block(context: Context, code: Code) -> Reg:
    """The address of the arguments, which the hidden ones follow."""
    return context.uniform(code, "argument_block", context.kernel.argument_bytes)


def _block_info(context: Context, code: Code) -> Reg:
    """The top bit is set in the block's first wave, and the low bits count its waves."""
    sizes = (context.uniform(code, "block_size", axis, wide=False) for axis in range(3))
    threads = functools.reduce(functools.partial(code.op, "mul32"), sizes)
    waves = code.op("lshr_by32", code.op("add32", threads, code.literal(63)), imms=(6,))
    ids = (code.op("thread_id", imms=(axis,)) for axis in range(3))
    first_id = code.op("first_active", functools.reduce(functools.partial(code.op, "or32"), ids))
    return code.op("append", waves, code.op("eq32", first_id, ZERO), imms=(31,))


def _sgpr_words(context: Context, code: Code, name: str) -> list[Reg]:
    if name in ("block_x", "block_y", "block_z"):
        return [code.op("block_id", imms=("xyz".index(name[-1]),))]
    if name == "arguments":
        return values.split(code, argument_block(context, code))
    if name in ("dispatch", "queue"):
        return values.split(code, context.uniform(code, name))
    if name == "block_info":
        return [_block_info(context, code)]
    # Each wave's scratch memory starts at 0.
    numbers: dict[str, Sequence[int]] = {
        "scratch_descriptor": layout.SCRATCH_DESCRIPTOR,
        "scratch_offset": [0],
        "scratch_bytes": [context.program.scratch_bytes],
        "flat_scratch": [0, 0],
        "dispatch_id": [0, 0],
    }
    return list(map(code.literal, numbers[name]))


def start_wave(context: Context, code: Code, registers: RegisterFile) -> None:
    descriptor, initial = context.descriptor, dict[int, Reg]()
    for name, first in descriptor.sgprs.items():
        initial.update(enumerate(_sgpr_words(context, code, name), first))
    for word, register in enumerate(descriptor.preloaded, descriptor.preload_offset):
        initial[register] = context.uniform(code, "argument_word", 4 * word, wide=False)
    ids = [code.op("thread_id", imms=(axis,)) for axis in range(3)]
    wanted = ids[: descriptor.thread_id_dimensions]
    if context.architecture.cdna >= 2:
        fields = (code.op("shl_by32", id_, imms=(10 * n,)) for n, id_ in enumerate(wanted) if n)
        wanted = [functools.reduce(functools.partial(code.op, "or32"), fields, ids[0])]
    initial.update(enumerate(wanted, VGPRS))
    # The lanes past the end of a block have ids that go on in z.
    has_thread = code.op("ult32", ids[2], context.uniform(code, "block_size", 2, wide=False))
    registers.initialise(initial, has_thread)
