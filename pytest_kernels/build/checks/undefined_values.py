"""Replaces the values that the optimiser would be free to choose with markers."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable

from pytest_kernels.build.checks.ir_text import NAME, FunctionText, location, result
from pytest_kernels.cxx.mangling import variable_name
from pytest_kernels.device.markers import CONSTANT, SHIFT, UNSET

_SCALAR = r"(?:i\d+|half|bfloat|float|double)"
_INTEGERS = r"(?:i(\d+)|<(\d+) x i(\d+)>)"
_SHIFT = re.compile(rf"= (?:shl|lshr|ashr)(?: [a-z]+)*? ({_INTEGERS}) .*, (%{NAME}|-?\d+), !dbg")
_DIVISION = re.compile(rf"= [su](?:div|rem)(?: exact)? (i\d+) .*, (%{NAME}|0), !dbg")
_CONVERSION = re.compile(rf"= fpto([su])i ({_SCALAR}) (%{NAME}) to i(\d+)")
_STORE = re.compile(
    r"  store (?:volatile )?(<\d+ x \w+>|ptr(?: addrspace\(\d+\))?|\S+) .*"
    rf", ([^,]* (%{NAME}), align \d+)"
)
# Before clang 15, the address's type repeats the value's, which may hold spaces and commas.
_TYPED_STORE = re.compile(
    rf"  store (?:volatile )?(.+\*) .*, (\1(?: addrspace\(\d+\))?\* (%{NAME}), align \d+)"
)
_FILL = re.compile(rf"  call void @llvm\.mem\w+\.(p\d\w*)\.[^(]*\(([^,]* (%{NAME})),.*, i64 (\S+),")
_LOAD = re.compile(rf" = load ({_SCALAR}|<\d+ x \w+>), ")
_LDS = re.compile(rf"addrspace\(3\)\*? (@{NAME})")
_POISON = re.compile(r"(?<= )poison\b")
_FLOAT_SUFFIXES = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}
_FOLDED = (
    "an operation on constants that has no defined result, such as a conversion of infinity "
    "to an integer, a shift by too many bits or a division by zero"
)


def unset_variable(function: FunctionText, at: int) -> None:
    """Replaces the pattern that `-ftrivial-auto-var-init` writes to a variable on line `at`."""
    line = function.original[at]
    if store := _TYPED_STORE.match(line) or _STORE.match(line):
        type_, target, address = store.groups()
        if _has_initialiser(function, line, type_, address):
            function.lines[at] = ""
            return
        value, call = function.undefined(UNSET, _unset(function, address), type_, line)
        function.lines[at] = f"{call}\n  store {type_} {value}, {target}{location(line)}"
    elif fill := _FILL.match(line):
        suffix, target, address, size = fill.groups()
        value, call = function.undefined(UNSET, _unset(function, address), "i8", line)
        pointer = re.sub(r" (align \d+ )?%.*", "", target)
        name = f"llvm.memset.{suffix}.i64"
        memset = function.module.intrinsic("void", name, pointer, "i8", "i64", "i1")
        function.lines[at] = (
            f"{call}\n  {memset}({target}, i8 {value}, i64 {size}, i1 false){location(line)}"
        )
    else:
        raise ValueError(f"unexpected initialisation: {line.strip()}")


def _has_initialiser(function: FunctionText, line: str, type_: str, address: str) -> bool:
    """Whether the variable's next use is a store from the same declaration as `line`."""
    users = function.users[address]
    use = next(iter(users[users.index(line) + 1 :]), "")
    is_store = use.startswith(f"  store {type_} ") and f"{address}, align" in use
    return is_store and location(use) == location(line)


def _unset(function: FunctionText, address: str) -> str:
    while base := function.base(address):
        address = base
    name = function.source_name(address)
    # A variable that the function returns is built in the caller's place, and loses its name.
    variable = "a local variable" if name in ("retval", "agg.result") else f"local `{name}`"
    return f"{variable}, which nothing had written"


def unwritten_lds(function: FunctionText) -> None:
    """Marks the loads of LDS variables that are only read, which the optimiser would remove."""
    module, uses = function.module, defaultdict(list)
    for line in function.original:
        for variable in _LDS.findall(line):
            uses[variable].append(line)
    for variable, lines in uses.items():
        if not re.search(r" (undef|poison), ", module.entities.get(variable, "")):
            continue
        loads = _only_loads(function, lines)
        if (
            loads
            and len(re.findall(rf"{re.escape(variable)}(?![\w.])", module.text)) == len(lines) + 1
        ):
            name = variable_name(variable[1:].strip('"'))
            for load in loads:
                at, text = (
                    function.definitions[result(load.string)],
                    f"LDS `{name}`, which nothing writes",
                )
                _select(function, at, load[1], "i1 true", UNSET, text)


def _only_loads(function: FunctionText, uses: list[str]) -> list[re.Match[str]]:
    """The loads that the uses of an address lead to, or none if they lead to anything else."""
    loads, pending = [], list(uses)
    while pending:
        line = pending.pop()
        if load := _LOAD.search(line):
            loads.append(load)
        elif " = getelementptr " in line:
            pending += function.users[result(line)]
        else:
            return []
    return loads


