"""Every kind of `cvt`."""

from hardware.forms import Form, instructions, spellings

INTEGER = "{s,u}{8,16,32,64}"
ROUNDED, WHOLE = "{rn,rz,rm,rp}", "{rni,rzi,rmi,rpi}"


def can_overflow(to, source):
    spare = int(to[1:]) - int(source[1:])
    return spare < 0 or (to[0], source[0]) == ("u", "s") or (spare == 0 and to != source)


FORMS = [
    *instructions(f"cvt.{INTEGER}.{INTEGER}", "D = T"),
    *(
        form
        for to in spellings(INTEGER)
        for source in spellings(INTEGER)
        if can_overflow(to, source)
        for form in instructions(f"cvt.sat.{to}.{source}", "D = T")
    ),
    # Registers may be wider than the types.
    *(
        Form(f"{name} d0, a0;", ("b64",), ("b64",), note="in wide registers")
        for name in spellings("cvt.{s8,u16,s32}.{s8,u16,s32}")
    ),
    *instructions(f"cvt.{ROUNDED}.{{f16,bf16,f32,f64}}.{{s,u}}{{16,32,64}}", "D = T"),
    *instructions("cvt.rn.{f16,f32,f64}.{s8,u8}", "D = T"),
    *instructions("cvt.rn.sat.{f16,f32,f64}.s32", "D = T"),
    *instructions(f"cvt.{WHOLE}.{{s,u}}{{32,64}}.{{f16,bf16,f32,f64}}", "D = T"),
    *instructions("cvt.{rni,rzi}.{s,u}{8,16}.{f16,f32,f64}", "D = T"),
    *instructions("cvt.{rni,rzi}.{s,u}16.bf16", "D = T"),
    *instructions("cvt.{rmi,rpi}.ftz{.sat,}.{s32,u64}.f32", "D = T"),
    *instructions(
        f"cvt.{WHOLE}.{{f16.f16,bf16.bf16,f32.f32,f64.f64,ftz.f32.f32,sat.f32.f32}}", "D = T"
    ),
    *instructions("cvt{.ftz,}{.sat,}.{f32.f32,f32.f16,f64.f32}", "D = T"),
    *instructions("cvt{.sat,}.{f16.f16,f64.f16,f64.f64}", "D = T"),
    *instructions("cvt.{f32,ftz.f32,f64}.bf16", "D = T", open_nans=0),
    *instructions(f"cvt.{ROUNDED}{{.ftz,}}{{.sat,}}.{{f16.f32,f32.f64}}", "D = T"),
    *instructions(
        f"cvt.{ROUNDED}.{{f16.f64,sat.f16.f64,bf16.f32,ftz.bf16.f32,bf16.f64,bf16.f16,f16.bf16}}",
        "D = T",
    ),
    *instructions("cvt.{rn,rz}{.relu,.satfinite,.relu.satfinite}.{f16,bf16}.f32", "D = T"),
    *instructions("cvt.{rn,rz}{.relu,}{.satfinite,}.{f16x2,bf16x2}.f32", "D = T T"),
    *instructions("cvt.{rna,rna.satfinite,rn,rz,rn.relu,rz.relu}.tf32.f32", "D = T"),
    *instructions("cvt.rn.satfinite{.relu,}.{e4m3x2,e5m2x2}.f32", "D = T T"),
    *instructions("cvt.rn.satfinite{.relu,}.{e4m3x2,e5m2x2}.f16x2", "D = T"),
    *instructions("cvt.rn{.relu,}.f16x2.{e4m3x2,e5m2x2}", "D = T"),
    *instructions("cvt.pack.sat.{s,u}16.s32", "b32 = s32 s32"),
    *instructions("cvt.pack.sat.{s,u}{2,4,8}.s32.b32", "b32 = s32 s32 b32"),
]
