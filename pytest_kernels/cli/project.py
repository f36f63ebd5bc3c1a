"""Queries the project in the current directory through pytest, with its ini file and conftests."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import pytest

from pytest_kernels.findings import SetupError
from pytest_kernels.plugin.names import LISTER
from pytest_kernels.plugin.options import SETTINGS
from pytest_kernels.plugin.session.paths import default_builddir

T = TypeVar("T")
_SUCCESS = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


class _QueryPlugin(Generic[T]):
    def __init__(self, question: Callable[[pytest.Session], T], collects: bool, name: str) -> None:
        self.__name__ = name
        self._question, self._collects = question, collects
        self.answers: list[T] = []
        self.error: BaseException | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool | None:
        return None if self._collects else True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        # pytest would present an error as its own, and ctrl-C as an exit status.
        try:
            if not session.testsfailed:
                self.answers.append(self._question(session))
        except BaseException as error:
            self.error = error


def ask(
    question: Callable[[pytest.Session], T],
    arguments: Sequence[str] = (),
    collects: bool = True,
    runner: object = None,
) -> T:
    """Runs `pytest --collect-only`, and returns the result of `question(session)`.

    pytest's output is hidden. If pytest fails, that output becomes the message of a SetupError.
    `runner` is a plugin that runs tests itself, so programs are built to list their cases.
    """
    plugin = _QueryPlugin(question, collects, "kernels-query" if runner else LISTER)
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        status = pytest.main(
            ["--collect-only", "-qq", *arguments], [plugin, *filter(None, [runner])]
        )
    if plugin.error:
        raise plugin.error
    if status not in _SUCCESS or not plugin.answers:
        raise SetupError(printed.getvalue().strip().removeprefix("ERROR: "))
    return plugin.answers[0]


def builddir(session: pytest.Session) -> Path:
    config = session.config
    return config.stash[SETTINGS].builddir or default_builddir(config)
