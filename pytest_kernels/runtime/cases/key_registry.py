"""Checking that no two different instances have the same KernelKey."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from pytest_kernels.findings import SpecError
from pytest_kernels.runtime.cases.runner import Runner
from pytest_kernels.spec.error_origin import keyword_error
from pytest_kernels.spec.key import KernelKey
from pytest_kernels.spec.space import Case


class Registry:
    def __init__(self) -> None:
        # For each key: the description of its instance, and the first test that uses it.
        self._owners: dict[KernelKey, tuple[str, str]] = {}

    def add(self, runner: Runner, cases: Iterable[Case]) -> None:
        for case in cases:
            if case.key is None or case.rejection:
                continue
            instance = None
            # An error in a template is reported later, when the case runs.
            with contextlib.suppress(SpecError):
                instance = runner.describe(case)
            if instance is None:
                continue
            test = f"{runner.spec.name}[{case.id}]"
            owner, first = self._owners.setdefault(case.key, (instance, test))
            if owner != instance:
                raise keyword_error(
                    "key",
                    f"two different instances have the same key, {case.key.encode_identifier()}\n"
                    f"  {first}: {owner}\n  {test}: {instance}\n"
                    "  put what differs in a field of the key, such as `pipeline` or `epilogue`",
                )
