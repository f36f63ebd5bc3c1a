"""The products that ptxas fuses into sums, and those that it does not."""

from hardware.forms import Form
from hardware.operands import pair, uniform

# d1 is a second result where a case has one. p and q are spare registers.
CASES = [
    "mul.T p, a0, a1; add.T d0, p, a2;",
    "mul.T p, a0, a1; add.T d0, a2, p;",
    "mul.T p, a0, a1; sub.T d0, p, a2;",
    "mul.T p, a0, a1; sub.T d0, a2, p;",
    "mul.rn.T p, a0, a1; add.T d0, p, a2;",
    "mul.T p, a0, a1; add.rn.T d0, p, a2;",
    "mul.T p, a0, a1; neg.T q, p; add.T d0, q, a2;",
    "mul.T p, a0, a1; abs.T q, p; add.T d0, q, a2;",
    "mul.T p, a0, a1; mov.B q, p; add.T d0, q, a2;",
    "mul.T p, a0, a1; mul.T q, a2, a3; add.T d0, p, q;",
    "mul.T p, a0, a1; mul.T q, a2, a3; add.T d0, q, p;",
    "mul.T p, a0, a1; mul.T q, a2, a3; sub.T d0, p, q;",
    "mul.T p, a0, a1; mul.T q, a2, a3; sub.T d0, q, p;",
    "mul.T p, a0, a1; add.T d0, p, p;",
    "mul.T d1, a0, a1; add.T d0, d1, a2;",
    "mul.T p, a0, a1; add.T d0, p, a2; sub.T d1, p, a3;",
    "mul.T p, a0, a1; add.T d0, p, a2; mul.T d1, p, a3;",
    "mul.T p, a0, a1; add.T d0, p, a2; add.rn.T d1, p, a3;",
    "mul.T d1, a0, a1; mul.T q, a2, a3; add.T d0, d1, q;",
    "mul.T p, a0, a1; mul.T q, a2, a3; add.T d0, p, q; sub.T d1, p, q;",
    "mul.T p, a0, a1; mul.T q, a2, a3; add.T d0, p, q; add.T d1, p, a3;",
    "mul.T p, a0, a1; add.T q, p, a2; add.T q, p, q; add.T q, p, q; add.T q, p, q; add.T d0, p, q;",
    "mul.T p, a0, a1; mul.T q, p, a2; add.T d0, q, a3;",
    "mul.T p, a0, a1; mov.B d0, a3; @a4 add.T d0, p, a2;",
    "mov.B p, a3; @a4 mul.T p, a0, a1; add.T d0, p, a2;",
    "mul.T p, a0, a1; mov.B d0, a3; @a4 bra over;"
    " st.global.B [scratch], a0; add.T d0, p, a2; over:",
    "mul.T p, a0, a1; mul.T q, a2, a3; add.T d0, q, p; sub.T d1, q, p;",
    "mul.T p, a0, a1; mul.T q, a2, a3; add.T d1, q, a0; sub.T d0, q, p;",
    "mul.T p, a0, a1; add.T q, p, a2; mul.T p, q, a3; sub.T d0, q, p;",
    "mul.T p, a0, a1; mov.B a0, a3; add.T d0, p, a0;",
    "mul.T p, a0, a1; bar.sync 0; add.T d0, p, a2;",
    "mul.T p, a0, a1; mov.B d0, a2; and.b32 block, index, 3; again: add.T d0, d0, p;"
    " sub.s32 block, block, 1; setp.ge.s32 a4, block, 0; @a4 bra again;",
]
WITH_MODIFIERS = [
    "mul.ftz.T p, a0, a1; add.ftz.T d0, p, a2;",
    "mul.ftz.T p, a0, a1; add.T d0, p, a2;",
    "mul.T p, a0, a1; add.ftz.T d0, p, a2;",
    "mul.T p, a0, a1; add.sat.T d0, p, a2;",
    "mul.sat.T p, a0, a1; add.T d0, p, a2;",
]


def form(case, type_):
    element = uniform(type_.removesuffix("x2"), -2, 2)
    kind = pair(element) if type_.endswith("x2") else element
    text = f".reg .B p, q; {case}".replace(".T", f".{type_}").replace(".B", f".{kind.register}")
    return Form(text, (type_,) * (1 + ("d1" in case)), (kind,) * 4 + ("pred",), cases=256)


FORMS = [
    *(
        form(case, type_)
        for case in CASES
        for type_ in ("f32", "f64", "f16", "f16x2", "bf16", "bf16x2")
    ),
    *(form(case, type_) for case in WITH_MODIFIERS for type_ in ("f32", "f16")),
]
