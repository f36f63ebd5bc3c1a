"""Names the `unsupported=` to write when all of a spec's failures need one feature."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from pytest_kernels.report.causes import Failure
from pytest_kernels.report.words import count


def feature_hints(failures: Iterable[Failure], passing: Collection[str]) -> Iterator[str]:
    """`passing` holds the specs with a case that passed. The others may be wrong everywhere."""
    by_spec: dict[str, list[Failure]] = {}
    for failure in failures:
        by_spec.setdefault(failure["test"].partition("[")[0], []).append(failure)
    for spec in sorted(by_spec.keys() & passing):
        members = by_spec[spec]
        features = members[0]["features"]
        shared = [name for name in features if all(name in each["features"] for each in members)]
        if not shared:
            continue
        # Of several features, declining the rarest leaves the most cases running.
        name = max(shared, key=lambda name: features[name]["others"])
        which = "the one failure" if len(members) == 1 else f"all {count(len(members), 'failure')}"
        verb = "needs" if len(members) == 1 else "need"
        yield f"kernels: {which} of {spec} {verb} the feature `{name}`: {features[name]['about']}"
        instead = " in place of its entry in `supported`" if features[name]["is_asked"] else ""
        yield (
            "  if the kernel is not meant to handle that, "
            f'write unsupported={{"{name}": "why"}}{instead}'
        )
