"""The command-line options and their ini keys."""

from __future__ import annotations

import functools
import math
import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, TypeVar

import pytest

from pytest_kernels.backends.select import NAMES, Choice, candidates, choose, choose_to_build
from pytest_kernels.build.relocation import PATH_FLAGS
from pytest_kernels.findings import SetupError, SpecError
from pytest_kernels.plugin.state import LISTER

T = TypeVar("T")

DEFAULT_TIMEOUT = 60.0
_SWITCH = None
# name: metavar, help
_OPTIONS = {
    "backend": ("|".join(NAMES), "where kernels run (default: auto)"),
    "arch": ("ARCH[,ARCH…]", "run each case on each of these (default: the GPU's, or gfx90a)"),
    "hipcc": ("PATH", "the compiler (default: $HIPCC, else hipcc on PATH)"),
    "nvcc": ("PATH", "the compiler for NVIDIA GPUs (default: $NVCC, else nvcc on PATH)"),
    "flags": ("FLAGS", "further compiler flags for every kernel; may be repeated"),
    "builddir": ("DIR", "where builds are kept (default: in pytest's cache)"),
    "set": ("AXIS=VALUE[,VALUE…]", "replace the values of an axis; may be repeated"),
    "seed": ("N", "vary the random inputs of specs (default: 0)"),
    "timeout": ("SECONDS", f"the longest that one launch may take (default: {DEFAULT_TIMEOUT:g})"),
    "build_only": (_SWITCH, "build the selected instances and run nothing; needs no GPU"),
    "no_build": (_SWITCH, "take every instance from the build directory; needs no compiler"),
    "depfile": ("FILE", "with --kernel-build-only, write what the build read, as a Make rule"),
    "shard": ("I/N", "run part I of N, counted from 1; an instance's cases stay together"),
}
_REPEATED = ("flags", "set")
# pytest's native TOML table wants numbers unquoted, which pytest 8.3 cannot declare.
_NUMERIC = {"seed": "int", "timeout": "float"} if pytest.version_tuple[:2] >= (8, 4) else {}


@dataclass(frozen=True)
class Shard:
    index: int
    count: int

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


@dataclass(frozen=True)
class Settings:
    backend: str
    archs: Sequence[str]
    # Shared by the workers of one xdist run.
    run_id: str | None
    hipcc: str | None
    nvcc: str | None
    flags: tuple[str, ...]
    builddir: Path | None
    overrides: Mapping[str, Sequence[str]]
    seed: int
    timeout: float
    build_only: bool
    no_build: bool
    depfile: Path | None
    shard: Shard | None
    # Whether kernels are launched, and so whether the GPU must be there.
    runs: bool

    @functools.cached_property
    def choice(self) -> Choice:
        try:
            return (choose if self.runs else choose_to_build)(self.backend, self.archs, self.run_id)
        except (SetupError, SpecError) as error:
            raise pytest.UsageError(str(error)) from None


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("kernels", "GPU kernels")
    for name, (metavar, description) in _OPTIONS.items():
        kind: Any = "args" if name in _REPEATED else _NUMERIC.get(name, "string")
        if metavar is _SWITCH:
            group.addoption(_flag(name), action="store_const", const=True, help=description)
            kind = "bool"
        else:
            action = "append" if name in _REPEATED else "store"
            group.addoption(_flag(name), action=action, metavar=metavar, help=description)
        parser.addini(f"kernel_{name}", f"as {_flag(name)}", type=kind, default=None)
    parser.addini("kernel_files", "the names of spec files", "args", ["*_kernelspec.py"])


def _flag(name: str) -> str:
    return f"--kernel-{name.replace('_', '-')}"


def is_spec_file(path: Path, config: pytest.Config) -> bool:
    """Patterns work as in `python_files`."""
    return any(
        fnmatch(str(path), str(Path("*", pattern)))
        if "/" in pattern
        else fnmatch(path.name, pattern)
        for pattern in config.getini("kernel_files")
    )


def read_settings(config: pytest.Config) -> Settings:
    def last(name: str, parse: Callable[[Any, Path], T], default: T) -> T:
        values = list(_read(config, name, parse))
        return values[-1] if values else default

    build_only, no_build = (last(name, _switch, False) for name in ("build_only", "no_build"))
    # One of the two that is typed wins over the other in the ini file.
    if config.getoption("kernel_build_only") != config.getoption("kernel_no_build"):
        no_build = bool(config.getoption("kernel_no_build"))
        build_only = not no_build
    settings = Settings(
        backend=last("backend", lambda text, _: text.strip().lower(), "auto"),
        archs=last("arch", lambda text, _: text.replace(",", " ").split(), []),
        run_id=getattr(config, "workerinput", {}).get("testrunuid"),
        hipcc=last("hipcc", _program, None),
        nvcc=last("nvcc", _program, None),
        flags=tuple(flag for flags in _read(config, "flags", _flags) for flag in flags),
        builddir=last("builddir", _path, None),
        overrides=dict(each for pairs in _read(config, "set", _overrides) for each in pairs),
        seed=last("seed", _seed, 0),
        timeout=last("timeout", _timeout, DEFAULT_TIMEOUT),
        build_only=build_only,
        no_build=no_build,
        depfile=last("depfile", _path, None),
        shard=last("shard", _shard, None),
        runs=not (build_only or config.pluginmanager.has_plugin(LISTER)),
    )
    _refuse_conflicts(config, settings)
    # Plain `auto` cannot fail, so it waits for a kernel test. The rest is refused at once.
    if (settings.backend != "auto" or settings.archs) and not _has_remote_workers(config):
        settings.choice  # noqa: B018
    return settings


