"""Recognises a reference or a bound that can be computed piece by piece, to save memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

F = TypeVar("F", bound=Callable[..., Any])

_FUNCTIONS = (np.where, np.clip, np.zeros_like, np.ones_like)


def pointwise(function: F) -> F:
    """Declares that each element of the result depends only on the same element of each input."""
    vars(function)["is_pointwise"] = True
    return function


def is_pointwise(function: Callable[..., Any], call: Callable[[Any], object]) -> bool:
    """`call` calls the function with its argument in place of every tensor."""
    if getattr(function, "is_pointwise", False):
        return True
    try:
        result = call(_AnyElement())
    except Exception:
        return False
    results = result.values() if isinstance(result, Mapping) else [result]
    return all(isinstance(each, _AnyElement) for each in results)


class _AnyElement(NDArrayOperatorsMixin):
    """Stands for a tensor, and refuses whatever could reveal its shape or an element's place."""

    def __array_ufunc__(self, ufunc: Any, method: Any, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.signature or ufunc.nout != 1:
            self.__array__()
        return self._combined(*operands, *options.pop("out", ()), *options.values())

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function not in _FUNCTIONS or options or (function is np.where and len(operands) < 3):
            self.__array__()
        return self._combined(*operands)

    def clip(self, *limits: Any) -> _AnyElement:
        return self._combined(*limits)

    def _combined(self, *operands: Any) -> _AnyElement:
        if any(not isinstance(each, _AnyElement) and np.ndim(each) for each in operands):
            self.__array__()
        return self

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("this is not a pointwise operation")

    __bool__ = __array__
