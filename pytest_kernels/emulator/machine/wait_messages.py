"""The words for a missing wait in machine code, which core/ops/scoreboard.cpp reports."""

from __future__ import annotations

from collections.abc import Sequence

_LONGEST_NOP = 16
_VERBS = {
    **dict.fromkeys(("write", "load"), "written"),
    "use": "used",
    "overwrite": "overwritten",
    "read": "read",
    "atomic": "updated",
}
_ACCESSES = {
    "read": "read of it",
    "write": "write to it",
    "atomic": "atomic on it",
    "load": "load to it",
}


def describe(
    cause: str,
    roles: Sequence[str],
    amount: int,
    where: str | None,
    notes: Sequence[tuple[str, str]],
) -> list[str]:
    """The headline and remarks. `amount` holds counts in its low bytes, and a note above them."""
    counts = (amount & 0xFFFFFF).to_bytes(3, "little")
    if cause == "wait-states":
        return _wait_states(notes[amount >> 32][1], counts[0], counts[1])
    counter, (enough, had, needed) = "vmcnt" if cause == "vector" else "lgkmcnt", counts
    passed = next((role for role in roles if role in ("barrier", "signal")), None)
    whose = "another wave's" if passed else "a"
    subject = where or f"`{notes[amount >> 32][1]}`"
    earlier = f"{whose} {_ACCESSES[roles[0]]}" if where else "its load"
    before = passed or ("second access" if where else roles[-1])
    lines = [
        f"missing wait: {subject} is {_VERBS[roles[-1]]} while {earlier} may still be in flight",
        f"`s_waitcnt {counter}({enough})` just before the {before} would be enough",
    ]
    if "wait" in roles:
        lines.append(f"the last wait has `{counter}({had})`, and would need `{counter}({needed})`")
    if "wait" in roles and cause == "scalar":
        what = "stores complete" if where else "loads return"
        lines.append(f"scalar {what} in any order, so no other count covers one")
    return lines


def _wait_states(why: str, passed: int, needed: int) -> list[str]:
    whole, rest = divmod(needed - passed, _LONGEST_NOP)
    nops = " and ".join(f"`s_nop {n - 1}`" for n in [_LONGEST_NOP] * whole + [rest] if n)
    states = "1 wait state" if needed == 1 else f"{needed} wait states"
    return [
        f"missing wait: {why}",
        f"the hardware needs {states} between them, and this path has {passed or 'none'}",
        f"{nops} just before the second would be enough",
    ]
