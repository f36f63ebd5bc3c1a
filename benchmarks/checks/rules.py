"""The rules that ours is compared with, restated in numpy."""

from collections.abc import Callable, Iterator

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

OURS = "pytest-kernels"
# rtol and atol, from the documentation of torch.testing.assert_close. Other types compare exactly.
TORCH_DEFAULTS = {"float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float32": (1.3e-6, 1e-5)}
PEERS: dict[str, Callable[[np.dtype], tuple[float, float]]] = {
    "torch's defaults": lambda dtype: TORCH_DEFAULTS.get(dtype.name, (0, 0)),
    "allclose at 1e-2": lambda dtype: (1e-2, 1e-2),
}
RANDOM, ALL = "random inputs", "all inputs"
RULES = [OURS, *(f"{peer}, {inputs}" for peer in PEERS for inputs in (RANDOM, ALL))]


def rejecting_peers(actual: NDArray, expected: NDArray) -> Iterator[str]:
    dtype = actual.dtype
    if dtype.kind in "iub":
        # No one compares integers with a tolerance.
        yield from () if np.array_equal(actual, expected) else PEERS
        return
    with np.errstate(all="ignore"):
        got, wanted = actual.astype(float), expected.astype(dtype).astype(float)
        if dtype.itemsize == 1:
            # Conversions differ on overflow, so that is not held against a peer.
            overflows = np.abs(expected) > float(ml_dtypes.finfo(dtype).max)
            got, wanted = got[~overflows], wanted[~overflows]
        unequal = got != wanted
        for peer, tolerances in PEERS.items():
            if not np.allclose(got[unequal], wanted[unequal], *tolerances(dtype), equal_nan=True):
                yield peer


def rules_of(peer: str, inputs: str) -> list[str]:
    """Those that a case with these `inputs` counts for."""
    return [f"{peer}, {ALL}", *([f"{peer}, {RANDOM}"] if inputs == "random" else [])]
