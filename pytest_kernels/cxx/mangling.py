"""Linkage names as C++ spells them."""

from __future__ import annotations

import ctypes
import re
from functools import cache


@cache
def demangle(name: str) -> str:
    """Such as `ns::gemm<float, 16>(float const*, int)`."""
    if not name.startswith("_Z"):
        return name
    function = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
    function.restype = ctypes.c_char_p
    # Older demanglers lack the 16-bit floats, so decimal ones, which no kernel has, stand in.
    disguised = name.replace("DF16_", "Dd").replace("DF16b", "Df")
    readable: bytes | None = function(disguised.encode(), None, None, None)
    text = readable.decode() if readable else name
    text = text.replace("decimal64", "_Float16").replace("decimal32", "__bf16")
    return text.removeprefix("void ").replace("(anonymous namespace)::", "")


def base_name(name: str) -> str:
    """Such as `gemm`."""
    return re.split(r"[<(]", demangle(name))[0].rpartition("::")[2]
