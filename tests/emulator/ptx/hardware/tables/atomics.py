"""What atomics compute. Each thread updates memory of its own, which starts as its a0."""

from hardware.forms import Form, spellings
from hardware.operands import KINDS

# For each space: how to get an address in it, and the modifier of the atomic.
_SHARED = ".shared .align 8 .b8 cells[2048]; mov.u32 block, %tid.x; mov.u64 scratch, cells;"
_SHARED += " mad.wide.u32 scratch, block, 8, scratch;"
SPACES = {
    "global": ("", ".global"),
    "shared": (_SHARED, ".shared"),
    "generic": (f"{_SHARED} cvta.shared.u64 scratch, scratch;", ""),
}


def scalar(name, space):
    (start, modifier), type_ = SPACES[space], name.rpartition(".")[2]
    bits, sources = KINDS[type_].register, "a1, a2" if "cas" in name else "a1"
    opcode, _, rest = name.partition(".")
    result = "d0, " if opcode == "atom" else ""
    text = f"{start} st{modifier}.{bits} [scratch], a0; mov.{bits} d0, 0;"
    text += f" {opcode}{modifier}.{rest} {result}[scratch], {sources};"
    text += f" ld{modifier}.{bits} d1, [scratch];"
    # An fp64 sum in global memory leaves a signalling NaN as it is, which the emulator does not.
    open_nans = {"global": 1, "shared": 2}[space] if type_ == "f64" else None
    return Form(text, (type_,) * 2, (type_,) * (2 + ("cas" in name)), open_nans=open_nans)


def vector(name):
    *_, length, type_ = name.split(".")
    count, bits = int(length[1:]), KINDS[type_].register
    size = int(bits[1:]) // 8
    old, given = (
        ", ".join(f"{letter}{first + n}" for n in range(count))
        for letter, first in (("d", 0), ("a", count))
    )
    text = "".join(f"st.global.{bits} [scratch+{size * n}], a{n}; " for n in range(count))
    text += f"atom.global.{name} {{{old}}}, [scratch], {{{given}}};"
    text += "".join(f" ld.global.{bits} d{count + n}, [scratch+{size * n}];" for n in range(count))
    return Form(text, (type_,) * 2 * count, (type_,) * 2 * count, cases=512)


_FLOATS = "add.{f32,f64,noftz.f16,noftz.f16x2,noftz.bf16,noftz.bf16x2}"
_EVERYWHERE = [
    *spellings("atom.{and,or,xor,exch,cas}.b{32,64}"),
    *spellings("atom.{cas.b16,add.u32,add.s32,add.u64,inc.u32,dec.u32}"),
    *spellings("atom.{min,max}.{s,u}{32,64}"),
    *spellings(f"atom.{_FLOATS}"),
]
_POLICY = (
    ".reg .b64 policy; createpolicy.fractional.L2::evict_last.L2::evict_first.b64 policy, 0.5;"
)

FORMS = [
    *(scalar(name, space) for name in _EVERYWHERE for space in ("global", "shared")),
    scalar("atom.add.f32", "generic"),
    *(scalar(name, "global") for name in [*spellings(f"red.{_FLOATS}"), "red.max.s32"]),
    *map(vector, spellings("add.{v2,v4}.f32")),
    *map(vector, spellings("{add,min,max}.noftz.{v2.f16,v8.bf16,v4.f16x2,v2.bf16x2}")),
    Form(
        ".reg .b64 policy; createpolicy.range.global.L2::evict_first.b64 policy, [scratch], 8, 16;"
        " and.b64 slot, scratch, -128; applypriority.global.L2::evict_normal [slot], 128;"
        " st.global.wt.b32 [scratch], a0; ld.global.L2::cache_hint.b32 d0, [scratch], policy;",
        ("b32",),
        ("b32",),
    ),
    Form(
        f"{_POLICY} st.global.L2::cache_hint.b32 [scratch], a0, policy;"
        " prefetch.global.L2 [scratch];"
        " atom.global.add.L2::cache_hint.u32 d0, [scratch], a1, policy;"
        " ld.global.L1::no_allocate.L2::cache_hint.L2::128B.b32 d1, [scratch], policy;",
        ("b32", "b32"),
        ("b32", "b32"),
    ),
]
