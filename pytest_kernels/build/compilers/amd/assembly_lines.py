"""Finds the line of each instruction, by assembling a copy in which each notes its address."""

from __future__ import annotations

import json
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from pytest_kernels.build.binary.sections import section
from pytest_kernels.build.compilers.amd.assembly_text import AssemblyText
from pytest_kernels.device.disassembly import Place

_SECTION = ".pytest_kernels.lines"
# An address, the index of a line, and what that line does.
_ROW = struct.Struct("<QII")
_EMITS, _ENTERS, _LEAVES = range(3)
# A numeric label may be defined again and again. No one writes this one by hand.
_LABEL = 1_904_567_321
_FIRST_WORD = re.compile(r"\s*(?:[^\s:]+:\s*)*([\w.$\\@]+)(?![^\s]*:)\b(?!\s*=)")
_DATA = re.compile(r"\.(long|int|word|short|quad|[248]?byte|fill|incbin)")
_CODE_SECTION = re.compile(r'\s"?\.text|,\s*"\w*x\w*"|#execinstr')
_MACRO = re.compile(r"\s*\.macro\s+([\w.$]+)", re.IGNORECASE)


def _row(index: int, kind: int) -> str:
    return (
        f'{_LABEL}:\n.pushsection {_SECTION},""\n.quad {_LABEL}b,{kind << 32 | index}\n.popsection'
    )


def marked(text: AssemblyText) -> Iterator[str]:
    macros = {found[1] for found in map(_MACRO.match, text.statements) if found}
    is_metadata, is_code = False, True
    for index, statement in enumerate(text.statements):
        word = found[1] if (found := _FIRST_WORD.match(statement)) else "."
        is_metadata = word == ".amdgpu_metadata" or (is_metadata and word != ".end_amdgpu_metadata")
        # The offsets in a section that is not loaded, such as DWARF's, would pass for addresses.
        if word in (".section", ".pushsection"):
            is_code = bool(_CODE_SECTION.search(statement))
        is_code |= word in (".text", ".popsection", ".previous")
        if is_metadata:
            yield text.lines[index]
        elif word in macros or ("\\" in word and not word.startswith(".")):
            yield from (_row(index, _ENTERS), statement, _row(index, _LEAVES))
        elif not word.startswith(".") or (is_code and _DATA.fullmatch(word)):
            yield from (_row(index, _EMITS), statement)
        else:
            yield statement


def store(text: AssemblyText, real: Path, with_marks: Path, output: Path) -> Path | None:
    """Writes each address, with its line and then those that use the macros which it is in."""
    image = with_marks.read_bytes()
    if section(image, ".text") != section(real.read_bytes(), ".text"):
        return None
    chains, users = {}, list[int]()
    for address, index, kind in _ROW.iter_unpack(section(image, _SECTION) or b""):
        if kind == _LEAVES:
            del users[-1:]
            continue
        # A line such as `\instruction v0, v1` may or may not use a macro.
        chains[address] = [index, *reversed(users)]
        if kind == _ENTERS:
            users.append(index)
    files: dict[str, int] = {}
    rows = [
        [address, [(files.setdefault(file, len(files)), line) for file, line in origins]]
        for address, chain in sorted(chains.items())
        for origins in [map(text.origins.__getitem__, chain)]
    ]
    output.write_text(json.dumps({"files": list(map(os.path.normpath, files)), "rows": rows}))
    return output


def load(stored: Path) -> dict[int, list[Place]]:
    data = json.loads(stored.read_bytes())
    files = data["files"]
    return {at: [(files[file], line, 0, "") for file, line in chain] for at, chain in data["rows"]}
