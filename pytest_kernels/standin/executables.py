"""What the device code in a program's files says about how to run it."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

from pytest_kernels.build.embedded import architectures_of
from pytest_kernels.device.archs import DEFAULT_ARCH, NAMES, Target, modelled_target
from pytest_kernels.findings import SetupError


def target_of(pid: int) -> Target:
    """The GPU that a process's executable, or else one of its libraries, was built for."""
    with contextlib.suppress(OSError):
        maps = Path(f"/proc/{pid}/maps").read_text(errors="surrogateescape")
        mapped = (
            line[line.index("/") :]
            for line in maps.splitlines()
            if " r-xp " in line and "/" in line
        )
        for file in dict.fromkeys([f"/proc/{pid}/exe", *mapped]):
            if archs := [arch for arch in _architectures(file) if arch in NAMES]:
                return modelled_target(DEFAULT_ARCH if DEFAULT_ARCH in archs else archs[0])
    return modelled_target(DEFAULT_ARCH)


def _architectures(file: str) -> list[str]:
    # Damaged device code is reported when a kernel is loaded from it.
    with contextlib.suppress(OSError, SetupError):
        if Path(file).is_file():
            return architectures_of(Path(file))
    return []


def explain_silence(command: Sequence[str], folder: Path) -> str:
    """Returns a note about a command of which no process reached the stand-in runtime.

    Raises SetupError if the command names a file with kernels, since starting that would have.
    """
    named = next((word for word in command if _architectures(str(folder / word))), None)
    if named is None:
        name = Path(command[0]).name
        return f"nothing was checked in {name}, because it never reached the emulated HIP runtime"
    cause = (
        "it must load, and be linked to the HIP runtime dynamically"
        if named == command[0]
        else "the command must start it with LD_PRELOAD and the rest of the environment intact"
    )
    raise SetupError(f"{named} has kernels, but never reached the emulator; {cause}")
