"""The types of a kernel's parameters, as far as a code object's metadata gives them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from pytest_kernels.build.binary.signature import Kind, Node

# The values of `.value_type`, and those of `.type_name`, which are OpenCL's.
_NUMBERS = {
    name: Node(kind, size, 0, 0, names.split()[0], ())
    for kind, sizes in {
        Kind.SIGNED: {1: "int8_t i8", 2: "short i16", 4: "int i32", 8: "long i64"},
        Kind.UNSIGNED: {1: "uint8_t uchar u8", 2: "ushort u16", 4: "uint u32", 8: "ulong u64"},
        Kind.FLOAT: {2: "half f16", 4: "float f32", 8: "double f64"},
        Kind.OTHER: {2: "__bf16 bf16"},
    }.items()
    for size, names in sizes.items()
    for name in names.split()
}
_VOID = Node(Kind.OTHER, 0, 0, 0, "void", ())
_POINTER_BYTES = 8


def parameters(kernel: Mapping[str, Any]) -> list[tuple[str, int, Node]]:
    """Each name, offset and type. Raises ValueError if the metadata contradicts itself."""
    found, size = [], kernel[".kernarg_segment_size"]
    arguments = kernel.get(".args", ())
    if size and not arguments:  # a runtime takes the whole block instead
        return [("", 0, _untyped(size))]
    # Tensile gives even pointers and floats such a type, so there it says no more than the size.
    has_types = not all(
        each[".value_kind"] == "by_value" and each.get(".value_type") == f"u{8 * each['.size']}"
        for each in arguments
    )
    for number, argument in enumerate(arguments, 1):
        if argument[".offset"] + argument[".size"] > size:
            raise ValueError(
                f"the metadata puts argument {number} past the end of `.kernarg_segment_size`,"
                f" which is {size}"
            )
        if not argument[".value_kind"].startswith("hidden_"):
            # Clang adds a suffix such as `.coerce` to a parameter that it passes as another type.
            name = argument.get(".name", "").partition(".")[0]
            type_ = _type(argument) if has_types else _untyped(argument[".size"])
            found.append((name, argument[".offset"], type_))
    return found


def _type(argument: Mapping[str, Any]) -> Node:
    size = argument[".size"]
    names = (argument.get(key, "") for key in (".type_name", ".value_type"))
    number = next(filter(None, (_NUMBERS.get(re.sub(r"\s*\*$", "", n)) for n in names)), None)
    if argument[".value_kind"] == "global_buffer" and size == _POINTER_BYTES:
        pointee, is_const = number or _VOID, argument.get(".is_const", False)
        kind, qualifier = (Kind.CONST_POINTER, "const ") if is_const else (Kind.POINTER, "")
        return Node(kind, size, 0, 0, f"{qualifier}{pointee.spelling}*", [pointee])
    if number and number.size == size:
        return number
    return _untyped(size)


def _untyped(size: int) -> Node:
    return Node(Kind.UNTYPED, size, 0, 0, f"<{size} bytes>", ())
