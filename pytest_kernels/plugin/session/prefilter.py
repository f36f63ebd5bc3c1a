"""Works out which cases `-m` and node ids exclude, before any case is made."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import pytest

# pytest has no public way to evaluate `-m`.
from _pytest.mark.expression import Expression

# One term of a `-m` expression: a mark's name and its keywords.
Atom = tuple[str, tuple[tuple[str, object], ...]]
# A function that says whether a test has a mark, or returns None if that is not yet known.
Facts = Callable[[str, Mapping[str, object]], bool | None]

_MOST_GUESSES = 4096


class Prefilter:
    def __init__(self, config: pytest.Config) -> None:
        self.text: str = config.getoption("markexpr") or ""
        self._expression = _compiled(self.text)
        self._keywords = _compiled((config.getoption("keyword") or "").lstrip())
        # For each path: the names in each argument, and the rest of it from its first `[`.
        self._arguments: dict[Path, list[tuple[list[str], str]]] = {}
        for argument in config.args:
            base, bracket, rest = argument.partition("[")
            path, *names = base.split("::")
            place = Path(os.path.normpath(config.invocation_params.dir / path))
            self._arguments.setdefault(place, []).append((names, bracket + rest))

    def witness(self, facts: Facts) -> list[Atom] | None:
        """Returns marks that would make a test match `-m`, or None if it cannot match.

        Only marks that `facts` leaves unknown are tried. If the search reaches its limit, the
        test is assumed to match.
        """
        return _witness(self._expression, facts)

    def may_match(self, facts: Facts) -> bool:
        return self.witness(facts) is not None

    def may_match_keywords(self, facts: Facts) -> bool:
        """Like `may_match`, for `-k`."""
        return _witness(self._keywords, facts) is not None

    def axes(self) -> set[str]:
        """Returns the axes that `kernel(…)` terms name in the `-m` expression."""
        bare = re.sub(r"""'[^']*'|"[^"]*\"""", "0", self.text)
        calls = re.findall(r"(?<![^\s(])kernel\s*\(([^)]*)\)", bare)
        return set(re.findall(r"(\w+)\s*=", " ".join(calls)))

    def ids(self, collector: pytest.Collector, name: str) -> set[str] | None:
        """Returns the ids that the command line gives as `name[id]`, or None if any may run."""
        chain = [node.name for node in collector.listchain() if isinstance(node, pytest.Class)]
        chain.append(name)
        path = collector.path
        if path not in self._arguments or any(parent in self._arguments for parent in path.parents):
            return None
        wanted = [each for names, each in self._arguments[path] if names == chain[: len(names)]]
        return None if "" in wanted else {each[1:-1] for each in wanted} - {""}

    def below(self, path: Path, name: str) -> list[tuple[str, ...]]:
        """Returns the names that follow `name` in each argument of the form `path::name::…`."""
        return [
            (*names[1:-1], names[-1] + rest)
            for names, rest in self._arguments.get(path, [])
            if names[1:] and names[0] == name
        ]

    def names(self, path: Path) -> list[str]:
        """Returns the module-level tests of `path` that the command line names."""
        return [names[0] + each for names, each in self._arguments.get(path, []) if len(names) == 1]


def _compiled(text: str) -> Expression | None:
    try:
        return Expression.compile(text) if text else None
    except Exception:
        # pytest reports a bad expression after collection. Until then, select nothing.
        return Expression.compile("")


def _witness(expression: Expression | None, facts: Facts) -> list[Atom] | None:
    if expression is None:
        return []
    pending: list[dict[Atom, bool]] = [{}]
    for _ in range(_MOST_GUESSES):
        if not pending:
            return None
        guesses = pending.pop()
        if expression.evaluate(_guesser(facts, guesses, pending)):
            return [atom for atom, present in guesses.items() if present]
    return []


def _guesser(
    facts: Facts, guesses: dict[Atom, bool], pending: list[dict[Atom, bool]]
) -> Callable[..., bool]:
    """Returns a matcher that assumes each unknown mark is absent, and queues the opposite."""

    def matcher(name: str, /, **keywords: object) -> bool:
        known = facts(name, keywords)
        if known is not None:
            return known
        atom = (name, tuple(keywords.items()))
        if atom not in guesses:
            pending.append({**guesses, atom: True})
            guesses[atom] = False
        return guesses[atom]

    return matcher
