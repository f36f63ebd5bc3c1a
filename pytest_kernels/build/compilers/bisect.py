"""Finds the kernels that make a module fail, as with too much LDS, so that the rest can build."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

# An attempt assembles the module with only the given entries, and returns the errors, if any.
Attempt = Callable[[list[int]], str | None]

_FAILED_KERNEL = re.compile(r"(?:in (?:function )?|Entry function )'?([\w.$]+)")


def rejected_entries(kernels: Mapping[int, str], attempt: Attempt) -> dict[int, str]:
    """Returns the errors of each entry that fails. `kernels` gives each entry's kernel name.

    If any entries are left, the last attempt has all of them, so its output can be used.
    """
    if common := attempt([]):
        return dict.fromkeys(kernels, common)
    rejected = _search(list(kernels), kernels, attempt)
    kept = [number for number in kernels if number not in rejected]
    if kept and (problem_left := attempt(kept)):
        rejected |= dict.fromkeys(kept, problem_left)
    return rejected


def _search(numbers: list[int], kernels: Mapping[int, str], attempt: Attempt) -> dict[int, str]:
    problem = attempt(numbers) if numbers else None
    if problem is None:
        return {}
    if len(numbers) == 1:
        return {numbers[0]: problem}
    lines = {m[1]: line for line in problem.splitlines() if (m := _FAILED_KERNEL.search(line))}
    named = {n: lines[kernels[n]] for n in numbers if kernels[n] in lines}
    if named:
        return named | _search([n for n in numbers if n not in named], kernels, attempt)
    middle = len(numbers) // 2
    return _search(numbers[:middle], kernels, attempt) | _search(numbers[middle:], kernels, attempt)
