"""Checks that a tier can fail: that some case of it would reject a kernel that writes zeros."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator

from pytest_kernels.check.problem import Problem
from pytest_kernels.findings import SpecError
from pytest_kernels.runtime.cases.runner import Runner
from pytest_kernels.spec.error_origin import in_keyword, keyword_error
from pytest_kernels.spec.outline import Outline, outline
from pytest_kernels.spec.space import Case

_MOST_CASES = 10_000


class ZerosCheck:
    """Judges one tier of a spec on one target, as its cases pass.

    A case that rejects zeros itself settles the matter with the reference that it already has. Any
    other case searches the whole tier, selected or not, so every worker, shard and rerun agrees.
    """

    def __init__(self, runner: Runner, spec: Outline, first: Case, with_smoke: bool) -> None:
        """`with_smoke` lets the smoke tier vouch for the extended one, in a run that has both."""
        self._runner, self._tier = runner, first.tier
        self._tolerance = runner.spec.kernel.tolerance
        self._unseen = self._problems(spec, first, with_smoke)
        # The outputs for which some case rejects zeros.
        self._rejected: set[str] = set()
        # The outputs that should not be zero in the tier's first case without an empty tensor.
        self._first_nonzero: set[str] | None = None

    def require(self, problem: Problem) -> None:
        """Raise `SpecError` if this passing case means nothing, and no other makes up for it."""
        with in_keyword("op"):
            self._rejected |= problem.rejects_zeros(self._tolerance, but=self._rejected)
            nonzero = problem.nonzero(but=self._rejected)
            self._search(nonzero)
            missed = nonzero - self._rejected
            if self._rejected:
                missed = {name for name in missed if not problem.is_rounding_noise(name)}
            elif _is_empty(problem):
                self._search_for_elements()
                missed |= set() if self._rejected else self._first_nonzero or set()
        if missed:
            raise self._error(min(missed), problem)
        if _is_empty(problem) and not self._rejected and self._first_nonzero is None:
            raise keyword_error(
                self._tier,
                f"the {self._tier} tier checks nothing: each of its cases has an empty tensor, and"
                " none would reject an all-zero output; add a case whose sizes are not 0",
            )

    def _search(self, outputs: Collection[str]) -> None:
        while not self._rejected.issuperset(outputs) and self._look_at_next():
            pass

    def _search_for_elements(self) -> None:
        while not self._rejected and self._first_nonzero != set() and self._look_at_next():
            pass

    def _look_at_next(self) -> bool:
        try:
            problem = next(self._unseen, None)
            if problem is None:
                return False
            self._rejected |= problem.rejects_zeros(self._tolerance, but=self._rejected)
            if self._first_nonzero is None and not _is_empty(problem):
                self._first_nonzero = problem.nonzero()
        except Exception:
            # That case reports its own error when it runs.
            pass
        return True

    def _problems(self, spec: Outline, first: Case, with_smoke: bool) -> Iterator[Problem]:
        def cases() -> Iterator[Case]:
            yield from spec.runnable(first.tier, first.target, with_smoke)
            # `--kernel-set=n=0` selects an empty case as a node id does, so the spec's own count.
            written = outline(spec.definition, [first.target], {})
            if written.space.tiers != spec.space.tiers:
                yield from written.runnable(first.tier, first.target, with_smoke)

        return map(self._runner.problem, itertools.islice(cases(), _MOST_CASES))

    def _error(self, name: str, problem: Problem) -> SpecError:
        keyword, why = "op", "the error bound is as large as the expected values"
        if name not in problem.compared:
            why = "`check` judges it, and accepts zeros; it must assert, or return false"
        elif self._tolerance:
            keyword, why = "tolerance", "`tolerance` is too loose for these inputs"
        return keyword_error(
            keyword, f"an all-zero `{name}` would pass every {self._tier} case: {why}"
        )


def _is_empty(problem: Problem) -> bool:
    return not all(all(data.shape) for data in problem.tensors.values())
