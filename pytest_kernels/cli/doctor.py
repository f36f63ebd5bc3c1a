"""`pytest-kernels doctor`: checks the compilers, GPUs, emulator and cache."""

from __future__ import annotations

import argparse
import importlib
import os
import shlex
import tempfile
import textwrap
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from pytest_kernels.backends.gpu.discovery import discover_cards
from pytest_kernels.backends.gpu.vendors import VENDORS
from pytest_kernels.backends.select import Choice, choose
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.cache.store import Store
from pytest_kernels.build.compilers import llvm_tools
from pytest_kernels.build.compilers.vendors import toolchains
from pytest_kernels.build.digests import Digests
from pytest_kernels.build.toolchain import CompileSettings, Toolchain
from pytest_kernels.cli import cache, project, trial
from pytest_kernels.cxx.find import SUFFIXES, is_machine_code
from pytest_kernels.device.archs import (
    CDNA_NAMES,
    DEFAULT_CUDA_ARCH,
    emulated_target,
    is_emulated,
    names_of,
)
from pytest_kernels.findings import BuildError, KernelFault, NotEmulated, SetupError
from pytest_kernels.plugin.options import SETTINGS, Settings
from pytest_kernels.runtime.gpu import Gpu, Preset
from pytest_kernels.runtime.state import GpuState, SharedDevice

_SECONDS = 120
_PROBE = "__global__ void probe(int* y) { y[threadIdx.x] = threadIdx.x; }\n"
_NEEDED_FOR = {"amd": "HIP sources on AMD targets", "nvidia": "CUDA sources and NVIDIA targets"}
_FOR_A_GPU = {
    "amd": "To use one, install ROCm 6 or later, and get access to /dev/kfd.",
    "nvidia": "To use one, install its driver and nvcc, and the extra `pytest-kernels[nvidia]`.",
}


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> int:
    parser.usage = (
        "%(prog)s [SOURCE…] [--flags FLAGS] [--compile-commands FILE] [--kernel-* options]"
    )
    trial.add_options(parser)
    own, words = parser.parse_known_args(argv)
    files = (word for word in words if not word.startswith("-"))
    sources = [word for word in files if word.endswith(SUFFIXES) or is_machine_code(Path(word))]
    options = [word for word in words if word not in sources]
    if sources:
        return max(_try_a_source(Path(source), own, options) for source in sources)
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
    if problem:
        print(f"not ready: {problem}")
        return 1
    return _verdict(settings)


def _verdict(settings: Settings) -> int:
    """A project may use only one language, so one absent compiler is no failure."""
    try:
        choice = choose(settings.backend, settings.archs)
    except SetupError as error:
        print(f"not ready: {error}")
        return 1
    if not choice.emulates_cuda:
        return int(not _is_ready("a kernel", choice, settings))
    languages = {
        "a HIP kernel": choice,
        "a CUDA kernel": choice.serving(emulated_target(DEFAULT_CUDA_ARCH)),
    }
    named = settings.hipcc, settings.nvcc
    present = [
        path or each.is_installed for path, each in zip(named, toolchains(*named), strict=True)
    ]
    results = [
        _is_ready(what, each, settings)
        for (what, each), is_present in zip(languages.items(), present, strict=True)
        if is_present or not any(present)
    ]
    return int(not all(results))


def _is_ready(what: str, choice: Choice, settings: Settings) -> bool:
    try:
        _try_a_kernel(choice, settings)
    except (BuildError, KernelFault, NotEmulated, SetupError) as error:
        print(f"not ready: {error}")
        return False
    print(f"ready: {what} builds and runs: {choice}")
    return True


def _try_a_source(source: Path, own: argparse.Namespace, options: Sequence[str]) -> int:
    kernels = trial.kernels_in(source)
    attempt = trial.Trial(source, source.absolute().parent, own)
    print(source)
    if attempt.flags:
        origin = f", with those of {os.path.relpath(attempt.database)}" if attempt.database else ""
        print(f"  flags{origin}: {shlex.join(attempt.flags)}")
    if not kernels:
        noun = "kernel" if is_machine_code(source) else "`__global__` function"
        print(f"not ready: found no {noun} to build")
        return 1
    try:
        # A kernel that is no template needs no guess at its arguments.
        _, built = attempt.build([(min(kernels, key=lambda k: len(k.template)), False)], options)
    except (BuildError, SetupError) as error:
        print(f"not ready: {error}")
        return 1
    print(f"ready: `{built.request.entry}` builds for {built.request.arch}")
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
        yield f"{toolchain.name} is needed only for {_NEEDED_FOR[vendor]}."
        return
    yield f"{toolchain.describe()}: {answers[known[0]]}"
    yield f"builds for {', '.join(known)}"
    if vendor == "nvidia":
        yield f"the emulator runs {', '.join(filter(is_emulated, known))}"
    else:
        yield _machine_code(toolchain, [arch for arch in known if arch in CDNA_NAMES])
    if others := [arch for arch in archs if arch not in known]:
        yield (
            f"cannot build for {', '.join(others)}; choose another release of the compiler with"
            f" --kernel-{toolchain.name}"
        )


def _machine_code(toolchain: Toolchain, archs: Sequence[str]) -> str:
    if not archs:
        return "the emulator runs none of their machine code"
    tools = toolchain.inspect(CompileSettings(archs[0], (), Path.cwd()), _SECONDS)
    for name in ("llvm-objdump", "llvm-symbolizer"):
        if not llvm_tools.installed(name, Path(tools.files[0])):
            return f"the emulator cannot run machine code, because {name} is not installed"
    return f"the emulator runs the machine code of {', '.join(archs)}"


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


def _try_a_kernel(choice: Choice, settings: Settings) -> None:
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
