"""Calls of device functions, directly or through a pointer."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_kernels.cxx.mangling import demangle
from pytest_kernels.emulator.lower.code import TRUE, Reg
from pytest_kernels.emulator.lower.tables import function_address
from pytest_kernels.emulator.program import Unsupported
from pytest_kernels.emulator.ptx.frame import Frame, words_of
from pytest_kernels.emulator.ptx.rules.system_calls import SYSTEM_CALLS
from pytest_kernels.emulator.ptx.step import Step, lowers
from pytest_kernels.emulator.ptx.syntax import Function, Group, Operand, Symbol


def _words(step: Step, parameters: Sequence[Operand]) -> list[str]:
    names = [each.name for each in parameters if isinstance(each, Symbol)]
    if len(names) != len(parameters):
        raise Unsupported("a call whose arguments are not `.param` variables")
    return [word for name in names for word in words_of(name, step.frame.variable(name).size or 0)]


@lowers("call")
def _call(step: Step) -> None:
    step.take("uni")
    module, registers = step.context.module, step.frame.registers
    has_results = isinstance(step.operand(0), Group)
    callee, *rest = step.operands[has_results:]
    results = _words(step, step.items(0)) if has_results else []
    passed = _words(step, rest[0].items) if rest and isinstance(rest[0], Group) else []
    arguments = [registers.read(word, 32) for word in passed]
    returned: Sequence[Reg]
    if not isinstance(callee, Symbol):
        returned = _call_through_pointer(step, step.get(callee, "u64"), arguments, len(results))
    elif (name := module.resolve(callee.name)) in module.headers:
        returned = _emit(step, name, arguments, len(results), TRUE)
    elif name in SYSTEM_CALLS:
        returned = SYSTEM_CALLS[name](step, arguments)
    else:
        raise Unsupported(f"a call to `{demangle(name)}`, which this source does not define")
    for word, value in zip(results, returned, strict=True):
        registers.write(word, value)


def _emit(step: Step, name: str, arguments: Sequence[Reg], results: int, lanes: Reg) -> list[Reg]:
    outs = [step.code.register() for _ in range(results)]
    step.code.emit("call", [lanes, *arguments], outs, [step.context.function(name)])
    return outs


def _word_counts(function: Function) -> tuple[int, ...]:
    return tuple(len([*Frame.words_in(each)]) for each in (function.parameters, function.results))


def _call_through_pointer(
    step: Step, address: Reg, arguments: Sequence[Reg], count: int
) -> list[Reg]:
    code = step.code
    results, is_unmatched = [code.undefined(32)] * count, TRUE
    for function in step.context.module.address_taken:
        if _word_counts(function) == (len(arguments), count):
            matches = code.op("eq64", address, code.like(address, function_address(function.name)))
            outs = _emit(step, function.name, arguments, count, matches)
            results = [code.select(matches, *pair) for pair in zip(outs, results, strict=True)]
            is_unmatched = code.op("xor32", is_unmatched, matches)
    step.fail("trap", "the called pointer does not point to a function of this type", is_unmatched)
    return results
