"""The unit tests that every spec gets. They need no compiler and no device."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pytest_kernels.runtime.buffer import Buffer, Storage
from pytest_kernels.runtime.cases.key_registry import Registry
from pytest_kernels.runtime.cases.runner import Runner, layouts
from pytest_kernels.runtime.cases.zeros import dtypes_of
from pytest_kernels.runtime.launch_checks import dim3, integer
from pytest_kernels.spec.error_origin import in_keyword, keyword_error
from pytest_kernels.spec.space import Case


def well_formed(runner: Runner, cases: Sequence[Case]) -> None:
    """Checks that each case's tensors, entry, arguments and launch can be evaluated."""
    Registry().add(runner, cases)
    for case in cases:
        problem = runner.problem(case)
        runner.requests(case)
        if runner.spec.kernel.run:
            continue
        buffers = {
            name: Buffer(Storage(layout, problem.tensors[name].values))
            for name, layout in layouts(problem).items()
        }
        scope = runner.scope(case, buffers)
        runner.arguments(scope)
        if runner.spec.hosts:
            continue
        launch = runner.launch(scope)
        with in_keyword("launch"):
            dim3(launch.grid, "grid")
            dim3(launch.block, "block")
            integer(launch.shared, "shared")


def reference_runs(runner: Runner, cases: Sequence[Case]) -> None:
    for case in cases:
        with in_keyword("op"):
            runner.problem(case).expected  # noqa: B018


def rejects_zeros(runner: Runner, cases: Sequence[Case]) -> None:
    """Checks that all-zero outputs fail some case of each dtype. They may be right for others."""
    groups: dict[tuple[str, ...], list[Case]] = {}
    for case in cases:
        groups.setdefault(dtypes_of(case), []).append(case)
    tolerance = runner.spec.kernel.tolerance
    for group in groups.values():
        with in_keyword("op"):
            what = _passes_as_zero(runner, group)
        if what:
            why = (
                "`tolerance` is too loose for these inputs"
                if tolerance
                else "use inputs whose expected result is not zero"
            )
            if runner.spec.op.check:
                why += ", or make `check` assert, or return false, for a wrong output"
            raise keyword_error(
                "tolerance" if tolerance else "op",
                f"an all-zero {what} would pass `{group[0].id}` and the cases like it: {why}",
            )


def _passes_as_zero(runner: Runner, cases: Sequence[Case]) -> str | None:
    """Names an output that would pass in all `cases` if it were zero, or returns None.

    Each output is checked, since their shared `tolerance` may exceed all values of a small one.
    """
    tolerance = runner.spec.kernel.tolerance
    rejected: set[str] = set()
    needed: set[str] = set()
    for problem in map(runner.problem, cases):
        rejected |= problem.rejects_zeros(tolerance)
        # An output that should be zero, such as a flag, is exempt if another output rejects zeros.
        needed |= problem.rejects_zeros(None) if tolerance else set()
        if rejected and needed <= rejected:
            return None
    return f"`{min(needed - rejected)}`" if rejected else "output"


UNIT_TESTS: dict[str, Callable[[Runner, Sequence[Case]], None]] = {
    "well-formed": well_formed,
    "reference-runs": reference_runs,
    "rejects-zeros": rejects_zeros,
}
