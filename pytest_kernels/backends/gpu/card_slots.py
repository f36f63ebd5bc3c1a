"""Spreading workers over GPUs. A slot is a file lock, so it is released when its worker dies."""

from __future__ import annotations

import contextlib
import itertools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO
from urllib.parse import quote

from filelock import FileLock

from pytest_kernels.backends.gpu.driver import Card
from pytest_kernels.build.locks import first_free
from pytest_kernels.findings import SetupError


def shared_path(name: str) -> Path:
    """The path of a file that all of this user's processes on this machine share."""
    return Path(tempfile.gettempdir(), f"pytest-kernels-{os.getuid()}", quote(name, safe=""))


def open_shared(name: str) -> IO[str]:
    path = shared_path(name)
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if path.parent.lstat().st_uid != os.getuid():
            raise SetupError(
                f"{path.parent} belongs to another user; set TMPDIR to a private folder"
            )
        return path.open("a+", encoding="utf-8")
    except OSError as error:
        hint = "set TMPDIR to a writable folder"
        raise SetupError(f"cannot write {path}: {error.strerror}; {hint}") from None


def _shared_lock(name: str) -> FileLock:
    # Opening the file first turns a directory that cannot be used into a clear error.
    open_shared(name).close()
    return FileLock(shared_path(name), thread_local=False)


class CardSlot:
    """Claims a card. Every card gets one worker before any gets two, counting other runs too."""

    def __init__(self, cards: Sequence[Card]) -> None:
        names = (f"slot-{c.identity}-{level}" for level in itertools.count() for c in cards)
        self._held = contextlib.ExitStack()
        index = self._held.enter_context(first_free(map(_shared_lock, names)))
        assert index is not None  # `names` is infinite, so a free slot is always found.
        self.card = cards[index % len(cards)]
        self._memory = _shared_lock(f"memory-{self.card.identity}")

    def reserve_memory(self) -> None:
        """Waits until no other worker holds buffers that take much of the card's memory."""
        if not self._memory.is_locked:
            self._memory.acquire()

    def release_memory(self) -> None:
        self._memory.release()

    def release(self) -> None:
        self.release_memory()
        self._held.close()
