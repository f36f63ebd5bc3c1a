"""The summary that is printed at the end of a run."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_kernels.report.tally import Tally
from pytest_kernels.report.words import count

_MOST_LISTED = 10


def summary(tally: Tally) -> Iterator[str]:
    yield from (f"kernels: {setup}" for setup in sorted(tally.setups))
    if tally.built or tally.reused:
        # An instance that one worker built and another reused counts only as built.
        reused = len(tally.reused - tally.built)
        built = count(len(tally.built), "instance")
        places = len({place for place, _ in tally.built | tally.reused})
        spread = f", over {places} build directories" if places > 1 else ""
        yield f"kernels: {built} built, {reused} reused, in {tally.seconds:.1f}s{spread}"
    if tally.cut_short:
        tests = count(len(tally.cut_short), "test")
        yield f"kernels: {tests} ended early, so kernels that come later in them were not built"
        yield from _listed(tally.cut_short, "")
    if dropped := sum(tally.dropped.values()):
        yield f"kernels: {count(dropped, 'combination')} dropped by where="
    if tally.rejected:
        yield "kernels: rejected by key="
        yield from _listed(tally.rejected, "; run with -v to see every reason")
    if tally.allowed:
        yield f"kernels: {count(len(tally.allowed), 'waiver')}"
    for (waiver, reason), allowed in sorted(tally.allowed.items()):
        waived = tally.waived[waiver, reason]
        yield f"  {waiver} waived in {waived} of {count(allowed, 'test')}: {reason}"
    yield from (f"kernels: {note}" for note in sorted(tally.notes))


def _listed(lines: set[str], hint: str) -> Iterator[str]:
    yield from (f"  {each}" for each in sorted(lines)[:_MOST_LISTED])
    if len(lines) > _MOST_LISTED:
        yield f"  and {len(lines) - _MOST_LISTED} more{hint}"
