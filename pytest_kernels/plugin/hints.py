"""Near matches for the names that Python's own errors complain of."""

from __future__ import annotations

import inspect
import re
import sys

import pytest_kernels
from pytest_kernels.findings import suggest


def near_match(error: BaseException) -> str | None:
    word, known = _complaint(error)
    hint = suggest(word, [name for name in known if not name.startswith("_")])
    return hint.removeprefix("; ") if hint.endswith("?") else None


def _complaint(error: BaseException) -> tuple[str, list[str]]:
    if isinstance(error, AttributeError) and error.name:
        return error.name, dir(error.obj)
    text = str(error)
    if match := re.match(r"cannot import name '(\w+)' from '([\w.]+)'", text):
        return match[1], dir(sys.modules.get(match[2]))
    match = re.match(r"(\w+)\.__init__\(\) got an unexpected keyword argument '(\w+)'$", text)
    owner = match and ("In" if match[1] == "Tensor" else match[1])
    if match and owner in pytest_kernels.__all__:
        return match[2], list(inspect.signature(getattr(pytest_kernels, owner)).parameters)
    return "", []
