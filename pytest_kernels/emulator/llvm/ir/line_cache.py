"""Parses each form of line once. Most lines differ from an earlier one only in names."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from pytest_kernels.emulator.llvm.ir.parser import parse_instruction, split_location
from pytest_kernels.emulator.llvm.ir.syntax import Instruction, Operand
from pytest_kernels.emulator.lower.types import Type

# The names of types and callees decide how a line is parsed, so they are part of its form.
_NAME = re.compile(r"([%@](?!(?:struct|class|union)\.)[-\w.$]+)(?![-\w.$(])")
_KINDS = {"%": "local", "@": "global"}


class LineCache:
    def __init__(self, named_type: Callable[[str], Type]) -> None:
        self._named_type = named_type
        self._templates: dict[tuple[str, ...], Instruction | None] = {}

    def parse(self, line: str) -> Instruction:
        """Gives what `parse_instruction` does. The results share their flags and indices."""
        code, location = split_location(line)
        parts = _NAME.split(code)
        form = tuple(parts[::2])
        try:
            template = self._templates[form]
        except KeyError:
            template = self._templates[form] = self._template(form)
        if template is None:
            return parse_instruction(line, self._named_type)
        return _renamed(template, parts[1::2], location)

    def _template(self, form: Sequence[str]) -> Instruction | None:
        """The form's instruction, or None unless its names are the result, operands and labels."""
        # No name in the line itself can hold a newline.
        numbers = [f"\n{number}" for number in range(len(form) - 1)]
        line = form[0] + "".join(f'%"{n}"{text}' for n, text in zip(numbers, form[1:], strict=True))
        template = parse_instruction(line, self._named_type)
        names = [template.result] if template.result else []
        names += [each.payload for each in template.operands if each.kind == "local"]
        is_plain = sorted(names + template.labels) == sorted(numbers)
        return template if is_plain and template.opcode != "unsupported" else None


def _renamed(template: Instruction, names: Sequence[str], location: int | None) -> Instruction:
    operands = []
    for operand in template.operands:
        if operand.kind == "local":
            name = names[int(operand.payload)]
            operands.append(Operand(operand.type, _KINDS[name[0]], name[1:]))
        else:
            operands.append(operand)
    # `dataclasses.replace` would take longer than all the rest.
    return Instruction(
        template.opcode,
        template.result and names[0][1:],
        template.type,
        operands,
        template.flags,
        template.labels and [names[int(label)][1:] for label in template.labels],
        template.indices,
        template.align,
        template.scope,
        template.callee,
        template.assembly,
        template.by_value,
        template.aligns,
        location,
    )
