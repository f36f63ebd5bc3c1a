"""Test HIP and CUDA kernels with pytest.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING

__all__ = [
    "Buffer",
    "BuildError",
    "Feature",
    "Gpu",
    "In",
    "InOut",
    "Kernel",
    "KernelFault",
    "KernelKey",
    "Launch",
    "NotEmulated",
    "Op",
    "Out",
    "Program",
    "Scratch",
    "SpecError",
    "Tolerance",
    "assert_close",
    "cdiv",
    "numpy_dtype",
    "ops",
    "size_ranges",
]

if TYPE_CHECKING:
    from pytest_kernels import ops
    from pytest_kernels.check.compare import assert_close
    from pytest_kernels.device.launch import Launch, cdiv
    from pytest_kernels.findings import BuildError, KernelFault, NotEmulated, SpecError
    from pytest_kernels.runtime.buffer import Buffer
    from pytest_kernels.runtime.elements import numpy_dtype
    from pytest_kernels.runtime.gpu import Gpu
    from pytest_kernels.spec.kernel import Kernel
    from pytest_kernels.spec.key import KernelKey
    from pytest_kernels.spec.op import Feature, In, InOut, Op, Out, Scratch, Tolerance
    from pytest_kernels.spec.program import Program
    from pytest_kernels.spec.ranges import size_ranges
else:
    # pytest imports this package in every project, so each name is imported only when it is used.
    _NAMES_BY_MODULE = {
        "check.compare": ("assert_close",),
        "findings": ("BuildError", "KernelFault", "NotEmulated", "SpecError"),
        "runtime.buffer": ("Buffer",),
        "runtime.elements": ("numpy_dtype",),
        "runtime.gpu": ("Gpu",),
        "spec.kernel": ("Kernel",),
        "spec.key": ("KernelKey",),
        "device.launch": ("Launch", "cdiv"),
        "spec.op": ("Feature", "In", "InOut", "Op", "Out", "Scratch", "Tolerance"),
        "spec.program": ("Program",),
        "spec.ranges": ("size_ranges",),
    }

    def __getattr__(name):
        if name == "ops":
            return importlib.import_module(f"{__name__}.ops")
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__

    class _Unrewritten:
        """Imports our modules before pytest's assertion rewriter can.

        pytest rewrites a plugin's whole package, and ignores its .pyc files. Where it cannot save
        the result, as in most containers, each worker would compile the package again.
        """

        @staticmethod
        def find_spec(name, path=None, target=None):
            return PathFinder.find_spec(name, path) if name.startswith(f"{__name__}.") else None

    sys.meta_path.insert(0, _Unrewritten)
