"""Each LLVM's way of printing IR is read as the same thing, and unknown text is refused."""

import gzip
import struct
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernels import NotEmulated
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.device import stored_ir
from pytest_kernels.device.archs import modelled_target
from pytest_kernels.device.instance import Request
from pytest_kernels.emulator.llvm.ir.denormals import flushing_of
from pytest_kernels.emulator.llvm.ir.floats import float_bits
from pytest_kernels.emulator.llvm.ir.line_cache import LineCache
from pytest_kernels.emulator.llvm.ir.module import Module
from pytest_kernels.emulator.llvm.ir.parser import parse_instruction
from pytest_kernels.emulator.lower.types import BFLOAT, DOUBLE, FLOAT, HALF, I32, Struct, pointer
from pytest_kernels.emulator.machine.code import code_of
from pytest_kernels.emulator.machine.loader import LoadedKernel
from pytest_kernels.emulator.program import Unsupported


def parse(line, definitions=""):
    text = f"{definitions}\ndefine void @f() {{\nentry:\n  {line}\n  ret void\n}}"
    *found, _ = Module(text).function("f").blocks["entry"]
    return found


@pytest.mark.parametrize(
    ("type_", "literals", "bits"),
    [
        ("float", "1.000000e-01 f0x3DCCCCCD 0x3FB99999A0000000", 0x3DCCCCCD),
        ("float", "1.401300e-45 f0x00000001 0x36A0000000000000", 1),
        ("float", "-0.000000e+00 f0x80000000", 1 << 31),
        ("float", "+inf inf 0x7FF0000000000000", 0x7F800000),
        ("float", "-inf 0xFFF0000000000000", 0xFF800000),
        ("float", "+qnan qnan 0x7FF8000000000000", 0x7FC00000),
        ("float", "-nan(0x1) 0xFFF8000020000000", 0xFFC00001),
        ("float", "+snan(0x200000) snan(0x200000) 0x7FF4000000000000", 0x7FA00000),
        ("double", "f0x400921FB54442D18 0x400921FB54442D18", 0x400921FB54442D18),
        ("double", "0x10000000000000 f0x0010000000000000", 1 << 52),
        ("double", "-qnan", 0xFFF8 << 48),
        ("half", "9.997550e-02 f0x2E66 0xH2E66", 0x2E66),
        ("half", "-inf 0xHFC00", 0xFC00),
        ("bfloat", "1.000000e+00 f0x3F80 0xR3F80", 0x3F80),
        ("bfloat", "+nan(0x3F) 0xR7FFF", 0x7FFF),
    ],
)
def test_each_form_of_a_float_has_the_same_bits_wherever_it_stands(type_, literals, bits):
    for text in literals.split():
        for line in (
            f"%y = fsub {type_} {text}, {text}",
            f"%y = call {type_} @g({type_} noundef {text})",
            f"%y = phi {type_} [ {text}, %entry ]",
        ):
            assert {operand.payload for operand in parse(line)[0].operands} == {bits}, line
        (splat,) = parse(f"%y = fneg <2 x {type_}> splat ({type_} {text})")[0].operands
        assert [member.payload for member in splat.payload] == [bits, bits]


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_double_is_read_as_python_reads_it(value):
    (bits,) = struct.unpack("<Q", struct.pack("<d", value))
    assert float_bits(f"{value:.17e}", DOUBLE) == float_bits(f"0x{bits:X}", DOUBLE) == bits


@pytest.mark.parametrize(
    ("type_", "dtype"), [(HALF, np.float16), (BFLOAT, ml_dtypes.bfloat16), (FLOAT, np.float32)]
)
@given(data=st.data())
def test_a_narrow_float_is_read_back_from_its_decimal(type_, dtype, data):
    unsigned = np.dtype(f"u{type_.size}")
    infinity = int(np.array(np.inf, dtype).view(unsigned))
    bits = data.draw(st.integers(0, infinity - 1))
    assert float_bits(f"{float(np.array(bits, unsigned).view(dtype)):.8e}", type_) == bits


