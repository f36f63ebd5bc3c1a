"""Instructions that wait for a wave's own memory accesses."""

from __future__ import annotations

import re

from pytest_kernels.emulator.llvm.step import Step, lowers

# Waits until no access of that kind is left, as assembly spells them.
_ALL_STORES = re.compile(r"s_(waitcnt_vscnt\s+null\s*,|wait_storecnt\w*)\s*(0x)?0+$")
_ALL_VMEM = re.compile(r"vmcnt\s*\(\s*0\s*\)")
_ALL_LDS = re.compile(r"lgkmcnt\s*\(\s*0\s*\)|s_wait_dscnt\s+(0x)?0+$")
_ENCODED = re.compile(r"s_waitcnt\s+(0x[\da-f]+|[1-9]\d*|0)$")
# The bits of `s_waitcnt` that hold lgkmcnt, by generation, and vmcnt on gfx9.
_LGKMCNT = {9: 0x0F00, 10: 0x3F00, 11: 0x03F0}
_GFX9_VMCNT = 0xC00F


def _drain(step: Step, stores: bool, lds: bool) -> None:
    """A volatile or atomic store that has completed needs no fence to be seen."""
    if stores or lds:
        step.code.emit("drain", imms=[stores])


def _generation(step: Step) -> int:
    return step.context.target.architecture.generation


def _wait_encoded(step: Step, bits: int) -> None:
    # After gfx9, vmcnt counts only loads.
    stores = _generation(step) == 9 and not bits & _GFX9_VMCNT
    _drain(step, stores, not bits & _LGKMCNT.get(_generation(step), _LGKMCNT[11]))


def wait_in_assembly(step: Step, line: str) -> None:
    if encoded := _ENCODED.match(line):
        return _wait_encoded(step, int(encoded[1], 0))
    stores = (_ALL_VMEM if _generation(step) == 9 else _ALL_STORES).search(line)
    return _drain(step, bool(stores), bool(_ALL_LDS.search(line)))


@lowers("llvm.amdgcn.s.waitcnt")
def _wait(step: Step) -> None:
    _wait_encoded(step, step.known(0))


@lowers("s.wait.storecnt s.wait.dscnt", "llvm.amdgcn.")
def _wait_for_one_counter(step: Step) -> None:
    if not step.known(0):
        _drain(step, step.name.endswith("storecnt"), True)
