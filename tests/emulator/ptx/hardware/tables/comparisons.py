"""Comparisons and selections."""

from hardware.forms import Form, instructions

ORDERED = "eq,ne,lt,le,gt,ge"
OF_FLOATS = f"{{{ORDERED},equ,neu,ltu,leu,gtu,geu,num,nan}}"

FORMS = [
    *instructions("setp.{eq,ne}.b{16,32,64}", "pred = T T"),
    *instructions(f"setp.{{{ORDERED}}}.{{s,u}}{{16,32,64}}", "pred = T T"),
    *instructions("setp.{lo,ls,hi,hs}.u{16,32,64}", "pred = T T"),
    *instructions(f"setp.{OF_FLOATS}.{{f32,f64,f16,bf16}}", "pred = T T"),
    *instructions("setp.{eq,ltu}{.ftz.f32,.ftz.f16x2,.f16x2,.bf16x2,.f64}", "pred pred = T T"),
    *instructions("setp.{eq,geu}.ftz.f16", "pred = T T"),
    *instructions("setp.lt.{and,or,xor}.{s32,f32,f16x2}", "pred pred = T T pred"),
    Form("setp.lt.and.s32 d0|d1, a0, a1, !a2;", ("pred", "pred"), ("s32", "s32", "pred")),
    *instructions("set.lt.{u32,s32,f32,f16,bf16}.{s16,u32,s64,f32,f64}", "D = T T"),
    *instructions("set.lt.{u32,s32,f16,bf16}.f16", "D = T T"),
    *instructions("set.geu.{u16,s16}.{f16,bf16}", "D = T T"),
    *instructions(f"set.{OF_FLOATS}.{{f16x2.f16x2,u32.bf16x2}}", "D = T T"),
    *instructions("set.le.{s32.f16x2,bf16x2.bf16x2,u32.bf16}", "D = T T"),
    *instructions("set.eq.ftz.{u32.f32,f16.f16,f16.f32,f16x2.f16x2}", "D = T T"),
    *instructions("set.gt.{and,or,xor}.{u32.s32,f32.f32,f16x2.f16x2}", "D = T T pred"),
    *instructions("selp.{b16,s32,u64,f32,f64}", "T = T T pred"),
    *instructions("slct.{b16,f32,u64}.{s32,f32}", "D = D D T"),
    *instructions("slct.ftz.b32.f32", "D = D D T"),
    *instructions(
        "testp.{finite,infinite,number,notanumber,normal,subnormal}.f{32,64}", "pred = T"
    ),
]
