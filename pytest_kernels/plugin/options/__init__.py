"""The command-line options and their ini keys."""

from __future__ import annotations

import functools
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pytest

from pytest_kernels import cpu_share
from pytest_kernels.findings import SetupError, SpecError
from pytest_kernels.plugin.names import LISTER
from pytest_kernels.plugin.options import parsers
from pytest_kernels.plugin.options.parsers import Shard
from pytest_kernels.tools import SAMPLER, TOOLS, Sampling, Toolbox

if TYPE_CHECKING:
    from pytest_kernels.backends.select import Choice
    from pytest_kernels.coverage.options import CoverageOptions
    from pytest_kernels.device.archs import Target

T = TypeVar("T")

DEFAULT_TIMEOUT = 60.0
DEFAULT_REPEATS = 20
DEFAULT_THRESHOLD = 1.0
DEFAULT_TRACE = "kernels-trace.json"
# The metavar of an option that takes no value.
_SWITCH = None
# Maps each option's name to its metavar and help text.
_OPTIONS = {
    "backend": ("auto|amd|nvidia|emulator", "where kernels run (default: auto)"),
    "arch": (
        "ARCH[,ARCH…]",
        "architectures to run each case on (default: the GPU's, or gfx90a, or sm_80 for CUDA)",
    ),
    "level": ("auto|ir|isa", "whether the emulator runs IR or AMD machine code (default: auto)"),
    "hipcc": ("PATH", "the compiler for AMD targets (default: $HIPCC, else hipcc on PATH)"),
    "nvcc": ("PATH", "the compiler for NVIDIA targets (default: $NVCC, else an installed nvcc)"),
    "flags": ("FLAGS", "extra compiler flags for every kernel; may be repeated"),
    "builddir": ("DIR", "where builds are kept (default: in pytest's cache)"),
    "set": ("AXIS=VALUE[,VALUE…]", "replace the values of an axis; may be repeated"),
    "seed": ("N", "the seed for the random inputs of specs (default: 0)"),
    "timeout": ("SECONDS", f"the time limit for one launch (default: {DEFAULT_TIMEOUT:g})"),
    "threads": (
        "N|auto",
        "the CPU threads that emulate one launch (default:"
        f" ${cpu_share.THREADS_VARIABLE}, else auto, which shares the cores among workers)",
    ),
    "build_only": (_SWITCH, "build the selected instances and run nothing; needs no GPU"),
    "no_build": (_SWITCH, "take every instance from the build directory; needs no compiler"),
    "depfile": ("FILE", "with --kernel-build-only, write its dependencies as a Make rule"),
    "shard": ("I/N", "run part I of N, counted from 1; an instance's cases stay together"),
    "explore": ("N", "add N cases to each instance, with sizes and inputs that no spec lists"),
    "shrink": (_SWITCH, "reduce a failing case to the smallest sizes that still fail"),
    "dump": ("DIR", "save each failing test's inputs, outputs and reference as .npz"),
    "measure": (_SWITCH, "print each case's resources and counters"),
    "time": (_SWITCH, "on a GPU, time each case that passes"),
    "repeats": ("N", f"timed runs per case with --kernel-time (default: {DEFAULT_REPEATS})"),
    "save": ("FILE", "add the measurements of the cases that pass to this baseline"),
    "compare": ("FILE", "fail the cases that regress from this baseline"),
    "threshold": (
        "PERCENT",
        f"how far a resource or counter may regress (default: {DEFAULT_THRESHOLD:g})",
    ),
    "json": ("FILE", "write a JSON report of every case"),
    "html": ("FILE", "write a self-contained HTML report of every case"),
    "cov": (_SWITCH, "report the line and branch coverage of device code; needs the emulator"),
    "cov_report": (
        "KIND",
        "term, term-missing, lcov:FILE, xml:FILE or html:DIR (default: term); may be repeated",
    ),
    "cov_fail_under": ("PERCENT", "fail the run if its coverage is less than this"),
    "cov_branch": (_SWITCH, "count branches as well as lines in the percentage of coverage"),
    "cov_omit": ("GLOB", "leave the matching files out of coverage; may be repeated"),
    "cov_file": ("FILE", "where coverage data is kept (default: .kernel-coverage)"),
    "cov_append": (_SWITCH, "add to the coverage data of earlier runs"),
    "no_cov": (_SWITCH, "measure no coverage, whatever other options say"),
    "tools": ("NAME[,NAME…]", f"the tools to enable: {', '.join([*TOOLS, SAMPLER])}"),
    "sample": ("N|PERCENT%", "pass only every Nth launch, or a random percentage, to the tools"),
    "sample_filter": ("REGEX", "pass only the launches of matching kernels to the tools"),
    "trace": ("FILE", f"enable the trace tool and name its file (default: {DEFAULT_TRACE})"),
}
_LOCAL_WORKERS = "kernels-local-workers"
_REPEATED = ("flags", "set", "cov_report", "cov_omit")
# pytest's native TOML table takes unquoted numbers only for ini keys of a numeric type, and
# those types need pytest 8.4.
_NUMERIC = {
    "explore": "int",
    "seed": "int",
    "repeats": "int",
    "timeout": "float",
    "threshold": "float",
    "cov_fail_under": "float",
}


