"""Turns the calls of `-fsanitize=array-bounds` into markers, and corrects what they cover.

The sanitizer also rejects pointer arithmetic that leaves a row, which kernels rely on. It accepts
a reference to the element one past the end, which is as wrong as a read of it. And it knows no
bounds for a pointer, although the optimiser removes an access that it can see to leave a variable.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from pytest_kernels.build.checks.ir_text import NAME, FunctionText, location, result
from pytest_kernels.cxx.mangling import variable_name
from pytest_kernels.device.markers import SUBSCRIPT, Marker

_CALL = re.compile(r"@__ubsan_handle_out_of_bounds\(.*(@\d+).*, i64 (\S+)\)")
_ELEMENT = re.compile(r"%arrayidx\d*")
_IN_ARRAY = re.compile(r"= getelementptr [a-z ]*\[(\d+) x .*, i64 0, i64 ([^,]+)")
_FROM_POINTER = re.compile(
    rf"  (%(?:arrayidx|add\.ptr)\d*) = getelementptr .*, ptr (%{NAME}), i64 ([^,]+), !dbg"
)
_NEXT_USE = re.compile(r"getelementptr.*@|^  (store|br i1|ret) ")
_LOOK_AHEAD = 40


def rewrite(function: FunctionText, at: int) -> None:
    """Replaces the handler's call on line `at` with a marker, or with nothing."""
    lines, module = function.original, function.module
    call = _CALL.search(lines[at])
    assert call
    function.lines[at] = ""
    branch = next(n for n in range(at, 0, -1) if lines[n].startswith("  br i1 "))
    condition = lines[branch].split()[2].rstrip(",")
    array_type, index_type = re.findall(r"@\d+", module.entities[call[1]])[-2:]
    spellings = re.findall(r"'(.*?)'", module.entities[array_type]) or ["?"]
    if condition == "true" and call[2] != _length(spellings[-1]):
        return
    following = lines[at + 1 : at + _LOOK_AHEAD]
    element = _element(following, location(lines[at]))
    if element.startswith("%add.ptr"):
        return
    name, is_redundant = "", False
    if element:
        is_accessed, array = _is_accessed(function, element), function.base(element)
        is_whole = _is_whole_variable(function, element)
        name = _array_name(function, element)
        if not is_accessed and not (is_whole and array.startswith("@")):
            _check_later(function, element, Marker(SUBSCRIPT, f"{name}\n{spellings[0]}"))
        if is_whole and not is_accessed:
            return  # any later access through this address is checked against the variable
        # An address just past the end may be formed, even as `&rows[N][0]`, but not accessed.
        if condition in function.definitions:
            test = function.definitions[condition]
            comparison = "icmp ult" if is_accessed else "icmp ule"
            function.lines[test] = re.sub("icmp ul[et]", comparison, lines[test])
        elif not is_accessed and re.search(rf"^[^[]*\[{call[2]} x ", function.definition(element)):
            return
        # The optimiser ignores the subscript of an array with one element.
        is_lds = re.search(r"addrspace\(3\) global \[(?!1 )", module.entities.get(array, ""))
        is_redundant = is_whole and bool(is_lds)
    elif condition == "false":
        # A constant address has no instruction of its own, so it is judged by its first user.
        user = next((line for line in following if re.search("getelementptr.*@", line)), "")
        if user and not _accesses_constant(function, user):
            return
        name = _global_name(user)
    elif condition == "true":
        user = next((line for line in following if _NEXT_USE.search(line)), "")
        if not _binds_constant(user):
            return
        name = _global_name(user)
    if condition == "true":
        function.lines[branch] = lines[branch].replace("true", "false", 1)
    text = f"{name}\n{spellings[0]}"
    index, extension = _index(function, call[2], module.entities[index_type])
    marker = module.call(Marker(SUBSCRIPT, text, is_redundant=is_redundant), ("i64", index))
    function.lines[at] = f"{extension}  {marker}{location(lines[at])}"


def check_pointers(function: FunctionText) -> None:
    """Checks each access through a pointer, if the optimiser finds its variable and its offset."""
    module, is_kernel = function.module, " amdgpu_kernel " in function.original[0]
    for at, line in enumerate(function.original):
        found = _FROM_POINTER.match(line)
        if not found or not _is_accessed(function, found[1], through_pointers=False):
            continue
        address, base, index = found.groups()
        if is_kernel and re.search(r"= load .*\.addr\.ascast,", function.definition(base)):
            continue  # a kernel's argument points to no variable
        size = module.intrinsic("i64", "llvm.objectsize.i64.p0", "ptr", "i1", "i1", "i1")
        mode = "i1 false, i1 true, i1 false"
        add = partial(function.compute_after, at)
        is_outside = add(f"icmp eq i64 {add(f'{size}(ptr {address}, {mode})')}, 0")
        # Where a pointer has a choice of variables, older clangs follow the one with most bytes
        # left, and may take an address to be before its start. Only one past the end is certain.
        previous = add(f"getelementptr i8, ptr {address}, i64 -1")
        is_forward = add(f"icmp sgt i64 {index}, 0")
        of_base = add(f"select i1 {is_forward}, i64 {add(f'{size}(ptr {base}, {mode})')}, i64 0")
        earlier = add(f"or i64 {of_base}, {add(f'{size}(ptr {previous}, {mode})')}")
        fails = add(f"and i1 {is_outside}, {add(f'icmp ne i64 {earlier}, 0')}")
        function.insert_after(at, module.call_if(fails, Marker(SUBSCRIPT, "\n"), index))


