"""Collects what a child process that lives for many tests prints."""

from __future__ import annotations

import fcntl
import os
import weakref

_MOST_OUTPUT_BYTES = 16 << 20


class Output:
    """Collects a child's stdout or stderr. Unlike a pipe, it never blocks the writer."""

    def __init__(self) -> None:
        self.descriptor = os.memfd_create("output")
        fcntl.fcntl(self.descriptor, fcntl.F_SETFL, os.O_APPEND)
        weakref.finalize(self, os.close, self.descriptor)

    def take(self) -> str:
        size = os.lseek(self.descriptor, 0, os.SEEK_END)
        if not size:
            return ""
        data = os.pread(self.descriptor, min(size, _MOST_OUTPUT_BYTES), 0)
        os.ftruncate(self.descriptor, 0)
        rest = f"\n[{size - len(data)} more bytes]\n" if size > len(data) else ""
        return data.decode(errors="replace") + rest
