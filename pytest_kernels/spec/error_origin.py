"""Tying an error to the keyword of the spec that caused it, so that its line can be cited."""

from __future__ import annotations

from typing import TypeVar

from pytest_kernels.findings import SpecError

E = TypeVar("E", bound=BaseException)


class blame:
    """Within it, an error that has no keyword yet gets this one."""

    def __init__(self, keyword: str) -> None:
        self.keyword = keyword

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            blamed(error, self.keyword)


def blamed(error: E, keyword: str) -> E:
    vars(error).setdefault("spec_keyword", keyword)
    return error


def culprit(error: BaseException) -> str | None:
    return vars(error).get("spec_keyword")


def mistake(keyword: str, message: str) -> SpecError:
    return blamed(SpecError(message), keyword)
