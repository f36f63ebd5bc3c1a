"""Makes the inputs of one case of an op, and checks its outputs against the reference."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pytest_kernels.check import default_bound
from pytest_kernels.check.arrays import broadcast, numeric
from pytest_kernels.check.formats import Array, DType, format_of, is_integer
from pytest_kernels.check.intervals import Allowance, find_wrong
from pytest_kernels.check.mismatch import Comparison, require_match
from pytest_kernels.check.tensors import Tensors
from pytest_kernels.device.archs import Target
from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.spec.op import Op, Tolerance


class Problem:
    """One case of an op. `axes` must already include the op's defaults."""

    def __init__(self, op: Op, axes: Mapping[str, Any], target: Target, seed: int) -> None:
        self._op = op
        self._with_seed = functools.partial(Problem, op, axes, target)
        self._source = Tensors(op, axes, target, seed)
        self._received: Mapping[str, float] = {}
        self.tensors = self._source.data
        self._outputs = {name: data for name, data in self.tensors.items() if data.is_output}
        if not self._outputs:
            raise SpecError("the op has no `Out` or `InOut` tensor, so nothing could be checked")

    def flops(self) -> float | None:
        return float(self._call(self._op.flops, "flops")) if self._op.flops else None

    def receive(self, axes: Mapping[str, float]) -> None:
        """Make the reference use these float axes, rounded as the kernel received them."""
        self._received = axes

    def verify(self, outputs: Mapping[str, Array], tolerance: Tolerance | None) -> None:
        """Raise a `mismatch` unless every output is within `tolerance`, or its bound if None."""
        require_match([self._compare(name, outputs[name], tolerance) for name in self._outputs])

    def rejects_zeros(self, tolerance: Tolerance | None) -> set[str]:
        """The outputs that would be found wrong if they were all zero."""
        return {
            name
            for name, data in self._outputs.items()
            if self._compare(name, np.zeros(data.shape, data.dtype), tolerance).wrong().any()
        }

    @functools.cached_property
    def expected(self) -> dict[str, Array]:
        """The reference's results: fp64 for floating-point outputs, else the output's own type."""
        results = self._by_output(self._call(self._op.reference, "reference"), "reference")
        return {name: self._as_expected(name, result) for name, result in results.items()}

    def _call(self, function: Callable[..., Any], role: str, /, **extra: Any) -> Any:
        return self._source.call(function, role, **{**self._received, **extra})

    def _by_output(self, result: Any, role: str) -> dict[str, Array]:
        if not isinstance(result, Mapping):
            if len(self._outputs) > 1:
                keys = ", ".join(self._outputs)
                raise SpecError(
                    f"the op has several outputs, so `{role}` must return a dict of {keys}"
                )
            result = dict.fromkeys(self._outputs, result)
        for key in result:
            if key not in self._outputs:
                hint = suggest(str(key), self._outputs)
                raise SpecError(f"`{role}` returns `{key}`, which is not an output{hint}")
        for name in self._outputs:
            if name not in result:
                raise SpecError(f"`{role}` returns nothing for the output `{name}`")
        return {name: numeric(result[name], f"the `{role}` of `{name}`") for name in self._outputs}

    def _as_expected(self, name: str, result: Array) -> Array:
        data = self._outputs[name]
        if result.shape != data.shape:
            if not (result.size == np.prod(data.shape) == 1):
                raise SpecError(
                    f"`reference` returns shape {result.shape} for `{name}`, "
                    f"which has shape {data.shape}"
                )
            result = result.reshape(data.shape)
        if is_integer(data.dtype):
            return _wrapped(result, data.dtype, name)
        return result.astype(np.float64, copy=False)

    def _compare(self, name: str, actual: Array, tolerance: Tolerance | None) -> Comparison:
        data, expected = self._outputs[name], self.expected[name]
        actual = actual.reshape(data.shape)
        allowance: Allowance
        if tolerance is not None:
            if not isinstance(tolerance, Tolerance):
                raise SpecError(f"`tolerance` must be a Tolerance(...), not {tolerance!r}")
            tolerance.validate()
            allowance = tolerance
        elif is_integer(data.dtype):
            allowance = Tolerance()
        elif self._op.bound:
            allowance = self._stated_bounds[name]
        else:
            allowance = default_bound.few_ulps(expected, format_of(data.dtype))
            if find_wrong(actual, expected, allowance).any():
                allowance = self._probed_bound(name)
        return Comparison(name, actual, expected, allowance, data.axis_names, data.tile)

    @functools.cached_property
    def _stated_bounds(self) -> dict[str, Array]:
        assert self._op.bound
        views = {name: np.broadcast_to(each, each.shape) for name, each in self.expected.items()}
        expected = views if len(views) > 1 else next(iter(views.values()))
        result = self._call(self._op.bound, "bound", expected=expected)
        bounds = {}
        for name, bound in self._by_output(result, "bound").items():
            if (bound < 0).any():
                raise SpecError(f"the `bound` of `{name}` is negative")
            # NaN and Inf inputs make the bound non-finite, which must not let every value pass.
            finite = np.where(np.isfinite(bound), bound, 0)
            bounds[name] = broadcast(finite, self._outputs[name].shape, f"the `bound` of `{name}`")
        return bounds

    def _probed_bound(self, name: str) -> Array:
        filled = {key: data.values for key, data in self.tensors.items() if data.values is not None}
        floats = {key: values for key, values in filled.items() if not is_integer(values.dtype)}
        inputs = {key: self._source.widened(key) for key in floats}
        probe = default_bound.Probe(
            rerun=functools.partial(self._rerun, name),
            inputs=inputs,
            expected=self.expected[name],
            redraw=lambda seed: self._with_seed(seed).expected[name],
        )
        with np.errstate(all="ignore"):
            return probe.bound(
                format_of(self._outputs[name].dtype),
                [format_of(values.dtype) for values in floats.values()],
                max((values.size for values in filled.values()), default=0),
            )

    def _rerun(self, name: str, replaced: Mapping[str, Array]) -> Array | None:
        try:
            result = self._call(self._op.reference, "reference", **replaced)
            return self._as_expected(name, self._by_output(result, "reference")[name])
        except Exception:
            # A reference may fail on altered inputs. Skipping the probe only tightens the bound.
            return None


def _wrapped(result: Array, dtype: DType, name: str) -> Array:
    """Convert a result to an integer type, wrapping it as a kernel's store would."""
    if not is_integer(result.dtype):
        result = result.astype(np.float64)
        unfit = ~np.isfinite(result) | (result != np.rint(result))
        if unfit.any():
            raise SpecError(
                f"`reference` returns {result[unfit][0]} for `{name}`, whose dtype is {dtype}; "
                "round it as the kernel should"
            )
        magnitude = (np.abs(result) % 2.0**64).astype(np.uint64)
        with np.errstate(over="ignore"):
            result = np.where(result < 0, -magnitude, magnitude)
    return result.astype(dtype)
