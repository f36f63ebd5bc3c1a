"""A digest of our own code, so that a cached result is used only by the code that made it."""

from __future__ import annotations

import hashlib
from pathlib import Path

ROOT = Path(__file__).parent


def code_digest(*packages: str, pattern: str = "*.py") -> str:
    """Covers the names and contents of the matching files, at any depth of each package."""
    digest = hashlib.sha256()
    for package in packages:
        files = sorted((ROOT / package).rglob(pattern))
        if not files:
            raise FileNotFoundError(f"{ROOT / package} contains no {pattern} file")
        for file in files:
            digest.update(f"{file.relative_to(ROOT)}\0".encode())
            digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()
