"""Lowers the instructions within a function's blocks, and finds the values of their operands."""

from __future__ import annotations

from pytest_kernels.device.markers import COVERAGE_PROBE, Marker
from pytest_kernels.emulator.llvm import rules
from pytest_kernels.emulator.llvm.context import Context
from pytest_kernels.emulator.llvm.ir.syntax import Instruction, Operand
from pytest_kernels.emulator.llvm.step import RULES, Step, intrinsic_name
from pytest_kernels.emulator.lower import probes, types, values
from pytest_kernels.emulator.lower.code import TRUE, Code
from pytest_kernels.emulator.lower.tables import function_address
from pytest_kernels.emulator.lower.types import Scalar, Vector
from pytest_kernels.emulator.lower.values import NOTHING, Value
from pytest_kernels.emulator.program import Unsupported


def _apply_rule(step: Step) -> Value:
    return (rules.wide.rule_for(step) or RULES[step.name])(step) or NOTHING


class Evaluator:
    def __init__(self, context: Context, code: Code) -> None:
        self._context = context
        self._code = code
        self.locals: dict[str, Value] = {}

    def value(self, operand: Operand) -> Value:
        code, type_, kind = self._code, operand.type, operand.kind
        if kind == "local":
            # A local is missing if its instruction is not emulated or its block is lowered later.
            # No lane reads it in either case, so an undefined value will do.
            return self.locals.get(operand.payload) or values.undefined(code, type_)
        if kind == "literal" and isinstance(type_, Scalar):
            return values.literal(code, type_, operand.payload)
        if kind == "global":
            return Value(type_, [self._address(self._context.module.resolve(operand.payload))])
        if kind == "expression":
            return self.run(operand.payload)
        if kind == "string":
            members = [values.literal(code, types.I8, byte) for byte in operand.payload]
            return Value(type_, members=members)
        if kind == "aggregate":
            members = list(map(self.value, operand.payload))
            if isinstance(type_, Vector):
                return Value(type_, [values.element(code, member) for member in members])
            return Value(type_, members=members)
        return (values.zero if kind == "zero" else values.undefined)(code, type_)

    def _address(self, name: str) -> int:
        context, code = self._context, self._code
        if context.module.defines(name):
            return code.literal(function_address(name), wide=True)
        variable = context.module.variable(name)
        if variable.space == types.LDS:
            return code.literal(context.lds_address(variable))
        return context.uniform(code, "variable", context.variable(variable))

    def run(self, instruction: Instruction) -> Value:
        if instruction.opcode == "unsupported":
            raise Unsupported(instruction.flags[0])
        operands = list(map(self.value, instruction.operands))
        name = "asm" if instruction.assembly else instruction.opcode
        step = Step(self._context, self._code, instruction, name, operands)
        if name == "call":
            return self._call(step)
        if name not in RULES:
            raise Unsupported(f"the instruction `{name}`")
        if instruction.result.startswith(
            "bf.clear"
        ):  # clang's name for a step in setting a bit-field
            return rules.checks.other_bit_fields(self._code, _apply_rule(step))
        return _apply_rule(step)

    def _call(self, step: Step) -> Value:
        module, callee = self._context.module, step.instruction.callee
        assert callee
        if marker := Marker.named(step.callee):
            return rules.checks.marker(step, marker)
        if step.callee == COVERAGE_PROBE:
            probes.probe(self._code, self._context.program, step.known(0), step.reg(1))
            return NOTHING
        if callee.kind == "global" and step.callee.startswith("llvm."):
            if not (name := intrinsic_name(step.callee)):
                raise Unsupported(f"`{step.callee}`")
            step.name = name
            return _apply_rule(step)
        if callee.kind == "global" and step.callee in rules.heap.FUNCTIONS:
            return rules.heap.FUNCTIONS[step.callee](step) or NOTHING
        arguments = []
        for index, value in enumerate(step.operands):
            if index in step.instruction.by_value:
                value = rules.access.private_copy(step, value, step.instruction.by_value[index])
            arguments += values.parts(self._code, value)
        if callee.kind != "global":
            return self._call_through_pointer(step, self.value(callee), arguments)
        if not module.defines(module.resolve(step.callee)):
            raise Unsupported(f"a call to `{step.callee}`, which this source does not define")
        return step.call(module.resolve(step.callee), arguments)

    def _call_through_pointer(self, step: Step, pointer: Value, arguments: list[int]) -> Value:
        code, module = self._code, self._context.module
        address = values.element(code, pointer)
        result, is_unmatched = values.undefined(code, step.type), TRUE
        for name in module.address_taken():
            function = module.function(name)
            parameters = [parameter.type for parameter in function.parameters]
            if (function.result, parameters) != (step.type, [v.type for v in step.operands]):
                continue
            matches = code.op("eq64", address, code.like(address, function_address(name)))
            result = rules.aggregates.choose(
                code, matches, step.call(name, arguments, matches), result
            )
            is_unmatched = code.op("xor32", is_unmatched, matches)
        text = "the called pointer does not point to a function of this type"
        step.fail("trap", text, is_unmatched)
        return result
