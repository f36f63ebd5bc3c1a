"""Writes a compiler's response files, and reads its dependency lists."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

SHELL_SAFE = re.compile(r"[\w@+=:,./-]+", re.ASCII)
_PLAIN_PATH = re.compile(r"[\w./-]+", re.ASCII)
_DEPENDENCY = re.compile(r"(?:\\[ #]|\S)+")


@contextlib.contextmanager
def plain_directory() -> Iterator[Path]:
    """A temporary directory whose path needs no quoting."""
    parent = None if _PLAIN_PATH.fullmatch(tempfile.gettempdir()) else "/tmp"
    with tempfile.TemporaryDirectory(dir=parent) as name:
        yield Path(name)


def quoted(word: str) -> bytes:
    """Quotes `word` as one argument in a response file."""
    return b'"%s"' % re.sub(rb'(["\\])', rb"\\\1", os.fsencode(word))


def dependencies(listing: Path) -> tuple[str, ...]:
    rule = os.fsdecode(listing.read_bytes()).partition(":")[2].replace("\\\n", " ")
    names = _DEPENDENCY.findall(rule)
    return tuple(re.sub(r"\\([ #])", r"\1", name).replace("$$", "$") for name in names)
