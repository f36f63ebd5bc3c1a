"""Perturbs the values that a reference computes on the way, and that any kernel must round.

A rotary angle is such a value. It comes from an integer position and from constants, so changing
the floating-point inputs does not reveal that its rounding moves the result. Two kinds of value are
perturbed: fractions that are computed from integer inputs or from `np.arange`, and the arguments of
periodic and exponential functions. Other arithmetic on the data is not, because the kernel is free
to use a more stable formula than the reference.
"""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pytest_kernels.check.formats import Array

# Returns an array with a small relative error in each element.
Nudge = Callable[[Array], Array]

_INDEX_SOURCES = ("arange", "linspace", "indices")
_AMPLIFIERS = ("sin", "cos", "tan", "exp", "exp2")


def index_type(nudge: Nudge) -> type[Array]:
    """An array type for integers and what is computed from them alone. It nudges fractions."""

    class Index(np.ndarray[Any, Any]):
        def __array_ufunc__(self, ufunc: Any, method: Any, *operands: Any, **options: Any) -> Any:
            if "out" in options:
                options["out"] = tuple(map(plain, options["out"]))
            if "where" in options:
                options["where"] = plain(options["where"])
            result = getattr(ufunc, method)(*map(plain, operands), **options)
            is_elementwise = method in ("__call__", "outer") and not ufunc.signature
            if "out" in options or not is_elementwise or type(result) is not np.ndarray:
                return result
            if result.dtype == np.float64:
                exact = (result == np.rint(result)) | (result == result.astype(np.float32))
                factor = nudge(np.ones(result.shape))
                if ufunc is np.power:
                    # Kernels compute a power as exp(y·log(x)), which magnifies the errors in that.
                    factor **= 1 + np.abs(np.log(np.abs(result))) / 2
                result = np.where(exact, result, result * factor)
            meets_data = any(type(each) is np.ndarray and each.ndim for each in operands)
            return result if meets_data else result.view(Index)

    def plain(value: Any) -> Any:
        return value.view(np.ndarray) if isinstance(value, Index) else value

    return Index


@contextlib.contextmanager
def perturbing(own: dict[str, Any], nudge: Nudge) -> Iterator[type[Array]]:
    """Wrap the library functions that a reference may call, and yield the type for its integers.

    `own` is its globals, which hold what it got with `from numpy import cos`.
    """
    index = index_type(nudge)
    wrappers = {id(getattr(np, name)): _source(getattr(np, name), index) for name in _INDEX_SOURCES}
    for library in (np, math):
        for original in (getattr(library, name) for name in _AMPLIFIERS if hasattr(library, name)):
            wrappers[id(original)] = _amplifier(original, nudge)
    namespaces = [vars(np), vars(math), own]
    originals = [
        (namespace, name, namespace[name])
        for namespace in namespaces
        for name in (*_INDEX_SOURCES, *_AMPLIFIERS)
        if id(namespace.get(name)) in wrappers
    ]
    try:
        for namespace, name, original in originals:
            namespace[name] = wrappers[id(original)]
        with _torch_mode(nudge):
            yield index
    finally:
        for namespace, name, original in originals:
            namespace[name] = original


def _source(original: Callable[..., Any], index: type[Array]) -> Callable[..., Any]:
    def wrapper(*arguments: Any, **options: Any) -> Any:
        result = original(*arguments, **options)
        return result.view(index) if isinstance(result, np.ndarray) else result

    return wrapper


def _amplifier(original: Callable[..., Any], nudge: Nudge) -> Callable[..., Any]:
    def wrapper(argument: Any, *rest: Any, **options: Any) -> Any:
        return original(argument * _argument_error(np.shape(argument), nudge), *rest, **options)

    return wrapper


def _torch_mode(nudge: Nudge) -> contextlib.AbstractContextManager[object]:
    """The same for torch's functions and methods, through its own hook."""
    overrides: Any = sys.modules.get("torch.overrides")
    if not hasattr(overrides, "TorchFunctionMode"):
        return contextlib.nullcontext()
    positions = dict.fromkeys(_AMPLIFIERS, 0) | {"polar": 1}

    class Mode(overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            at, args = positions.get(getattr(func, "__name__", ""), len(args)), list(args)
            if at < len(args):
                error = _argument_error(args[at].shape, nudge)
                args[at] = args[at] * args[at].new_tensor(error)
            return func(*args, **(kwargs or {}))

    return Mode()


def _argument_error(shape: tuple[int, ...], nudge: Nudge) -> Array:
    # A fast intrinsic rounds its argument again, when it converts it to turns or to base 2.
    return nudge(np.ones(shape)) ** 2
