"""The video instructions."""

from hardware.forms import Form, spellings

SIGNS = "{u32.u32.u32,s32.s32.s32,s32.u32.s32,u32.s32.u32}"
SAME = "{u32.u32.u32,s32.s32.s32}"
SCALAR = "v{add,sub,absdiff,min,max}"
PACKED = "v{add,sub,avrg,absdiff,min,max}"


def forms(pattern, operands, second="b32"):
    return [
        Form(f"{name} {operands};", ("b32",), ("b32", second, "b32")) for name in spellings(pattern)
    ]


FORMS = [
    *forms(f"{SCALAR}.{SIGNS}", "d0, a0, a1"),
    *forms(f"v{{sub,min,max}}.{SIGNS}.sat", "d0, a0, a1"),
    *forms("v{add,absdiff}.s32.{s32,u32}.s32.sat", "d0, a0, a1"),
    *forms(f"{SCALAR}.{SAME}", "d0, a0.b1, a1.h1"),
    *forms(f"{SCALAR}.{SAME}.add", "d0, a0, a1, a2"),
    *forms("v{add,sub}.s32.s32.s32{.sat,}.add", "d0, a0.h0, a1.b3, a2"),
    *(
        form
        for part in ("b0", "b2", "h0")
        for form in forms(f"v{{add,sub}}.{SAME}", f"d0.{part}, a0.h1, a1.b0, a2")
    ),
    *forms("vsh{l,r}.{u32.u32,s32.s32}.u32.{clamp,wrap}", "d0, a0, a1", "amount"),
    *forms("vsh{l,r}.{u32.u32,s32.s32}.u32.{clamp,wrap}.add", "d0, a0, a1, a2", "amount"),
    *forms("vset.{u32.u32,s32.s32,u32.s32}.{eq,ne,lt,le,gt,ge}", "d0, a0, a1"),
    *forms("vset.s32.s32.lt.add", "d0, a0.b0, a1.h1, a2"),
    *forms("vset.u32.u32.ge", "d0.b1, a0, a1, a2"),
    *forms(f"vmad.{SIGNS}{{.po,}}", "d0, a0, a1, a2"),
    *forms(f"vmad.{SAME}", "d0, a0.h0, a1.h1, a2"),
    *forms(f"{PACKED}{{2,4}}.{SAME}{{,.sat,.add}}", "d0, a0, a1, a2"),
    *forms("v{add,min}{2,4}.{s32.u32.s32,u32.s32.u32}.sat", "d0, a0, a1, a2"),
    *forms("vset{2,4}.{u32.u32,s32.s32}.{eq,ne,lt,le,gt,ge}", "d0, a0, a1, a2"),
    *forms("vset{2,4}.u32.s32.lt.add", "d0, a0, a1, a2"),
    *forms(f"vsub2.{SAME}{{.add,}}", "d0.h1, a0.h02, a1.h13, a2"),
    *forms(f"vsub4.{SAME}{{.add,}}", "d0.b20, a0.b0426, a1.b7115, a2"),
]
