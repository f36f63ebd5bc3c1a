"""Makes the checked IR from what clang's front end writes under `FRONT_END_OPTIONS`.

Libraries may rely on what the hardware does. Besides the user's functions, only the operators that
apply the user's own subscript or shift get checks.
"""

from __future__ import annotations

import re

from pytest_kernels.build.checks import subscripts, undefined_values
from pytest_kernels.build.checks.ir_text import FUNCTION, FunctionText, ModuleText, location
from pytest_kernels.device.markers import PREFIX, UNREACHABLE, Marker

FRONT_END_OPTIONS = (
    "-fsanitize=array-bounds,return,unreachable",
    "-fsanitize-recover=array-bounds",
    "-ftrivial-auto-var-init=pattern",
)

_HANDLER = re.compile(r"  call void @__ubsan_handle_(\w+)")
_TRAPS = {
    "missing_return": "this function ended without returning a value",
    "builtin_unreachable": "the kernel reached code that is marked as unreachable",
}
_MAY_BE_UNDEFINED = re.compile(r" = (shl|lshr|ashr|fpto[su]i|[su]div|[su]rem) | poison\b")
_VECTOR_SHIFT = re.compile(r"@_ZN15HIP_vector_typeI\w+?Lj\dEE(lS|rS)")
_STD_ARRAY = re.compile(r"@_ZNK?St(5array|14__array_traits)I")
_AGGREGATE = re.compile(r" = alloca [\[%<]")
_KEEPS_CALLS = re.compile(r"^attributes .*", re.M)


def instrument(text: str, zeroes_variables: bool) -> tuple[str, bool]:
    """Returns the checked IR, and whether it has any check.

    `zeroes_variables` says that the user's flags give every local variable a value.
    """
    module = ModuleText(text)
    patterns = {name for name, node in module.entities.items() if '!"auto-init"' in node}

    has_aggregates = any(
        _AGGREGATE.search(m[0]) and module.is_users(m[1]) for m in FUNCTION.finditer(text)
    )

    def is_pattern(line: str) -> bool:
        found = re.search(r"!annotation (!\d+)", line) if "!annotation" in line else None
        return bool(found and found[1] in patterns) and not zeroes_variables

    def edit(match: re.Match[str]) -> str:
        function = FunctionText(module, match[1], match[0])
        is_users = function.is_users
        checks_subscripts = is_users or _STD_ARRAY.match(match[1])
        checks_operations = is_users or _VECTOR_SHIFT.match(match[1])
        for at, line in enumerate(function.original):
            if handler := _HANDLER.match(line):
                function.lines[at] = ""
                if is_users and handler[1] in _TRAPS:
                    call = module.call(Marker(UNREACHABLE, _TRAPS[handler[1]]))
                    # Clang places a missing return at the last statement, which may be a `return`.
                    place = function.start if handler[1] == "missing_return" else location(line)
                    function.lines[at] = f"  {call}{place}"
                elif checks_subscripts and handler[1] == "out_of_bounds":
                    subscripts.rewrite(function, at)
            elif is_pattern(line) and re.match("  (store|call) ", line):
                function.lines[at] = ""
                if is_users:
                    undefined_values.unset_variable(function, at)
            elif checks_operations and _MAY_BE_UNDEFINED.search(line):
                undefined_values.operation(function, at)
        if is_users:
            undefined_values.unwritten_lds(function)
            if has_aggregates:
                subscripts.check_pointers(function)
        return function.edited()

    text = FUNCTION.sub(edit, text)
    # Inlining shows which checks cannot fail, and where a shuffle is called from.
    text = _KEEPS_CALLS.sub(lambda m: re.sub(" (noinline|optnone)(?= )", "", m[0]), text)
    declared = "\n".join(re.findall("^declare .*", text, re.M))
    added = [line for name, line in module.declarations.items() if name not in declared]
    return "\n".join([text, *added, ""]), any(PREFIX in line for line in added)
