"""`mma`, with a dense or a sparse A."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_kernels.emulator.lower import rounding
from pytest_kernels.emulator.lower.code import ZERO, Reg
from pytest_kernels.emulator.lower.rounding import Rounding
from pytest_kernels.emulator.ptx import fragments, tensor_cores
from pytest_kernels.emulator.ptx.fragments import BITS, Shape, from_lane
from pytest_kernels.emulator.ptx.rules.floats import ROUNDINGS
from pytest_kernels.emulator.ptx.step import Step, lowers
from pytest_kernels.emulator.ptx.tensor_cores import Arithmetic, Factors


def take_arithmetic(step: Step) -> Arithmetic:
    """`wmma` leaves out the types of A and B if they are fp16."""
    d, second = step.need(*BITS), step.need(*BITS)
    a, b, c = (
        (second, third, step.need(*BITS))
        if (third := step.take(*BITS))
        else (
            "f16",
            "f16",
            second,
        )
    )
    return Arithmetic(
        d,
        a,
        b,
        c,
        saturates=d == "s32" and bool(step.take("satfinite")),
        rounding=ROUNDINGS[step.take(*ROUNDINGS) or "rn"] if d == "f64" else Rounding.NEAREST,
        logic=step.need("popc") and step.need("xor", "and") if a == "b1" else None,
    )


@lowers("mma")
def _multiply(step: Step) -> None:
    fragments.take_whole_warp(step)
    code, shape, how = step.code, fragments.take_shape(step), take_arithmetic(step)
    is_sparse = step.take("sp", "sp::ordered_metadata")
    a, b = fragments.registers(step, 1, how.a), fragments.registers(step, 2, how.b)
    c = tensor_cores.accumulators(code, how, fragments.registers(step, 3, how.c))
    if shape == Shape(8, 8, 4) and how.a == "f16":
        sums = _four_products(step, how, a, b, c)
    else:
        step.need("row")
        step.need("col")
        sets, sums = shape.m // 8, []
        for n in range(sets):
            picks = [_picks(step, how.a, n, k) for k in range(len(a) // sets if is_sparse else 0)]
            factors = Factors(a[n::sets], b, picks)
            sums += tensor_cores.multiply(step, how, factors, c[2 * n : 2 * n + 2])
    fragments.set_registers(step, 0, tensor_cores.results(code, how, sums), how.d)


def _picks(step: Step, type_: str, rows: int, k: int) -> list[Reg]:
    """From the metadata, the place of each element in one register of A."""
    code, bits, steps = step.code, BITS[type_], len(step.items(1)) // 2
    if bits >= 16:
        holder, start, width = steps * step.known(5) + k, 16 * rows, 4
    else:
        holder, start, width = 2 * (steps * step.known(5) + k) + rows, 0, 8
    metadata = from_lane(code, step.get(4, "b32"), lambda lane: lane // 4 * 4 + holder % 4)
    own = code.op("lshr32", metadata, code.per_lane(lambda lane: start + lane % 4 * width))
    if type_ == "tf32":  # one of every two is kept, so a pair of lanes covers four
        second = code.op("extract", own, imms=(1, 1))
        return [code.op("add32", second, code.per_lane(lambda lane: lane % 2 * 2))]
    count = fragments.per_register(type_)
    return [code.op("extract", own, imms=(n * (width // 2) // count * 2, 2)) for n in range(count)]


def _four_products(
    step: Step, how: Arithmetic, a: Sequence[Reg], b: Sequence[Reg], c: Sequence[Reg]
) -> list[Reg]:
    """The shape m8n8k4 is four products, each in two groups of four lanes that are 16 apart.

    Since sm_80 the assembler computes it with fp32 arithmetic, in the order that is used here.
    """
    code, is_along_k = (
        step.code,
        (step.need("row", "col") == "row", step.need("row", "col") == "col"),
    )
    a, b = (
        [tensor_cores.widen(code, x, "f16") for x in fragments.elements(code, r, "f16")]
        for r in (a, b)
    )

    def place(type_: str, element: int, lane: int) -> tuple[int, int]:
        if type_ == "f16":
            return lane // 16 * 4 + lane % 4, element
        return lane // 16 * 4 + (lane & 1) + (element & 2), (element & 5) + (lane & 2)

    def fetch(regs: Sequence[Reg], sources: Sequence[tuple[int, int]]) -> Reg:
        """`sources` has each lane's register, and its holder among the product's eight lanes."""

        def moved(index: int) -> Reg:
            return from_lane(
                code, regs[index], lambda n: sources[n][1] // 4 * 16 + (n & 12) + sources[n][1] % 4
            )

        def wanted(index: int) -> Reg:
            return code.per_lane(lambda n: sources[n][0] == index)

        first, *others = sorted({index for index, _ in sources})
        result = moved(first)
        for index in others:
            result = code.select(wanted(index), moved(index), result)
        return result

    def apply(name: str, *operands: Reg) -> Reg:
        return rounding.apply(code, name, *operands, rounding=Rounding.NEAREST)

    def total(element: int) -> Reg:
        places = [place(how.d, element, lane) for lane in range(code.wave_size)]
        x, y = (
            [
                fetch(
                    regs,
                    [
                        (k, at[side]) if is_along_k[side] else (at[side] % 4, (at[side] & 4) + k)
                        for at in places
                    ],
                )
                for k in range(4)
            ]
            for side, regs in enumerate((a, b))
        )
        start = c[element] if how.c == how.d else fetch(c, [(j, i) for i, j in places])
        if how.d == "f16":
            for k in (0, 2):
                start = apply(
                    "fadd", start, apply("fma", x[k + 1], y[k + 1], apply("fmul", x[k], y[k]))
                )
            return start
        products = ZERO
        for pair in zip(x, y, strict=True):
            products = apply("fma", *pair, products)
        return apply("fadd", start, products)

    return [total(element) for element in range(8)]