def test_a_decimal_is_rounded_only_once():
    # As a double, this is exactly halfway between two floats, and would round down to the even one.
    assert float_bits("1.00000005960464477539062500001", FLOAT) == 0x3F800001


@pytest.mark.parametrize(
    ("other", "usual"),
    [
        ("%y = load i8*, i8* addrspace(5)* %p", "%y = load ptr, ptr addrspace(5) %p"),
        (
            "store <{ i8, [2 x %T*] }> addrspace(1)* null, %T addrspace(1)* addrspace(3)* %p",
            "store ptr addrspace(1) null, ptr addrspace(3) %p",
        ),
        ("store i8 addrspace(1)* (%T*, i32)* @g, i8** %p", "store ptr @g, ptr %p"),
        ("%y = load b32, ptr %p", "%y = load i32, ptr %p"),
        ("%y = call i1 @g(float %x, /* (nan inf) */ i32 7) #3", "%y = call i1 @g(float %x, i32 7)"),
        ("%y = add i32 %x, 1, !dbg !4 ; a.hip:3", "%y = add i32 %x, 1, !dbg !4"),
        (
            'call void @llvm.assume(i1 true) [ "align"(ptr %p, i64 16) ]',
            "call void @llvm.assume(i1 true)",
        ),
        (
            "store ptr getelementptr ({ [3 x ptr] }, ptr @v, i32 0, inrange i32 0, i32 2), ptr %p",
            "store ptr getelementptr ({ [3 x ptr] }, ptr @v, i32 0, i32 0, i32 2), ptr %p",
        ),
        (
            "%y = call i32 @llvm.amdgcn.atomic.dec.i32.p1i32(i32 addrspace(1)* %p, i32 9, "
            "i32 7, i32 1, i1 false)",
            '%y = atomicrmw udec_wrap ptr addrspace(1) %p, i32 9 syncscope("agent") monotonic, '
            "align 4",
        ),
        (
            "%y = call i32 @llvm.amdgcn.global.atomic.csub.p1(ptr addrspace(1) %p, i32 9)",
            '%y = atomicrmw usub_sat ptr addrspace(1) %p, i32 9 syncscope("agent") monotonic, '
            "align 4",
        ),
    ],
)
def test_other_spellings_mean_the_same(other, usual):
    (found,), (expected,) = parse(other), parse(usual)
    assert expected.opcode != "unsupported"
    if expected.opcode == "atomicrmw":
        expected.flags = [flag for flag in expected.flags if flag not in ("syncscope", "align")]
    assert found == expected


def test_a_struct_may_hold_a_typed_pointer_to_itself():
    (load,) = parse("%y = load %Node, %Node* %p", "%Node = type { %Node*, i32 }")
    assert load.type == Struct((pointer(), I32))


def test_old_constant_expressions_keep_their_predicates():
    line = "%y = add i32 select (i1 icmp ult (ptr @a, ptr @b), i32 lshr (i32 8, i32 1), i32 2), 1"
    condition, shift, _ = parse(line)[0].operands[0].payload.operands
    assert (condition.payload.flags, shift.payload.opcode) == (["ult"], "lshr")
    assert [operand.payload for operand in condition.payload.operands] == ["a", "b"]


@pytest.mark.parametrize(
    "line",
    [
        "%y = fadd float %x, f0x3F80",
        "%y = fadd float %x, 0x1.8p3",
        "%y = add saturating i32 %x, 1",
        "%y = add i32 %x, 1 rounded",
        "%y = atomicrmw elementwise add ptr %p, <2 x i32> %x monotonic, align 8",
        "%y = load i32, ptr %p, align 4 [ 1 ]",
        "%y = load %Unknown, ptr %p",
        '%y = call float @llvm.sqrt.f32(float %x) [ "fp.control"(metadata !"rtz") ]',
        "%y = getelementptr i8, ptr %p, i64 dso_local_equivalent @g",
        "br i1 %x, label %a, label %b, likely",
        "store <2 x i32> <i32 1,",
    ],
)
def test_an_unknown_line_is_refused_and_quoted(line):
    (found,) = parse(line)
    assert (found.opcode, found.flags) == ("unsupported", [f"the IR `{line}`"])