# This class is not frozen, because that would add two milliseconds to every pytest start-up.
@dataclass(eq=False, repr=False)
class Settings:
    backend: str
    archs: Sequence[str]
    level: str
    # The id that all workers of one xdist run share; None outside a worker.
    run_id: str | None
    hipcc: str | None
    nvcc: str | None
    flags: tuple[str, ...]
    builddir: Path | None
    overrides: Mapping[str, Sequence[str]]
    seed: int
    timeout: float
    # None means `auto`.
    threads: int | None
    # The processes that run tests on this machine at once.
    local_workers: int
    build_only: bool
    no_build: bool
    depfile: Path | None
    shard: Shard | None
    # Whether kernels are launched, and so whether the GPU must be there.
    runs: bool
    # The cases to add to each instance.
    explore: int
    shrink: bool
    dump: Path | None
    measure: bool
    # Timed runs per case; 0 without --kernel-time.
    repeats: int
    save: Path | None
    compare: Path | None
    # Allowed regression as a fraction: 0.01 is 1%.
    threshold: float
    json: Path | None
    html: Path | None
    junit: bool
    toolbox: Toolbox
    coverage: CoverageOptions | None

    @property
    def counts(self) -> bool:
        """Whether any requested output needs the emulator's counters."""
        return self.reports or self.junit

    @property
    def reports(self) -> bool:
        return any((self.measure, self.save, self.compare, self.json, self.html))

    @functools.cached_property
    def choice(self) -> Choice:
        from pytest_kernels.backends.select import choose, choose_to_build

        try:
            made = (choose if self.runs else choose_to_build)(self.backend, self.archs, self.run_id)
        except (SetupError, SpecError) as error:
            raise pytest.UsageError(str(error)) from None
        if self.coverage and self.runs and made.backend != "emulator":
            raise pytest.UsageError(
                "--kernel-cov needs the emulator, but the back end is a GPU"
                f" ({made.backend}); add --kernel-backend=emulator, or --kernel-no-cov"
            )
        return made


SETTINGS: pytest.StashKey[Settings] = pytest.StashKey()


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("kernels", "GPU kernels")
    for name, (metavar, description) in _OPTIONS.items():
        kind: Any = "args" if name in _REPEATED else "string"
        if pytest.version_tuple[:2] >= (8, 4):
            kind = _NUMERIC.get(name, kind)
        if metavar is _SWITCH:
            group.addoption(_flag(name), action="store_const", const=True, help=description)
            kind = "bool"
        else:
            action = "append" if name in _REPEATED else "store"
            group.addoption(_flag(name), action=action, metavar=metavar, help=description)
        parser.addini(f"kernel_{name}", f"same as {_flag(name)}", type=kind, default=None)
    parser.addini("kernel_files", "glob patterns for spec files", "args", ["*_kernelspec.py"])


def _flag(name: str) -> str:
    return f"--kernel-{name.replace('_', '-')}"


def is_spec_file(path: Path, config: pytest.Config) -> bool:
    """Matches `path` against `kernel_files`, whose patterns work like those of `python_files`."""
    return any(
        fnmatch(str(path), str(Path("*", pattern)))
        if "/" in pattern
        else fnmatch(path.name, pattern)
        for pattern in config.getini("kernel_files")
    )


