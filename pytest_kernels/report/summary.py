"""The lines that end a run."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_kernels.report.tally import Tally

_MOST_REJECTED = 10


def summary(tally: Tally) -> Iterator[str]:
    yield from (f"kernels: {setup}" for setup in sorted(tally.setups))
    if tally.built or tally.reused:
        # What one worker built, another found ready.
        reused = len(tally.reused - tally.built)
        built = _count(len(tally.built), "instance")
        yield f"kernels: {built} built, {reused} reused, in {tally.seconds:.1f}s"
    if dropped := sum(tally.dropped.values()):
        yield f"kernels: {_count(dropped, 'combination')} dropped by where="
    if tally.rejected:
        yield "kernels: rejected by key="
        yield from (f"  {each}" for each in sorted(tally.rejected)[:_MOST_REJECTED])
        if len(tally.rejected) > _MOST_REJECTED:
            yield f"  and {len(tally.rejected) - _MOST_REJECTED} more; -v gives each one's reason"
    if tally.allowed:
        yield f"kernels: {_count(len(tally.allowed), 'waiver')}"
    for (waiver, reason), allowed in sorted(tally.allowed.items()):
        waived = tally.waived[waiver, reason]
        yield f"  {waiver} waived in {waived} of {_count(allowed, 'test')}: {reason}"
    yield from (f"kernels: {note}" for note in sorted(tally.notes))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
