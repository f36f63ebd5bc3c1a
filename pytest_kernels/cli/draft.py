"""Writes the text of a first spec for a kernel. The spec fails until its reference is filled in."""

from __future__ import annotations

import json
import keyword
import re
from collections.abc import Iterator, Sequence

from pytest_kernels.cxx.declarations import Declaration, TemplateParameter
from pytest_kernels.device.instance import CPointer, CScalar, CType, CUntyped, Parameter
from pytest_kernels.spec.cpp import to_cpp
from pytest_kernels.spec.dtypes import FLOATS

_TAKEN = {"dtype", "target", "rng", "gpu", "stream", "shape", "expected", "reference", "cdiv"}
_SIZE = re.compile(r"(?i)n|.*(size|count|len|num|elem).*")
_THREADS = re.compile(r"(?i)block(_?(size|dim_?x?))?|(num_?)?threads(_?per_?block)?")
_DEFAULT_SIZE, _DEFAULT_BLOCK = 1000, 64


class Template:
    """A guess at a template's arguments, and the axes that stand for them."""

    def __init__(self, declared: Declaration) -> None:
        self.axes: dict[str, object] = {}
        # Maps each type parameter's name to its dtype axis.
        self.types: dict[str, str] = {}
        written, guessed = [], []
        # From the first default that is not a plain number or bool, parameters keep their defaults.
        for each in declared.template:
            if each.default and not re.fullmatch(r"\d+|true|false", each.default):
                break
            axis, value = self._axis(each)
            self.axes[axis] = value
            written.append(f"{{{axis}}}")
            guessed.append("float" if each.kind == "class" else to_cpp(value))
        self.entry, self.guess = (
            f"{declared.name}<{', '.join(arguments)}>" if declared.template else declared.name
            for arguments in (written, guessed)
        )

    def _axis(self, parameter: TemplateParameter) -> tuple[str, object]:
        name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", parameter.name).lower()
        if parameter.kind == "class":
            axis = self.types[parameter.name] = f"{name}_dtype" if self.types else "dtype"
            return axis, "fp32"
        if parameter.arity is not None:
            return _unused(name, self.axes), parameter.example or "nullptr"
        if parameter.kind == "bool":
            return _unused(name, self.axes), parameter.default == "true"
        if _THREADS.fullmatch(name):
            return _unused("block", self.axes), int(parameter.default or _DEFAULT_BLOCK)
        return _unused(name, self.axes), int(parameter.default or 16)


def _unused(name: str, *used: Sequence[str] | dict[str, object]) -> str:
    name = re.sub(r"\W", "_", name)
    while keyword.iskeyword(name) or name in _TAKEN or any(name in names for names in used):
        name += "_"
    return name


class Draft:
    def __init__(
        self,
        declared: Declaration,
        template: Template,
        parameters: Sequence[Parameter],
        is_host: bool = False,
    ) -> None:
        self._declared, self._template, self._is_host = declared, template, is_host
        self._axes = {**({} if is_host else {"block": _DEFAULT_BLOCK}), **template.axes}
        self._names: list[str] = []
        self._tensors: dict[str, tuple[CPointer, str | None, str]] = {}
        self._integers: list[str] = []
        # The compiler gives the types, but only the source shows which are template parameters.
        words = declared.parameters
        if len(words) != len(parameters):
            words = ((),) * len(parameters)
        self._arguments = [
            self._argument(each.name, each.type, each.spelling, own)
            for each, own in zip(parameters, words, strict=True)
        ]
        sizes = [*filter(_SIZE.fullmatch, self._integers), *self._integers]
        self._size = sizes[0] if sizes else _unused("n", self._names, self._axes)
        self._axes[self._size] = [1, _DEFAULT_SIZE]

    def text(self, source: str, flags: Sequence[str]) -> str:
        variable = _unused(self._declared.name.partition("<")[0].rpartition("::")[2])
        writable = [name for name, (type_, _, _) in self._tensors.items() if not type_.const]
        given = [name for name in self._names if name not in (*writable, "stream")]
        arguments = _quoted(", ".join(self._arguments))
        if self._arguments != self._names:
            arguments = f"lambda {', '.join(self._names)}: ({', '.join(self._arguments)},)"
        result = f"{writable[0]}" if len(writable) == 1 else f"a dict of {', '.join(writable)}"
        size = self._size
        launch = [
            "    # TODO: the grid and block that the kernel expects.",
            f"    launch=lambda {size}, block: Launch(grid=cdiv({size}, block), block=block),",
        ]
        imported = "Op, Out, Scratch" if self._is_host else "Launch, Op, Out, Scratch, cdiv"
        lines = [
            '"""Fill in what is marked TODO, then run pytest."""',
            "",
            f"from pytest_kernels import In, InOut, Kernel, {imported}",
            "",
            "",
            f"def reference({', '.join(given)}):",
            f'    raise NotImplementedError("TODO: return {result}, computed with numpy")',
            "",
            "",
            f"{variable} = Kernel(",
            "    op=Op(",
            "        # TODO: each tensor's shape. Use InOut for a tensor that is both read and",
            "        # written, and Scratch for a workspace.",
            "        tensors={",
            *(f"            {line}" for line in self._tensor_lines()),
            "        },",
            "        reference=reference,",
            "    ),",
            f"    source={_quoted(source)},",
            f"    {'host' if self._is_host else 'entry'}={_quoted(self._template.entry)},",
            f"    args={arguments},",
            *([f"    flags={_quoted(flags)},"] if flags else []),
            *([] if self._is_host else launch),
            "    # TODO: the values to test. Use a list to test several values of an axis.",
            "    smoke=dict(",
            *(f"        {axis}={_quoted(value)}," for axis, value in self._axes.items()),
            "    ),",
            ")",
        ]
        return "\n".join([*lines, ""])

    def _argument(self, name: str, type_: CType, spelling: str, words: Sequence[str]) -> str:
        if isinstance(type_, CUntyped) and type_.size in (1, 2, 4, 8):
            type_ = CScalar(f"int{8 * type_.size}", type_.size)
        if not isinstance(type_, CPointer | CScalar):
            if type_.members is None:
                return f"bytes({type_.size})"
            members = (
                self._argument(f"{name}_{index}", member, f"member {index} of {spelling}", ())
                for index, (_, member) in enumerate(type_.members)
            )
            return f"({', '.join(members)},)"
        if self._is_host and isinstance(type_, CPointer) and type_.is_stream:
            self._names += [] if "stream" in self._names else ["stream"]
            return "stream"
        name = _unused(name, self._names, self._axes)
        self._names.append(name)
        if isinstance(type_, CPointer):
            axis = next((self._template.types[w] for w in words if w in self._template.types), None)
            self._tensors[name] = type_, axis, spelling
        elif type_.dtype in FLOATS:
            self._axes[name] = 2.0
        elif type_.dtype == "bool":
            self._axes[name] = False
        else:
            self._axes[name] = 1
            if type_.size > 1:
                self._integers.append(name)
        return name

    def _tensor_lines(self) -> Iterator[str]:
        for name, (type_, axis, spelling) in self._tensors.items():
            dtype = axis or type_.pointee
            typed = "" if dtype == "dtype" else f", dtype={_quoted(dtype or 'uint8')}"
            note = "" if dtype else f"  # TODO: the dtype of {' '.join(spelling.split())}"
            kind = "In" if type_.const else "Out"
            yield f"{_quoted(name)}: {kind}({_quoted(self._size)}{typed}),{note}"


def _quoted(value: object) -> str:
    return repr(value) if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)
