"""The features that a `conftest.py` turns on and off for the specs in and below its folder."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.spec.features import Support, check_names, read_support
from pytest_kernels.spec.op import Op

_PREFIX = "kernel_"
_VARIABLES = ("kernel_supported", "kernel_unsupported")


class ConftestFeatures:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        # For each conftest and each feature that it names, whether any spec has that feature.
        self._matched: dict[tuple[str, str], bool] = {}

    def support(self, spec_file: Path, op: Op) -> Support:
        """Merges the conftests above a spec file. The nearest one overrides the others."""
        support: dict[str, str | None] = {}
        for folder in reversed(spec_file.parents):
            path = folder / "conftest.py"
            # pytest registers a conftest under its path.
            if conftest := self._config.pluginmanager.get_plugin(str(path)):
                place = os.path.relpath(path, self._config.rootpath)
                try:
                    support |= self._for_op(_read(vars(conftest)), op, place)
                except SpecError as error:
                    raise SpecError(f"in {place}, {error}") from None
        return support

    def notes(self) -> Iterator[str]:
        for (place, name), matched in self._matched.items():
            if not matched and name not in _builtin_features():
                yield f"{place} names the feature `{name}`, which no collected spec has"

    def _for_op(self, written: Support, op: Op, place: str) -> Support:
        """Returns the entries that apply to `op`. The others may be for another suite."""
        general, own = {}, {}
        for name, reason in written.items():
            suite, dot, feature = name.rpartition(".")
            if dot and suite == op.name:
                own[feature] = reason
            elif name in op.features or (not dot and _is_misspelt(name, op)):
                general[name] = reason
            matched = feature in (own if dot else general) and suite in ("", op.name)
            self._matched[place, name] = matched or self._matched.get((place, name), False)
        check_names(general | own, op, _PREFIX)
        return general | own


def _read(variables: Mapping[str, Any]) -> Support:
    for name in variables.keys() - _VARIABLES:
        if name.startswith("kernel") and difflib.get_close_matches(name, _VARIABLES, cutoff=0.9):
            raise SpecError(f"unknown setting `{name}`{suggest(name, _VARIABLES)}")
    supported, unsupported = _VARIABLES
    return read_support(variables.get(supported, ()), variables.get(unsupported, {}), _PREFIX)


def _is_misspelt(name: str, op: Op) -> bool:
    return (
        bool(difflib.get_close_matches(name.lower(), op.features))
        and name not in _builtin_features()
    )


def _builtin_features() -> set[str]:
    """Returns the features of the built-in suites, both as `feature` and as `suite.feature`."""
    from pytest_kernels import ops

    suites = [getattr(ops, name) for name in ops.__all__]
    return {
        name
        for op in suites
        if isinstance(op, Op)
        for feature in op.features
        for name in (feature, f"{op.name}.{feature}")
    }
