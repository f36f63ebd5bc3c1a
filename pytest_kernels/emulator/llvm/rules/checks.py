"""The markers of checked IR, and the calls that `choices` and `screen` add."""

from __future__ import annotations

import os

from pytest_kernels.device import markers
from pytest_kernels.device.markers import Marker
from pytest_kernels.emulator.llvm.choices import CHOSEN, SETTLE, SETTLE_ANY
from pytest_kernels.emulator.llvm.ir.parser import unescape
from pytest_kernels.emulator.llvm.screen import PROBE
from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import bitwise, integers, values
from pytest_kernels.emulator.lower.code import TRUE, Code
from pytest_kernels.emulator.lower.values import NOTHING, Value


def marker(step: Step, called: Marker) -> Value:
    code, context = step.code, step.context
    note = context.note(called.kind, unescape(called.text).decode(errors="replace"))
    if called.kind == markers.SUBSCRIPT:
        code.emit("bad_subscript", [step.reg(0)], imms=[note])
    elif called.kind == markers.UNREACHABLE:
        code.emit("fail", [TRUE], imms=[note])
    else:
        line = os.fsdecode(unescape(called.file)), called.line
        if called.file and context.program.sites[code.site][:1] != (line,):
            code.site = context.site_at(line)
        # The site keeps equal markers on different lines from sharing a register.
        word = code.op("undefined", imms=(note, code.site))
        bits = step.plain.bits
        words = values.bit_fields(code, [word] * values.word_count(bits), 0, bits)
        return Value(step.type, words=words)
    return NOTHING


def other_bit_fields(code: Code, kept: Value) -> Value:
    """Defines the bits that a write to a bit-field keeps.

    Memory is tracked by the byte, so they would otherwise make the written field undefined too.
    """
    words = [code.op("settle", word, imms=(1,)) for word in values.words(code, kept)]
    return Value(kept.type, words=words)


@lowers(f"{SETTLE} {SETTLE_ANY}")
def _settle(step: Step) -> Value:
    imms = (int(step.name == SETTLE_ANY),)
    return Value(step.type, words=[step.code.op("settle", w, imms=imms) for w in step.words(0)])


@lowers(CHOSEN)
def _chosen(step: Step) -> Value:
    """The first operand, made undefined if the second, the condition that chose it, is."""
    code = step.code
    doubt = bitwise.zero_if_defined(code, step.reg(1))
    parts = zip(values.parts(code, step.operands[0]), values.part_bits(step.type), strict=True)
    return values.from_parts(
        step.type,
        (code.sized("xor", reg, integers.resize(code, doubt, 32, n, True)) for reg, n in parts),
    )


@lowers(PROBE)
def _probe(step: Step) -> None:
    """Ends a screen if an operand is undefined, since `fail` reports an undefined condition."""
    for operand in step.operands:
        for reg in values.parts(step.code, operand):
            step.fail("trap", "", bitwise.zero_if_defined(step.code, reg))
