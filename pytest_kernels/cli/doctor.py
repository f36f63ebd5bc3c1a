"""`pytest-kernels doctor`: checks the compilers, GPUs, emulator and cache."""

from __future__ import annotations

import argparse
import importlib
import tempfile
import textwrap
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from pytest_kernels.backends.gpu.discovery import discover_cards
from pytest_kernels.backends.gpu.vendors import VENDORS
from pytest_kernels.backends.select import choose
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.cache.store import Store
from pytest_kernels.build.compilers.vendors import toolchains
from pytest_kernels.build.digests import Digests
from pytest_kernels.build.toolchain import CompileSettings, Toolchain
from pytest_kernels.cli import cache, project
from pytest_kernels.device.archs import names_of
from pytest_kernels.findings import BuildError, KernelFault, NotEmulated, SetupError
from pytest_kernels.plugin.options import SETTINGS, Settings
from pytest_kernels.runtime.gpu import Gpu, Preset
from pytest_kernels.runtime.state import GpuState, SharedDevice

_SECONDS = 120
_PROBE = "__global__ void probe(int* y) { y[threadIdx.x] = threadIdx.x; }\n"
_FOR_A_GPU = {
    "amd": "To use one, install ROCm 6 or later, and get access to /dev/kfd.",
    "nvidia": "To use one, install its driver and nvcc, and the extra `pytest-kernels[nvidia]`.",
}


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> int:
    parser.usage = "%(prog)s [--kernel-hipcc=PATH, or any other --kernel-* option]"
    options = parser.parse_known_args(argv)[1]
    problem: Exception | None = None
    try:
        settings, builddir = project.ask(_project, options, collects=False)
    except SetupError as error:
        # The project's own back end may be unavailable. Carry on with `auto`, so that the
        # sections below can show why.
        problem, anything = error, ["--kernel-backend=auto", "--kernel-arch="]
        settings, builddir = project.ask(_project, [*options, *anything], collects=False)
    for toolchain in toolchains(settings.hipcc, settings.nvcc):
        _section(toolchain.name, _compiler(toolchain, toolchain.vendor))
    for vendor in VENDORS:
        _section(f"{vendor} GPUs", _cards(vendor))
    _section("emulator", _emulator())
    _section("cache", cache.describe(Store(builddir, Digests())))
    try:
        if problem:
            raise problem
        print(f"ready: a kernel builds and runs: {_try_a_kernel(settings)}")
    except (BuildError, KernelFault, NotEmulated, SetupError) as error:
        print(f"not ready: {error}")
        return 1
    return 0


def _project(session: pytest.Session) -> tuple[Settings, Path]:
    return session.config.stash[SETTINGS], project.builddir(session)


def _section(title: str, lines: Iterator[str]) -> None:
    print(title, textwrap.indent("\n".join(lines), "  "), sep="\n", flush=True)


def _compiler(toolchain: Toolchain, vendor: str) -> Iterator[str]:
    def version_for(arch: str) -> str | Exception:
        try:
            return toolchain.inspect(CompileSettings(arch, (), Path.cwd()), _SECONDS).version
        except (BuildError, SetupError) as error:
            return error

    archs = names_of(vendor)
    with ThreadPoolExecutor() as pool:
        answers = dict(zip(archs, pool.map(version_for, archs), strict=True))
    known = [arch for arch in archs if isinstance(answers[arch], str)]
    if not known:
        yield f"missing: {answers[archs[0]]}"
        if vendor == "nvidia":
            yield "nvcc is needed only for NVIDIA GPUs."
        return
    yield f"{toolchain.describe()}: {answers[known[0]]}"
    yield f"builds for {', '.join(known)}"
    if others := [arch for arch in archs if arch not in known]:
        yield (
            f"cannot build for {', '.join(others)}; choose another release of the compiler with"
            f" --kernel-{toolchain.name}"
        )


def _cards(vendor: str) -> Iterator[str]:
    cards = discover_cards(vendor, None)
    if isinstance(cards, str):
        yield from (f"none: {cards}", _FOR_A_GPU[vendor])
        return
    for card in cards:
        yield f"{card.name}: {card.target.arch}, {card.target.cus} compute units, {card.driver}"


def _emulator() -> Iterator[str]:
    try:
        core = importlib.import_module("pytest_kernels.emulator.machine.native").core
        yield f"built, using the {core.__name__.rpartition('_')[2]} variant of its core"
    except SetupError as error:
        yield f"missing: {error}"


def _try_a_kernel(settings: Settings) -> str:
    choice = choose(settings.backend, settings.archs)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "probe.hip").write_text(_PROBE)
        builder = Builder(folder / "build", *toolchains(settings.hipcc, settings.nvcc))
        for target in choice.targets:
            with closing(choice.open(target, builder)) as backend:
                gpu = Gpu(
                    GpuState(SharedDevice(backend, builder, settings.flags, _SECONDS)),
                    Preset(folder),
                )
                y = gpu.out(4, "int32")
                gpu.kernel("probe.hip", "probe").launch(y, grid=1, block=4)
                if (got := y.numpy().tolist()) != [0, 1, 2, 3]:
                    raise SetupError(f"the test kernel should write [0, 1, 2, 3], but wrote {got}")
    return str(choice)
