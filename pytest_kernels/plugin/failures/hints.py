"""One-line hints for errors, such as the nearest match for a misspelt name."""

from __future__ import annotations

import inspect
import re
import sys

import pytest_kernels
from pytest_kernels.findings import KernelFault, suggest


def hint(error: BaseException) -> str | None:
    if isinstance(error, KernelFault):
        return None if error.kind in str(error) else f"kind: {error.kind}"
    if re.fullmatch(r"data type '(fp|bf)\d+' not understood", str(error)):
        return (
            "the value of a dtype axis is a name; `numpy_dtype(dtype, target)` gives its numpy type"
        )
    word, known = _unknown_name(error)
    near = suggest(word, [name for name in known if not name.startswith("_")])
    return near.removeprefix("; ") if near.endswith("?") else None


def _unknown_name(error: BaseException) -> tuple[str, list[str]]:
    """Returns the name that Python could not find, and the names that would have been valid."""
    if isinstance(error, AttributeError) and error.name:
        return error.name, dir(error.obj)
    text = str(error)
    if match := re.match(r"cannot import name '(\w+)' from '([\w.]+)'", text):
        return match[1], dir(sys.modules.get(match[2]))
    match = re.match(r"(\w+)(?:\.__init__)?\(\) got an unexpected keyword argument '(\w+)'$", text)
    owner = match and ("In" if match[1] == "Tensor" else match[1])
    if match and owner in pytest_kernels.__all__:
        return match[2], list(inspect.signature(getattr(pytest_kernels, owner)).parameters)
    return "", []
