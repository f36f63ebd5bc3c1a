"""A pytest plugin under which a case does not fail, but reports the rules that reject it."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pytest
from checks.rules import OURS, PEERS, RULES, rejecting_peers, rules_of

from pytest_kernels import KernelFault
from pytest_kernels.check.problem import Problem
from pytest_kernels.plugin.collect.items import CaseItem
from pytest_kernels.plugin.session import RUN
from pytest_kernels.runtime.cases.runner import Runner
from pytest_kernels.spec.space import Case

# By kernel, dtype and seed. Once every rule has rejected one, its other cases can change nothing.
REJECTED: defaultdict[tuple[str, str, int], set[str]] = defaultdict(set)


class SharingRunner(Runner):
    """Shows the peers the very outputs that our check sees."""

    # None until the outputs are compared.
    peers: list[str] | None = None

    def problem(self, case: Case) -> Problem:
        problem = super().problem(case)
        verify = problem.verify

        def share(outputs: Mapping[str, Any], tolerance: Any) -> None:
            ((name, actual),) = outputs.items()
            expected = problem.expected[name]
            self.peers = list(rejecting_peers(actual.reshape(expected.shape), expected))
            verify(outputs, tolerance)

        problem.verify = share
        return problem


def score(item: CaseItem) -> None:
    run, case, spec = item.config.stash[RUN], item.case, item.runner.spec
    kernel, dtype = f"{spec.name}::{case.axes['variant']}", case.axes["dtype"]
    first, findings = run.settings.seed, []
    seeds = range(
        first, first + item.config.getoption("seeds") if "::right" in kernel else first + 1
    )
    for seed in seeds:
        rejected = REJECTED[kernel, dtype, seed]
        if len(rejected) == len(RULES):
            continue
        runner = SharingRunner(spec, run.settings.flags, seed)
        try:
            with run.gpu_state(case.target, item) as state:
                runner.run(case, state)
        except KernelFault as fault:
            rejected.add(OURS)
            findings.append(f"{item.name}, seed {seed}: {fault}")
        # A finding that leaves nothing to compare is credited to the peers too.
        for peer in PEERS if runner.peers is None else runner.peers:
            rejected.update(rules_of(peer, case.axes["inputs"]))
    rules = set().union(*(REJECTED[kernel, dtype, seed] for seed in seeds))
    item.user_properties.append(("score", [kernel, dtype, sorted(rules), findings[:1]]))


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--seeds", type=int, default=1, help="how many for each right kernel")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if isinstance(item, CaseItem):
            item.runtest = functools.partial(score, item)
