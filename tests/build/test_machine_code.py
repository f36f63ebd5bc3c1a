"""Assembly, code objects and generated sources, as users give them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.assembly import code_object

from pytest_kernels.build.compilers.amd.assembly_text import without_comments

HEAD = "import numpy as np, pytest\nfrom pytest_kernels import *\n"
PLAIN = f"""{HEAD}
X = np.arange(64, dtype="i4")

def scale(gpu, source, size=64, entry="scale", **options):
    y = gpu.out(size, "int32")
    gpu.kernel(source, entry, **options).launch(X, y, grid=1, block=64)
    return y.numpy()[1]

def cited(gpu, source, **options):
    with pytest.raises(KernelFault) as caught:
        scale(gpu, source, 63, **options)
    assert caught.value.kind == "out-of-bounds"
    return list(map(str, caught.value.lines)), str(caught.value)
"""
MULTIPLY, STORE = "  v_mul_lo_u32 v1, v1, FACTOR\n", "  global_store_dword v0, v1, s[6:7]\n"


@pytest.fixture
def text(manual):
    return manual("machine-code.md", "asm")


@pytest.fixture
def plain(project):
    def run(tests, *options):
        project.write("test_it.py", PLAIN + tests.replace("\n    ", "\n"))
        return project.run(*options)

    return run


def assemble(project, text, name, arch="gfx90a"):
    return code_object(text.replace("FACTOR", "5"), project.path / name, arch)


def test_the_manuals_specs_are_built_here_and_run_there(project, manual, text, monkeypatch):
    project.write("scale.s", text)
    specs = (manual("machine-code.md", "python", word) for word in ("scale.s", "scaled_by"))
    project.write("a_kernelspec.py", HEAD + "".join(specs))
    selected = "-k", "factor2 or not generated"
    skipped = project.run("-m", "smoke", "-k", "not generated", "--kernel-arch=sm_80", "-rs")
    skipped.stdout.fnmatch_lines(["*`scale` is for gfx?, not sm_80"])
    built = project.run(*selected, "--kernel-build-only", "--kernel-builddir=here")
    assert built.parseoutcomes()["built"] == 3
    (project.path / "here").rename(project.path / "there")
    monkeypatch.setattr("pytest_kernels.build.compilers.llvm_tools.installed", lambda *_: [])
    options = "--kernel-no-build", "--kernel-builddir=there", "--kernel-hipcc=absent"
    assert project.run(*selected, *options, "--kernel-level=isa").parseoutcomes()["passed"] == 6


def test_lines_in_macros_includes_and_repeats(project, text, plain):
    project.write("in c/store.inc", f"// a macro\n.macro .put\n.rept 1\n{STORE}.endr\n.endm\n")
    project.write(
        "in c/outer.h", '#define PUT outer\n.include "store.inc"\n.macro outer\n .put\n.endm'
    )
    nested = '#include "outer.h"\n' + text.replace(STORE, "  PUT ; the user's store\n")
    (project.path / "my scale.S").write_bytes(nested.replace("\n", "\r\n").encode("utf-8-sig"))
    # The preprocessor would take the multiplication for part of this comment.
    tensile = '.amdgcn_target "amdgcn-amd-amdhsa--gfx90a:xnack-"\n.amdhsa_code_object_version 5\n'
    tensile += ".ifndef FACTOR\n.set FACTOR, 7\n.endif\n/* a\n   comment */\n"
    tensile += text.replace(MULTIPLY, f"// ends in \\\n{MULTIPLY}")
    tensile = tensile.replace("\n...\n", "\ncustom.config: {1: 2}\n...\n")
    tensile += '.section .notes,"",@progbits\n.rept 2000\n.long 0\n.endr\n'
    (project.path / "plain.s").write_bytes(tensile.replace("\n", "\r\n").encode("utf-8-sig"))
    result = plain("""
    NESTED = dict(defines={"FACTOR": 3}, flags=["-I", "in c", "-std=c++20"])

    def test_nested(gpu):
        assert scale(gpu, "my scale.S", **NESTED) == 3
        lines, message = cited(gpu, "my scale.S", **NESTED)
        assert lines == ["store.inc:4", "outer.h:4", "my scale.S:13"]
        assert "global_store_dword v0, v1" in message
        scale(gpu, "my scale.S", 63, allow={"out-of-bounds@my scale.S:13": "a test"}, **NESTED)

    def test_without_the_preprocessor(gpu):
        assert scale(gpu, "plain.s") == 7
        assert scale(gpu, "plain.s", defines={"FACTOR": 9}) == 9
        assert cited(gpu, "plain.s")[0] == ["plain.s:20"]
    """)
    result.assert_outcomes(passed=2)


def test_a_changed_or_shadowed_include_is_assembled_again(project, text, plain):
    source = '.include "factor.inc"\n' + text.replace(MULTIPLY, '.incbin "nop.bin"\n' + MULTIPLY)
    project.write("asm/scale.s", source)
    (project.path / "asm/nop.bin").write_bytes(bytes.fromhex("000080bf"))

    def gives(factor, built):
        result = plain(f"def test(gpu): assert scale(gpu, 'asm/scale.s') == {factor}")
        result.assert_outcomes(passed=1)
        result.stdout.fnmatch_lines([f"kernels: {built} instance* built*"])

    project.write("factor.inc", ".set FACTOR, 2")
    gives(2, built=1)
    gives(2, built=0)
    project.write("asm/factor.inc", ".set FACTOR, 4")
    gives(4, built=1)
    (project.path / "asm/nop.bin").write_bytes(bytes.fromhex("8102027e"))  # v_mov_b32 v1, 1
    gives("X[1] * 4", built=1)


def test_errors_name_their_line_and_cause(project, text, plain):
    project.write("scale.s", text)
    project.write("bad.inc", ".macro wrong\n v_nonsense v0\n.endm\n s_mov_b32 v0, v0\n")
    project.write("bad.s", '.include "bad.inc"\n' + text.replace(MULTIPLY, " wrong\n"))
    project.write("other.s", '.amdgcn_target "amdgcn-amd-amdhsa--gfx908"\n' + text)
    project.write("bare.s", text.partition("  .amdgpu_metadata")[0])
    project.write("short.s", text.replace("segment_size: 16", "segment_size: 8"))
    project.write("text.co", "no code")
    project.path.joinpath("cut.hsaco").write_bytes(assemble(project, text, "whole.co")[:900])
    assemble(project, text.replace(".amdhsa_accum_offset 4", ""), "old.co", "gfx908")
    result = plain("""
    TWO = dict(defines={"FACTOR": 2})

    @pytest.mark.parametrize(("source", "options", "message"), [
        ("bad.s", {}, r"(?s)bad.inc:4:.*s_mov_b32 v0, v0.*v_nonsense.*bad.s:12:"),
        ("scale.s", {}, r"scale.s:11:"),
        ("scale.s", dict(entry="scael", **TWO), "no kernel `scael`; did you mean `scale`"),
        ("other.s", TWO, r"(?s)other.s:1:.*--kernel-arch=gfx908"),
        ("bare.s", TWO, "describes no kernel"),
        ("short.s", TWO, "argument 2 past the end"),
        ("text.co", {}, "neither an offload bundle nor an AMD code object"),
        ("cut.hsaco", {}, "truncated or damaged"),
        ("old.co", {}, "built for gfx908, not for gfx90a"),
    ])
    def test_build(gpu, source, options, message):
        with pytest.raises(BuildError, match=message):
            scale(gpu, source, **options)

    @pytest.mark.parametrize(("arguments", "message"), [
        ([X], r"takes 2 arguments \\(int\\* src, int\\* dst\\)"),
        ([X, 3], "argument 2 .* where a buffer"),
        ([X.astype("f4"), None], "argument 1 .*float32"),
    ])
    def test_arguments(gpu, arguments, message):
        with pytest.raises(SpecError, match=message):
            gpu.kernel("scale.s", "scale", **TWO).launch(*arguments, grid=1, block=64)

    def test_host_code(gpu):
        with pytest.raises(BuildError, match="device code alone"):
            gpu.function("scale.s", "scale")
    """)
    result.assert_outcomes(passed=13)


@pytest.mark.parametrize(
    ("arch", "message"),
    [("sm_80", "AMD machine code, which cannot run on sm_80"), ("gfx1030", "code of gfx1030")],
)
def test_other_targets_are_refused(project, text, plain, arch, message):
    project.write("scale.s", text.replace(".amdhsa_accum_offset 4", "").replace("FACTOR", "2"))
    result = plain("def test(gpu): scale(gpu, 'scale.s')", f"--kernel-arch={arch}")
    result.assert_outcomes(failed=1)
    assert message in result.stdout.str()


def test_a_code_object_is_cited_by_offset(project, text, plain):
    image = assemble(project, text, "scale.hsaco")
    name = b"hipv4-amdgcn-amd-amdhsa--gfx90a"
    numbers = (1, 4096, len(image), len(name))
    table = b"__CLANG_OFFLOAD_BUNDLE__" + b"".join(n.to_bytes(8, "little") for n in numbers) + name
    (project.path / "bundle.co").write_bytes(table.ljust(4096, b"\0") + image)
    result = plain(
        """
    @pytest.mark.parametrize("source", ["scale.hsaco", "bundle.co"])
    def test(gpu, source):
        assert scale(gpu, source) == 5
        lines, message = cited(gpu, source)
        assert lines == [f"scale+0x24 in {source}"]
        assert "global_store_dword v0, v1, s[6:7]" in message
    """
    )
    result.assert_outcomes(passed=2)


def test_symbols_with_the_recent_compiler(project, text, plain, recent_hipcc):
    load = """s_getpc_b64 s[2:3]
        s_add_u32 s2, s2, factor@rel32@lo+4
        s_addc_u32 s3, s3, factor@rel32@hi+12
        s_load_dword s2, s[2:3], 0
        s_waitcnt lgkmcnt(0)
        v_mul_lo_u32 v1, v1, s2\n"""
    data = ".data\n.globl factor\n.protected factor\n.type factor,@object\n.size factor, 4\n"
    source = ".amdhsa_code_object_version 6\n" + text.replace(MULTIPLY, load)
    project.write("scale.s", f"{source}{data}factor: .long 6\n")
    result = plain(
        """
    def test(gpu):
        assert scale(gpu, "scale.s") == 6
        y, kernel = gpu.out(64, "int32"), gpu.kernel("scale.s", "scale")
        kernel.launch(X, y, grid=1, block=64, symbols={"factor": np.int32(11)})
        assert y.numpy()[1] == 11
        assert cited(gpu, "scale.s")[0] == ["scale.s:18"]
        with pytest.raises(BuildError, match="no variable `fctor`; did you mean `factor`"):
            kernel.launch(X, y, grid=1, block=64, symbols={"fctor": b""})
    """,
        f"--kernel-hipcc={recent_hipcc}",
        "--kernel-arch=gfx942",
    )
    result.assert_outcomes(passed=1)


def test_a_generator_runs_only_for_selected_cases(project, text):
    project.write("text.s", text)
    project.write("shift.inc", ".set SHIFT, 4")
    project.write(
        "a_kernelspec.py",
        HEAD
        + """
