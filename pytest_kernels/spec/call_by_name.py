"""Calls users' callables with the values that their parameters name, like pytest's fixtures."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pytest_kernels.findings import SpecError, suggest

T = TypeVar("T")


class Signature(NamedTuple):
    """A callable's parameters, sorted once, since each case makes dozens of calls."""

    parameters: Mapping[str, inspect.Parameter]
    # The parameters other than `**keywords`, and those of them that need a value or a position.
    names: tuple[str, ...]
    required: frozenset[str]
    positional: tuple[str, ...]
    takes_rest: bool


def signature(function: Callable[..., object]) -> Signature:
    is_hashable = type(function).__hash__ is not None
    return (_cached_signature if is_hashable else _signature)(function)


def parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    return signature(function).parameters


def _signature(function: Callable[..., object]) -> Signature:
    every = _parameters(function)
    named = [each for each in every.values() if each.kind is not each.VAR_KEYWORD]
    required = (p.name for p in named if p.default is p.empty and p.kind is not p.VAR_POSITIONAL)
    return Signature(
        every,
        tuple(each.name for each in named),
        frozenset(required),
        tuple(each.name for each in named if each.kind is each.POSITIONAL_ONLY),
        takes_rest=len(named) < len(every),
    )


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


_cached_signature = functools.lru_cache(maxsize=4096)(_signature)


def call(function: Callable[..., T], scope: Mapping[str, Any], role: str) -> T:
    """Call `function` with the entries of `scope` that it names. `role` names it in errors."""
    _, names, required, positional, takes_rest = signature(function)
    keywords = {}
    for name in names:
        if name in scope:
            keywords[name] = scope[name]
        elif name in required:
            raise SpecError(f"`{role}` asks for `{name}`, which is unknown{suggest(name, scope)}")
    first = [keywords.pop(name) for name in positional if name in scope] if positional else ()
    return function(*first, **(scope if takes_rest else keywords))
