"""Tells the headers of the toolchain and of installed libraries from the user's code."""

from __future__ import annotations

import re

_CUDA = r"/(targets/[\w-]+-linux|nvidia/cu\w+|cuda(-[\d.]+)?)(/bin/\.\.)?/+include/"
# An installed header has an absolute path unless it is under the rootdir, so a checkout of rocPRIM
# there counts as the user's code.
_TOOLCHAIN_FILE = re.compile(
    r"^(?=/).*/(lib/clang|include/c\+\+)/|/hip/(amd|hcc)_detail/|/include/pytest_kernels/"
    r"|/hip/hip_bfloat16\.h$|/pytest_kernels/include/|" + _CUDA + r"(?!(cccl/)?(cub|thrust)/)"
)
_LIBRARY_FILE = re.compile(
    r"^(?=/).*/(usr/include|include/rocprim)/|(^|/)rocm(-[\d.]+)?/include/|" + _CUDA
)


def is_toolchain_file(path: str) -> bool:
    return bool(_TOOLCHAIN_FILE.search(path))


def is_library_file(path: str) -> bool:
    return bool(_LIBRARY_FILE.search(path))
