"""Formats a failure: the user's code, the message, and the command that reruns it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_kernels.findings import (
    BuildError,
    KernelFault,
    NotEmulated,
    ProgramFailed,
    SetupError,
    SpecError,
)
from pytest_kernels.plugin.failures.hints import hint
from pytest_kernels.plugin.names import IMPORT_ITEM, function_of, is_kernel_test
from pytest_kernels.plugin.options import SETTINGS, rerun_options
from pytest_kernels.plugin.session import RUN
from pytest_kernels.report.causes import Failure, cause_of
from pytest_kernels.report.tracebacks import hide_ours

_OURS = (BuildError, KernelFault, NotEmulated, ProgramFailed, SetupError, SpecError)
# These exceptions are not failures, or pytest has its own message for them.
_LEFT_ALONE = (pytest.skip.Exception, pytest.xfail.Exception, pytest.FixtureLookupError)
_FOOTNOTES: pytest.StashKey[list[str]] = pytest.StashKey()


def make_report(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    assert call.excinfo
    error, is_kernels = call.excinfo.value, is_kernel_test(item)
    if isinstance(error, _LEFT_ALONE) or not (is_kernels or isinstance(error, _OURS)):
        return (yield)
    original = error.__traceback__
    if not item.config.getoption("fulltrace", False):
        hide_ours(error)
    shown, error.__traceback__ = error.__traceback__, error.__traceback__ or original
    if shown:
        call.excinfo = pytest.ExceptionInfo.from_exception(error)
    report = yield
    if isinstance(error, SetupError) and hasattr(report, "wasxfail"):
        # An `xfail` is about the kernel, which never ran, so it must not hide a setup error.
        del report.wasxfail
        report.outcome = "failed"
    footer = [*filter(None, [hint(error)]), *item.stash.get(_FOOTNOTES, [])]
    if is_kernels:
        if not isinstance(error, BuildError | SetupError):
            footer += _ways_to_decline(item)
        footer.append(f"rerun: {rerun_command(item, item.name)}")
        if report.failed:
            report.kernel_failure = _failure(item, error)  # type: ignore[attr-defined]
    if shown is None:
        report.longrepr = _message_only(item, error, footer)
    elif footer and (traceback := getattr(report.longrepr, "reprtraceback", None)):
        traceback.extraline = "\n".join(filter(None, [traceback.extraline, *footer]))
    return report


def _ways_to_decline(item: pytest.Item) -> list[str]:
    """Names a case's costly features, since a kernel may rightly be meant for smaller sizes."""
    from pytest_kernels.plugin.collect.items import CaseItem

    if not isinstance(item, CaseItem):
        return []
    return [
        f"this case tests that {item.runner.spec.op.features[name].description}; if the kernel need"
        f' not allow that, write unsupported={{"{name}": "why"}}'
        for name in item.outline.costly_features(item.case)
    ]


def _message_only(item: pytest.Item, error: BaseException, footer: list[str]) -> Any:
    """Formats an error that has no frame in the user's code. A spec error cites its line."""
    path, line = item.path, (item.reportinfo()[1] or 0) + 1
    text = str(error) if isinstance(error, _OURS) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        path, line = Path(error.filename), error.lineno
        text = f"{_relative(item, path)}:{line}: SyntaxError: {error.msg}"
        text += f"\n  {error.text.strip()}" if error.text else ""
    elif not isinstance(error, KernelFault | NotEmulated | ProgramFailed | SetupError):
        text, line = _cite(item, error, text, line)
    if not isinstance(error, (*_OURS, SyntaxError)):
        footer = ["--full-trace shows where this error was raised", *footer]
    try:
        pytest.fail("\n".join([text, *footer]), pytrace=False)
    except pytest.fail.Exception:
        longrepr = pytest.ExceptionInfo.from_current().getrepr(style="value", chain=False)
    crash: Any = longrepr.reprcrash
    # pytest locates the failure at the `pytest.fail` call above. Point it at the user's file.
    crash.path, crash.lineno, crash.message = str(path), line, text
    return longrepr


def _cite(item: pytest.Item, error: BaseException, text: str, first: int) -> tuple[str, int]:
    from pytest_kernels.report.keyword_lines import keyword_line
    from pytest_kernels.spec.error_origin import keyword_of

    origin, file = getattr(item, "kernel_origin", None), _relative(item, item.path)
    line = keyword_line(origin, keyword_of(error)) if origin else first
    within = f"  in `{function_of(item)[-1]}`, {file}:{first}"
    if isinstance(error, BuildError):
        entry = f"\n  its {keyword_of(error)} is at {file}:{line}" if line != first else ""
        return f"{text}\n{within}{entry}", line
    cited = f"{file}:{line}: {text}"
    return (f"{cited}\n{within}" if line != first else cited), line


def _failure(item: pytest.Item, error: BaseException) -> Failure:
    from pytest_kernels.plugin.failures.shared_properties import (
        distinguishing_features,
        distinguishing_properties,
    )

    names = function_of(item)
    return {
        "cause": cause_of(error, "::".join([_relative(item, item.path), *names])),
        "spec": "::".join([str(item.path), *names]),
        "test": item.nodeid,
        "properties": distinguishing_properties(item),
        "features": distinguishing_features(item) if isinstance(error, KernelFault) else {},
    }


def add_footnote(item: pytest.Item, text: str) -> None:
    item.stash.setdefault(_FOOTNOTES, []).append(text)


def rerun_command(item: pytest.Item, name: str, more: Sequence[str] = ()) -> str:
    test = "::".join([_relative(item, item.path), *function_of(item)[:-1], name])
    test = test.removesuffix(f"::{IMPORT_ITEM}")
    run = item.config.stash.get(RUN, None)
    # A spec's case knows its target, and a plain test's state does.
    holder = getattr(item, "case", None) or (run and run.current)
    options = rerun_options(
        item.config, item.config.stash[SETTINGS], holder.target if holder else None
    )
    return shlex.join(["pytest", test, *options, *more])


def _relative(item: pytest.Item, path: Path) -> str:
    return os.path.relpath(path, item.config.invocation_params.dir)
