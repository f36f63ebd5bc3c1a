"""Writing a file that others read."""

from __future__ import annotations

import uuid
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """A reader, or a crash, finds the old content or the new."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        path.write_bytes(content)  # such as /dev/stdout, which must not be replaced
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