def read_settings(config: pytest.Config) -> Settings:
    def last(name: str, parse: Callable[[Any, Path], T], default: T) -> T:
        return _last(config, name, parse, default)

    build_only, no_build = (
        last(name, parsers.read_switch, False) for name in ("build_only", "no_build")
    )
    # --kernel-build-only or --kernel-no-build on the command line overrides both ini keys.
    if config.getoption("kernel_build_only") != config.getoption("kernel_no_build"):
        no_build = bool(config.getoption("kernel_no_build"))
        build_only = not no_build
    repeats = last("repeats", parsers.read_repeats, DEFAULT_REPEATS)
    if not last("time", parsers.read_switch, False):
        repeats = 0
    seed = last("seed", parsers.read_integer, 0)
    toolbox = _toolbox(
        last("tools", parsers.read_tool_names, []),
        last("sample", parsers.read_sampling, None),
        last("sample_filter", parsers.read_pattern, None),
        last("trace", parsers.read_file, None),
        config.invocation_params.dir / DEFAULT_TRACE,
        seed,
    )
    settings = Settings(
        backend=last("backend", lambda text, _: text.strip().lower(), "auto"),
        archs=last("arch", lambda text, _: text.replace(",", " ").split(), []),
        level=last("level", parsers.read_level, "auto"),
        run_id=getattr(config, "workerinput", {}).get("testrunuid"),
        hipcc=last("hipcc", parsers.read_program, None),
        nvcc=last("nvcc", parsers.read_program, None),
        flags=tuple(flag for flags in _read(config, "flags", parsers.read_flags) for flag in flags),
        builddir=last("builddir", parsers.read_path, None),
        overrides=dict(
            each for pairs in _read(config, "set", parsers.read_overrides) for each in pairs
        ),
        seed=seed,
        timeout=last("timeout", parsers.read_timeout, DEFAULT_TIMEOUT),
        threads=_threads(config),
        local_workers=getattr(config, "workerinput", {}).get(_LOCAL_WORKERS, 1),
        build_only=build_only,
        no_build=no_build,
        depfile=last("depfile", parsers.read_file, None),
        shard=last("shard", parsers.read_shard, None),
        runs=not (build_only or config.pluginmanager.has_plugin(LISTER)),
        explore=last("explore", parsers.read_count, 0),
        shrink=last("shrink", parsers.read_switch, False),
        dump=last("dump", parsers.read_path, None),
        measure=last("measure", parsers.read_switch, False) or bool(repeats),
        repeats=repeats,
        save=last("save", parsers.read_file, None),
        compare=last("compare", parsers.read_file, None),
        threshold=last("threshold", parsers.read_percent, DEFAULT_THRESHOLD) / 100,
        json=last("json", parsers.read_file, None),
        html=last("html", parsers.read_file, None),
        junit=bool(config.getoption("xmlpath", None)),
        toolbox=toolbox,
        coverage=_coverage(config),
    )
    _refuse_conflicts(config, settings)
    if (paths := _named_paths(settings)) and not hasattr(config, "workerinput"):
        from pytest_kernels.plugin.options.destinations import refuse_losses

        refuse_losses(config, paths)
    # Choose an explicit back end or architecture now, so that a bad one is reported at once.
    # The default choice cannot fail, so it is left until a kernel test needs it.
    if (settings.backend != "auto" or settings.archs) and not _has_remote_workers(config):
        settings.choice  # noqa: B018
    return settings


def _threads(config: pytest.Config) -> int | None:
    if given := list(_read(config, "threads", parsers.read_threads)):
        return given[-1]
    try:
        return cpu_share.default_threads()
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None


def count_local_workers(node: Any) -> None:
    """Tells an xdist worker how many run on its machine, itself included."""

    def machine(spec: Any) -> object:
        return spec.via, spec.ssh or spec.vagrant_ssh or (spec.socket or "").rpartition(":")[0]

    machines = [machine(spec) for spec in node.nodemanager.specs]
    node.workerinput[_LOCAL_WORKERS] = max(1, machines.count(machine(node.gateway.spec)))


def _coverage(config: pytest.Config) -> CoverageOptions | None:
    """Asking for a report or a limit on the command line also turns coverage on."""

    def is_on(name: str) -> bool:
        return _last(config, name, parsers.read_switch, False)

    is_implied = any(config.getoption(f"kernel_cov_{name}") for name in ("report", "fail_under"))
    if is_on("no_cov") or not (is_implied or is_on("cov")):
        return None
    from pytest_kernels.coverage import options

    named, appends = _last(config, "cov_file", parsers.read_file, None), is_on("cov_append")
    shard = None if appends else _last(config, "shard", parsers.read_shard, None)
    suffix = f".{shard.number}-of-{shard.total}" if shard else ""
    omitted = _read(config, "cov_omit", lambda texts, _: list(texts))
    return options.CoverageOptions(
        root=config.rootpath,
        reports=_last(config, "cov_report", options.read_reports, [options.Report(options.TERM)]),
        fail_under=_last(config, "cov_fail_under", options.read_fail_under, None),
        counts_branches=is_on("cov_branch"),
        omit=[pattern for patterns in omitted for pattern in patterns],
        data_file=named or config.invocation_params.dir / f"{options.DATA_FILE}{suffix}",
        appends=appends,
        needs_data_file=bool(named or appends),
    )


