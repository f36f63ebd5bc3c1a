"""Atomic replacement of files that other processes may be reading."""

from __future__ import annotations

import uuid
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """Writes a file so that it holds the old content or the new, even if the process crashes."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        path.write_bytes(content)  # A special file such as /dev/stdout must not be replaced.
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
