"""Integer arithmetic, logic and moves of bits."""

from hardware.forms import Form, instruction, instructions, spellings
from hardware.operands import KINDS, between, without

ALL, WORDS, SIZES = "{s,u}{16,32,64}", "{s,u}{32,64}", (16, 32, 64)


def with_literals(pattern, type_, literals, before="a0"):
    """Rules take shorter ways when an operand is a constant."""
    sources = (type_,) * len(before.split(","))
    return [
        Form(f"{name} d0, {before}, {literal};", (type_,), sources)
        for name in spellings(pattern)
        for literal in literals
    ]


def chains(type_):
    """Each instruction that takes a carry, after each that gives one. The last shows the flag."""
    givers = ["add.cc.T d0, a0, a1", "sub.cc.T d0, a0, a1", "mad.lo.cc.T d0, a0, a1, a2"]
    takers = [f"{name}.T d1, a2, a3" for name in spellings("{add,sub}c{.cc,}")]
    takers += [f"{name}.T d1, a2, a3, a0" for name in spellings("madc.{lo,hi}{.cc,}")]
    texts = [
        f"{giver}; {taker}; {'subc' if 'sub' in taker else 'addc'}.T d2, 0, 0;"
        for giver in [*givers, "mad.hi.cc.T d0, a0, a1, a2"]
        for taker in takers
        if giver == givers[0] or ".cc" in taker
    ]
    return [Form(text.replace("T", type_), (type_,) * 3, (type_,) * 4) for text in texts]


FORMS = [
    *instructions(f"{{add,sub,min,max,mul.lo,mul.hi}}.{ALL}", "T = T T"),
    *instructions("{add,sub}.sat.s32", "T = T T"),
    *instructions("{add,min,max}.{s,u}16x2", "T = T T"),
    *instructions("{min,max}.relu.{s32,s16x2}", "T = T T"),
    *instructions(f"{{mad.lo,mad.hi,sad}}.{ALL}", "T = T T T"),
    *instructions("{mad,mad24}.hi.sat.s32", "T = T T T"),
    *instructions("mul.wide.{s,u}16", "b32 = T T"),
    *instructions("mul.wide.{s,u}32", "b64 = T T"),
    *instructions("mad.wide.{s,u}16", "b32 = T T b32"),
    *instructions("mad.wide.{s,u}32", "b64 = T T b64"),
    *instructions("mul24.{lo,hi}.{s,u}32", "T = T T"),
    *instructions("mad24.{lo,hi}.{s,u}32", "T = T T T"),
    # A quotient by zero is unspecified, so the emulator makes it undefined.
    *(
        instruction(name, [f"b{n}"], [f"b{n}", without(KINDS[f"b{n}"], 0)])
        for n in SIZES
        for name in spellings(f"{{div,rem}}.{{s,u}}{n}")
    ),
    *instructions("{abs,neg}.s{16,32,64}", "T = T"),
    *(form for type_ in ("u32", "s64") for form in chains(type_)),
    *instructions("{dp4a,dp2a.lo,dp2a.hi}.{s,u}32.{s,u}32", "T = T T T"),
    *instructions("{popc,clz}.b{32,64}", "u32 = T"),
    *instructions(f"bfind{{.shiftamt,}}.{WORDS}", "u32 = T"),
    *instructions("brev.b{32,64}", "T = T"),
    instruction(
        "fns.b32", ["b32"], ["b32", between(0, 31, 1, 16), between(-12, 12, 0, 1, -1, 32, -32, 33)]
    ),
    *instructions("bfe.{s,u}32", "T = T amount amount"),
    *instructions("bfi.b32", "T = T T amount amount"),
    # PTX restricts positions and lengths to 255.
    *(
        instruction(name, ["b64"], ["b64", *[between(0, 70, 32, 63, 64, 255)] * 2])
        for name in ("bfe.s64", "bfe.u64")
    ),
    instruction("bfi.b64", ["b64"], ["b64", "b64", *[between(0, 70, 32, 63, 64, 255)] * 2]),
    *instructions("szext.{wrap,clamp}.{s,u}32", "T = T amount"),
    *instructions("bmsk.{wrap,clamp}.b32", "T = amount amount"),
    *instructions("{and,or,xor}.{pred,b16,b32,b64}", "T = T T"),
    *instructions("{not.pred,not.b16,not.b32,not.b64,cnot.b16,cnot.b32,cnot.b64}", "T = T"),
    *instructions("{shl.b,shr.b,shr.s,shr.u}{16,32,64}", "T = T amount"),
    *instructions("shf.{l,r}.{wrap,clamp}.b32", "T = T T amount"),
    *instructions("prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}", "T = T T T"),
    *with_literals(
        "lop3.b32", "b32", [*range(0, 256, 7), 0x96, 0xE8, 0xCA, 0xEA, 0x6A, 0xFF], "a0, a1, a2"
    ),
    *(
        Form(f"{name} d0|d1, a0, a1, a2, 0x80, a3;", ("b32", "pred"), ("b32",) * 3 + ("pred",))
        for name in spellings("lop3.{and,or}.b32")
    ),
    *with_literals("prmt.b32", "b32", ["0x5410", "0x7632", "0x8880", "0xF9A3"], "a0, a1"),
    *with_literals("shf.{l,r}.{wrap,clamp}.b32", "b32", [0, 5, 32], "a0, a1"),
    *with_literals("bfi.b32", "b32", ["0, 0", "8, 8", "24, 16", "32, 4"], "a0, a1"),
    *(
        form
        for n in SIZES
        for form in with_literals(f"{{shl.b,shr.s,shr.u}}{n}", f"b{n}", [0, 3, n])
        + with_literals(f"mul.lo.s{n}", f"b{n}", [0, 1, 8, -8])
        + with_literals(f"mad.lo.s{n}", f"b{n}", ["8, a0", "-12, a0"])
    ),
    # For the constant position 32, ptxas 13.0 gives `bfe.s32` the wrong sign, so it is left out.
    *with_literals("bfe.u32", "b32", ["32, 3"]),
    *with_literals("bfe.{s,u}64", "b64", ["64, 3"]),
    *(
        form
        for n in (32, 64)
        for form in with_literals(f"bfe.{{s,u}}{n}", f"b{n}", ["4, 0", "5, 8", f"{n - 4}, 8"])
    ),
    *(
        Form(f"{name} d0, a0, {scale}, a1;", ("b64",), ("b32", "b64"))
        for name in spellings("mad.wide.{s,u}32")
        for scale in (1, 4, 12, -4, "0x80000000")
    ),
    *(
        Form(f"{name} d0, a0; shl.b64 d0, d0, {by}; add.s64 d0, d0, a1;", ("b64",), ("b32", "b64"))
        for name in ("cvt.s64.s32", "cvt.u64.u32")
        for by in (0, 2, 63)
    ),
    Form(
        "mov.b32 d0, {a0, a1}; mov.b32 {d1, d2}, a2;", ("b32", "b16", "b16"), ("b16", "b16", "b32")
    ),
    Form(
        "mov.b64 d0, {a0, a1}; mov.b64 {d1, d2}, a2;", ("b64", "b32", "b32"), ("b32", "b32", "b64")
    ),
    Form(
        "mov.b32 d0, a0; @a2 add.s32 d0, a0, a1; @!a2 not.b32 d0, d0;",
        ("b32",),
        ("b32", "b32", "pred"),
    ),
]
