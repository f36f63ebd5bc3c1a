"""Replaces the device library's allocator by the core's heap, which checks each allocation."""

from __future__ import annotations

from dataclasses import replace

from pytest_kernels.device.disassembly import Disassembly

# Instructions of our own, with the registers that the calling convention gives each function.
_BODIES = {"__ockl_dm_alloc": "v_malloc v[0:1], v[0:1]", "__ockl_dm_dealloc": "v_free v[0:1]"}
_RETURN = "s_setpc_b64 s[30:31]"


def with_own_allocator(disassembly: Disassembly) -> Disassembly:
    """Each function keeps its first instruction, which waits for the caller's accesses."""
    changed = {}
    for address, name in disassembly.functions.items():
        if name in _BODIES and (first := disassembly.lines.get(address)):
            for n, text in enumerate((_BODIES[name], _RETURN), 1):
                changed[address + n * len(first.encoding)] = first._replace(text=text)
    return replace(disassembly, lines={**disassembly.lines, **changed}) if changed else disassembly
