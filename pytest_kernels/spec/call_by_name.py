"""Calls users' callables with the values that their parameters name, like pytest's fixtures."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import numpy as np

from pytest_kernels.findings import SpecError, suggest

T = TypeVar("T")


def parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    return (_cached_parameters if isinstance(function, Hashable) else _parameters)(function)


def _parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    if isinstance(function, np.ufunc):
        names = ["x"] if function.nin == 1 else [f"x{at + 1}" for at in range(function.nin)]
        return {name: inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names}
    try:
        named = inspect.signature(function).parameters
    except ValueError:
        raise SpecError(
            f"the parameters of {function!r} cannot be inspected; wrap it in a lambda"
        ) from None
    if (getattr(function, "__module__", None) or "").partition(".")[0] == "numpy":
        # A numpy function's optional `dtype` or `axis` must not receive the axis of that name.
        return {name: each for name, each in named.items() if each.default is each.empty}
    return named


_cached_parameters = functools.lru_cache(maxsize=4096)(_parameters)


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
