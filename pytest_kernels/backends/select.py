"""Choosing a back end. The back ends are slow to import, so each is imported when it is opened."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pytest_kernels.backends.gpu.vendors import VENDORS
from pytest_kernels.device import levels
from pytest_kernels.device.archs import (
    DEFAULT_ARCH,
    Target,
    emulated_target,
    is_emulated,
    modelled_target,
    runs_on,
    vendor_of,
)
from pytest_kernels.findings import SetupError, suggest

if TYPE_CHECKING:
    from pytest_kernels.backends.gpu.driver import Card
    from pytest_kernels.backends.protocol import Backend
    from pytest_kernels.build.builder import Builder
    from pytest_kernels.device.launch import ProgressListener

NAMES = ("auto", *VENDORS, "emulator")


@dataclass(frozen=True)
class Choice:
    backend: str
    targets: tuple[Target, ...]
    # The GPUs whose target is one of `targets`.
    cards: tuple[Card, ...] = ()
    # Notes for the summary that say why some of the machine's GPUs are not used.
    notes: tuple[str, ...] = ()
    # Whether kernels are run. It is False when instances are only built or listed.
    runs: bool = True
    # Whether a CUDA source gets an emulated NVIDIA target in place of `targets`, which are AMD's.
    emulates_cuda: bool = False

    def serving(self, target: Target) -> Choice:
        """The choice that runs `target`: this one, or the emulator for a CUDA source."""
        if any(each.arch == target.arch for each in self.targets):
            return self
        return Choice("emulator", (target,), runs=self.runs)

    def open(
        self,
        target: Target,
        builder: Builder,
        level: str = levels.AUTO,
        cpu_threads: int = 1,
        on_progress: ProgressListener | None = None,
    ) -> Backend:
        """The last three arguments matter only to the emulator."""
        if not self.runs:
            from pytest_kernels.backends.rehearsal import Rehearsal

            emulate = functools.partial(
                Choice("emulator", self.targets).open,
                target,
                builder,
                level,
                cpu_threads,
                on_progress,
            )
            return Rehearsal(target, builder, level, emulate if is_emulated(target.arch) else None)
        if self.backend == "emulator":
            from pytest_kernels.backends.emulator import EmulatorBackend

            return EmulatorBackend(target, builder, level, cpu_threads, on_progress)
        from pytest_kernels.backends.gpu.backend import GpuBackend

        return GpuBackend(self.backend, [c for c in self.cards if c.target == target], builder)

    def __str__(self) -> str:
        archs = ", ".join(target.arch for target in self.targets)
        if not self.runs:
            return f"for {archs}, not run"
        if not self.cards:
            return f"{self.backend} as {archs}"
        names = list({card.identity: card.name for card in self.cards}.values())
        counted = (f"{names.count(n)} × {n}".removeprefix("1 × ") for n in dict.fromkeys(names))
        return f"{self.backend} as {archs} on {', '.join(counted)}"


def candidates(backend: str) -> list[str]:
    """The vendors whose drivers `choose` would query, each in a child process."""
    if backend not in NAMES:
        raise SetupError(f"unknown back end `{backend}`{suggest(backend, NAMES)}")
    if backend != "auto":
        return [backend] if backend in VENDORS else []
    rocm = os.environ.get("ROCM_PATH")
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), rocm and f"{rocm}/lib"]
    return [
        name
        for name, vendor in VENDORS.items()
        if any(map(os.path.exists, vendor.nodes))
        or any(map(os.path.exists, (f"{folder}/{vendor.library}" for folder in folders if folder)))
    ]


def choose(backend: str, archs: Sequence[str], run_id: str | None = None) -> Choice:
    """Picks the back end and its targets. Workers with the same `run_id` get the same answer."""
    reasons = []
    for vendor in candidates(backend):
        try:
            is_open = backend == "auto" and vendor == "amd" and not archs
            return replace(_on_gpus(vendor, archs, run_id), emulates_cuda=is_open)
        except SetupError as error:
            if backend != "auto":
                raise
            reasons.append(str(error))
    try:
        targets = tuple(dict.fromkeys(map(emulated_target, archs or [DEFAULT_ARCH])))
    except SetupError as error:
        why = "; ".join([*reasons[-1:], str(error)])
        raise SetupError(f"no GPU to run {', '.join(archs)} on: {why}") from None
    return Choice("emulator", targets, notes=tuple(reasons), emulates_cuda=not archs)


def choose_to_build(backend: str, archs: Sequence[str], run_id: str | None = None) -> Choice:
    """Like `choose`, but if there is no such GPU, uses the table of architectures."""
    try:
        return replace(choose(backend, archs, run_id), runs=False, notes=())
    except SetupError as error:
        if backend not in ("auto", *VENDORS):
            raise
        if not archs:
            hint = "name the architectures to build for with --kernel-arch"
            raise SetupError(f"{error}; {hint}") from None
    vendor = None if backend == "auto" else backend
    targets = tuple(dict.fromkeys(modelled_target(arch, vendor) for arch in archs))
    return Choice(vendor or vendor_of(archs[0]), targets, runs=False)


def _on_gpus(vendor: str, archs: Sequence[str], run_id: str | None) -> Choice:
    from pytest_kernels.backends.gpu.discovery import discover_cards

    cards = discover_cards(vendor, run_id)
    if isinstance(cards, str):
        raise SetupError(f"the {vendor} back end is not available: {cards}")
    wanted = [arch.partition(":")[0].lower() for arch in archs] or [cards[0].target.arch]
    cards += [
        replace(card, target=replace(card.target, arch=arch))
        for arch in dict.fromkeys(wanted)
        for card in cards
        if arch != card.target.arch and runs_on(arch, card.target.arch)
    ]
    # Case ids can depend on any field of a target, so each arch uses the target of its first card.
    by_arch: dict[str, Target] = {}
    for card in cards:
        by_arch.setdefault(card.target.arch, card.target)
    for arch in wanted:
        if arch not in by_arch:
            raise SetupError(f"the {vendor} back end has no {arch}, only {', '.join(by_arch)}")
    targets = tuple(by_arch[arch] for arch in dict.fromkeys(wanted))
    unused = [f"{c.name} ({c.target.arch})" for c in cards if c.target not in targets]
    note = f"these GPUs were not used because they differ from the first: {', '.join(unused)}"
    notes = [note] if unused and not archs else []
    return Choice(vendor, targets, tuple(c for c in cards if c.target in targets), tuple(notes))
