"""Instructions that the lanes named in a mask execute together."""

from __future__ import annotations

from collections.abc import Callable

from pytest_kernels.emulator.lower import integers
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Code, Reg
from pytest_kernels.emulator.ptx.step import Step, lowers

_SHUFFLES = ("up", "down", "bfly", "idx")
# Lanes meet only if their instructions have the same entry here.
_VOTES = ("ballot", "any", "all", "uni", "elect", "match.b32", "match.b64")
_MATCHES = ("any.b32", "any.b64", "all.b32", "all.b64")
# In the order of core/ops/warp.cpp.
_REDUCTIONS = ("add", "and", "or", "xor", "umin", "umax", "smin", "smax")

# The operations that choose a shuffle's source, for operands that are known when it is lowered.
_ON_NUMBERS: dict[str, Callable[[int, int], int]] = {
    "add32": int.__add__,
    "sub32": int.__sub__,
    "and32": int.__and__,
    "or32": int.__or__,
    "xor32": int.__xor__,
    "sge32": int.__ge__,
}


def _collective(step: Step, name: str, qualifier: int, *operands: Reg) -> Reg:
    """The mask is the instruction's last operand."""
    result, mask = step.code.register(), step.get(len(step.operands) - 1, "b32")
    step.code.emit(name, [mask, *operands], [result], [qualifier])
    return result


def _ballot(step: Step, mode: str, predicate: Reg) -> Reg:
    return _collective(step, "warp_vote", _VOTES.index(mode), predicate)


def _set_results(step: Step, value: Reg, predicate: Reg) -> None:
    """Assigns `d` or `d|p`."""
    for item, result, type_ in zip(
        step.items(0), (value, predicate), ("b32", "pred"), strict=False
    ):
        step.set(item, result, type_)


def _source(
    op: Callable[[str, int, int], int], mode: str, lane: int, b: int, clamp: int, inner: int
) -> tuple[int, int]:
    """The lane to read, and whether it is in range. `inner` has the bits that vary in a segment.

    The values are numbers or registers, as `op` takes them.
    """
    first = op("xor32", lane, op("and32", lane, inner))
    bound = op("or32", first, op("and32", clamp, inner))
    if mode == "idx":
        source = op("or32", first, op("and32", b, inner))
    else:
        source = op({"up": "sub32", "down": "add32", "bfly": "xor32"}[mode], lane, b)
    return source, op("sge32", source, bound) if mode == "up" else op("sge32", bound, source)


def _shuffle_source(code: Code, mode: str, b: Reg, c: Reg) -> tuple[Reg, Reg]:
    fields = [code.op("extract", reg, imms=(offset, 5)) for reg, offset in ((b, 0), (c, 0), (c, 8))]
    if all(field in code.literals for field in fields):
        offset, clamp, segment = (code.literals[field] for field in fields)
        found = [
            _source(
                lambda name, x, y: _ON_NUMBERS[name](x, y), mode, n, offset, clamp, 31 ^ segment
            )
            for n in range(code.wave_size)
        ]
        return (
            code.per_lane(lambda n: found[n][0] if found[n][1] else n),
            code.per_lane(lambda n: int(found[n][1])),
        )
    lane, inner = code.per_lane(int), code.op("xor32", fields[2], code.literal(31))
    source, is_in_range = _source(code.op, mode, lane, fields[0], fields[1], inner)
    return code.select(is_in_range, source, lane), is_in_range


@lowers("shfl")
def _shuffle(step: Step) -> None:
    step.need("sync")
    mode, type_ = step.need(*_SHUFFLES), step.need("b32")
    source, is_in_range = _shuffle_source(step.code, mode, step.get(2, type_), step.get(3, type_))
    value = _collective(step, "warp_shuffle", _SHUFFLES.index(mode), step.get(1, type_), source)
    _set_results(step, value, is_in_range)


@lowers("vote")
def _vote(step: Step) -> None:
    step.need("sync")
    code, mode, type_ = step.code, step.need(*_VOTES[:4]), step.need("b32", "pred")
    predicate = step.get(1, "pred")
    result = _ballot(step, mode, integers.negate(code, predicate) if mode == "all" else predicate)
    if mode != "ballot":
        result = code.op("ne32" if mode == "any" else "eq32", result, ZERO)
    if mode == "uni":
        against = _ballot(step, mode, integers.negate(code, predicate))
        result = code.op("or32", result, code.op("eq32", against, ZERO))
    step.set(0, result, type_)


@lowers("match")
def _match(step: Step) -> None:
    step.need("sync")
    code, mode, type_ = step.code, step.need("any", "all"), step.need("b32", "b64")
    qualifier = _MATCHES.index(f"{mode}.{type_}")
    equal = _collective(step, "warp_match", qualifier, *step.words(1, type_))
    if mode == "any":
        step.set(0, equal, "b32")
        return
    are_all_equal = code.op("eq32", equal, _ballot(step, f"match.{type_}", TRUE))
    _set_results(step, code.select(are_all_equal, equal, ZERO), are_all_equal)


@lowers("redux")
def _reduce(step: Step) -> None:
    step.need("sync")
    name, type_ = step.need(*_REDUCTIONS[:4], "min", "max"), step.need("u32", "s32", "b32")
    operation = _REDUCTIONS.index(name if name in _REDUCTIONS else type_[0] + name)
    step.set(0, _collective(step, "warp_reduce", operation, step.get(1, type_)), type_)


@lowers("elect")
def _elect(step: Step) -> None:
    step.need("sync")
    code = step.code
    leader = code.op("cttz32", _ballot(step, "elect", TRUE))
    _set_results(step, leader, code.op("eq32", leader, code.per_lane(int)))


@lowers("activemask")
def _active_mask(step: Step) -> None:
    # Lanes may join or leave within a basic block, so an earlier result cannot be used again.
    lanes = step.code.register(wide=True)
    step.code.emit("ballot", [TRUE], [lanes])
    step.set(0, step.code.op("low", lanes), step.need("b32"))
