"""Turns the calls of `-fsanitize=array-bounds` into markers, and corrects what they cover.

The sanitizer also rejects pointer arithmetic that leaves a row, which kernels rely on. It accepts
a reference to the element one past the end, which is as wrong as a read of it.
"""

from __future__ import annotations

import re

from pytest_kernels.build.checks.ir_text import NAME, FunctionText, location, result
from pytest_kernels.cxx.mangling import variable_name
from pytest_kernels.device.markers import SUBSCRIPT, Marker

_CALL = re.compile(r"@__ubsan_handle_out_of_bounds\(.*(@\d+).*, i64 (\S+)\)")
_ELEMENT = re.compile(r"%arrayidx\d*")
_LOOK_AHEAD = 40


def rewrite(function: FunctionText, at: int) -> None:
    """Replaces the handler's call on line `at` with a marker, or with nothing."""
    lines, module = function.original, function.module
    call = _CALL.search(lines[at])
    assert call
    function.lines[at] = ""
    branch = next(line for line in reversed(lines[:at]) if line.startswith("  br i1 "))
    condition = branch.split()[2].rstrip(",")
    if condition == "true":
        return
    following = lines[at + 1 : at + _LOOK_AHEAD]
    element = _element(following, location(lines[at]))
    if element.startswith("%add.ptr"):
        return
    name, is_redundant = "", False
    if element:
        is_accessed, array = _is_accessed(function, element), function.base(element)
        is_whole = _is_whole_variable(function, element)
        if is_whole and not is_accessed:
            return  # any later access through this address is checked against the variable
        # An address just past the end may be formed, even as `&rows[N][0]`, but not accessed.
        if condition in function.definitions:
            test = function.definitions[condition]
            comparison = "icmp ult" if is_accessed else "icmp ule"
            function.lines[test] = re.sub("icmp ul[et]", comparison, lines[test])
        elif not is_accessed and re.search(rf"^[^[]*\[{call[2]} x ", function.definition(element)):
            return
        name = _array_name(function, element)
        # The optimiser ignores the subscript of an array with one element.
        is_lds = re.search(r"addrspace\(3\) global \[(?!1 )", module.entities.get(array, ""))
        is_redundant = is_whole and bool(is_lds)
    elif condition == "false":
        # A constant address has no instruction of its own, so it is judged by its first user.
        user = next((line for line in following if re.search("getelementptr.*@", line)), "")
        if user and not _accesses_constant(function, user):
            return
        name = _global_name(user)
    array_type, index_type = re.findall(r"@\d+", module.entities[call[1]])[-2:]
    spelling = re.search(r'c"\'(.*?)\'', module.entities[array_type])
    text = f"{name}\n{spelling[1] if spelling else '?'}"
    index, extension = _index(function, call[2], module.entities[index_type])
    marker = module.call(Marker(SUBSCRIPT, text, is_redundant=is_redundant), ("i64", index))
    function.lines[at] = f"{extension}  {marker}{location(lines[at])}"


def _element(following: list[str], place: str) -> str:
    """The address that the checked index gives, or "" for a constant address or a vector."""
    for line in following:
        name = result(line)
        if _ELEMENT.fullmatch(name) or name.startswith("%add.ptr"):
            return name if location(line) == place else ""
        if re.match(r"  (store|call|br i1|ret|\S+ = (load|call)) ", line):
            break
    return ""


def _is_accessed(function: FunctionText, address: str) -> bool:
    """Whether an address, or that of a part of its object, is accessed or bound to a reference."""
    name = re.escape(address)
    access = re.compile(
        rf"= (load|atomicrmw|cmpxchg) .*?{name},|  store .*, [^,]* {name}, align"
        rf"|dereferenceable\(\d+\) {name}[,)]|@llvm\.mem.* {name},"
    )
    for line in function.users[address]:
        part, callee = result(line), re.search(r"@_Z\d+atomic\w+", line)
        if (
            access.search(line)
            or (callee and not function.module.is_users(callee[0]))
            or (line.startswith("  ret ") and "dereferenceable" in _returned(function))
        ):
            return True
        is_part = function.base(part) == address and not part.startswith("%add.ptr")
        if is_part and _is_accessed(function, part):
            return True
    return False


def _returned(function: FunctionText) -> str:
    return function.original[0].partition("@")[0]


def _accesses_constant(function: FunctionText, line: str) -> bool:
    if " = getelementptr " in line:
        return _is_accessed(function, result(line))
    if " call " in line:
        return bool(re.search(r"dereferenceable|@llvm\.mem|@_Z\d+atomic", line))
    return bool(re.match(r"  (store (?!\S+ getelementptr)|\S+ = (load|atomicrmw|cmpxchg) )", line))


def _is_whole_variable(function: FunctionText, element: str) -> bool:
    array = function.base(element)
    if array.startswith("@"):
        # The address of a first row or member is the variable's own, so the types are compared.
        indexed = re.search(r"\[.*?\](?=, )", function.definition(element))
        declared = function.module.entities.get(array, "")
        return bool(indexed) and any(
            f" {word} {indexed[0]} " in declared for word in ("global", "constant") if indexed
        )
    return array.endswith(".ascast")


def _global_name(line: str) -> str:
    found = re.search(rf"getelementptr.*?@({NAME})", line)
    return variable_name(found[1].strip('"')) if found else ""


def _array_name(function: FunctionText, element: str) -> str:
    """The variable or member that holds the element, or "" if a pointer leads to it."""
    while _ELEMENT.fullmatch(element):
        element = function.base(element)
    if element.startswith("@"):
        return variable_name(element[1:].strip('"'))
    is_unnamed = not element or re.fullmatch(r"%(\d+|(call|add\.ptr|arraydecay)\d*)", element)
    return "" if is_unnamed else function.source_name(element)


def _index(function: FunctionText, value: str, descriptor: str) -> tuple[str, str]:
    """The index and the lines that compute it. The handler gets even a signed one zero-extended."""
    found = re.search(r"i16 0, i16 (\d+),", descriptor)
    info = int(found[1]) if found else 0
    spare = 64 - (1 << (info >> 1))
    if not info & 1 or spare <= 0:
        return value, ""
    high, index = function.temporary(), function.temporary()
    return index, f"  {high} = shl i64 {value}, {spare}\n  {index} = ashr i64 {high}, {spare}\n"
