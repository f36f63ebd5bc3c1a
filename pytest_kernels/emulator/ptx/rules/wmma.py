"""The loads, stores and products of `nvcuda::wmma`.

PTX leaves the layout of a fragment open, but real code relies on it. This is the assembler's.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pytest_kernels.emulator.lower import memory, values
from pytest_kernels.emulator.lower.code import Reg
from pytest_kernels.emulator.ptx import fragments, tensor_cores
from pytest_kernels.emulator.ptx.fragments import BITS, Shape
from pytest_kernels.emulator.ptx.rules.mma import take_arithmetic
from pytest_kernels.emulator.ptx.step import Step, lowers

# PTX asks for more, but this is what the hardware needs and what NVIDIA's own samples provide.
_LINE_ALIGNMENT = 16
# An fp16 fragment of A or B repeats its registers until it has this many.
_HALF_REGISTERS = 8


@dataclass(frozen=True)
class _Layout:
    """A matrix as `fragments` describes it, which may be the transpose of the user's."""

    rows: int
    columns: int
    is_transposed: bool
    # How many consecutive columns a lane holds, and where each of its runs of them starts.
    run: int
    starts: list[tuple[int, int]]

    @staticmethod
    def of(matrix: str, shape: Shape, type_: str) -> _Layout:
        # The hardware computes an 8 × 32 product as its transpose.
        swaps = shape.n > shape.m
        long, short = max(shape.m, shape.n), min(shape.m, shape.n)
        if matrix in "cd":
            starts = [(i, j) for j in range(0, short, 8) for i in range(0, long, 8)]
            return _Layout(long, short, swaps, 2, starts)
        is_first, run = (matrix == "a") != swaps, fragments.per_register(type_)
        rows = long if is_first else short
        order = fragments.order(rows, shape.k // (4 * run), 2 if is_first else 1)
        return _Layout(rows, shape.k, matrix == "b", run, [(8 * i, 4 * run * k) for i, k in order])


@lowers("wmma")
def _wmma(step: Step) -> None:
    fragments.take_whole_warp(step)
    {"load": _load, "store": _store, "mma": _multiply}[step.need("load", "store", "mma")](step)


def _require_uniform(step: Step, reg: Reg, what: str) -> None:
    code = step.code
    first = fragments.from_lane(code, reg, lambda _: 0)
    text = f"the lanes of a warp give `wmma` different {what}"
    step.fail("barrier-divergence", text, code.sized("ne", reg, first, wide=False))


def _accesses(
    step: Step, address: int, type_: str
) -> Iterator[tuple[memory.Place, int, Reg | None]]:
    """Each access and its size, in the order of the fragment's bits.

    The first ones also have a condition, which holds in the lanes where they start a line.
    """
    code, bits = step.code, BITS[type_]
    layout = _Layout.of(step.need("a", "b", "c", "d"), fragments.take_shape(step), type_)
    by_rows = (step.need("row", "col") == "row") != layout.is_transposed
    place = step.place(address, step.take("global", "shared", "shared::cta"), 1)
    default = code.literal(layout.columns if by_rows else layout.rows)
    stride = step.get(2, "u32") if len(step.operands) > 2 else default
    _require_uniform(step, place.address, "addresses")
    if stride not in code.literals:
        _require_uniform(step, stride, "strides")
    if bits < 8:
        stride = code.op("lshr_by32", stride, imms=((8 // bits).bit_length() - 1,))

    rows = [lane // 4 for lane in range(code.wave_size)]
    columns = [lane % 4 * layout.run for lane in range(code.wave_size)]
    lines, offsets = (rows, columns) if by_rows else (columns, rows)

    def start(line: int) -> Reg:
        """The address of the lane's first element in a line that many after its first."""
        index = code.op("mul32", stride, code.per_lane(lambda n: lines[n] + line))
        index = code.op("add32", index, code.per_lane(lambda n: offsets[n] * min(bits, 8) // 8))
        is_wide = code.wide[place.address]
        name = "add_scaled_signed" if is_wide else "add_scaled32"
        return code.op(name, place.address, index, imms=(max(bits // 8, 1),), wide=is_wide)

    size = bits * (layout.run if by_rows else 1) // 8
    starts_line = code.per_lane(lambda n: offsets[n] == 0)
    for row, column in layout.starts:
        for line in [row] if by_rows else range(column, column + layout.run):
            offset = (column if by_rows else row) * bits // 8
            at = replace(place, address=start(line), align=size)
            at = replace(at, displacement=place.displacement + offset)
            yield at, size, None if row or column else starts_line


def _load(step: Step) -> None:
    code, type_, words = step.code, step.need(*BITS), []
    is_factor, size = "c" not in step.modifiers, 0
    for place, size, starts_line in _accesses(step, 1, type_):
        if starts_line is not None:
            line = replace(place, align=_LINE_ALIGNMENT, condition=starts_line)
            memory.load_words(code, memory.where_misaligned(code, line), size)
        words += memory.load_words(code, place, size)
    if type_ == "f64":
        words = [values.join(code, words[at : at + 2]) for at in range(0, len(words), 2)]
    elif size < 4:
        words = fragments.packed(code, words, type_)
    if is_factor and type_ == "f16":
        words *= _HALF_REGISTERS // len(words)
    fragments.set_registers(step, 0, words, type_)


def _store(step: Step) -> None:
    code, type_ = step.code, step.need(*BITS)
    regs = fragments.registers(step, 1, type_)
    words = [word for reg in regs for word in values.split(code, reg)]
    for n, (place, size, starts_line) in enumerate(_accesses(step, 0, type_)):
        stored = values.bit_fields(code, words, 8 * size * n, 8 * size)
        if starts_line is not None:
            line = replace(place, align=_LINE_ALIGNMENT, condition=starts_line)
            memory.store_words(code, memory.where_misaligned(code, line), size, stored)
        memory.store_words(code, place, size, stored)


def _multiply(step: Step) -> None:
    code, shape, how = step.code, fragments.take_shape(step), take_arithmetic(step)
    # A fragment is the same in registers, whichever way it lay in memory.
    step.need("row", "col")
    step.need("row", "col")

    def rows_of(operand: int, matrix: str) -> dict[int, list[Reg]]:
        found: dict[int, list[Reg]] = {}
        starts = _Layout.of(matrix, shape, how.a).starts
        for (row, _), reg in zip(starts, fragments.registers(step, operand, how.a), strict=False):
            found.setdefault(row, []).append(reg)
        return found

    a, b = rows_of(1, "a"), rows_of(2, "b")
    if shape.n > shape.m:
        a, b, how = b, a, replace(how, a=how.b, b=how.a)
    c, sums = tensor_cores.accumulators(code, how, fragments.registers(step, 3, how.c)), []
    for n, (row, column) in enumerate(_Layout.of("c", shape, how.c).starts):
        total = c[2 * n : 2 * n + 2]
        # The assembler makes two instructions of a tf32 product.
        for part in (slice(0, 1), slice(1, 2)) if how.a == "tf32" else (slice(None),):
            factors = tensor_cores.Factors(a[row][part], b[column][part])
            total = tensor_cores.multiply(step, how, factors, total)
        sums += total
    fragments.set_registers(step, 0, tensor_cores.results(code, how, sums), how.d)
