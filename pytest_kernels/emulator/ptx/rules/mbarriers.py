"""`mbarrier`, a barrier in shared memory at which threads arrive and wait separately.

Its low word counts the pending arrivals. Its high word holds the expected count, and the phase.
"""

from __future__ import annotations

from dataclasses import replace

from pytest_kernels.emulator.lower import memory, values
from pytest_kernels.emulator.lower.access_roles import Role
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Reg
from pytest_kernels.emulator.ptx.step import Step, lowers

_BYTES, _COUNT_BITS = 8, 20


def _place(step: Step, operand: int) -> memory.Place:
    """The low half of a generic address in shared memory is its address there."""
    step.take("shared", "shared::cta")
    step.take("cta")
    step.need("b64")
    return step.place(operand, "shared", _BYTES)


def _access(
    step: Step, name: str, place: memory.Place, roles: int, operand: Reg, *imms: int
) -> list[Reg]:
    words = [step.code.register(), step.code.register()]
    fields = [place.displacement, _BYTES, _BYTES, memory.BLOCK, roles, 0, *imms]
    step.code.emit(name, [place.address, TRUE, operand], words, fields)
    return words


def _parity(step: Step, high: Reg) -> Reg:
    return step.code.op("extract", high, imms=(_COUNT_BITS, 1))


@lowers("mbarrier")
def _barrier(step: Step) -> None:
    code = step.code
    if step.take("init"):
        count = step.get(1, "u32")
        too_many = code.op("lshr_by32", count, imms=(_COUNT_BITS,))
        is_wrong = code.op("or32", too_many, code.op("eq32", count, ZERO))
        step.fail("trap", "an mbarrier's count must be from 1 to 1,048,575", is_wrong)
        memory.store_words(code, _place(step, 0), _BYTES, [count, count])
    elif step.take("inval"):
        # This is atomic, because `cuda::pipeline` does not order it after other lanes' arrivals.
        place = replace(_place(step, 0), scope=memory.BLOCK)
        memory.store_words(code, place, _BYTES, [code.undefined(32)] * 2)
    elif step.take("pending_count"):
        step.set(0, values.split(code, step.get(1, step.need("b64")))[0], "u32")
    elif step.take("test_wait", "try_wait"):
        _test(step)
    else:
        drops, place = step.need("arrive", "arrive_drop") == "arrive_drop", _place(step, 1)
        memory.fence(code, memory.BLOCK, False, step.take("release", "relaxed") != "relaxed")
        count = step.get(2, "u32") if len(step.operands) > 2 else TRUE
        step.set(0, values.join(code, _arrive(step, place, count, drops=drops)), "b64")


def arrive_after_copies(step: Step) -> None:
    """`cp.async.mbarrier.arrive`. Data moves at once, so the copies' arrival does too."""
    step.need("arrive")
    memory.fence(step.code, memory.BLOCK, False, True)
    _arrive(step, _place(step, 0), TRUE if step.take("noinc") else ZERO, tracks=True)


def _arrive(
    step: Step, place: memory.Place, count: Reg, drops: bool = False, tracks: bool = False
) -> list[Reg]:
    code, words = step.code, _access(step, "mbarrier_arrive", place, 0, count, drops, tracks)
    if step.take("noComplete"):
        text, is_wrong = (
            "a `noComplete` arrival that ends its phase",
            code.op("uge32", count, words[0]),
        )
    else:
        text, is_wrong = "more arrivals than are pending", code.op("ult32", words[0], count)
    step.fail("barrier-divergence", f"an mbarrier gets {text}", is_wrong)
    return words


def _test(step: Step) -> None:
    code, place = step.code, _place(step, 1)
    if step.take("parity"):
        parity = code.op("and32", step.get(2, "u32"), TRUE)
    else:
        parity = _parity(step, values.split(code, step.get(2, "b64"))[1])
    roles = Role.USED | Role.TESTED | Role.POLL | Role.REPEATS | Role.ONLY_READS
    acquires = step.take("acquire", "relaxed") != "relaxed"
    _, high = _access(step, "mbarrier_test", place, roles, parity, acquires)
    step.set(0, code.op("ne32", _parity(step, high), parity), "pred")
