"""Turns linkage names back into C++ names."""

from __future__ import annotations

import ctypes
import re
from functools import cache

_LOCAL_NAME = re.compile(r"_ZZ.*E(?P<length>\d+)(?P<name>\w+)")


@cache
def demangle(name: str) -> str:
    """Returns the full C++ name, such as `ns::gemm<float, 16>(float const*, int)`."""
    if not name.startswith("_Z"):
        return name
    function = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
    function.restype = ctypes.c_char_p
    # Older demanglers lack the 16-bit floats. They are swapped for decimal floats, which no kernel
    # uses, and swapped back afterwards.
    substituted = name.replace("DF16_", "Dd").replace("DF16b", "Df")
    readable: bytes | None = function(substituted.encode(), None, None, None)
    text = readable.decode() if readable else name
    text = text.replace("decimal64", "_Float16").replace("decimal32", "__bf16")
    return text.removeprefix("void ").replace("(anonymous namespace)::", "")


def kernel_name(name: str) -> str:
    """Returns the name without its parameters, such as `ns::gemm<float, 16>`."""
    text, depth = demangle(name), 0
    for at in reversed(range(len(text)) if text.endswith(")") else ()):
        depth += (text[at] == ")") - (text[at] == "(")
        if not depth:
            return text[:at]
    return text


def base_name(name: str) -> str:
    """Returns the name without its namespace, template arguments or parameters, such as `gemm`."""
    return re.split(r"[<(]", demangle(name))[0].rpartition("::")[2]


def variable_name(linkage_name: str) -> str:
    """A variable as its declaration names it, without the suffixes that the optimiser adds."""
    if linkage_name.startswith("__const."):  # a constant local array: __const.FUNCTION.NAME
        return next(part for part in reversed(linkage_name.split(".")) if not part.isdigit())
    mangled = linkage_name.lstrip(".").partition(".")[0]
    text = demangle(mangled)
    if text == mangled and (local := _LOCAL_NAME.fullmatch(mangled)):
        # libstdc++ cannot demangle every name from a newer clang, but a local variable's own name
        # is always the last part.
        text = local["name"][: int(local["length"])]
    while "<" in text and text.endswith(">"):
        text, replaced = re.subn(r"<[^<>]*>", "", text)
        if not replaced:
            break
    return text.rpartition("::")[2]
