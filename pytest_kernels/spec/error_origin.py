"""Records which keyword of a spec caused an error, so that the failure can cite its line."""

from __future__ import annotations

from typing import TypeVar

from pytest_kernels.findings import SpecError

E = TypeVar("E", bound=BaseException)


class in_keyword:
    """A context that attributes errors to `keyword`, unless they already have a keyword."""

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
