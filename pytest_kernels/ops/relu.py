"""y = max(x, 0), over `n` elements."""

from __future__ import annotations

import numpy as np

from pytest_kernels.check.formats import Array
from pytest_kernels.device.archs import Target
from pytest_kernels.ops import elementwise, suite
from pytest_kernels.spec.op import In, Op, Out


def _reference(x: Array) -> Array:
    return np.where(x < 0, np.zeros_like(x), x)


def _bound(expected: Array, dtype: str, target: Target) -> Array:
    return suite.subnormals(expected, suite.working_format(suite.stored(dtype, target)))


relu = Op(
    name="relu",
    tensors={"x": In("n", init=elementwise.init), "y": Out("n")},
    reference=_reference,
    bound=_bound,
    defaults=elementwise.DEFAULTS,
    cases=elementwise.cases,
    features=suite.FEATURES,
    needs=elementwise.needs,
    tiling=elementwise.tiling,
)
