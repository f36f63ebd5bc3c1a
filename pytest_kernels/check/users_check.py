"""Turns what an op's `check` returns or raises into a verdict."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pytest_kernels.check import pytorch
from pytest_kernels.check.locations import describe
from pytest_kernels.check.picture import sketch
from pytest_kernels.findings import KernelFault, SpecError

# A wrong index or count makes a sound check raise the last three, in numpy or in torch.
_REJECTIONS = (AssertionError, LookupError, ValueError, RuntimeError)


def rejection(check: Callable[[], Any], outputs: Sequence[str]) -> KernelFault | None:
    """Run `check`, which judges `outputs`. Returns its `mismatch`, or None if it accepts them."""
    headline = f"mismatch in {', '.join(f'`{name}`' for name in outputs)}: `check`"
    try:
        result = check()
        # A generator runs, and may assert, only as it is read.
        result = list(result) if isinstance(result, Iterator) else result
    except BaseException as error:
        # `pytest.fail` raises `Failed`, which is not an `Exception`.
        if not (isinstance(error, _REJECTIONS) or type(error).__name__ == "Failed"):
            raise
        said = str(error) if isinstance(error, AssertionError) else f"{error!r}"
        message = f"{headline} failed\n{textwrap.indent(said, '  ')}".rstrip()
        return KernelFault("mismatch", message).with_traceback(error.__traceback__)
    lines = [] if result is None else list(_falsehoods(result, ""))
    return KernelFault("mismatch", "\n".join(headline + each for each in lines)) if lines else None


def _falsehoods(result: Any, label: str) -> Iterator[str]:
    """Yield the end of a message for each part of the result that is not all true."""
    is_list_of_parts = isinstance(result, list) and not all(map(np.isscalar, result))
    if is_list_of_parts or isinstance(result, Mapping | tuple):
        for key, part in result.items() if isinstance(result, Mapping) else enumerate(result):
            yield from _falsehoods(part, f"{label}[{key!r}]")
        return
    array = pytorch.to_numpy(result) if pytorch.is_tensor(result) else np.asarray(result)
    if array.size and array.dtype != np.bool_:
        # A number must not count as true, since it may be an error or a count of wrong elements.
        kind = f"an array of {array.dtype}" if array.ndim else f"a {type(result).__name__}"
        raise SpecError(f"`check` must assert, or return a bool or a boolean array, not {kind}")
    if array.all():
        return
    if not array.ndim:
        yield f"{label} is false"
        return
    first = ", ".join(map(str, np.unravel_index(array.argmin(), array.shape)))
    lines = [f"{label} is false for {describe(~array)}", f"  first  at [{first}]"]
    yield "\n".join([*lines, *sketch("check", ~array)])
