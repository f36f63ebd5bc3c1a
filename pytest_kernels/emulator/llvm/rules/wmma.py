"""The matrix instructions of RDNA 3 (gfx11) and RDNA 4 (gfx12), in waves of 32."""

from __future__ import annotations

from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import floats, integers, matrix
from pytest_kernels.emulator.lower.code import ZERO, Reg
from pytest_kernels.emulator.lower.matrix import Form
from pytest_kernels.emulator.lower.values import Value
from pytest_kernels.emulator.program import Unsupported

_SIZE = 16
_RESULTS = 8  # result elements per lane


def _names(depth: int, *extra: str) -> str:
    kinds = "f32.f16 f32.bf16 f16.f16 bf16.bf16 i32.iu8 i32.iu4".split()
    kinds += [*(f"f32.{pair}" for pair in matrix.FP8_PAIRS), *extra]
    names = [kind.replace(".", f".16x16x{depth}.", 1) for kind in kinds]
    return " ".join([*names, f"i32.16x16x{2 * depth}.iu4"])


def _place_on_gfx11(element: int, lane: int) -> tuple[int, int]:
    """Each half of the wave holds all of A and B, and reads its own copy. They must be equal."""
    half = lane // _SIZE
    return half * _SIZE + 2 * element + half, lane


def _place_on_gfx12(element: int, lane: int) -> tuple[int, int]:
    return lane // _SIZE * _RESULTS + element, lane % _SIZE


def _is_gfx11(step: Step) -> bool:
    return step.context.target.architecture.generation == 11


def _product(step: Step, form: Form, c: list[Reg]) -> list[Reg]:
    is_sparse, is_integer = "swmmac" in step.name, form.result == "i32"
    code, groups = step.code, 1 if _is_gfx11(step) else 2
    count, chunk = form.depth // groups, (128 if is_sparse else 64) // matrix.bits_of(form.a)

    def operand(side: int, format_: str, thinning: int) -> matrix.Operand:
        # Each integer operand is preceded by a flag that says whether it is signed.
        index, is_signed = (2 * side + 1, step.known(2 * side)) if is_integer else (side, 1)
        held = step.operands[index]
        if _is_gfx11(step):
            held = Value(held.type, words=[code.op("replicated", w) for w in step.words(index)])
        target = step.context.target
        elements = matrix.unpack(code, target, held, format_, count // thinning, bool(is_signed))
        return matrix.distribute(elements, groups, _SIZE, chunk // thinning)

    picks = None
    if is_sparse:
        index = 5 if is_integer else 3
        if step.operands[index].plain.bits < count:
            raise Unsupported(f"`{step.name}` with an index of fewer than {count} bits")
        picks = matrix.distribute(
            matrix.picks(step.code, step.operands[index], count // 2), groups, _SIZE, chunk // 2
        )
    return matrix.multiply(
        step.code,
        "i32" if is_integer else "f32",
        operand(0, form.a, 2 if is_sparse else 1),
        operand(1, form.b, 1),
        c,
        _place_on_gfx11 if _is_gfx11(step) else _place_on_gfx12,
        picks=picks,
    )


def _to_integers(step: Step, form: Form) -> list[Reg]:
    c, clamps = step.elements(4), step.known(-1)
    if not clamps:
        return _product(step, form, c)
    sums = _product(step, form, [ZERO] * _RESULTS)
    return [integers.saturating(step.code, "sadd", 32, *pair) for pair in zip(sums, c, strict=True)]


def _to_short_floats(step: Step, form: Form) -> list[Reg]:
    code, type_, c = step.code, matrix.SHORT_FLOATS[form.result], step.elements(2)
    # gfx11 writes one half of each register. Only the tied forms preserve the other half.
    used = slice(step.known(3), None, 2) if _is_gfx11(step) else slice(None)
    sums = _product(step, form, [floats.widen(code, type_, reg) for reg in c[used]])
    results = c if step.name.endswith(".tied") else [code.undefined(16)] * len(c)
    results[used] = [floats.round_to(code, type_, reg) for reg in sums]
    return results


@lowers(_names(16, "f16.f16.tied", "bf16.bf16.tied"), "llvm.amdgcn.wmma.")
@lowers(_names(32), "llvm.amdgcn.swmmac.")
def _multiply(step: Step) -> Value:
    form = Form.of(step.name)
    is_short = form.result in matrix.SHORT_FLOATS
    count = _RESULTS * (2 if is_short and _is_gfx11(step) else 1)
    if step.code.wave_size != 32 or step.plain.count != count:
        raise Unsupported(f"`{step.name}` in a wave of 64")
    if form.result == "f32":
        return Value(step.type, _product(step, form, step.elements(2)))
    return Value(step.type, (_to_short_floats if is_short else _to_integers)(step, form))
