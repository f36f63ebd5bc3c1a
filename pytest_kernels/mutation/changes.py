"""Asks git which lines of a file have changed since a revision."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

from pytest_kernels.findings import SetupError
from pytest_kernels.mutation.mutant import SourceFile

_HUNK = re.compile(r"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.M)


class Changes:
    """What the working tree round `folder` has that `revision` lacks, committed or not."""

    def __init__(self, revision: str, folder: Path) -> None:
        top = _git(folder, "rev-parse", "--show-toplevel")
        if top is None:
            raise SetupError(f"--since needs a git repository, and {folder} is not in one")
        self._top = Path(top.removesuffix("\n"))
        commit = _git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        if commit is None:
            raise SetupError(f"--since: git knows no revision `{revision}`")
        self._commit = commit.strip()

    def lines(self, file: SourceFile) -> set[int]:
        """A deletion changes the lines on both sides. A file that git does not track is all new."""
        if not file.path.is_relative_to(self._top):
            return set()
        name = str(file.path.relative_to(self._top))
        if not _git(self._top, "ls-files", "--", name):
            return set(range(1, file.line_of(len(file.text)) + 1))
        options = ("-U0", "--inter-hunk-context=0", "--no-color", "--no-ext-diff", "--no-textconv")
        diff = _git(self._top, "diff", *options, "--text", self._commit, "--", name)
        if diff is None:
            raise SetupError(f"--since: git cannot compare {name} with {self._commit}")
        hunks = ((int(start), int(size or 1)) for start, size in _HUNK.findall(diff))
        return {line for start, size in hunks for line in range(start, start + (size or 2))}


def _git(folder: Path, *arguments: str) -> str | None:
    command = ["git", "--literal-pathspecs", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise SetupError(f"--since needs git: {error.strerror}") from None
    return None if done.returncode else os.fsdecode(done.stdout)
