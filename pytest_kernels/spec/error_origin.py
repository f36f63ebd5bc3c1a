"""Tying an error to the keyword of the spec that caused it, so that its line can be cited."""

from __future__ import annotations

from typing import TypeVar

from pytest_kernels.findings import SpecError

E = TypeVar("E", bound=BaseException)


class in_keyword:
    """Within it, an error that has no keyword yet gets this one."""

    def __init__(self, keyword: str) -> None:
        self.keyword = keyword

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            with_keyword(error, self.keyword)


def with_keyword(error: E, keyword: str) -> E:
    vars(error).setdefault("spec_keyword", keyword)
    return error


def keyword_of(error: BaseException) -> str | None:
    return vars(error).get("spec_keyword")


def keyword_error(keyword: str, message: str) -> SpecError:
    return with_keyword(SpecError(message), keyword)