def _check_later(function: FunctionText, element: str, marker: Marker) -> None:
    """Checks a subscript where it is accessed through a reference or a pointer that never moves."""
    bounds = _IN_ARRAY.search(function.definition(element))
    if not bounds:
        return
    for variable in _holders(function, element):
        uses = function.users[variable]
        loads = [result(line) for line in uses if " = load " in line]
        stores = [
            line for line in uses if line.startswith("  store ") and "!annotation" not in line
        ]
        if len(stores) > 1 or any(not re.match(r"  (store|\S+ = load) ", line) for line in uses):
            continue
        # The subscript need not dominate the variable's uses, so it is kept in a variable too.
        kept = function.temporary()
        slot = f"ptr addrspace(5) {kept}"
        function.insert_after(1, f"{kept} = alloca i64, addrspace(5)", f"store i64 0, {slot}")
        function.insert_after(function.definitions[element], f"store i64 {bounds[2]}, {slot}")
        for load in loads:
            if _is_accessed(function, load, through_pointers=False):
                at = function.definitions[load]
                index = function.compute_after(at, f"load i64, {slot}")
                fails = function.compute_after(at, f"icmp uge i64 {index}, {bounds[1]}")
                function.insert_after(at, function.module.call_if(fails, marker, index))


def _holders(function: FunctionText, address: str) -> Iterator[str]:
    """The local variables that are set to an address, or to that of a part of its object."""
    for line in function.users[address]:
        if found := re.match(rf"  store ptr {re.escape(address)}, ptr (%[\w.]+\.ascast),", line):
            if " = alloca ptr" in function.definition(function.base(found[1])):
                yield found[1]
        elif _is_part(function, line, address, through_pointers=False):
            yield from _holders(function, result(line))


def _length(spelling: str) -> str:
    """The first bound of an array type."""
    found = re.search(r"\[(\d+)\]", spelling.rpartition(">")[2])
    return found[1] if found else ""


def _element(following: list[str], place: str) -> str:
    """The address that the checked index gives, or "" for a constant address or a vector."""
    for line in following:
        name = result(line)
        if _ELEMENT.fullmatch(name) or name.startswith("%add.ptr"):
            return name if location(line) == place else ""
        if re.match(r"  (store|call|br i1|ret|\S+ = (load|call)) ", line):
            break
    return ""


def _is_accessed(function: FunctionText, address: str, through_pointers: bool = True) -> bool:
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
        # `c ? a[i] : b[j]` chooses between the addresses, and then reads.
        is_chosen = part.startswith("%cond-lvalue")
        is_part = is_chosen or _is_part(function, line, address, through_pointers)
        if is_part and _is_accessed(function, part, through_pointers):
            return True
    return False


def _is_part(function: FunctionText, line: str, address: str, through_pointers: bool) -> bool:
    """Whether `line` gives a member or an element of the object at `address`.

    `through_pointers` counts `(&object)[i]` too, unless `i` is a negative constant.
    """
    part = result(line)
    if function.base(part) != address or part.startswith("%add.ptr"):
        return False
    moved = _FROM_POINTER.match(line)
    return not moved or (through_pointers and not moved[3].startswith("-"))


def _returned(function: FunctionText) -> str:
    return function.original[0].partition("@")[0]


def _accesses_constant(function: FunctionText, line: str) -> bool:
    if " = getelementptr " in line:
        return _is_accessed(function, result(line))
    if " call " in line:
        return bool(re.search(r"dereferenceable|@llvm\.mem|@_Z\d+atomic", line))
    return bool(re.match(r"  (store (?!\S+ getelementptr)|\S+ = (load|atomicrmw|cmpxchg) )", line))


def _binds_constant(line: str) -> bool:
    """Whether a call accesses, or takes by reference, the one constant address that it is given."""
    is_bound = re.search(r"dereferenceable\(\d+\) getelementptr|@llvm\.mem|@_Z\d+atomic", line)
    return bool(is_bound) and len(re.findall(rf"addrspace\(\d\) @{NAME}", line)) == 1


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
