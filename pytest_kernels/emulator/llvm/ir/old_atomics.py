"""Rewrites the atomic intrinsics of older compilers as `atomicrmw`, which replaced them."""

from __future__ import annotations

import re
from dataclasses import replace

from pytest_kernels.emulator.llvm.ir.syntax import Instruction, Operand
from pytest_kernels.emulator.lower.types import BFLOAT, I16, Vector

_INTRINSIC = re.compile(
    r"llvm\.amdgcn\.(?:ds|(?:global\.|flat\.)?atomic)\."
    r"(inc|dec|csub|cond\.sub\.u32|fadd|fmin|fmax)(?:\.num)?(?:\.(?:p\d\w*|(?:v2)?(?:i|f|bf)\d+))*"
)
_RENAMED = {"inc": "uinc_wrap", "dec": "udec_wrap", "csub": "usub_sat", "cond.sub.u32": "usub_cond"}
_BFLOAT_PAIR = Vector(BFLOAT, 2)


def upgraded(call: Instruction) -> list[Instruction]:
    """The instructions that stand for `call`, which is itself unless it is such an intrinsic.

    The result is always relaxed. Some of these have an operand for the ordering, but the back end
    ignores it and emits no wait. LLVM's own upgrade would add an ordering that the code never had.
    """
    is_direct = call.callee and call.callee.kind == "global"
    found = _INTRINSIC.fullmatch(call.callee.payload) if call.callee and is_direct else None
    if not found:
        return [call]
    address, value = call.operands[:2]
    flags = [_RENAMED.get(found[1], found[1]), "monotonic"]
    update = Instruction("atomicrmw", call.result, address.type, [address, value], flags)
    update.align, update.scope, update.location = value.type.size, "agent", call.location
    if value.type != Vector(I16, 2):
        return [update]
    # These held bfloat values in integers.
    new, old = (Operand(_BFLOAT_PAIR, "local", f"{call.result} {word}") for word in ("new", "old"))
    return [
        Instruction("bitcast", new.payload, new.type, [value], location=call.location),
        replace(update, result=old.payload, operands=[address, new]),
        Instruction("bitcast", call.result, value.type, [old], location=call.location),
    ]
