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
        try:
            self._expression = Expression.compile(self.text) if self.text else None
        except Exception:
            # pytest reports a bad expression after collection. Until then, select nothing.
            self._expression = Expression.compile("")
        self._arguments: dict[Path, list[tuple[list[str], str | None]]] = {}
        for argument in config.args:
            base, bracket, rest = argument.partition("[")
            path, *names = base.split("::")
            place = Path(os.path.normpath(config.invocation_params.dir / path))
            self._arguments.setdefault(place, []).append((names, rest[:-1] if bracket else None))

    def witness(self, facts: Facts) -> list[Atom] | None:
        """Returns marks that would make a test match `-m`, or None if it cannot match.

        Only marks that `facts` leaves unknown are tried. If the search reaches its limit, the
        test is assumed to match.
        """
        if self._expression is None:
            return []
        pending: list[dict[Atom, bool]] = [{}]
        for _ in range(_MOST_GUESSES):
            if not pending:
                return None
            guesses = pending.pop()
            if self._expression.evaluate(_guesser(facts, guesses, pending)):
                return [atom for atom, present in guesses.items() if present]
        return []

    def may_match(self, facts: Facts) -> bool:
        return self.witness(facts) is not None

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
        return None if None in wanted else set(filter(None, wanted))

    def names(self, path: Path) -> list[str]:
        """Returns the module-level tests of `path` that the command line names."""
        return [
            names[0] + (f"[{each}]" if each else "")
            for names, each in self._arguments.get(path, [])
            if len(names) == 1
        ]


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
