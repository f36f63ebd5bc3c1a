"""Finds LLVM's programs."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path


def installed(name: str, clang: Path | None = None) -> list[str]:
    """Every copy of a program: clang's own, that on PATH, ROCm's, and Debian's from the newest."""
    own = [each.with_name(name) for each in (clang, clang.resolve())] if clang else []
    rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "llvm/bin", name)
    debian = sorted(Path("/usr/lib").glob(f"llvm-*/bin/{name}"), key=_version, reverse=True)
    found = filter(None, map(shutil.which, map(str, (*own, name, rocm, *debian))))
    return list({os.path.realpath(path): path for path in found}.values())


def _version(path: Path) -> list[int]:
    return list(map(int, re.findall(r"\d+", path.parts[3])))
