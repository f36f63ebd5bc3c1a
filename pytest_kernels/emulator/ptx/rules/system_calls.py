"""The functions that the driver supplies. Each takes and gives the words of its parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pytest_kernels.emulator.lower import values
from pytest_kernels.emulator.lower.code import Reg
from pytest_kernels.emulator.ptx.step import Step


def _pointers(step: Step, words: Sequence[Reg]) -> list[Reg]:
    return [values.join(step.code, words[at : at + 2]) for at in range(0, len(words), 2)]


def _print(step: Step, words: Sequence[Reg]) -> list[Reg]:
    step.context.program.uses_hostcalls = True
    count = step.code.register()
    step.code.emit("print", _pointers(step, words), [count])
    return [count]


def _fail_assertion(step: Step, words: Sequence[Reg]) -> list[Reg]:
    step.context.program.uses_hostcalls = True
    text, file, function = _pointers(step, [*words[:4], *words[5:7]])
    step.code.emit("print_assertion", [text, file, words[4], function])
    step.fail("trap", "an assertion failed")
    return []


def _malloc(step: Step, words: Sequence[Reg]) -> list[Reg]:
    address = step.code.register(wide=True)
    step.code.emit("malloc", _pointers(step, words), [address])
    return values.split(step.code, address)


def _free(step: Step, words: Sequence[Reg]) -> list[Reg]:
    step.code.emit("free", _pointers(step, words))
    return []


SYSTEM_CALLS: dict[str, Callable[[Step, Sequence[Reg]], Sequence[Reg]]] = {
    "vprintf": _print,
    "__assertfail": _fail_assertion,
    "malloc": _malloc,
    "free": _free,
}
