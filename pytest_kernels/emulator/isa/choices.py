"""Finds the divergent branches that only choose between values, as those of a math function do.

An undefined condition is no finding there. It makes the registers that the branch writes undefined.
"""

from __future__ import annotations

import re

from pytest_kernels.cxx.libraries import is_toolchain_file
from pytest_kernels.emulator.isa.addresses import branch_target
from pytest_kernels.emulator.isa.context import Context
from pytest_kernels.emulator.isa.syntax import Instruction

_EFFECT = re.compile(
    r"(ds|flat|global|scratch|t?buffer)_"
    r"|s_(barrier|branch|call|s(et|wap)pc|endpgm|trap|sendmsg|(buffer_)?(load|store|atomic))"
)
_PASSES_MASK_ON = ("s_xor_b64", "s_or_saveexec_b64", "s_andn2_saveexec_b64")


def starts_in(context: Context) -> set[int]:
    """The address of the `s_and_saveexec_b64` that starts each one."""
    at = {each.address: each for each in context.graph.instructions()}
    return {
        address
        for address, each in at.items()
        if each.mnemonic == "s_and_saveexec_b64"
        and (_is_in_toolchain(context, each) or _has_no_effect(at, each))
    }


def _is_in_toolchain(context: Context, instruction: Instruction) -> bool:
    return any(is_toolchain_file(at.file) for at in context.positions(instruction.line.place)[:1])


def _has_no_effect(at: dict[int, Instruction], start: Instruction) -> bool:
    """Follows the code up to the instruction that enables the other lanes again."""
    saved, furthest, address = start.operands[0], start.next, start.next
    while (each := at.get(address)) and not _EFFECT.match(each.mnemonic):
        if each.mnemonic.startswith("s_cbranch"):
            if branch_target(each) <= start.address:
                return False
            furthest = max(furthest, branch_target(each))
        elif saved in each.operands[1:]:
            if each.mnemonic == "s_or_b64" and each.operands[0].text == "exec":
                return furthest <= address
            if each.mnemonic in _PASSES_MASK_ON and each.operands[0].text != "exec":
                saved = each.operands[0]
        address = each.next
    return False
