"""Decides which features a spec supports, from the suite's defaults and the user's overrides."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from pytest_kernels.device.archs import Target
from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.spec.call_by_name import call
from pytest_kernels.spec.error_origin import in_keyword, keyword_error
from pytest_kernels.spec.op import Feature, Op

# Maps each overridden feature to the reason why it is off, or to None if it is on.
Support = Mapping[str, str | None]


def read_support(supported: object, unsupported: object, prefix: str = "") -> Support:
    """Merge the two settings. Errors put `prefix` before their names, as in `kernel_supported`."""
    on, off = f"{prefix}supported", f"{prefix}unsupported"
    names = [supported] if isinstance(supported, str) else supported
    if not (isinstance(names, list | tuple | set) and all(isinstance(n, str) for n in names)):
        raise keyword_error(on, f'`{on}` must be a list such as ["nan"], not {supported!r}')
    if not isinstance(unsupported, Mapping):
        raise keyword_error(
            off, f'`{off}` must be a dict such as {{"nan": "why"}}, not {unsupported!r}'
        )
    for name, reason in unsupported.items():
        if not (isinstance(reason, str) and reason.strip()):
            raise keyword_error(off, f"`{off}` must give the reason for `{name}`")
        if name in names:
            raise keyword_error(off, f"`{name}` is in both `{on}` and `{off}`")
    return {**dict.fromkeys(names), **{str(name): why for name, why in unsupported.items()}}


def check_names(support: Support, op: Op, prefix: str = "") -> None:
    for name, reason in support.items():
        if name not in op.features:
            keyword = f"{prefix}{'unsupported' if reason else 'supported'}"
            hint = suggest(name, op.features) or "; the op has none"
            raise keyword_error(
                keyword, f"`{keyword}` names `{name}`, which is not a feature{hint}"
            )


def check_declared(features: object) -> None:
    if not (
        isinstance(features, Mapping) and all(isinstance(f, Feature) for f in features.values())
    ):
        raise SpecError('`features` must be a dict such as {"nan": Feature(True, "NaN stays NaN")}')


def needed(op: Op, axes: Mapping[str, Any], target: Target) -> Iterator[str]:
    """Yield the features that a case needs."""
    if op.needs is None:
        return
    with in_keyword("op"):
        names = call(op.needs, {**axes, "target": target}, "needs")
    for name in [names] if isinstance(names, str) else names or ():
        if name not in op.features:
            raise keyword_error(
                "op",
                f"`needs` returns `{name}`, which is not a feature{suggest(name, op.features)}",
            )
        yield name


def costly(op: Op, axes: Mapping[str, Any], target: Target) -> list[str]:
    return [name for name in needed(op, axes, target) if op.features[name].costly]


def lacking(op: Op, support: Support) -> dict[str, str]:
    """For each feature that is off, the reason given for skipping its cases."""
    reasons = {}
    for name, feature in op.features.items():
        if reason := support.get(name):
            reasons[name] = f"`{name}` is unsupported: {reason}"
        elif not (feature.default or name in support):
            reasons[name] = f"`{name}` is off unless `supported` names it: {feature.description}"
    return reasons
