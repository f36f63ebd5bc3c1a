"""Reads a function's denormal modes from its attributes."""

from __future__ import annotations

import re

from pytest_kernels.emulator.lower.code import Flushing
from pytest_kernels.emulator.program import Unsupported

_MODE = "(ieee|preserve-?sign|positive-?zero|dynamic)"
# The mode of results, and then that of operands if it differs.
_PAIR = re.compile(rf"{_MODE}(?:[,|]{_MODE})?")


def flushing_of(attributes: str) -> Flushing:
    stated = dict(re.findall(r'"denormal-fp-math(|-f32)"="([^"]*)"', attributes))
    # LLVM 23 has one attribute for both, such as `denormal_fpenv(ieee, float: preservesign)`.
    if listed := re.search(r"\bdenormal_fpenv\((.*?)\)", attributes):
        for item in listed[1].split(", "):
            stated["-f32" if item.startswith("float: ") else ""] = item.removeprefix("float: ")
    general = _flushes(stated.get("", "ieee"))
    single = _flushes(stated["-f32"]) if "-f32" in stated else general
    modes = {"float": single, "bfloat": single, "half": general, "double": general}
    return Flushing(
        results=frozenset(kind for kind, (results, _) in modes.items() if results),
        operands=frozenset(kind for kind, (_, operands) in modes.items() if operands),
    )


def _flushes(pair: str) -> tuple[bool, bool]:
    """Whether results are flushed, and whether operands are."""
    if not (modes := _PAIR.fullmatch(pair)):
        raise Unsupported(f"the denormal mode `{pair}`")
    return modes[1].startswith("preserve"), (modes[2] or modes[1]).startswith("preserve")
