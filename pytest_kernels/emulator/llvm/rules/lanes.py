"""Intrinsics that exchange data between the lanes of a wave."""

from __future__ import annotations

from collections.abc import Callable

from pytest_kernels.cxx.libraries import is_toolchain_file
from pytest_kernels.emulator.llvm.choices import lacks_old_value
from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import floats, integers, lanes, memory, values
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Reg
from pytest_kernels.emulator.lower.lanes import gather
from pytest_kernels.emulator.lower.types import I32
from pytest_kernels.emulator.lower.values import Value
from pytest_kernels.emulator.program import Unsupported

# LLVM numbers these predicates in this order, starting at 32.
_INTEGER_PREDICATES = "eq ne ugt uge ult ule sgt sge slt sle".split()


def _votes(step: Step, condition: Reg) -> Value:
    mask = step.code.op("ballot", condition, wide=True)
    return step.result(integers.resize(step.code, mask, 64, step.plain.bits))


def each_word(step: Step, move: Callable[..., Reg], *operands: int) -> Value:
    columns = zip(*map(step.words, operands), strict=True)
    return Value(step.type, words=[move(*words) for words in columns])


@lowers("llvm.amdgcn.ballot")
def _ballot(step: Step) -> Value:
    return _votes(step, step.reg(0))


@lowers("llvm.amdgcn.icmp")
def _integer_ballot(step: Step) -> Value:
    predicate, bits = _INTEGER_PREDICATES[step.known(2) - 32], step.operands[0].scalar.bits
    return _votes(step, integers.compare(step.code, predicate, bits, step.reg(0), step.reg(1)))


@lowers("llvm.amdgcn.fcmp")
def _float_ballot(step: Step) -> Value:
    predicate, type_ = floats.PREDICATES[step.known(2)], step.operands[0].scalar
    return _votes(step, floats.compare(step.code, predicate, type_, step.reg(0), step.reg(1)))


@lowers("llvm.amdgcn.inverse.ballot")
def _own_vote(step: Step) -> Value:
    code, mask = step.code, step.reg(0)
    lane = integers.resize(code, code.per_lane(int), 32, step.operands[0].scalar.bits)
    return step.result(integers.resize(code, code.sized("lshr", mask, lane), 64, 1))


@lowers("llvm.read_register")
def _read_register(step: Step) -> Value:
    node = step.instruction.operands[0].payload
    register = step.context.module.metadata[node[1:]].split('"')[1]
    if register not in ("exec", "exec_lo", "exec_hi"):
        raise Unsupported(f"reading the register `{register}`")
    if register == "exec_hi":
        return step.result(step.code.op("high", step.code.op("ballot", TRUE, wide=True)))
    return _votes(step, TRUE)


@lowers("mbcnt.lo mbcnt.hi", "llvm.amdgcn.")
def _count_below(step: Step) -> Value:
    code = step.code
    count = lanes.count_below(code, step.reg(0), step.name.endswith("hi"))
    return step.result(code.op("add32", count, step.reg(1)))


@lowers("llvm.amdgcn.readfirstlane")
def _read_first_lane(step: Step) -> Value:
    return each_word(step, lambda word: step.code.op("first_active", word), 0)


def _uniform_lane(step: Step, index: int) -> Reg:
    code = step.code
    return code.op(
        "and32", code.op("first_active", step.reg(index)), code.literal(code.wave_size - 1)
    )


@lowers("llvm.amdgcn.readlane")
def _read_lane(step: Step) -> Value:
    lane, source = _uniform_lane(step, 1), step.operands[0]
    # A conversion between elements and words would skip inactive lanes, so the value is moved in
    # the form that it already has.
    regs = source.elements if source.words is None else source.words
    moved = [_read_any_lane(step, reg, lane) for reg in regs or ()]
    return Value(step.type, moved) if source.words is None else Value(step.type, words=moved)


def _read_any_lane(step: Step, reg: Reg, lane: Reg) -> Reg:
    words = values.split(step.code, reg)
    return values.join(step.code, [_move(step, word, lane, any_lane=True) for word in words])


@lowers("llvm.amdgcn.writelane")
def _write_lane(step: Step) -> Value:
    code = step.code
    is_target = code.op("eq32", code.per_lane(int), _uniform_lane(step, 1))
    return each_word(
        step, lambda new, old: code.select(is_target, code.op("first_active", new), old), 0, 2
    )


@lowers("ds.bpermute ds.bpermute.fi.b32 ds.permute", "llvm.amdgcn.")
def _permute(step: Step) -> Value:
    code = step.code
    reach = min(code.wave_size, step.context.target.architecture.permute_lanes)
    lane = code.op("extract", step.reg(0), imms=(2, reach.bit_length() - 1))
    if reach < code.wave_size:
        lane = code.op("or32", lane, code.per_lane(lambda own: own & reach))
    if "bpermute" in step.name:
        return step.result(_move(step, step.reg(1), lane, any_lane=".fi." in step.name))
    return step.result(code.op("scatter", step.reg(1), lane, ZERO))


