"""Choosing a back end. Nothing heavy is imported until one is opened."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pytest_kernels.findings import SetupError, suggest
from pytest_kernels.spec.archs import Target, amd_target

if TYPE_CHECKING:
    from pytest_kernels.backends.protocol import Backend
    from pytest_kernels.build.builder import Builder

NAMES = ("auto", "amd", "nvidia", "emulator")
DEFAULT_ARCH = "gfx90a"


@dataclass(frozen=True)
class Choice:
    backend: str
    targets: tuple[Target, ...]

    def open(self, target: Target, builder: Builder) -> Backend:
        from pytest_kernels.backends.emulator import EmulatorBackend

        return EmulatorBackend(target, builder)

    def __str__(self) -> str:
        return f"{self.backend} as {', '.join(target.arch for target in self.targets)}"


def choose(backend: str, archs: Sequence[str]) -> Choice:
    if backend not in NAMES:
        raise SetupError(f"unknown back end `{backend}`{suggest(backend, NAMES)}")
    if backend not in ("auto", "emulator"):
        raise SetupError(f"the {backend} back end is not available; use --kernel-backend=emulator")
    return Choice("emulator", tuple(dict.fromkeys(map(amd_target, archs or [DEFAULT_ARCH]))))
