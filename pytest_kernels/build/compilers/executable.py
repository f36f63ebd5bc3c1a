"""Finds a compiler's executable."""

from __future__ import annotations

import os
import shutil
from functools import cached_property
from pathlib import Path

from pytest_kernels.findings import SetupError


class Executable:
    """A compiler, given as a path or a command name.

    `language` and `how_to_get` go into the error that is raised if it is absent.
    """

    def __init__(self, wanted: str, language: str, how_to_get: str) -> None:
        # A relative path is made absolute now, since tests may change the working directory.
        self._wanted = str(Path(wanted).expanduser().absolute()) if os.sep in wanted else wanted
        self._language, self._how_to_get = language, how_to_get

    @cached_property
    def path(self) -> Path:
        found = shutil.which(self._wanted)
        if found is None:
            problem = "is not an executable file" if os.sep in self._wanted else "is not on PATH"
            raise SetupError(
                f"no {self._language} compiler: `{self._wanted}` {problem}; {self._how_to_get}"
            )
        return Path(found).absolute()

    @property
    def exists(self) -> bool:
        return shutil.which(self._wanted) is not None

    def __str__(self) -> str:
        return shutil.which(self._wanted) or f"{self._wanted} (not found)"
