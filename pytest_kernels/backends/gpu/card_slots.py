"""Spreading workers over GPUs. A slot is a file lock, so that a dead worker's is free at once."""

from __future__ import annotations

import fcntl
import itertools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO
from urllib.parse import quote

from pytest_kernels.backends.gpu.driver import Card
from pytest_kernels.findings import SetupError


def shared_path(name: str) -> Path:
    """A file that this user's processes on this machine agree on."""
    return Path(tempfile.gettempdir(), f"pytest-kernels-{os.getuid()}", quote(name, safe=""))


def open_shared(name: str) -> IO[str]:
    path = shared_path(name)
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if path.parent.lstat().st_uid != os.getuid():
            raise SetupError(f"{path.parent} belongs to another user; set TMPDIR")
        return path.open("a+", encoding="utf-8")
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}; set TMPDIR") from None


class CardSlot:
    """Every card gets a first worker before any gets a second, those of other runs included."""

    def __init__(self, cards: Sequence[Card]) -> None:
        for level in itertools.count():
            for self.card in cards:
                self._file = open_shared(f"slot-{self.card.identity}-{level}")
                try:
                    fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    self._file.close()
                else:
                    return

    def release(self) -> None:
        self._file.close()
