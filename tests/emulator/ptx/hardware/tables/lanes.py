"""What the instructions across lanes give, for whole warps, for tiles and for scattered lanes."""

from hardware.forms import Form, spellings
from hardware.operands import Kind, between

_LANE = ".reg .b32 lane, mask, part; .reg .pred p; mov.u32 lane, %laneid;"
# Each sets `mask`. The last splits a warp by the lanes' own operands.
_MASKS = {
    "warp": "mov.b32 mask, -1;",
    "tiles": "and.b32 part, lane, 24; shl.b32 mask, 255, part;",
    "scattered": "vote.sync.ballot.b32 mask, a0, -1; @!a0 not.b32 mask, mask;",
}
_OFFSET = between(0, 40, 1, 16, 31, 32, 33, -1)
_WIDTHS = Kind(
    "b32", lambda rng, n: (32 - (1 << rng.randint(0, 6, n))) << 8 | 31 * rng.randint(0, 2, n)
)
# These often agree throughout a warp, as votes and matches need.
_RARE = Kind("pred", lambda rng, n: rng.randint(0, 40, n) == 0)
_FEW = {
    "b32": Kind("b32", lambda rng, n: (rng.randint(0, 60, n) < 3) * rng.randint(0, 3, n) << 30),
    "b64": Kind("b64", lambda rng, n: (rng.randint(0, 30, n) == 0) << rng.choice([0, 32, 62], n)),
}


def masked(text, results, *operands):
    return [
        Form(f"{_LANE} {start} {text}", results, ("pred", *operands)) for start in _MASKS.values()
    ]


def in_branches(text, results, *operands):
    """The lanes of a warp execute two copies of the instruction."""
    both = f"@a0 bra other; {text} bra done; other: {text} done:"
    return Form(f"{_LANE} {_MASKS['warp']} {both}", results, ("pred", *operands))


def shuffles(name):
    for control, note in (("b32", "any control"), (_WIDTHS, "widths")):
        text = f"{name} d0|d1, a0, a1, a2, -1;"
        yield Form(text, ("b32", "pred"), ("b32", _OFFSET, control), note=note)
    for offset in (0, 1, 5, 16, 31, 33):
        for control in (0, 0x1F, 0x1800, 0x181F, 0x0A0D):
            text = f"{name} d0|d1, a0, {offset}, {control}, -1;"
            yield Form(text, ("b32", "pred"), ("b32",), cases=256)
    yield in_branches(f"{name} d0, a1, a2, 0x101f, mask;", ("b32",), "b32", _OFFSET)


def barriers(operation, result):
    for predicate in ("a0", "!a0"):
        yield Form(f"bar.red.{operation} d0, 0, {predicate};", (result,), (_RARE,), block=32)
        yield Form(f"barrier.red.{operation} d0, 3, {predicate};", (result,), (_RARE,), block=64)
        pairs = "mov.u32 part, %tid.x; shr.u32 part, part, 6;"
        text = f"{_LANE} {pairs} bar.red.{operation} d0, part, 64, {predicate};"
        yield Form(text, (result,), (_RARE,))


FORMS = [
    *(form for name in spellings("shfl.sync.{up,down,bfly,idx}.b32") for form in shuffles(name)),
    *(
        form
        for name in spellings("vote.sync.{all.pred,any.pred,uni.pred,ballot.b32}")
        for predicate in ("a1", "!a1")
        for form in masked(f"{name} d0, {predicate}, mask;", (name.split(".")[-1],), _RARE)
    ),
    *(
        form
        for type_, kind in _FEW.items()
        for form in (
            *masked(f"match.any.sync.{type_} d0, a1, mask;", ("b32",), kind),
            *masked(f"match.all.sync.{type_} d0|d1, a1, mask;", ("b32", "pred"), kind),
        )
    ),
    *(
        form
        for name in spellings("redux.sync.{add,min,max}.{u,s}32")
        + spellings("redux.sync.{and,or,xor}.b32")
        for form in masked(f"{name} d0, a1, mask;", ("b32",), "b32")
    ),
    *masked("elect.sync d0|d1, mask;", ("b32", "pred")),
    in_branches("vote.sync.ballot.b32 d0, a1, mask;", ("b32",), "pred"),
    in_branches("match.any.sync.b32 d0, a1, mask;", ("b32",), _FEW["b32"]),
    in_branches("redux.sync.add.s32 d0, a1, mask;", ("b32",), "b32"),
    # Lanes that have exited take no part.
    *(
        Form(f"@a0 exit; {text}", results, ("pred", operand))
        for text, results, operand in [
            ("vote.sync.ballot.b32 d0, !a1, -1;", ("b32",), _RARE),
            ("vote.sync.all.pred d0, !a1, -1;", ("pred",), _RARE),
            ("vote.sync.uni.pred d0, !a1, -1;", ("pred",), _RARE),
            ("match.any.sync.b32 d0, a1, -1;", ("b32",), _FEW["b32"]),
            ("match.all.sync.b32 d0|d1, a1, -1;", ("b32", "pred"), _FEW["b32"]),
            ("redux.sync.min.s32 d0, a1, -1;", ("b32",), "b32"),
            ("elect.sync d0|d1, -1;", ("b32", "pred"), "b32"),
            ("activemask.b32 d0;", ("b32",), "b32"),
            ("bar.red.popc.u32 d0, 0, !a1;", ("b32",), _RARE),
        ]
    ),
    *barriers("popc.u32", "b32"),
    *barriers("and.pred", "pred"),
    *barriers("or.pred", "pred"),
]
