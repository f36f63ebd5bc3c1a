"""Decides which of a spec's tolerances applies to each output."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_kernels.check.formats import DType, is_integer
from pytest_kernels.spec.error_origin import in_keyword
from pytest_kernels.spec.op import Tolerance, Tolerances, enclosing_names, validate_tolerances


def tolerance_of(
    name: str, written: Tolerances | None, outputs: Mapping[str, DType]
) -> Tolerance | None:
    """The tolerance of one output or field, or None if its bound applies."""
    if written is None:
        return None
    with in_keyword("tolerance"):
        validate_tolerances(written, {each for key in outputs for each in enclosing_names(key)})
    if isinstance(written, Mapping):
        return next((written[each] for each in enclosing_names(name) if each in written), None)
    # An `atol` that was chosen for a float output must not loosen an index or a count beside it.
    if is_integer(outputs[name]) and not all(map(is_integer, outputs.values())):
        return None
    return written
