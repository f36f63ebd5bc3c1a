"""One kernel that fails, such as by too much LDS, fails its module. This finds the others."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

# Assembles the module with just these entries, and gives the errors, if any.
Attempt = Callable[[list[int]], str | None]

_CULPRIT = re.compile(r"(?:in (?:function )?|Entry function )'?([\w.$]+)")


def rejected_entries(kernels: Mapping[int, str], attempt: Attempt) -> dict[int, str]:
    """Each bad entry's errors. `kernels` names the entries. The last attempt has all the rest."""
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
    lines = {m[1]: line for line in problem.splitlines() if (m := _CULPRIT.search(line))}
    named = {n: lines[kernels[n]] for n in numbers if kernels[n] in lines}
    if named:
        return named | _search([n for n in numbers if n not in named], kernels, attempt)
    middle = len(numbers) // 2
    return _search(numbers[:middle], kernels, attempt) | _search(numbers[middle:], kernels, attempt)