def _move(step: Step, word: Reg, lane: Reg, fallback: Reg = ZERO, any_lane: bool = False) -> Reg:
    """As `gather`, but inside HIP's `__shfl` functions a word from an inactive lane is undefined.

    They use ds_bpermute, but newer compilers replace that with any move that has the same pattern.
    """
    word = gather(step.code, word, lane, fallback, any_lane)
    context, location = step.context, step.instruction.location
    if location is None or not context.lines.is_in_shuffle(location):
        return word
    if all(is_toolchain_file(at.file) for at in context.lines.chain(location)):
        # In unoptimised code even `max` is a branch with effects, which would count as a use.
        context.program.has_untracked_shuffles = True
        return word
    note = context.note("shuffle", "a shuffle from a lane that is inactive or has exited")
    return step.code.op("from_active", word, lane, imms=(note,))


@lowers("update.dpp mov.dpp", "llvm.amdgcn.")
def _dpp(step: Step) -> Value:
    code = step.code
    control, rows, banks, zero_fill = map(step.known, range(-4, 0))
    sources, enabled = lanes.dpp_lanes(code, control, rows, banks)

    def move(old: Reg, word: Reg) -> Reg:
        if lacks_old_value(step.instruction):
            note = step.context.note("shuffle", "a DPP move that does not write this lane")
            old = code.op("undefined", imms=(note, code.site))
        moved = _move(step, word, sources, ZERO if zero_fill else old)
        return moved if rows == banks == 15 else code.select(enabled, moved, old)

    return each_word(step, move, 0, -5)


@lowers("llvm.amdgcn.ds.swizzle")
def _swizzle(step: Step) -> Value:
    sources = lanes.swizzle_lanes(step.code, step.known(1) & 0xFFFF)
    return step.result(_move(step, step.reg(0), sources))


@lowers("llvm.amdgcn.mov.dpp8")
def _dpp8(step: Step) -> Value:
    code, selectors = step.code, step.known(1)
    sources = code.per_lane(lambda lane: lane & ~7 | selectors >> 3 * (lane % 8) & 7)
    return each_word(step, lambda word: _move(step, word, sources), 0)


def _selected_column(step: Step) -> Reg:
    """The column that each lane reads: its own operand, or one of 16 shared 4-bit selectors."""
    code = step.code
    if step.name.endswith("var"):
        return step.reg(2)
    low, high = (code.op("first_active", step.reg(n)) for n in (2, 3))
    selectors = code.select(code.per_lane(lambda lane: lane >> 3 & 1), high, low)
    return code.op("lshr32", selectors, code.per_lane(lambda lane: lane % 8 * 4))


@lowers("permlane16 permlanex16 permlane16.var permlanex16.var", "llvm.amdgcn.")
def _permute_rows(step: Step) -> Value:
    """Each lane reads a lane in its own row of 16, or in the paired row for `permlanex16`."""
    code, other_row = step.code, 16 if "x16" in step.name else 0
    fetches_inactive, zero_fill = step.known(-2), step.known(-1)
    row = code.per_lane(lambda lane: lane & ~15 ^ other_row)
    sources = code.op("or32", row, integers.wrap(code, _selected_column(step), 4))

    def move(old: Reg, word: Reg) -> Reg:
        return _move(step, word, sources, ZERO if zero_fill else old, bool(fetches_inactive))

    return each_word(step, move, 0, 1)


@lowers("llvm.amdgcn.permlane64")
def _swap_halves(step: Step) -> Value:
    code = step.code
    sources = code.per_lane(lambda lane: (lane ^ 32) % code.wave_size)
    return each_word(step, lambda word: _move(step, word, sources), 0)


def _require_active(step: Step, sources: Reg) -> None:
    """Fail if a source lane is inactive, for instructions where AMD does not define the result."""
    is_inactive = integers.negate(step.code, gather(step.code, TRUE, sources))
    step.fail("not-emulated", f"`{step.name}` from an inactive lane", is_inactive)


@lowers("permlane16.swap permlane32.swap", "llvm.amdgcn.")
def _swap_between_operands(step: Step) -> Value:
    group = 16 if "16" in step.name else 32
    _require_active(step, lanes.partners(step.code, group))
    results = lanes.swap_groups(step.code, step.reg(0), step.reg(1), group)
    return Value(step.type, members=[Value(I32, [reg]) for reg in results])


@lowers("llvm.amdgcn.ds.read.tr16.b64")
def _read_transposed(step: Step) -> Value:
    """A row's 16 lanes read a 4x16 matrix, four elements each, and each receives a column."""
    code, address = step.code, memory.place_of(step.code, step.operands[0], 8)
    low, high = memory.load_words(code, address, 8)
    is_high = code.per_lane(lambda lane: lane >> 1 & 1)
    shift = code.per_lane(lambda lane: lane % 2 * 16)

    def element(row: int) -> Reg:
        sources = code.per_lane(lambda lane: lane & ~15 | 4 * row | lane >> 2 & 3)
        _require_active(step, sources)
        word = code.select(is_high, gather(code, high, sources), gather(code, low, sources))
        return integers.wrap(code, code.op("lshr32", word, shift), 16)

    return Value(step.type, [element(row) for row in range(4)])
