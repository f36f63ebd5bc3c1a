"""Reads what a linker prints under `--trace`: the files that it read, and its errors."""

from __future__ import annotations

import os
import re
from pathlib import Path

from pytest_kernels.build.diagnostics import Diagnostic
from pytest_kernels.build.toolchain import CompileJob, Translation

# An archive's member follows its name, and older linkers put a library's path after `-lname`.
_TRACED = re.compile(r"-l\S+ \((.*)\)|(.*?)(?:\([^()]*\))?")
_NOISE = re.compile(
    r".*(linker command failed|ld returned \d+ exit status|: mode elf|: in function `.*':$)"
    r"|failed to execute:"
)
_LINKER = re.compile(r"^\S*\bld(\.\w+)?: ")
_MOST_LINES = 10


def result(job: CompileJob, output: Path, succeeded: bool, printed: str) -> Translation:
    read, messages = [], []
    for line in printed.splitlines():
        traced = _TRACED.fullmatch(line)
        name = traced and (traced[1] or traced[2])
        if name and os.path.isfile(job.settings.folder / name):  # noqa: PTH113 (for long lines)
            read.append(name)
        elif line.strip() and not _NOISE.match(line):
            messages.append(_LINKER.sub("", line))
    if succeeded:
        return Translation(output, (), tuple(dict.fromkeys(read)))
    text = "\n".join(list(dict.fromkeys(messages))[:_MOST_LINES]) or "no message"
    error = Diagnostic("error", text, printed=f"the linker failed: {text}")
    return Translation(None, (error,), None)
