"""Checks that a tier can fail: that some case of it would reject zeros, or no update."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator

from pytest_kernels.check.mismatch import unwatched
from pytest_kernels.check.problem import Problem
from pytest_kernels.findings import SpecError
from pytest_kernels.runtime.cases.runner import Runner
from pytest_kernels.runtime.state import GpuState, SharedDevice
from pytest_kernels.spec.dtypes import is_dtype_axis
from pytest_kernels.spec.error_origin import in_keyword, keyword_error
from pytest_kernels.spec.outline import Outline, outline
from pytest_kernels.spec.space import Case

_MOST_CASES = 10_000


def dtypes_of(case: Case) -> tuple[str, ...]:
    return tuple(str(case.axes[axis]) for axis in sorted(case.axes) if is_dtype_axis(axis))


class ZerosCheck:
    """Judges one tier of a spec on one target, as its cases pass.

    A case that rejects zeros itself settles the matter with the reference that it already has. Any
    other case searches the whole tier, selected or not, so every worker, shard and rerun agrees.
    """

    def __init__(self, runner: Runner, spec: Outline, first: Case, with_smoke: bool) -> None:
        """`with_smoke` lets the smoke tier vouch for the extended one, in a run that has both."""
        self._group = functools.cache(functools.partial(_Group, runner, spec, first, with_smoke))

    def require(self, case: Case, problem: Problem, device: SharedDevice) -> None:
        """Raise `SpecError` if this passing case means nothing, and no other makes up for it."""
        # A tolerance that suits one dtype may exceed every value of another, so each dtype is
        # judged alone. Any case can make up for an empty one.
        group = self._group(None if _is_empty(problem) else dtypes_of(case))
        group.require(problem, device)
        self._group(None).rejected |= group.rejected


class _Group:
    """A tier's cases that have these `dtypes`, or all of them if that is None."""

    def __init__(
        self,
        runner: Runner,
        spec: Outline,
        first: Case,
        with_smoke: bool,
        dtypes: tuple[str, ...] | None,
    ) -> None:
        self._runner, self._tier, self._dtypes = runner, first.tier, dtypes
        self._tolerance = runner.spec.kernel.tolerance
        self._unseen = self._cases(spec, first, with_smoke)
        # The outputs for which some case rejects zeros.
        self.rejected: set[str] = set()
        # The outputs for which some case rejects the initial values.
        self._updated: set[str] = set()
        # The outputs that should not be zero in the tier's first case without an empty tensor.
        self._first_nonzero: set[str] | None = None

    def require(self, problem: Problem, device: SharedDevice) -> None:
        with in_keyword("op"):
            must_change = self._note(problem)
            nonzero = problem.nonzero(but=self.rejected)
            self._search(nonzero, must_change, device)
            missed = nonzero - self.rejected
            if self.rejected:
                missed = {name for name in missed if not problem.is_rounding_noise(name)}
            elif _is_empty(problem):
                self._search_for_elements(device)
                missed |= set() if self.rejected else self._first_nonzero or set()
        if missed:
            raise self._error(min(missed), problem)
        for name in sorted(must_change - self._updated):
            keyword = "tolerance" if self._tolerance else "op"
            raise keyword_error(
                keyword,
                f"a kernel that leaves `{name}` unchanged would pass {self._every_case()}: "
                f"`{'tolerance' if self._tolerance else 'bound'}` allows more than the update",
            )
        if _is_empty(problem) and not self.rejected and self._first_nonzero is None:
            raise keyword_error(
                self._tier,
                f"the {self._tier} tier checks nothing: each of its cases has an empty tensor, and"
                " none would reject an all-zero output; add a case whose sizes are not 0",
            )

    def _note(self, problem: Problem) -> set[str]:
        """Record what the case rejects. Returns the outputs that its kernel must change."""
        self.rejected |= problem.rejects_zeros(self._tolerance, but=self.rejected)
        updates = problem.updates(self._tolerance, but=self._updated)
        self._updated |= {name for name, is_rejected in updates.items() if is_rejected}
        return set(updates)

    def _search(self, nonzero: set[str], must_change: set[str], device: SharedDevice) -> None:
        while (nonzero - self.rejected or must_change - self._updated) and self._look(device):
            pass

    def _search_for_elements(self, device: SharedDevice) -> None:
        while not self.rejected and self._first_nonzero != set() and self._look(device):
            pass

    def _look(self, device: SharedDevice) -> bool:
        """Look at the tier's next case. Returns False if there is none."""
        try:
            case = next(self._unseen, None)
            if case is None:
                return False
            problem = self._runner.problem(case)
            if problem.needs_kernel:
                problem = self._verified(case, device) or problem
            self._note(problem)
            if self._first_nonzero is None and not _is_empty(problem):
                self._first_nonzero = problem.nonzero()
        except Exception:
            # That case reports its own error when it runs.
            pass
        return True

    def _verified(self, case: Case, device: SharedDevice) -> Problem | None:
        with unwatched(), contextlib.closing(GpuState(device)) as state:
            try:
                self._runner.run(case, state)
            except Exception:
                return None
            return state.problem

    def _cases(self, spec: Outline, first: Case, with_smoke: bool) -> Iterator[Case]:
        def cases() -> Iterator[Case]:
            yield from spec.runnable(first.tier, first.target, with_smoke)
            # `--kernel-set=n=0` selects an empty case as a node id does, so the spec's own count.
            written = outline(spec.definition, [first.target], {})
            if written.space.tiers != spec.space.tiers:
                yield from written.runnable(first.tier, first.target, with_smoke)

        alike = (case for case in cases() if self._dtypes in (None, dtypes_of(case)))
        return itertools.islice(alike, _MOST_CASES)

    def _error(self, name: str, problem: Problem) -> SpecError:
        keyword, why = "op", "the error bound is as large as the expected values"
        if name not in problem.compared:
            why = "`check` judges it, and accepts zeros; it must assert, or return false"
        elif self._tolerance:
            keyword, why = "tolerance", "`tolerance` is too loose for these inputs"
        return keyword_error(
            keyword, f"an all-zero `{name}` would pass {self._every_case()}: {why}"
        )

    def _every_case(self) -> str:
        dtypes = ", ".join(dict.fromkeys(self._dtypes or ()))
        return f"every {self._tier} case" + (f" in {dtypes}" if dtypes else "")


def _is_empty(problem: Problem) -> bool:
    return not all(all(data.shape) for data in problem.tensors.values())
