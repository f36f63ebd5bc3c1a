"""The barriers of a warp and of a block."""

from __future__ import annotations

from pytest_kernels.emulator.lower import integers
from pytest_kernels.emulator.lower.code import ZERO
from pytest_kernels.emulator.ptx.step import Step, lowers
from pytest_kernels.emulator.ptx.syntax import Instruction

# In the order of core/schedule/named_barriers.h.
_FORMS = ("sync", "arrive", "popc", "and", "or")


def _has_copies(step: Step) -> bool:
    """Whether the optimiser has copied the barrier, as it does in unrolling or peeling a loop."""
    own = step.instruction
    alike = (
        each
        for each in step.frame.function.body
        if isinstance(each, Instruction) and each.opcode == own.opcode
    )
    site = step.context.site
    return sum(site(each.positions) == site(own.positions) for each in alike) > 1


@lowers("bar barrier")
def _barrier(step: Step) -> None:
    code = step.code
    if step.take("warp"):
        step.need("sync")
        code.emit("warp_sync", [step.get(0, "b32")])
        return
    if "cluster" in step.modifiers:
        raise step.unsupported()
    step.take("cta")
    is_aligned = bool(step.take("aligned")) or step.instruction.opcode == "bar"
    reduces = step.take("red")
    form = step.need(*(_FORMS[2:] if reduces else _FORMS[:2]))
    name, *rest = step.operands[1:-1] if reduces else step.operands
    predicate = step.get(step.operands[-1], "pred") if reduces else ZERO
    # Threads may pass different copies of a barrier in the same iteration of the source's loop.
    counts_iterations = is_aligned and not rest and not _has_copies(step)
    code.emit(
        "named_barrier",
        [
            step.get(name, "u32"),
            step.get(rest[0], "u32") if rest else ZERO,
            integers.negate(code, predicate) if form == "and" else predicate,
        ],
        imms=[counts_iterations, _FORMS.index(form), is_aligned],
    )
    if reduces:
        votes = code.register()
        code.emit("barrier_votes", [predicate], [votes])
        if form != "popc":
            votes = code.op("eq32" if form == "and" else "ne32", votes, ZERO)
        step.set(0, votes, step.need("u32", "pred"))
