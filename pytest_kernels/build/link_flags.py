"""Divides the flags of host code between the compiler and the linker."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_kernels.build.portable_flags import PATH_FLAGS
from pytest_kernels.device.program import LINKER_INPUT

_FOR_COMPILER = (*PATH_FLAGS, "-D", "-U", "-x", "-Xclang")
_TAKES_VALUE = (*_FOR_COMPILER, "-L", "-l", "-Xlinker", "-Xoffload-linker", "-mllvm", "-Xcompiler")
_FOR_LINKER = re.compile(r"-(?!lineinfo$)[Ll].*|-Wl,.*|-Xlinker|-static.*|-rdynamic|-fuse-ld=.*")


@dataclass(frozen=True)
class SplitFlags:
    compiler: tuple[str, ...]
    # The flags for both, such as `-fgpu-rdc`, are here too.
    linker: tuple[str, ...]

    @property
    def library_dirs(self) -> list[str]:
        return [flag[2:] for flag in self.linker if flag.startswith("-L")]

    @property
    def library_names(self) -> list[str]:
        """The files that the linker looks for in each directory."""
        names = [flag[2:] for flag in self.linker if flag.startswith("-l")]
        return [
            name[1:] if name.startswith(":") else f"lib{name}{suffix}"
            for name in names
            for suffix in (".so", ".a")
        ]


@functools.lru_cache(maxsize=1024)
def split(flags: tuple[str, ...]) -> SplitFlags:
    compiler: list[str] = []
    linker: list[str] = []
    for option, *value in _options(flags):
        if option in ("-L", "-l"):
            linker.append("".join([option, *value]))
        elif _FOR_LINKER.fullmatch(option):
            linker += [option, *value]
        elif LINKER_INPUT.fullmatch(option):
            folder, name = os.path.split(option)
            # A shared library that is named by its path would be loaded by that same path.
            is_shared = not name.endswith((".a", ".o"))
            linker += [f"-L{folder or os.curdir}", f"-l:{name}"] if is_shared else [option]
        else:
            compiler += [option, *value]
            if not option.startswith((*_FOR_COMPILER, "-std=", "-lineinfo")):
                linker += [option, *value]
    return SplitFlags(tuple(compiler), tuple(linker))


def _options(flags: Sequence[str]) -> Iterator[tuple[str, ...]]:
    words = iter(flags)
    for word in words:
        yield (word, next(words, "")) if word in _TAKES_VALUE else (word,)
