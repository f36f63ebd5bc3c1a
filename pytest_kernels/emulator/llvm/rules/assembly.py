"""The rule for inline assembly, which passes each statement to `inline_asm`."""

from __future__ import annotations

import re

from pytest_kernels.emulator.llvm.inline_asm import accesses, arithmetic
from pytest_kernels.emulator.llvm.inline_asm.statement import Registers, Statement
from pytest_kernels.emulator.llvm.rules.control import barrier, barrier_wait
from pytest_kernels.emulator.llvm.rules.waits import wait_in_assembly
from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import integers, values, waits
from pytest_kernels.emulator.lower.code import TRUE
from pytest_kernels.emulator.lower.types import I32, I64
from pytest_kernels.emulator.lower.values import Value
from pytest_kernels.emulator.program import Unsupported

_COMMENT = re.compile(r"/\*(?s:.*?)\*/|;.*|//.*")
_NO_EFFECT = re.compile(r"s_(nop|sleep|setprio|clause|delay_alu)|v_nop")
_MASKING = re.compile(r"v_cmpx_(eq|ne|lt|le|gt|ge)_([iu])32")
_EXEC_NOT_RESTORED = "inline assembly that changes `exec` and does not restore it"


def _mask_lanes(s: Statement, relation: str, sign: str) -> None:
    code = s.code
    s.flag("exec")
    a, b = (values.element(code, s.read(s.take(), I32)) for _ in range(2))
    predicate = relation if relation in ("eq", "ne") else sign.replace("i", "s") + relation
    holds = integers.compare(code, predicate, 32, a, b)
    s.registers.running = code.op("and32", s.registers.running, holds)


def _restore_lanes(s: Statement) -> None:
    code, _, saved = s.code, s.take(), values.element(s.code, s.read(s.take(), I64))
    differs = code.op("ne64", saved, code.op("ballot", TRUE, wide=True))
    s.step.fail("not-emulated", _EXEC_NOT_RESTORED, differs)
    s.registers.running = TRUE


def _run(s: Statement) -> None:
    if access := accesses.ACCESS.fullmatch(s.mnemonic):
        accesses.run(s, *access.groups())
    elif comparison := _MASKING.fullmatch(s.mnemonic):
        _mask_lanes(s, *comparison.groups())
    elif s.mnemonic.startswith("s_mov_b") and s.rest[:1] in (["exec"], ["exec_lo"]):
        _restore_lanes(s)
    elif s.registers.running != TRUE:
        raise s.unsupported()
    elif s.mnemonic == "s_barrier":
        barrier(s.code)
    elif s.mnemonic in ("s_barrier_signal", "s_barrier_wait") and s.flag("-1"):
        if s.mnemonic.endswith("wait"):
            barrier_wait(s.code)
        else:
            s.code.emit("barrier_signal")
    elif s.mnemonic in arithmetic.OPERATIONS:
        arithmetic.run(s)
    elif s.mnemonic == accesses.TRANSPOSED_READ:
        accesses.read_transposed(s)
    else:
        raise s.unsupported()


@lowers("asm")
def _assembly(step: Step) -> Value:
    text, constraints = step.instruction.assembly or ("", "")
    registers, block = Registers(step, constraints), step.code.blocks[-1]
    for line in filter(None, map(str.strip, _COMMENT.sub("", text.lower()).split("\n"))):
        statement, start = Statement(step, registers, line), len(block)
        if statement.mnemonic.startswith(("s_waitcnt", "s_wait_")):
            wait_in_assembly(statement)
        elif not _NO_EFFECT.fullmatch(statement.mnemonic):
            _run(statement)
            if statement.rest:
                # The statement was lowered without a modifier that is not supported. Discard its
                # operations, which could raise a false finding before NotEmulated.
                del block[start:]
                raise statement.unsupported()
        waits.mark_assembly(step.code, block[start:])
        is_nop = statement.mnemonic == "s_nop"
        registers.clock += 1 + (statement.expression(" ".join(statement.rest)) if is_nop else 0)
    if registers.running != TRUE:
        raise Unsupported(_EXEC_NOT_RESTORED)
    return registers.result()