from pathlib import Path

def generate(factor, bug):
    with open("calls", "a") as calls:
        print(factor, bug, file=calls)
    if bug == "raises":
        raise RuntimeError("the generator is broken")
    if bug == "absent":
        pytest.importorskip("no_such_generator")
    text = '.include "shift.inc"\\n' + Path("text.s").read_text().replace("FACTOR", str(factor))
    return text.replace("s[6:7]", "s[6:7] offset:SHIFT") if bug == "past" else text

made = Kernel(
    op=Op(dict(x=In(64), y=Out(64)), lambda x, factor, repeat: x * factor),
    source=generate, entry="scale", args="x, y", launch=Launch(1, 64),
    smoke=dict(dtype="int32", factor=[2, 3], bug="none past raises absent".split(), repeat=[0, 1]),
)
""",
    )
    result = project.run("-m", "smoke", "-k", "factor2")
    result.assert_outcomes(passed=2, failed=4, skipped=2)
    result.stdout.fnmatch_lines(["*made.s:13 * global_store_dword v0, v1, s?6:7? offset:SHIFT"])
    assert "the generator is broken" in result.stdout.str()
    calls = (project.path / "calls").read_text().splitlines()
    assert sorted(calls) == ["2 absent", "2 none", "2 past", "2 raises"]


def test_init_doctor_and_list(project, text, capsys):
    from pytest_kernels.cli import main

    project.write("scale.s", text.replace("FACTOR", "2"))
    builddir = f"--kernel-builddir={project.builddir}"
    assert main(["doctor", "scale.s", builddir]) == 0
    assert main(["init", "scale.s", builddir]) == 0
    assert '"dst": Out("n", dtype="int32")' in (project.path / "scale_kernelspec.py").read_text()
    capsys.readouterr()
    assert main(["list", "--json", "-m", "smoke", "--kernel-hipcc=absent", builddir]) == 0
    assert json.loads(capsys.readouterr().out)["instances"][0]["entry"] == "scale"


@settings(max_examples=50)
@given(st.lists(st.sampled_from(["/*", "*/", "//", ";", "#", '"', "\\", "\n", " ", "s_nop"])))
def test_comments_never_move_a_line(pieces):
    text = "".join(pieces)
    assert without_comments(text).count("\n") == text.count("\n")
