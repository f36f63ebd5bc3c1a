"""`--kernel-dump`: a failed test's inputs, outputs and reference, as .npz."""

from __future__ import annotations

import hashlib
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pytest_kernels.check.formats import Array
from pytest_kernels.check.mismatch import Comparison
from pytest_kernels.report.output_files import DUMP, write_whole
from pytest_kernels.runtime.state import GpuState
from pytest_kernels.spec import structs

_LONGEST_NAME = 150


def dump(folder: Path, nodeid: str, state: GpuState, comparisons: Sequence[Comparison]) -> str:
    """Writes the test's arrays, and returns a line that names the file or the write error."""
    arrays: dict[str, Any] = {}

    def add(name: str, values: Array) -> None:
        for key, field in structs.split(name, values).items():
            while key in arrays:
                key += "_"
            # numpy would load bf16 and the 8-bit floats as raw bytes. fp32 holds them exactly.
            is_foreign = field.dtype.type.__module__ != "numpy"
            arrays[key] = field.astype(np.float32) if is_foreign else field

    for name, values in state.inputs or ():
        add(f"input_{name}", values)
    if any(each.has_wrong() for each in comparisons):
        for each in comparisons:
            add(f"output_{each.name}", each.actual)
            add(f"reference_{each.name}", each.expected)
    else:  # The failure did not come from a comparison.
        for name, values in state.outputs():
            add(f"output_{name}", values)
        for name, values in state.problem.expected.items() if state.problem else ():
            add(f"reference_{name}", values)
    readable = re.sub(r"[^\w.=-]+", "_", nodeid.partition("::")[2], flags=re.ASCII).strip("_")
    digest = hashlib.sha256(nodeid.encode(errors="replace")).hexdigest()[:8]
    path, packed = folder / f"{readable[:_LONGEST_NAME]}-{digest}.npz", io.BytesIO()
    np.savez(packed, **arrays)
    try:
        write_whole(path, packed.getvalue(), DUMP)
    except OSError as error:
        return f"dump: cannot write {path}: {error.strerror or error}"
    return f"dump: {path} holds {', '.join(arrays)}"
