"""What the device code in a program's files says about how to run it."""

from __future__ import annotations

import contextlib
import mmap
from collections.abc import Sequence
from pathlib import Path

from pytest_kernels.build.binary.sections import section
from pytest_kernels.build.embedded import architectures_of
from pytest_kernels.device.archs import (
    DEFAULT_ARCH,
    DEFAULT_CUDA_ARCH,
    Target,
    is_emulated,
    modelled_target,
    vendor_of,
)
from pytest_kernels.findings import SetupError
from pytest_kernels.standin import driver_calls, preload


def target_of(pid: int) -> Target:
    """The GPU that a process's executable, or else one of its libraries, was built for."""
    uses_cuda = False
    with contextlib.suppress(OSError):
        maps = Path(f"/proc/{pid}/maps").read_text(errors="surrogateescape")
        mapped = (
            line[line.index("/") :]
            for line in maps.splitlines()
            if " r-xp " in line and "/" in line
        )
        for file in dict.fromkeys([f"/proc/{pid}/exe", *mapped]):
            if arch := _choose(_architectures(file)):
                return modelled_target(arch)
            uses_cuda = uses_cuda or _links_to_cuda(file)
    return modelled_target(DEFAULT_CUDA_ARCH if uses_cuda else DEFAULT_ARCH)


def _choose(archs: Sequence[str]) -> str | None:
    known = list(filter(is_emulated, archs))
    if "nvidia" in map(vendor_of, archs):
        # It runs older PTX too. Newer PTX is reported when a kernel is loaded from it.
        known = known or [DEFAULT_CUDA_ARCH]
    usual = [arch for arch in (DEFAULT_ARCH, DEFAULT_CUDA_ARCH) if arch in known]
    return next(iter(usual or known), None)


def _links_to_cuda(file: str) -> bool:
    # Our own libraries, which every process has, hold the name too.
    if Path(file).parent == preload.FOLDER.resolve():
        return False
    with (
        contextlib.suppress(OSError, ValueError),
        Path(file).open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as image,
    ):
        return b"libcudart.so." in (section(image, ".dynstr") or b"")
    return False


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
        return f"nothing was checked in {name}, because it never reached the emulated runtime"
    if driver_calls.has_own_runtime(folder / named):
        arch = _choose(_architectures(str(folder / named)))
        raise SetupError(driver_calls.static_runtime(named, arch or DEFAULT_CUDA_ARCH))
    cause = (
        "it must load, and be linked to the runtime dynamically"
        if named == command[0]
        else "the command must start it with LD_PRELOAD and the rest of the environment intact"
    )
    raise SetupError(f"{named} has kernels, but never reached the emulator; {cause}")
