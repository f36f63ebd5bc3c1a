"""The `ds_` instructions: accesses to LDS, and moves between lanes that use its wiring."""

from __future__ import annotations

from dataclasses import replace

from pytest_kernels.emulator.isa import accesses
from pytest_kernels.emulator.isa.accesses import DATA, Atomic, Data
from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.isa.syntax import EXEC, M0
from pytest_kernels.emulator.lower import lanes, memory, transposes
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Reg
from pytest_kernels.emulator.lower.memory import AGENT, Place
from pytest_kernels.emulator.lower.types import LDS

# The names that the other atomics have for these operations.
_NAMES = {"wrxchg": "swap", "cmpst": "cmpswap"}


def _place(step: Step, address: Reg, offset: int | None = None) -> Place:
    """ROCm runs the hardware in a mode that needs no alignment, except for atomics."""
    offset = step.number("offset") if offset is None else offset
    return Place(address, LDS, 1, condition=step.registers.enabled, displacement=offset)


def _two_places(step: Step, index: int, has_stride: str, size: int) -> list[Place]:
    unit = size * (64 if has_stride else 1)
    return [_place(step, step.get(index), unit * step.number(f"offset{n}")) for n in (0, 1)]


def _for_atomic(place: Place, size: int) -> Place:
    return replace(place, align=size, scope=AGENT)


def _base_in_m0(step: Step) -> Reg:
    return step.code.op("extract", step.registers.read(M0), imms=(0, 16))


@lowers(f"ds_read_{DATA}")
def _read(step: Step, name: str) -> None:
    data = Data.named(name)
    words = memory.load_words(step.code, _place(step, step.get(1)), data.size)
    step.set_words(0, data.loaded(step.code, words))


@lowers(f"ds_write_{DATA}")
def _write(step: Step, name: str) -> None:
    data = Data.named(name)
    words = data.stored(step.code, step.words(1))
    memory.store_words(step.code, _place(step, step.get(0)), data.size, words)


@lowers("ds_read2(st64|)_b(32|64)")
def _read_two(step: Step, has_stride: str, bits: str) -> None:
    size = int(bits) // 8
    places = _two_places(step, 1, has_stride, size)
    step.set_words(0, [word for at in places for word in memory.load_words(step.code, at, size)])


@lowers("ds_write2(st64|)_b(32|64)")
def _write_two(step: Step, has_stride: str, bits: str) -> None:
    first, second = _two_places(step, 0, has_stride, int(bits) // 8)
    memory.store_words(step.code, first, int(bits) // 8, step.words(1))
    if second != first:  # equal offsets make one write, of the first value
        memory.store_words(step.code, second, int(bits) // 8, step.words(2))


@lowers("ds_(read|write)_addtid_b32")
def _by_lane(step: Step, verb: str) -> None:
    code = step.code
    place = _place(step, code.op("add32", _base_in_m0(step), code.per_lane(lambda lane: 4 * lane)))
    if verb == "read":
        step.set_words(0, memory.load_words(code, place, 4))
    else:
        memory.store_words(code, place, 4, step.words(0))


@lowers(
    "ds_((?:pk_)?add|r?sub|inc|dec|min|max|and|x?or|mskor|wrxchg|cmpst|wrap)(_rtn|)_(b?f|[uib])(\\d+)"
)
def _update(step: Step, name: str, returns: str, kind: str, bits: str) -> None:
    if kind.endswith("f"):
        if name == "cmpst":
            raise step.unsupported()
        atomic = Atomic.named(f"{name}_{kind}{bits}")
    else:
        sign = {"i": "s", "u": "u"}[kind] if name in ("min", "max") else ""
        atomic = Atomic.named(sign + _NAMES.get(name, name) + "_x2" * (bits == "64"))
    first = int(bool(returns))
    operands = [step.words(n) for n in range(first + 1, len(step.operands))]
    # Here the value to compare with comes first.
    words = [word for each in (operands[::-1] if name == "cmpst" else operands) for word in each]
    old = atomic.apply(step.code, _for_atomic(_place(step, step.get(first)), atomic.size), words)
    if returns:
        step.set_words(0, old)


@lowers("ds_wrxchg2(st64|)_rtn_b(32|64)")
def _exchange_two(step: Step, has_stride: str, bits: str) -> None:
    atomic, old = Atomic.named("swap" if bits == "32" else "swap_x2"), []
    for index, place in enumerate(_two_places(step, 1, has_stride, atomic.size), 2):
        old += atomic.apply(step.code, _for_atomic(place, atomic.size), step.words(index))
    step.set_words(0, old)


@lowers("ds_(append|consume)")
def _count_lanes(step: Step, name: str) -> None:
    code, (lane, is_first) = step.code, accesses.first_enabled_lane(step)
    place = replace(_for_atomic(_place(step, _base_in_m0(step)), 4), condition=is_first)
    count = code.op("low", code.op("ctpop64", step.pair(EXEC), wide=True))
    (old,) = Atomic.named("add" if name == "append" else "sub").apply(code, place, [count])
    step.set(0, lanes.gather(code, old, lane))


def _from_enabled_lane(step: Step, index: int, lane: Reg) -> Reg:
    code, enabled, word = step.code, step.registers.enabled, step.get(index)
    return lanes.gather(code, word if enabled == TRUE else code.select(enabled, word, ZERO), lane)


@lowers("ds_(b?)permute_b32")
def _permute(step: Step, is_backward: str) -> None:
    code, address = step.code, step.get(1)
    if offset := step.number("offset"):
        address = code.op("add32", address, code.literal(offset))
    lane = code.op("extract", address, imms=(2, 6))
    if is_backward:
        step.set(0, _from_enabled_lane(step, 2, lane))
    else:
        moved = code.register()  # the senders depend on `exec`, so no earlier result is reused
        code.emit("scatter", [step.get(2), lane, ZERO], [moved], removable=True)
        step.set(0, moved)


@lowers("ds_swizzle_b32")
def _swizzle(step: Step) -> None:
    step.setting("offset")  # the encoding has the pattern
    sources = lanes.swizzle_lanes(step.code, step.instruction.immediate)
    step.set(0, _from_enabled_lane(step, 1, sources))


@lowers("ds_read_b64_tr_b(4|8|16)")
def _read_transposed(step: Step, bits: str) -> None:
    code = step.code
    is_partial = code.op("ne64", step.pair(EXEC), code.literal(-1, wide=True))
    is_partial = code.op("and32", is_partial, step.registers.enabled)
    step.fail("not-emulated", "a transposed read while some lanes are disabled", is_partial)
    words = memory.load_words(code, replace(_place(step, step.get(1)), align=8), 8)
    step.set_words(0, transposes.transpose(code, words, int(bits)))


@lowers("ds_nop")
def _nothing(step: Step) -> None:
    """It only takes a place in the queue."""
