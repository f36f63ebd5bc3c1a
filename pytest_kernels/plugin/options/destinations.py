"""Refuses options whose output would replace a file that is not theirs, before any test runs."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import pytest

from pytest_kernels.findings import SetupError
from pytest_kernels.report import output_files

_FORMATS = {
    "--kernel-json": output_files.REPORT,
    "--kernel-html": output_files.PAGE,
    "--kernel-save": output_files.BASELINE,
    "--kernel-trace": output_files.TRACE,
    "--kernel-depfile": output_files.DEPFILE,
}
_FOLDERS = {"--kernel-dump", "--kernel-builddir"}
# A run may update the baseline that it is compared with.
_MAY_SHARE = ({"--kernel-save", "--kernel-compare"}, _FOLDERS)


def refuse_losses(config: pytest.Config, paths: Mapping[str, Path]) -> None:
    """`paths` maps each of our options that names a file or a folder to its path."""
    _refuse_shared({**paths, **dict(_pytests_outputs(config))})
    for option, path in paths.items():
        try:
            _check(option, path)
        except FileExistsError as error:
            advice = "name another file, or delete this one"
            raise pytest.UsageError(f"{option}: {error}; {advice}") from None
        except (OSError, SetupError) as error:
            raise pytest.UsageError(f"{option}: {error}") from None


def _check(option: str, path: Path) -> None:
    if option in _FORMATS:
        output_files.require_replaceable(path, _FORMATS[option])
        if not output_files.is_stream(path) and _receives_output(path):
            raise SetupError(f"pytest's own output goes to {path}; name another file")
    elif option in _FOLDERS and path.exists() and not path.is_dir():
        raise SetupError(f"{path} is a file; name a directory")
    elif option == "--kernel-builddir":
        from pytest_kernels.build.cache.layout import require_no_foreign_files

        require_no_foreign_files(path)


def _refuse_shared(paths: Mapping[str, Path]) -> None:
    files = {option: path for option, path in paths.items() if not output_files.is_stream(path)}
    for (first, path), (second, other) in itertools.combinations(files.items(), 2):
        is_ours = first.startswith("--kernel-")
        if is_ours and {first, second} not in _MAY_SHARE and _is_same(path, other):
            raise pytest.UsageError(f"{first} and {second} both name {path}; give each its own")


def _pytests_outputs(config: pytest.Config) -> Iterator[tuple[str, Path]]:
    names = {
        "--junitxml": config.getoption("xmlpath", None),
        "--log-file": config.getoption("log_file", None),
        "--debug": config.getoption("debug", None),
        "--report-log": config.getoption("report_log", None),
        "--html": config.getoption("htmlpath", None),
    }
    if config.pluginmanager.has_plugin("logging"):
        names["--log-file"] = names["--log-file"] or config.getini("log_file")
    for option, name in names.items():
        if name and isinstance(name, str):
            yield option, config.invocation_params.dir / os.path.expanduser(name)  # noqa: PTH111


def _is_same(path: Path, other: Path) -> bool:
    try:
        return path.samefile(other)
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other)


def _receives_output(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return any(os.path.samestat(path.stat(), os.fstat(stream)) for stream in (1, 2))
    return False
