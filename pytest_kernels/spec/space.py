"""Generates the cases of a spec or a plain test lazily from its tiers."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_kernels.device.archs import Target
from pytest_kernels.findings import SpecError
from pytest_kernels.spec.call_by_name import call, parameters
from pytest_kernels.spec.dtypes import is_dtype_axis
from pytest_kernels.spec.error_origin import in_keyword, with_keyword
from pytest_kernels.spec.exploration import HARD_INPUTS, INPUT_SEED, KINDS, ORDINARY
from pytest_kernels.spec.features import costly
from pytest_kernels.spec.key import KernelKey
from pytest_kernels.spec.key_rules import Keying
from pytest_kernels.spec.labels import Labels
from pytest_kernels.spec.op import Op
from pytest_kernels.spec.tiers import Grid, axis_names, combinations, normal


@dataclass(frozen=True, slots=True)
class Case:
    tier: str
    id: str
    # `axes` includes the op's defaults, which `listed` and the id omit.
    axes: Mapping[str, Any]
    listed: tuple[str, ...]
    target: Target
    key: KernelKey | None = None
    # Why the key rejects the instance. This one case then replaces all of the suite's sizes.
    rejection: str | None = None
    # For a case of `--kernel-explore`, the kinds of inputs to try. The first that suits it is used.
    explored: tuple[str, ...] = ()

    @property
    def hard_inputs(self) -> tuple[str, ...]:
        named = self.axes.get(HARD_INPUTS)
        return self.explored or (named if isinstance(named, str) and named in KINDS else ORDINARY,)

    def seed(self, name: str, base: int) -> int:
        """The case's random seed. It uses the case's id, because node ids depend on rootdir."""
        text = (
            repr(self.axes[INPUT_SEED]) if INPUT_SEED in self.axes else f"{base}/{name}/{self.id}"
        )
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little")


@dataclass
class Ledger:
    """The cases and ids that one expansion has seen so far, across all tiers."""

    listed: set[frozenset[object]] = field(default_factory=set)
    ids: set[str] = field(default_factory=set)
    dropped: int = 0

    def is_new(self, identity: frozenset[object]) -> bool:
        before = len(self.listed)
        self.listed.add(identity)
        return len(self.listed) > before

    def unique(self, name: str) -> str:
        """Make an id unique. Values that contain the separator `-` can give two cases one id."""
        while name in self.ids:
            name += "_"
        self.ids.add(name)
        return name


class Space:
    def __init__(
        self,
        tiers: Mapping[str, Sequence[Grid]],
        op: Op | None = None,
        where: Callable[..., object] | None = None,
        used: frozenset[str] = frozenset(),
        key: Callable[..., object] | None = None,
        only_costly: bool = False,
    ) -> None:
        self.tiers = tiers
        self.labels = Labels([grid for grids in tiers.values() for grid in grids])
        self.where = where
        self.keying = Keying(key, self.labels) if key else None
        self._defaults = op.defaults if op else {}
        self._suite = op.cases if op else None
        self._used = used
        # The op whose extended tier keeps only the cases of costly features, if there is one.
        self._costly_op = op if only_costly else None
        # The axes whose values become marks.
        self.dtype_axes = set(filter(is_dtype_axis, axis_names(tiers)))

    def cases(
        self, tier: str, grids: Sequence[Grid], target: Target, ledger: Ledger
    ) -> Iterator[Case]:
        """Yield the cases of `grids`, a subset of the tier, that `ledger` has not yet seen."""
        for grid in grids:
            for given in combinations(grid):
                yield from self.extend(tier, given, target, ledger)

    def extend(
        self, tier: str, given: dict[str, Any], target: Target, ledger: Ledger, alone: bool = False
    ) -> Iterator[Case]:
        """Yield the suite's cases for one combination, or with `alone`, only that combination."""
        # `where` runs before the suite if it can, so the suite never sees a dropped combination.
        early = self.where is None or all(
            name in given or name == "target" for name in parameters(self.where)
        )
        if early and not self._valid(given, target):
            ledger.dropped += ledger.is_new(self.labels.identity(given))
            return
        for more in [{}] if alone else self._suite_axes(tier, given, target):
            own = {**more, **given}
            if not ledger.is_new(self.labels.identity(own)):
                continue
            axes = self.with_defaults(own, target, strict=True)
            if tier == "extended" and self._costly_op and not costly(self._costly_op, axes, target):
                continue
            if not (early or self._valid(axes, target)):
                ledger.dropped += 1
            elif self.keying is None:
                name = ledger.unique(self.labels.id(own) or tier)
                yield Case(tier, name, axes, tuple(own), target)
            else:
                keyed = self.keying.of(axes, target)
                if keyed.rejection:
                    own = given
                    if not ledger.is_new(self.labels.identity(given) | {keyed.key}):
                        continue
                name = ledger.unique(self.labels.id(own, keyed.token, keyed.shown))
                yield Case(tier, name, axes, tuple(own), target, keyed.key, keyed.rejection)

    def may_name(self, axis: str, value: object, ids: str) -> bool:
        """Whether the text `ids` may contain the id of a case with this value of the axis."""
        if self.labels.token(axis, value) in ids:
            return True
        return self.keying is not None and self.keying.may_show(axis, value, ids)

    def _valid(self, axes: Mapping[str, Any], target: Target) -> bool:
        with in_keyword("where"):
            return self.where is None or bool(call(self.where, {**axes, "target": target}, "where"))

    def _suite_axes(
        self, tier: str, given: dict[str, Any], target: Target
    ) -> Sequence[Mapping[str, Any]]:
        if self._suite is None:
            return [{}]
        known = self.with_defaults(given, target, strict=False)
        scope = {**known, "tier": tier, "target": target, "given": given, "used": self._used}
        with in_keyword("op"):
            return [
                {axis: normal(axis, value) for axis, value in more.items()}
                for more in call(self._suite, scope, "cases")
            ]

    def with_defaults(self, own: dict[str, Any], target: Target, strict: bool) -> dict[str, Any]:
        """Add the op's defaults. Unless `strict`, skip those that need a missing axis."""
        if not self._defaults:
            return own
        scope = {**own, "target": target}
        for axis, default in self._defaults.items():
            if axis in own:
                continue
            derived = callable(default) and not isinstance(default, type)
            try:
                scope[axis] = normal(axis, call(default, scope, axis) if derived else default)
            except SpecError as error:
                if strict:
                    raise with_keyword(error, "op") from None
        del scope["target"]
        return scope
