"""What the functions of one program share while they are lowered."""

from __future__ import annotations

from pytest_kernels.cxx.mangling import variable_name
from pytest_kernels.device.archs import Target
from pytest_kernels.emulator.llvm import library
from pytest_kernels.emulator.llvm.ir.denormals import flushing_of
from pytest_kernels.emulator.llvm.ir.module import MANAGED, Module
from pytest_kernels.emulator.llvm.ir.parser import CASTS
from pytest_kernels.emulator.llvm.ir.syntax import Function, Operand, Variable
from pytest_kernels.emulator.lower import types
from pytest_kernels.emulator.lower.code import signed
from pytest_kernels.emulator.lower.tables import Position, Tables, function_address
from pytest_kernels.emulator.program import DYNAMIC, Program, Unsupported


class Context(Tables):
    def __init__(self, module: Module, target: Target, kernel: Function | None) -> None:
        self.module = module
        self.lines = module.lines
        program = Program(
            code_object_version=module.code_object_version, printf_formats=module.printf_formats
        )
        super().__init__(program, target, self._chain(kernel.subprogram if kernel else None))
        # The mode is set when a wave starts, so the kernel's callees have it too.
        self.flushing = flushing_of(module.attributes(kernel.name) if kernel else "")
        self._variables: dict[str, int] = {}
        self._sites: dict[int | None, int] = {}
        self._has_line: dict[int | None, bool] = {}

    def module_of(self, function: str) -> Module:
        return library.MODULE if library.MODULE.defines(function) else self.module

    def _chain(self, location: int | None) -> tuple[Position, ...]:
        return self.lines.chain(location) if location is not None else ()

    def has_line(self, location: int | None) -> bool:
        """Whether a location's innermost position in the user's code has a line."""
        if location not in self._has_line:
            positions = self.in_user_code(self._chain(location))
            self._has_line[location] = bool(positions and positions[0].line)
        return self._has_line[location]

    def is_users(self, location: int | None) -> bool:
        innermost = self._chain(location)[:1]
        return not any(at.is_in_library for at in innermost) and bool(self.in_user_code(innermost))

    def site(self, location: int | None) -> int:
        """The index of a debug location in `Program.sites`, or 0 if it has no line of user code."""
        if location not in self._sites:
            self._sites[location] = self.site_of(self._chain(location))
        return self._sites[location]

    def lds_address(self, variable: Variable) -> int:
        is_dynamic = variable.initializer is None
        return self.lds_array(variable.name, DYNAMIC if is_dynamic else variable.type.size)

    def variable(self, variable: Variable) -> int:
        if variable.name not in self._variables:
            if variable.initializer is None:
                raise Unsupported(
                    f"`{variable_name(variable.name)}`, which is declared but not defined"
                )
            index = self._variables[variable.name] = len(self.program.variables)
            is_constant = variable.is_constant or variable.space == types.CONSTANT
            pointers: list[tuple[int, int, int]] = []
            entry = (self._host_name(variable.name), is_constant, b"", variable.type.size, pointers)
            self.program.variables.append(entry)
            if variable.initializer.kind not in ("zero", "undefined"):
                image = bytearray(variable.type.size)
                try:
                    self._initialize(image, 0, variable.initializer, pointers)
                except Unsupported:
                    # Unregister the variable, so that its next use fails instead of reading zeros.
                    del self._variables[variable.name]
                    raise
                self.program.variables[index] = (*entry[:2], bytes(image), *entry[3:])
        return self._variables[variable.name]

    def _host_name(self, name: str) -> str:
        """The name under which the host finds a variable, which matters for a managed one."""
        return f"{name}.pointer" if self.module.is_managed(name) else name.removesuffix(MANAGED)

    def _initialize(
        self, image: bytearray, at: int, value: Operand, pointers: list[tuple[int, int, int]]
    ) -> None:
        type_, data = value.type, b""
        if value.kind == "aggregate":
            for index, member in enumerate(value.payload):
                _, stride, start = types.step(type_, index)
                self._initialize(image, at + start + stride * index, member, pointers)
        elif value.kind in ("global", "expression"):
            name, offset = self._constant_address(value)
            if not name:
                data = (offset % (1 << 8 * type_.size)).to_bytes(type_.size, "little")
            elif self.module.defines(name):
                data = function_address(name).to_bytes(8, "little")
            else:
                pointers.append((at, self.variable(self.module.variable(name)), offset))
        elif value.kind == "literal":
            data = value.payload.to_bytes(type_.size, "little")
        elif value.kind == "string":
            data = value.payload
        image[at : at + len(data)] = data

    def _constant_address(self, value: Operand) -> tuple[str, int]:
        """Split a constant address into a global's name ("" for a plain number) and an offset."""
        if value.kind == "global":
            return self.module.resolve(value.payload), 0
        if value.kind == "literal":
            return "", value.payload
        if value.kind != "expression" or value.payload.opcode not in (*CASTS, "getelementptr"):
            raise Unsupported(
                "a device variable whose initializer is an expression other than an address"
            )
        base, *indices = value.payload.operands
        name, offset = self._constant_address(base)
        type_: types.Type = types.Array(value.payload.type, 0)
        for index in indices:
            type_, stride, start = types.step(type_, index.payload)
            offset += start + stride * signed(index.payload or 0, 8 * index.type.size)
        return name, offset