def operation(function: FunctionText, at: int) -> None:
    """Guards the instruction on line `at`, if some operands leave its result undefined."""
    line = function.lines[at]
    if _POISON.search(line):
        _replace_poison(function, at)
    elif shift := _SHIFT.search(line):
        _shift(function, at, shift)
    elif division := _DIVISION.search(line):
        type_, divisor = division.groups()
        test = f"icmp eq {type_} {divisor}, 0"
        _if_constant(function, at, type_, (type_, divisor), "a division by zero", lambda _: test)
    elif conversion := _CONVERSION.search(line):
        _conversion(function, at, conversion)


def _select(
    function: FunctionText, at: int, type_: str, condition: str, kind: str, text: str
) -> None:
    """Makes the result of the instruction, which ends item `at`, undefined under `condition`."""
    line = function.original[at]
    name, computed = result(line), function.temporary()
    value, call = function.undefined(kind, text, type_, line)
    before, _, last = function.lines[at].rpartition("\n")
    choice = f"  {name} = select {condition}, {type_} {value}, {type_} {computed}{location(line)}"
    function.lines[at] = "\n".join([before, last.replace(name, computed, 1), call, choice])


def _add(function: FunctionText, at: int, instruction: str) -> str:
    """Inserts an instruction just before the one that ends item `at`, and returns its result."""
    name = function.temporary()
    before, _, last = function.lines[at].rpartition("\n")
    function.lines[at] = f"{before}\n  {name} = {instruction}{location(last)}\n{last}"
    return name


def _shift(function: FunctionText, at: int, shift: re.Match[str]) -> None:
    type_, scalar_bits, count, element_bits, amount = shift.groups()
    bits = int(scalar_bits or element_bits)
    if amount.isdigit() and int(amount) < bits:
        return
    # The front end narrows the amount to the shifted type, which may bring it into range.
    wider = re.match(r"  %sh_prom\d* = trunc (i\d+ \S+) to", function.definition(amount))
    limit = f"<{', '.join([f'i{bits} {bits}'] * int(count))}>" if count else bits
    is_wide = _add(function, at, f"icmp uge {wider[1] if wider else f'{type_} {amount}'}, {limit}")
    condition = f"<{count} x i1> {is_wide}" if count else f"i1 {is_wide}"
    text = f"a shift of a {bits}-bit integer by an amount outside 0 to {bits - 1}"
    _select(function, at, type_, condition, SHIFT, text)


def _if_constant(
    function: FunctionText,
    at: int,
    type_: str,
    operand: tuple[str, str],
    text: str,
    is_bad: Callable[[str], str],
) -> None:
    """Makes the result undefined if the optimiser finds the operand to be a bad constant.

    With any other operand the instruction is executed, and the emulator judges it then.
    """
    source, value = operand
    name = f"llvm.is.constant.{_FLOAT_SUFFIXES.get(source, source)}"
    test = function.module.intrinsic("i1", name, source)
    is_constant = _add(function, at, f"{test}({source} {value})")
    both = _add(function, at, f"and i1 {is_constant}, {_add(function, at, is_bad(value))}")
    _select(function, at, type_, f"i1 {both}", CONSTANT, text)


def _conversion(function: FunctionText, at: int, conversion: re.Match[str]) -> None:
    sign, source, operand, bits = conversion.groups()
    end = 1 << int(bits) - (sign == "s")
    lowest = -end if sign == "s" else 0

    def is_outside(value: str) -> str:
        if source != "double":
            value = _add(function, at, f"fpext {source} {value} to double")
        # A double cannot hold the integer below the lowest of 64 bits.
        below = "ule" if float(lowest - 1) != lowest else "ult"
        is_low = _add(function, at, f"fcmp {below} double {value}, {_double(lowest - 1)}")
        is_high = _add(function, at, f"fcmp uge double {value}, {_double(end)}")
        return f"or i1 {is_low}, {is_high}"

    text = f"converting a constant to a {bits}-bit integer that cannot hold it"
    _if_constant(function, at, f"i{bits}", (source, operand), text, is_outside)


def _double(number: int) -> str:
    """In decimal, since LLVM 23 deprecates the only hexadecimal form that older versions read."""
    return f"{number:.17e}"


def _replace_poison(function: FunctionText, at: int) -> None:
    """Replaces the scalar `poison` to which the front end folds an undefined operation."""
    line = function.lines[at]

    def replace(poison: re.Match[str]) -> str:
        before = line[: poison.start()]
        # A constant cannot hold a marker. In a vector, `poison` is an element yet to be set.
        if any(before.count(start) > before.count(end) for start, end in ("<>", "{}")):
            return poison[0]
        # This is how newer compilers write `mov_dpp`, whose unwritten lanes the emulator tracks.
        if re.search(r"@llvm\.amdgcn\.update\.dpp[^(]*\([^,]*$", before):
            return poison[0]
        # A phi or a binary instruction gives the type only once.
        typed = re.search(rf"[ (]({_SCALAR})(?: [a-z]+)* $", before)
        if not typed and before.endswith((", ", "[ ")):
            typed = re.search(rf" = (?:[a-z]+ )+?({_SCALAR}) ", before)
        if not typed:
            return poison[0]
        value, call = function.undefined(CONSTANT, _FOLDED, typed[1], line)
        # The entry block is the one place that is sure to come before a phi's predecessor.
        function.lines[1] += f"\n{call}"
        return value

    if " = shufflevector " not in line:
        function.lines[at] = _POISON.sub(replace, line)
