"""What the supervisor knows about one process: its executable, its target and its call sites."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from pytest_kernels.findings import SourceLine
from pytest_kernels.standin.emulation import Emulation
from pytest_kernels.standin.host_lines import host_lines, is_atomic


class Client:
    QUESTIONS: ClassVar[frozenset[str]] = frozenset(["add_call_site", "is_atomic"])

    def __init__(self, pid: int, emulation: Emulation) -> None:
        self.pid, self.emulation, self.target = pid, emulation, emulation.target
        self.executable = Path()
        self._stacks: dict[int, Sequence[tuple[str, int]]] = {}
        self._lines: dict[int, Sequence[SourceLine]] = {}

    def identify(self, parent: Client | None) -> None:
        """Finds the executable and the target. A forked process keeps its parent's call sites."""
        self.executable = _executable_of(self.pid)
        if parent:
            self._stacks |= parent._stacks
        if self.emulation.target_of:
            self.target = self.emulation.target_of(self.pid)

    def add_call_site(self, number: int, frames: Sequence[tuple[str, int]]) -> None:
        self._stacks[number] = [(self._absolute(file), at) for file, at in frames]

    def lines(self, call_site: int) -> Sequence[SourceLine]:
        if call_site not in self._lines:
            frames = self._stacks.get(call_site, ())
            self._lines[call_site] = host_lines(frames, self.emulation.folder)
        return self._lines[call_site]

    def is_atomic(self, call_site: int) -> bool:
        return is_atomic(self._stacks[call_site], self.emulation.folder)

    def _absolute(self, file: str) -> str:
        if file.startswith("/"):
            return file
        return str(Path(f"/proc/{self.pid}/cwd", file).resolve() if file else self.executable)


def _executable_of(pid: int) -> Path:
    link = Path(f"/proc/{pid}/exe")
    try:
        return link.readlink()
    except OSError:  # The process has ended.
        return link
