"""The function that stands for `ds_gws_barrier`, at which one wave of each block waits."""

from __future__ import annotations

from pytest_kernels.emulator.lower import memory
from pytest_kernels.emulator.lower.code import TRUE, Code, Flushing
from pytest_kernels.emulator.lower.function import FunctionBuilder
from pytest_kernels.emulator.lower.memory import AGENT, Place
from pytest_kernels.emulator.lower.types import GLOBAL, I32
from pytest_kernels.emulator.lower.values import Value, element
from pytest_kernels.emulator.program import Program

# It follows the kernel in `Program.functions`.
FUNCTION = 1
_GRAPH = {"arrive": ["wait"], "wait": ["wait", "leave"], "leave": []}


def add_to(program: Program, wave_size: int) -> None:
    """It takes the address of the count of arrivals, and the number of other waves."""
    code = Code(wave_size, Flushing(frozenset(), frozenset()))
    builder = FunctionBuilder(code, _GRAPH, ())
    address, others = code.register(wide=True), code.register()
    arrivals = Place(address, GLOBAL, 4, AGENT)
    for name in builder.blocks():
        if name == "arrive":
            memory.fence(code, AGENT, acquires=False, releases=True)
            count = code.op("add32", others, TRUE)
            ticket = element(code, memory.update(code, arrivals, "add", Value(I32, [TRUE])))
            turn = code.op("udiv32", ticket, count)
            builder.branch(name, "wait", TRUE)
        elif name == "wait":
            now = code.op("udiv32", *memory.load_words(code, arrivals, 4), count)
            builder.branch(name, "wait", code.op("eq32", now, turn))
            builder.branch(name, "leave", TRUE)
        else:
            code.emit("return", [TRUE])
    builder.finish(program, [address, others], [], lambda _: ())
