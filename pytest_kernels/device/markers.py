"""The calls that the build puts into checked IR, and that the emulator interprets.

A marker is a function with no body. Its name holds its description, which the optimiser therefore
cannot drop, as it may drop metadata.
"""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass

PREFIX = "pk.marker."
# The function, or in PTX the opcode, of a coverage probe. See detail/probes.h.
COVERAGE_PROBE = "pytest_kernels_reached"

# These markers are reached only when a check has failed. A subscript takes the index, as an i64.
SUBSCRIPT, UNREACHABLE = "subscript", "unreachable"
# These return an undefined value. Their one argument only keeps calls from being merged.
UNDEFINED = UNSET, SHIFT, CONSTANT = "unset", "shift", "compute"


@dataclass(frozen=True)
class Marker:
    """`text` is for the message. It and `file` keep the escapes that they have in LLVM's text."""

    kind: str
    text: str
    # The result's type in LLVM's text, because a function has only one.
    result: str = "void"
    # The optimiser drops the line of a call that it hoists, so an undefined value carries its own.
    file: str = ""
    line: int = 0
    # Whether a bad subscript leaves an LDS array, so that the real kernel's access is caught too.
    is_redundant: bool = False

    @property
    def name(self) -> str:
        return PREFIX + json.dumps([*vars(self).values()], separators=(",", ":")).encode().hex()

    @staticmethod
    def named(name: str) -> Marker | None:
        return _decoded(name) if name.startswith(PREFIX) else None


@functools.lru_cache(maxsize=4096)
def _decoded(name: str) -> Marker:
    return Marker(*json.loads(bytes.fromhex(name.removeprefix(PREFIX))))