def _toolbox(
    names: list[str],
    sampling: Sampling | None,
    pattern: re.Pattern[str] | None,
    trace: Path | None,
    default_trace: Path,
    seed: int,
) -> Toolbox:
    """Giving a tool's own option, such as --kernel-trace, also enables that tool."""
    if sampling or pattern:
        sampling = (sampling or Sampling())._replace(names=pattern, seed=seed)
    elif SAMPLER in names:
        raise pytest.UsageError("the sampler needs --kernel-sample or --kernel-sample-filter")
    if trace:
        names = [*names, "trace"]
    tools = dict.fromkeys(name for name in names if name != SAMPLER)
    return Toolbox(tuple(tools), sampling, trace or default_trace)


def _refuse_conflicts(config: pytest.Config, settings: Settings) -> None:
    if settings.build_only and settings.no_build:
        raise pytest.UsageError("give only one of --kernel-build-only and --kernel-no-build")
    if settings.depfile and not settings.build_only:
        raise pytest.UsageError("--kernel-depfile needs --kernel-build-only")
    if settings.shard and (config.getoption("lf", False) or config.getoption("stepwise", False)):
        raise pytest.UsageError(
            "--kernel-shard cannot be used with --lf or --sw: each machine remembers different"
            " failures, so some tests would be in no shard; leave --kernel-shard out"
        )


def _named_paths(settings: Settings) -> dict[str, Path]:
    """Maps each option that names a file or a folder in this run to its path."""
    names = ("json", "html", "save", "compare", "depfile", "dump", "builddir")
    paths = {name: getattr(settings, name) for name in names}
    if "trace" in settings.toolbox.names:
        paths["trace"] = settings.toolbox.trace
    if settings.coverage:
        reports = settings.coverage.reports
        paths |= {f"cov-report={report.kind}": report.path for report in reports}
        paths["cov_file"] = settings.coverage.data_file
    return {_flag(name): path for name, path in paths.items() if path}


def _has_remote_workers(config: pytest.Config) -> bool:
    """Whether this is the controller of remote xdist workers, which needs no GPU itself."""
    places = config.getoption("tx", None) or []
    return not hasattr(config, "workerinput") and any("popen" not in each for each in places)


def forget_discovery(config: pytest.Config, settings: Settings, run_id: str) -> None:
    """Makes the controller delete its workers' shared lists of GPUs when the run ends."""
    from pytest_kernels.backends.select import candidates

    if candidates(settings.backend):
        from pytest_kernels.backends.gpu.discovery import forget

        config.add_cleanup(functools.partial(forget, run_id))


def typed_axes(config: pytest.Config) -> list[str]:
    """Returns the axes that --kernel-set names on the command line.

    Axes in the ini file are left out, because they may be meant for specs that are not collected.
    """
    return [
        axis for axis, _ in parsers.read_overrides(config.getoption("kernel_set") or [], Path())
    ]


def rerun_options(
    config: pytest.Config, settings: Settings, target: Target | None
) -> Iterator[str]:
    """Yields the options that a new command line needs to repeat a test that ran on `target`."""
    choice = settings.choice.serving(target) if target else settings.choice
    yield f"--kernel-arch={','.join(each.arch for each in choice.targets)}"
    default_options = [*config.getini("addopts"), *os.environ.get("PYTEST_ADDOPTS", "").split()]
    if any(option.startswith("-m") for option in default_options):
        yield from ("-m", "")
    if config.getoption("kernel_no_build"):
        yield "--kernel-no-build"
    if settings.build_only:
        yield "--kernel-build-only"
    if (settings.no_build or settings.build_only) and config.getoption("kernel_builddir"):
        yield f"--kernel-builddir={config.getoption('kernel_builddir')}"
    if settings.seed or config.getoption("kernel_seed"):
        yield f"--kernel-seed={settings.seed}"
    if config.getoption("kernel_explore"):
        yield f"--kernel-explore={settings.explore}"
    if config.getoption("kernel_time"):
        yield "--kernel-time"
    for name in "backend level hipcc nvcc flags set timeout compare threshold".split():
        typed = config.getoption(f"kernel_{name}") or []
        yield from (
            f"--kernel-{name}={each}" for each in (typed if name in _REPEATED else [typed]) if each
        )


def _last(config: pytest.Config, name: str, parse: Callable[[Any, Path], T], default: T) -> T:
    given = list(_read(config, name, parse))
    return given[-1] if given else default


def _read(config: pytest.Config, name: str, parse: Callable[[Any, Path], T]) -> Iterator[T]:
    """Yields an option's value from the ini file, then its value from the command line.

    Paths are relative to the ini file and to the current directory, respectively.
    """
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
