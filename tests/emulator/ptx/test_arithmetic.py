"""What a GPU cannot show: which bits are undefined, and which forms are refused."""

import itertools

import numpy as np
import pytest
from hardware import recordings
from hardware.emulate import emulate
from hardware.forms import Form
from hardware.tables import TABLES

from pytest_kernels import NotEmulated

# `short` and `word` are never set. `mixed` has an unset high half, and `byte` an unset low byte.
START = """.reg .b16 short, h; .reg .b32 word, mixed, byte, t; .reg .pred p;
    cvt.u16.u32 h, a0; mov.b32 mixed, {h, short}; and.b32 byte, word, 255;"""


def run(text):
    ((_, outputs, undefined),) = emulate([Form(f"{START} {text}", ("b32",), ("b32",), cases=256)])
    return outputs[0], undefined[0]


@pytest.mark.parametrize(
    ("text", "unset"),
    [
        ("mov.b32 d0, {short, h};", 0x0000FFFF),
        ("prmt.b32 d0, a0, word, 0x0410;", 0x00FF0000),
        ("and.b32 t, a0, 0x3333; prmt.b32 d0, a0, word, t;", 0),
        ("bfi.b32 d0, a0, word, 8, 16;", 0xFF0000FF),
        ("bfe.u32 d0, mixed, 8, 16;", 0x0000FF00),
        ("bfe.s32 d0, mixed, 0, 16;", 0),
        ("shf.r.wrap.b32 d0, mixed, a0, 16;", 0x0000FFFF),
        ("mul.wide.u16 d0, short, 256;", 0x00FFFF00),
        ("mad.lo.s32 d0, a0, 256, byte;", 0x000000FF),
        ("and.b32 t, a0, 0xFF00; mad.lo.s32 d0, byte, 256, t;", 0x00FFFF00),
        ("lop3.b32 d0, word, 0xFF00, a0, 0xEA; and.b32 d0, d0, 0xFFFF00FF;", 0),
        ("lop3.b32 d0, word, a0, a0, 0xCA;", 0),
        ("cvt.s32.s16 d0, mixed;", 0),
        ("cvt.rn.f16x2.f32 d0, a0, word;", 0x0000FFFF),
        ("cvt.rz.f16x2.f32 d0, a0, word;", 0x0000FFFF),
        ("cvt.rn.satfinite.e4m3x2.f32 h, a0, word; cvt.u32.u16 d0, h;", 0x000000FF),
        ("cvt.pack.sat.u8.s32.b32 d0, a0, word, a0;", 0x000000FF),
        ("fma.rn.f16x2 d0, byte, a0, a0;", 0x0000FFFF),
        ("neg.bf16x2 d0, mixed;", 0xFFFF0000),
        ("min.u16x2 d0, byte, a0;", 0x0000FFFF),
        ("vadd4.u32.u32.u32.sat d0, byte, a0, word;", 0x000000FF),
        ("setp.eq.u32 p, a0, a0; selp.b32 d0, a0, word, p;", 0),
        ("div.u32 d0, a0, 0;", 0xFFFFFFFF),
        ("addc.u32 d0, a0, a0;", 0xFFFFFFFF),
    ],
)
def test_an_unset_bit_spoils_only_what_depends_on_it(text, unset):
    assert np.bitwise_or.reduce(run(text)[1]) == unset


def test_every_truth_table():
    text = " ".join(f"lop3.b32 d{table}, 0xF0, 0xCC, 0xAA, {table};" for table in range(256))
    ((_, outputs, _),) = emulate([Form(text, ("b32",) * 256, ("b32",), cases=32, block=32)])
    assert (outputs[:, 0] & np.uint64(255)).tolist() == [*range(256)]


def test_discarded_memory_is_undefined():
    text = """and.b64 slot, scratch, -128; and.b32 t, index, 7; setp.eq.u32 p, t, 0;
        @p discard.global.L2 [slot], 128; bar.sync 0; ld.global.b32 d0, [scratch];"""
    assert (run(text)[1] == 0xFFFFFFFF).all()


@pytest.mark.parametrize(
    "text",
    [
        "vadd.u32.u32.u32.sat d0, a0, a0;",
        "vadd.s32.s32.s32.min d0, a0, a0, a0;",
        "vsub.u32.u32.u32 d0.h1, a0, a0, a0;",
        "vmad.u32.u32.u32.shr7 d0, a0, a0, a0;",
        "min.f32 d0, a0, a0, a0;",
        "fma.rn.oob.f16x2 d0, a0, a0, a0;",
        "cvt.rs.f16x2.f32 d0, a0, a0, a0;",
        ".reg .b128 big; atom.global.exch.b128 big, [scratch], big;",
    ],
)
def test_a_form_that_is_not_modelled_says_so(text):
    with pytest.raises(NotEmulated):
        run(text)


@pytest.mark.parametrize(
    ("table", "name", "case", "change"),
    [
        ("floats", "add.f32", 0, 1),
        ("floats", "add.f32", -1, 1),
        ("approximations", "ex2.approx.f32", slice(None), 8),
    ],
)
def test_the_comparison_with_the_gpu_notices_a_change(table, name, case, change):
    forms = itertools.islice((f for f in TABLES[table] if f.text.startswith(f"{name} ")), 1)
    ((form, outputs, _),) = emulate([*forms])
    outputs[0, case] ^= np.uint64(change)
    assert "differs" in recordings.difference(
        form, outputs, recordings.load(table)["forms"][form.name]
    )
