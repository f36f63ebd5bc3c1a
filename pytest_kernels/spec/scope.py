"""Calling users' callables with the names that they ask for, as pytest does with fixtures."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pytest_kernels.findings import SpecError, suggest

T = TypeVar("T")


@functools.lru_cache(maxsize=4096)
def parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def call(function: Callable[..., T], scope: Mapping[str, Any], role: str) -> T:
    """Call `function` with the entries of `scope` that it names. `role` names it in errors."""
    positional, keywords = [], dict[str, Any]()
    for name, parameter in parameters(function).items():
        if parameter.kind is parameter.VAR_KEYWORD:
            keywords = {**scope, **keywords}
        elif name in scope and parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(scope[name])
        elif name in scope:
            keywords[name] = scope[name]
        elif parameter.default is parameter.empty and parameter.kind != parameter.VAR_POSITIONAL:
            raise SpecError(f"`{role}` asks for `{name}`, which is unknown{suggest(name, scope)}")
    return function(*positional, **keywords)
