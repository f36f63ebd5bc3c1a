"""Lets references and checks be written in PyTorch.

torch is optional and takes seconds to import, so it is used only once the user's code imported it.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes
import numpy as np

from pytest_kernels.check.formats import Array
from pytest_kernels.spec import structs
from pytest_kernels.spec.call_by_name import call, parameters

# What errors say when code for tensors is given numpy arrays. The last three come from the methods
# `size`, `transpose` and `view`, which numpy has with other meanings.
_SIGNS_OF_TORCH = re.compile(
    r"Tensor|torch|'dims?'|'keepdim'|'int' object is not callable|axes don't match|as a data type"
)


def _torch() -> Any:
    return sys.modules.get("torch")


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(_torch(), "Tensor", ()))


def to_numpy(tensor: Any) -> Array:
    """A tensor's values in the same type, whatever its device and whether it has a gradient."""
    tensor = tensor.detach().cpu()
    narrow = getattr(ml_dtypes, str(tensor.dtype).removeprefix("torch."), None)
    if narrow and tensor.is_floating_point():
        # torch cannot convert bf16 and the 8-bit floats, but fp32 holds their values exactly.
        return np.asarray(tensor.float().numpy(force=True).astype(narrow))
    return np.asarray(tensor.numpy(force=True))


def is_torchs_own(function: object) -> bool:
    """Whether this is a torch function or a module, whose parameters cannot name tensors."""
    if not hasattr(_torch(), "nn"):
        return False
    if isinstance(function, functools.partial):
        return is_torchs_own(function.func)
    home = getattr(function, "__module__", None) or ""
    return home.partition(".")[0] == "torch" or isinstance(function, _torch().nn.Module)


def call_on_tensors(function: Callable[..., Any], *arrays: Array) -> Any:
    return _in_fp64(lambda: function(*map(_tensors, arrays)))


def call_either_way(
    function: Callable[..., Any], make_scope: Callable[[], Mapping[str, Any]], role: str
) -> Any:
    """Call `function` with numpy arrays, or with tensors if it is written for those.

    `make_scope` returns fresh copies, since a call that failed may have changed its arguments.
    """

    def with_tensors() -> Any:
        scope = {name: _tensors(value) for name, value in make_scope().items()}
        return _in_fp64(lambda: call(function, scope, role))

    if _torch() and any(_is_tensor_type(each.annotation) for each in parameters(function).values()):
        return with_tensors()
    scope = make_scope()
    try:
        return call(function, scope, role)
    except (TypeError, AttributeError, ValueError, RuntimeError) as error:
        is_misuse = isinstance(error, TypeError | AttributeError)
        if not (hasattr(_torch(), "Tensor") and (is_misuse or _is_about_torch(error))):
            raise
        with_arrays = error
    try:
        return with_tensors()
    except Exception:
        if _is_about_torch(with_arrays):
            raise
    raise with_arrays


def _is_tensor_type(annotation: object) -> bool:
    return annotation in ("torch.Tensor", "Tensor", getattr(_torch(), "Tensor", "Tensor"))


def _is_about_torch(error: BaseException) -> bool:
    """Whether an error on numpy arrays shows that the code expects tensors."""
    if isinstance(error, AttributeError) and isinstance(error.obj, np.ndarray):
        return hasattr(_torch().Tensor, error.name or "")
    return bool(_SIGNS_OF_TORCH.search(str(error)))


def _in_fp64(compute: Callable[[], Any]) -> Any:
    """Make the tensors that a reference creates, as in `torch.arange(n) / n`, fp64 too."""
    torch = _torch()
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        return compute()
    finally:
        torch.set_default_dtype(before)


def _tensors(value: Any) -> Any:
    """`value` with tensors for its arrays. An array of structs becomes a dict of its fields."""
    if type(value) is dict:
        return {name: _tensors(each) for name, each in value.items()}
    if not isinstance(value, np.ndarray):
        return value
    if structs.is_struct(value.dtype):
        return {name: _tensors(value[name]) for name, _, _ in structs.members(value.dtype)}
    if value.dtype.kind not in "fiub":
        return value
    # torch wants int64 for indices and labels, and has few operations on unsigned types.
    dtype = np.int64 if value.dtype.kind in "iu" and value.dtype != np.uint64 else value.dtype
    return _torch().from_numpy(np.array(value, dtype, order="C"))
