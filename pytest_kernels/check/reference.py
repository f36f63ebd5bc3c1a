"""One output of an op's reference, which can be run again on other inputs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytest_kernels.check.formats import Array, Format, format_of, is_integer
from pytest_kernels.check.magnitudes import finite_magnitude, magnitude_quantile
from pytest_kernels.findings import SpecError

# An output with this many elements or fewer is recomputed with other seeds to find its usual size.
_FEW = 8
# A threaded library may sum in another order on each call, which changes only fp64's last bits.
_REORDERING = 2.0**-40


@dataclass(frozen=True)
class Reference:
    name: str
    # The reference's global variables.
    namespace: dict[str, Any]
    expected: Array
    # The tensors' initial values, in their own types.
    tensors: Mapping[str, Array]
    # The float axes, as the kernel received them.
    scalars: Mapping[str, float]
    # Returns a copy of a tensor, as the reference receives it.
    widened: Callable[[str], Array]
    # Runs the reference with some tensors or axes replaced, and returns None if it fails.
    rerun: Callable[[Mapping[str, Any]], Array | None]
    # Returns the output for inputs drawn from another seed.
    redraw: Callable[[int], Array]

    @functools.cached_property
    def floats(self) -> dict[str, Format]:
        """The formats of the floating-point inputs."""
        return {
            name: format_of(values.dtype)
            for name, values in self.tensors.items()
            if not is_integer(values.dtype)
        }

    @functools.cached_property
    def magnitude(self) -> Array:
        return finite_magnitude(self.expected)

    @functools.cached_property
    def typical(self) -> float:
        """The size of a typical element: the third quartile of the magnitudes."""
        draws = [*map(self.redraw, range(_FEW // max(self.expected.size, 1)))]
        outputs = np.concatenate([self.expected, *draws], axis=None) if draws else self.expected
        return magnitude_quantile(outputs, 0.75)

    def movement(self, replaced: Mapping[str, Any]) -> Array:
        """How far each element moves when these inputs are replaced."""
        return self.distance(self.rerun(replaced))

    def distance(self, moved: Array | None) -> Array:
        if moved is None:
            return np.zeros(self.expected.shape)
        return finite_magnitude(moved - self.expected)

    def require_repeatable(self) -> None:
        """Raise if the same inputs now give another answer, which probes would take for error."""
        first, again = self.expected, self.rerun({})
        if again is None:
            change = "it raised an error or gave no usable result"
        else:
            differs = (again != first) & ~(np.isnan(again) & np.isnan(first))
            if differs.any() and not is_integer(first.dtype):
                slack = _REORDERING * (self.magnitude + magnitude_quantile(first, 0.75))
                with np.errstate(all="ignore"):
                    differs &= ~(np.abs(again - first) <= slack)
            if not differs.any():
                return
            at = int(differs.argmax())
            index = ", ".join(map(str, np.unravel_index(at, first.shape or 1)))
            change = f"{self.name}[{index}] was {first.flat[at]}, and then {again.flat[at]}"
        raise SpecError(
            f"`reference` gives another answer when it is called again on the same inputs: {change}"
            "\n  it must depend only on its parameters; for random numbers, let it take `rng`"
        )