@pytest.mark.parametrize(
    ("old", "new", "results", "operands"),
    [
        ("", "", "", ""),
        ('"denormal-fp-math"="dynamic,dynamic"', "denormal_fpenv(dynamic)", "", ""),
        (
            '"denormal-fp-math-f32"="preserve-sign,preserve-sign"',
            "denormal_fpenv(float: preservesign)",
            "float bfloat",
            "float bfloat",
        ),
        (
            '"denormal-fp-math"="preserve-sign,ieee" "denormal-fp-math-f32"="ieee,preserve-sign"',
            "denormal_fpenv(preservesign|ieee, float: ieee|preservesign)",
            "half double",
            "float bfloat",
        ),
    ],
)
def test_both_forms_of_the_denormal_mode(old, new, results, operands):
    for text in (old, new):
        flushing = flushing_of(f"{{ nounwind {text} memory(none) }}")
        assert (flushing.results, flushing.operands) == ({*results.split()}, {*operands.split()})


def test_an_unknown_denormal_mode_is_refused():
    with pytest.raises(Unsupported, match="the denormal mode `half: ieee`"):
        flushing_of("{ denormal_fpenv(half: ieee) }")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("-i64:64", "-i64:64-i128:128", "a data layout with `i128:128`, in `object_sizes`"),
        ("-p3:32:32", "-pn3:32:32", "a data layout with `pn3:32:32`"),
        ("amdgpu_kernel void", "amdgpu_kernel nothing", "the type `@"),
        ("define ", "function ", "the definition of `_Z12object_sizes"),
    ],
)
def test_a_module_that_cannot_be_read_is_not_emulated(shared_builddir, tmp_path, old, new, words):
    source = Path(__file__).parent / "instructions/unusual_ir.hip"
    builder = Builder(shared_builddir, Hipcc(None))
    instance = builder.get(Request(source, "object_sizes", "gfx90a", source.parent))
    edited = tmp_path / "unit.ll.gz"
    edited.write_bytes(
        gzip.compress(stored_ir.load(instance.ir).replace(old.encode(), new.encode()))
    )
    code = code_of(replace(instance, ir=edited), lambda _, make: make())
    with pytest.raises(NotEmulated, match=words):
        LoadedKernel(code, modelled_target("gfx90a"))


FORMS = [
    "{0} = add nsw i32 {1}, {2}, !dbg !7",
    "{0} = phi i32 [ {1}, {2} ], [ 0, {3} ]",
    "br i1 {0}, label {1}, label {2}, !dbg !8, !llvm.loop !9",
    "{0} = getelementptr inbounds %struct.S, ptr addrspace(3) {g}, i32 {1}, i32 1",
    "{0} = load %plain, ptr {1}, align 4",
    "{0} = load i32, ptr getelementptr (i8, ptr {g}, i64 4), align 4",
    "{0} = call i32 {1}(i32 {2}, ptr byval(%struct.S) {3})",
    "call void {g}(i32 {0}) ; {1}",
    'call void asm "; {g} %x", "v"(i32 {0})',
    "switch i32 {0}, label {1} [i32 1, label {2} i32 2, label {2}]",
    "{0} = frobnicate i32 {1}, {2}",
]
NAMES = st.sampled_from(["%0", "%1", "%2", "%a.b", "%plain", "%class.x", '%"a b"', '%"0"', "%-"])


@given(st.sampled_from(FORMS), st.lists(st.lists(NAMES, min_size=4, max_size=4), max_size=4))
def test_a_line_is_read_alike_whether_or_not_its_form_was_seen_before(form, namings):
    named_type = {"struct.S": Struct((I32, I32)), "plain": FLOAT, "0": HALF}.__getitem__
    cache = LineCache(named_type)
    for names in namings:
        line = "  " + form.format(*names, g=names[0].replace("%", "@"))
        assert cache.parse(line) == parse_instruction(line, named_type)
