"""`--kernel-depfile`: the files that a build read, as a rule for Make, Ninja and CMake."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from pytest_kernels.report.output_files import DEPFILE, write_whole


def write_depfile(path: Path, inputs: Iterable[str]) -> None:
    """The rule's target is `path` without its suffix: `kernels.stamp` for `kernels.stamp.d`."""
    names = [_escaped(name) for name in sorted(inputs) if Path(name).is_file()]
    rule = " \\\n  ".join([f"{_escaped(str(path.with_suffix('')))}:", *names])
    write_whole(path, os.fsencode(f"{rule}\n"), DEPFILE)


def _escaped(name: str) -> str:
    return re.sub(r"([ #])", r"\\\1", name).replace("$", "$$")