def _refuse_conflicts(config: pytest.Config, settings: Settings) -> None:
    if settings.build_only and settings.no_build:
        raise pytest.UsageError("give only one of --kernel-build-only and --kernel-no-build")
    if settings.depfile and not settings.build_only:
        raise pytest.UsageError("--kernel-depfile needs --kernel-build-only")
    if settings.shard and (config.getoption("lf", False) or config.getoption("stepwise", False)):
        raise pytest.UsageError(
            "--kernel-shard with --lf or --sw would lose tests, as each machine has its own"
            " failures; leave --kernel-shard out"
        )


def _has_remote_workers(config: pytest.Config) -> bool:
    """Their controller needs no GPU."""
    places = config.getoption("tx", None) or []
    return not hasattr(config, "workerinput") and any("popen" not in each for each in places)


def forget_survey(config: pytest.Config, settings: Settings, run_id: str) -> None:
    """Has the controller remove what its workers share about the GPUs, when the run ends."""
    if candidates(settings.backend):
        from pytest_kernels.backends.gpu.survey import forget

        config.add_cleanup(functools.partial(forget, run_id))


def typed_axes(config: pytest.Config) -> list[str]:
    """Those that the command line sets. One in the ini file may be meant for other specs."""
    return [axis for axis, _ in _overrides(config.getoption("kernel_set") or [], Path())]


def rerun_options(config: pytest.Config, settings: Settings) -> Iterator[str]:
    """What a new command line needs for a test to run as it just did."""
    yield f"--kernel-arch={','.join(target.arch for target in settings.choice.targets)}"
    standing = [*config.getini("addopts"), *os.environ.get("PYTEST_ADDOPTS", "").split()]
    if any(option.startswith("-m") for option in standing):
        yield from ("-m", "")
    if config.getoption("kernel_no_build"):
        yield "--kernel-no-build"
    if settings.build_only:
        yield "--kernel-build-only"
    if (settings.no_build or settings.build_only) and config.getoption("kernel_builddir"):
        yield f"--kernel-builddir={config.getoption('kernel_builddir')}"
    if settings.seed or config.getoption("kernel_seed"):
        yield f"--kernel-seed={settings.seed}"
    for name in ("backend", "hipcc", "nvcc", "flags", "set", "timeout"):
        typed = config.getoption(f"kernel_{name}") or []
        yield from (
            f"--kernel-{name}={each}" for each in (typed if name in _REPEATED else [typed]) if each
        )


def _read(config: pytest.Config, name: str, parse: Callable[[Any, Path], T]) -> Iterator[T]:
    """The ini file's value, then the command line's. Paths start where each was written."""
    origin = f"kernel_{name}"
    try:
        written = config.getini(origin)
        if written not in (None, ""):
            yield parse(written, config.inipath.parent if config.inipath else config.rootpath)
        typed = config.getoption(origin)
        origin = _flag(name)
        if typed is not None:
            if name == "flags":
                typed = [flag for text in typed for flag in shlex.split(text)]
            yield parse(typed, config.invocation_params.dir)
    except (TypeError, ValueError, SpecError, pytest.UsageError) as error:
        raise pytest.UsageError(f"{origin}: {error}") from None


def _path(text: str, base: Path) -> Path | None:
    """Empty, as from an unset variable, it is the default and not the user's own folder."""
    return base / Path(text).expanduser() if text else None


def _program(text: str, base: Path) -> str | None:
    return str(base / Path(text).expanduser()) if os.sep in text else text or None


def _flags(flags: Sequence[str], base: Path) -> list[str]:
    """Each kernel is built in its own folder, so include paths become absolute."""
    result: list[str] = []
    for previous, flag in zip([None, *flags], flags, strict=False):
        if previous == "-include" and not (base / flag).exists():
            result.append(flag)  # The compiler looks for it on the include path.
        elif previous in PATH_FLAGS:
            result.append(str(base / flag))
        elif flag.startswith("-I") and flag != "-I":
            result.append(f"-I{base / flag[2:]}")
        else:
            result.append(flag)
    return result


def _overrides(texts: Sequence[str], _: Path) -> list[tuple[str, list[str]]]:
    pairs = []
    for text in texts:
        axis, _equals, rest = (part.strip() for part in text.partition("="))
        values = [value.strip() for value in rest.split(",")]
        if not (axis.isidentifier() and all(values)) or set(rest) & set("()[]"):
            raise ValueError(f"`{text}` is not like `n=1,1000` or `tile=16x16x16`")
        pairs.append((axis, _canonical(axis, values)))
    return pairs


def _canonical(axis: str, values: list[str]) -> list[str]:
    if not axis.endswith("dtype"):
        return values
    from pytest_kernels.spec import dtypes

    return list(map(dtypes.canonical, values)) if dtypes.is_dtype_axis(axis) else values


def _switch(value: object, _: Path) -> bool:
    return bool(value)


def _shard(text: str, _: Path) -> Shard | None:
    if not text:
        return None
    index, _slash, count = (part.strip() for part in text.partition("/"))
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise ValueError(f"`{text}` is not like `2/4`; shards are counted from 1")
    return Shard(int(index), int(count))


def _seed(text: object, _: Path) -> int:
    try:
        return int(str(text))
    except ValueError:
        raise ValueError(f"`{text}` is no integer") from None


def _timeout(text: object, _: Path) -> float:
    try:
        seconds = float(str(text))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ValueError(f"`{text}` is no positive number of seconds")
    return seconds
