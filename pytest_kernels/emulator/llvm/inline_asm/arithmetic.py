"""Moves and arithmetic in assembly, each lowered as the equivalent IR instruction or intrinsic."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pytest_kernels.emulator.llvm.inline_asm.statement import Statement
from pytest_kernels.emulator.lower import lanes, values
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Reg
from pytest_kernels.emulator.lower.types import (
    BFLOAT,
    DOUBLE,
    FLOAT,
    HALF,
    I1,
    I32,
    I64,
    Plain,
    Vector,
)
from pytest_kernels.emulator.lower.values import Value
from pytest_kernels.emulator.program import Unsupported

Compute = Callable[..., Value]
_HALF2, _FLOAT2 = Vector(HALF, 2), Vector(FLOAT, 2)


class Operation(NamedTuple):
    sources: tuple[Plain, ...]
    compute: Compute
    accumulates: bool = False  # the destination is also the last source


def _as(rule: str, result: Plain, *sources: Plain) -> Operation:
    return Operation(sources, lambda s, *operands: s.apply(rule, result, *operands))


def _move(type_: Plain) -> Operation:
    """A move is lowered as an `or`, because it uses its source, unlike a copy in the IR."""
    return Operation((type_,), lambda s, a: s.apply("or", type_, a, values.zero(s.code, type_)))


def _chain(first: str, second: str, type_: Plain = I32) -> Operation:
    def compute(s: Statement, a: Value, b: Value, c: Value) -> Value:
        return s.apply(second, type_, s.apply(first, type_, a, b), c)

    return Operation((type_,) * 3, compute)


def _reversed(rule: str) -> Operation:
    return Operation((I32, I32), lambda s, a, b: s.apply(rule, I32, b, a))


def _dot(name: str, sum_type: Plain, factor: Plain = I32) -> Operation:
    def compute(s: Statement, *operands: Value) -> Value:
        clamps = values.literal(s.code, I1, s.flag("clamp"))
        return s.apply(f"llvm.amdgcn.{name}", sum_type, *operands, clamps)

    return Operation((factor, factor, sum_type), compute)


def _accumulating(operation: Operation) -> Operation:
    return operation._replace(accumulates=True)


def _pack_bfloats(s: Statement, *operands: Value) -> Value:
    pair = Value(_FLOAT2, [values.element(s.code, operand) for operand in operands])
    return s.apply("fptrunc", Vector(BFLOAT, 2), pair)


def _add_distance(s: Statement, a: Value, b: Value, c: Value) -> Value:
    high, low = (s.apply(rule, I32, a, b) for rule in ("llvm.umax", "llvm.umin"))
    return s.apply("add", I32, s.apply("sub", I32, high, low), c)


def _from_byte(name: str) -> Operation:
    def compute(s: Statement, word: Value) -> Value:
        byte = next((n for n in range(4) if s.flag(f"src0_sel:byte_{n}")), 0)
        return s.apply(
            f"llvm.amdgcn.cvt.f32.{name}", FLOAT, word, values.literal(s.code, I32, byte)
        )

    return Operation((I32,), compute)


_FLOAT_RULES = {"add": "fadd", "sub": "fsub", "mul": "fmul"}
_FLOAT_RULES |= {"min": "llvm.minnum", "max": "llvm.maxnum"}
_FLOAT_FORMS: dict[str, Plain] = {"v_{}_f16": HALF, "v_{}_f32": FLOAT, "v_{}_f64": DOUBLE}
_FLOAT_FORMS |= {"v_pk_{}_f16": _HALF2, "v_pk_{}_f32": _FLOAT2}
_MOVES = "v_mov_b32 s_mov_b32 v_accvgpr_read_b32 v_accvgpr_write_b32 v_accvgpr_mov_b32".split()

OPERATIONS: dict[str, Operation] = {
    **dict.fromkeys(_MOVES, _move(I32)),
    **dict.fromkeys(("v_mov_b64", "s_mov_b64"), _move(I64)),
    "v_readfirstlane_b32": _as("llvm.amdgcn.readfirstlane", I32, I32),
    "v_readlane_b32": _as("llvm.amdgcn.readlane", I32, I32, I32),
    **{
        form.format(name): _as(rule, type_, type_, type_)
        for form, type_ in _FLOAT_FORMS.items()
        for name, rule in _FLOAT_RULES.items()
    },
    **{form.format("fma"): _as("llvm.fma", t, t, t, t) for form, t in _FLOAT_FORMS.items()},
    **{
        form.format("fmac"): _accumulating(_as("llvm.fma", t, t, t, t))
        for form, t in _FLOAT_FORMS.items()
    },
    "v_min3_f32": _chain("llvm.minnum", "llvm.minnum", FLOAT),
    "v_max3_f32": _chain("llvm.maxnum", "llvm.maxnum", FLOAT),
    "v_med3_f32": _as("llvm.amdgcn.fmed3", FLOAT, FLOAT, FLOAT, FLOAT),
    "v_exp_f32": _as("llvm.amdgcn.exp2", FLOAT, FLOAT),
    **{f"v_{n}_f32": _as(f"llvm.amdgcn.{n}", FLOAT, FLOAT) for n in ("log", "rcp", "rsq", "sqrt")},
    "v_cvt_f32_f16": _as("fpext", FLOAT, HALF),
    **{f"v_cvt_f32_{name}": _from_byte(name) for name in ("fp8", "bf8")},
    "v_cvt_f16_f32": _as("fptrunc", HALF, FLOAT),
    "v_cvt_pkrtz_f16_f32": _as("llvm.amdgcn.cvt.pkrtz", _HALF2, FLOAT, FLOAT),
    "v_cvt_pk_bf16_f32": Operation((FLOAT, FLOAT), _pack_bfloats),
    **{f"v_{n}_b32": _as(n, I32, I32, I32) for n in ("and", "or", "xor")},
    **{f"v_{n}{nc}_u32": _as(n, I32, I32, I32) for n in ("add", "sub") for nc in ("", "_nc")},
    **{f"v_{n}_i32": _as(f"llvm.s{n}", I32, I32, I32) for n in ("min", "max")},
    **{f"v_{n}_u32": _as(f"llvm.u{n}", I32, I32, I32) for n in ("min", "max")},
    "s_add_u32": _as("add", I32, I32, I32),
    "v_sad_u32": Operation((I32,) * 3, _add_distance),
    "v_mul_lo_u32": _as("mul", I32, I32, I32),
    "v_lshlrev_b32": _reversed("shl"),
    "v_lshrrev_b32": _reversed("lshr"),
    "v_ashrrev_i32": _reversed("ashr"),
    "v_add3_u32": _chain("add", "add"),
    "v_and_or_b32": _chain("and", "or"),
    "v_lshl_or_b32": _chain("shl", "or"),
    "v_lshl_add_u32": _chain("shl", "add"),
    "v_bfe_u32": _as("llvm.amdgcn.ubfe", I32, I32, I32, I32),
    "v_bfe_i32": _as("llvm.amdgcn.sbfe", I32, I32, I32, I32),
    "v_perm_b32": _as("llvm.amdgcn.perm", I32, I32, I32, I32),
    "v_alignbit_b32": _as("llvm.fshr", I32, I32, I32, I32),
    "v_dot2_f32_f16": _dot("fdot2", FLOAT, _HALF2),
    "v_dot2c_f32_f16": _accumulating(_dot("fdot2", FLOAT, _HALF2)),
    "v_dot4_i32_i8": _dot("sdot4", I32),
    "v_dot4c_i32_i8": _accumulating(_dot("sdot4", I32)),
    "v_dot4_u32_u8": _dot("udot4", I32),
}


def _dpp_control(s: Statement) -> int | None:
    for word in s.rest:
        if (control := lanes.dpp_control(word, s.integer)) is not None:
            s.flag(word)
            return control
    return None


def _through_dpp(s: Statement, control: int, source: Value) -> tuple[Value, Reg]:
    """Apply a DPP control to the first source. Returns it, and whether each lane is written."""
    code, masks = s.code, (s.number("row_mask", 15), s.number("bank_mask", 15))
    sources, writes = lanes.dpp_lanes(code, control, *masks)
    # The assembler enables bound_ctrl for both `bound_ctrl:0` and `bound_ctrl:1`.
    if s.setting("bound_ctrl") is None:
        writes = code.op("and32", writes, lanes.gather(code, TRUE, sources, ZERO))
    moved = [lanes.gather(code, word, sources) for word in values.words(code, source)]
    return Value(source.type, words=moved), writes


def _check_dpp_hazard(s: Statement, source: str) -> None:
    """On gfx9, DPP may read a stale register unless two wait states follow its last write."""
    gap = s.registers.wait_states_since_computed(source)
    if s.step.context.target.architecture.generation == 9 and gap is not None and gap < 2:
        raise Unsupported("DPP on a register that was just written; put `s_nop 1` between them")


def run(s: Statement) -> None:
    operation, target = OPERATIONS[s.mnemonic], s.take()
    count = len(operation.sources) - operation.accumulates
    names = [s.take() for _ in range(count)]
    if operation.accumulates:
        names.append(target)
    sources = [s.read(name, type_) for name, type_ in zip(names, operation.sources, strict=True)]
    writes = TRUE
    if (control := _dpp_control(s)) is not None:
        _check_dpp_hazard(s, names[0])
        sources[0], writes = _through_dpp(s, control, sources[0])
    result = operation.compute(s, *sources)
    words = values.words(s.code, result)
    if writes != TRUE:
        old = values.words(s.code, s.read(target, result.plain))
        words = [s.code.select(writes, *pair) for pair in zip(words, old, strict=True)]
    s.write(target, words)
    s.registers.note_computed(target)
