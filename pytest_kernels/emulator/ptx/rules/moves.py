"""Moves, and conversions between address spaces."""

from __future__ import annotations

from pytest_kernels.emulator.lower import memory, types, values
from pytest_kernels.emulator.ptx.declarations import TYPE_BITS
from pytest_kernels.emulator.ptx.step import SPACES, Step, lowers
from pytest_kernels.emulator.ptx.syntax import Group, Symbol


@lowers("mov", pure=True)
def _move(step: Step) -> None:
    type_ = step.type()
    if type_ != "b128" and not any(isinstance(each, Group) for each in step.operands):
        _store_parameter(step)
        step.set(0, step.get(1, type_), type_)
        return
    to_part, from_part = (f"b{TYPE_BITS[type_] // len(step.items(n))}" for n in (0, 1))
    step.set_words(0, step.words(1, from_part), to_part)


def _store_parameter(step: Step) -> None:
    """The address of a device function's parameter is that of a copy in local memory."""
    source, frame = step.operand(1), step.frame
    variable = frame.function.variables.get(source.name) if isinstance(source, Symbol) else None
    if variable and variable.space == "param" and frame.argument(variable.name) is None:
        size = variable.size or 0
        place = memory.Place(frame.address(variable.name), types.PRIVATE, 1)
        memory.store_words(step.code, place, size, frame.read_parameter(variable.name, 0, size))


@lowers("cvta", pure=True)
def _convert_address(step: Step) -> None:
    is_from_generic, space, type_ = step.take("to"), SPACES[step.need(*SPACES)], step.type()
    code = step.code
    if space not in memory.APERTURES:
        step.set(0, step.get(1, type_), type_)
    elif is_from_generic:
        step.set(0, values.split(code, step.get(1, type_))[0], "u32")
    else:
        aperture = code.literal(memory.APERTURES[space])
        step.set(0, values.join(code, [step.get(1, "u32"), aperture]), "u64")


@lowers("isspacep", pure=True)
def _is_in_space(step: Step) -> None:
    # A launch has no clusters, so a block's cluster is itself.
    space = "shared" if step.take("shared::cluster") else None
    code, space = step.code, space or step.need("global", "shared", "shared::cta", "local")
    high = values.split(code, step.get(1, "u64"))[1]
    if space == "global":
        holds = code.op("ult32", high, code.literal(min(memory.APERTURES.values())))
    else:
        holds = code.op("eq32", high, code.literal(memory.APERTURES[SPACES[space]]))
    step.set(0, holds, "pred")
