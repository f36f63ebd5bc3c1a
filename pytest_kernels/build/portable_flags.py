"""Makes the paths in flags relative, so that cache keys survive a move of the checkout."""

from __future__ import annotations

import functools
import os
from pathlib import Path

from pytest_kernels.device.program import LINKER_INPUT

PATH_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros")


def portable_path(name: str, folder: Path, checkout: Path) -> str:
    """An absolute path within `checkout` becomes relative to `folder`, where the compiler runs."""
    path = Path(name)
    if not (path.is_absolute() and path.resolve().is_relative_to(checkout.resolve())):
        return name
    # A link to a file is not resolved: the compiler looks for its includes beside the link.
    real = path.parent.resolve() / path.name if path.is_file() else path.resolve()
    return os.path.join(os.curdir, os.path.relpath(real, folder.resolve()))  # noqa: PTH118


@functools.lru_cache(maxsize=1024)
def portable_flags(
    flags: tuple[str, ...], folder: Path, checkout: Path, links: bool = False
) -> tuple[str, ...]:
    """The linker's paths count only if the build `links`, so that kernels keep their keys."""
    result = []
    options = (*PATH_FLAGS, "-L") if links else PATH_FLAGS
    for previous, flag in zip((None, *flags), flags, strict=False):
        joined = next((each for each in options if flag.startswith(f"{each}/")), "")
        if joined or previous in options or (links and LINKER_INPUT.fullmatch(flag)):
            flag = joined + portable_path(flag.removeprefix(joined), folder, checkout)
        result.append(flag)
    return tuple(result)
