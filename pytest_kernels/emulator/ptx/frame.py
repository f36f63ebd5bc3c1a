"""The registers, parameters and variables of the PTX function that is being lowered."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_kernels.emulator.lower import integers, values
from pytest_kernels.emulator.lower.code import Code, Constant, Reg
from pytest_kernels.emulator.lower.registers import Registers
from pytest_kernels.emulator.lower.tables import function_address
from pytest_kernels.emulator.program import DYNAMIC, Unsupported
from pytest_kernels.emulator.ptx.context import Context
from pytest_kernels.emulator.ptx.syntax import Function, Register, Variable


def words_of(name: str, size: int) -> list[str]:
    """The names of the 32-bit registers that hold a parameter, or a register of 128 bits."""
    return [f"{name}/{index}" for index in range(values.word_count(8 * size))]


def names_of(register: Register) -> list[str]:
    return words_of(register.name, 16) if register.bits == 128 else [register.name]


class Frame:
    def __init__(
        self, context: Context, code: Code, function: Function, registers: Registers[str]
    ) -> None:
        self.context, self.code, self.function, self.registers = context, code, function, registers
        # The registers that a `return` assigns.
        self.results = [code.register() for _ in self.words_in(function.results)]
        # The index of the kernel's parameter that each of these registers points to.
        self.argument_addresses: dict[Reg, int] = {}
        self._arguments = {each.name: index for index, each in enumerate(function.parameters)}
        self._slots: dict[str, Reg] = {}

    @staticmethod
    def words_in(parameters: Sequence[Variable]) -> Iterator[str]:
        return (word for each in parameters for word in words_of(each.name, each.size or 0))

    def uniform(self, *description: object, wide: bool = True) -> Reg:
        return self.context.uniform(self.code, *description, wide=wide)

    def variable(self, name: str) -> Variable:
        found = self.function.variables.get(name) or self.context.module.variables.get(name)
        if found is None:
            raise Unsupported(f"`{name}`, which is declared but not defined")
        return found

    def argument(self, name: str) -> int | None:
        """The index of the kernel's parameter of this name."""
        return self._arguments.get(name) if self.function.is_kernel else None

    def address(self, name: str) -> Reg:
        """A symbol's address in its own space. That has 32 bits in shared and local memory."""
        context, code = self.context, self.code
        if (resolved := context.module.resolve(name)) in context.module.headers:
            return code.literal(function_address(resolved), wide=True)
        if (index := self.argument(name)) is not None:
            address = self.uniform("argument_address", index)
            self.argument_addresses[address] = index
            return address
        variable = self.variable(name)
        if variable.space == "shared":
            size = DYNAMIC if variable.size is None else variable.size
            return code.literal(context.lds_array(variable.name, size))
        if variable.space in ("global", "const"):
            return self.uniform("variable", context.variable(variable))
        if name not in self._slots:
            size = variable.size or 0
            self._slots[name] = code.constant(
                Constant.STACK_SLOT, context.stack_slot("", size), size
            )
        return self._slots[name]

    def read_parameter(self, name: str, offset: int, size: int) -> list[Reg]:
        """Bytes of a parameter of a call or of a device function, as words."""
        held = self._held(name, offset, size)
        words = [self.registers.read(word, 32) for word in held]
        return values.bit_fields(self.code, words, 8 * (offset % 4), 8 * size)

    def write_parameter(self, name: str, offset: int, size: int, words: Sequence[Reg]) -> None:
        code, at = self.code, 8 * (offset % 4)
        for word, value in zip(self._held(name, offset, size), words, strict=True):
            if size < 4:
                others = code.literal(~((1 << 8 * size) - 1 << at))
                kept = code.op("and32", self.registers.read(word, 32), others)
                value = code.op("or32", kept, integers.shift(code, "shl", value, at))
            self.registers.write(word, value)

    def _held(self, name: str, offset: int, size: int) -> list[str]:
        whole = self.variable(name).size or 0
        if not 0 <= offset <= whole - size or offset % min(size, 4):
            raise Unsupported(f"an access outside the parameter `{name}`, or a misaligned one")
        return words_of(name, whole)[offset // 4 : values.word_count(8 * (offset + size))]
