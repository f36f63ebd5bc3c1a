"""Keeps the verdicts of a run, so that a later one can resume.

The file has one JSON value on each line: a header, and then a mutant's key and verdict.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
from pathlib import Path

from pytest_kernels.build.digests import digest_json
from pytest_kernels.mutation.mutant import Mutant, Status, Verdict

VERSION = 1


class Journal:
    """It starts empty unless the stored one has this version and this digest of its `inputs`."""

    def __init__(self, path: Path, inputs: str, resumes: bool) -> None:
        self._path = path
        self._verdicts: dict[str, Verdict] = {}
        header = json.dumps(
            {"format": "pytest-kernels-mutate", "version": VERSION, "inputs": inputs}
        )
        lines = path.read_text("ascii", "replace").splitlines() if path.is_file() else []
        if not (resumes and lines[:1] == [header]):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(header)
            return
        for line in lines[1:]:
            # A run that was killed may have left half a line.
            with contextlib.suppress(ValueError, TypeError):
                key, status, *rest = json.loads(line)
                self._verdicts[key] = Verdict(Status(status), *rest)

    def get(self, mutant: Mutant) -> Verdict | None:
        return self._verdicts.get(_key(mutant))

    def add(self, mutant: Mutant, verdict: Verdict) -> None:
        with self._path.open("a") as file:
            file.write("\n" + json.dumps([_key(mutant), *dataclasses.astuple(verdict)]))


def _key(mutant: Mutant) -> str:
    return digest_json(str(mutant.file.path), mutant.start, mutant.end, mutant.replacement)
