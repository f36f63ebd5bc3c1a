"""Reading the device code that a build with the flags of `pytest-kernels flags` leaves."""

import contextlib
import io
import os
import struct
import subprocess
import zlib

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernels import cli
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.cache import pruning
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.build.embedded import architectures, architectures_of, read_embedded
from pytest_kernels.device.archs import modelled_target
from pytest_kernels.device.disassembly import Disassembly
from pytest_kernels.emulator.llvm.ir.module import parse_module
from pytest_kernels.emulator.llvm.kernels import lower_whole
from pytest_kernels.findings import SetupError

# HIP's headers would triple the time.
SOURCE = """\
struct Pair { int a; double b; };
extern "C" __attribute__((global)) void pick(int* y, Pair pair, char n) {
  __attribute__((shared)) int left[64], right[32];
  int local[200];
  for (int i = 0; i < n; ++i) left[i] = right[i] = local[i] = y[i];
  __builtin_amdgcn_s_barrier();
  *y = left[pair.a] + right[pair.a] + local[pair.a];
}
"""


def flags(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert cli.main(["flags", *arguments]) == 0
    return printed.getvalue().split()


def build(folder, hipcc, *options):
    """Builds in a folder beside the source, as CMake does."""
    (folder / "build").mkdir()
    (folder / "pick.hip").write_text(SOURCE)
    command = [hipcc, "--genco", "-nogpuinc", "-Werror", *options, folder / "pick.hip", "-o", "out"]
    environment = {**os.environ, "HIP_PLATFORM": "amd"}
    subprocess.run(command, cwd=folder / "build", env=environment, check=True)
    assert [path.name for path in (folder / "build").iterdir()] == ["out"]
    return (folder / "build/out").read_bytes()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("embedded")


@pytest.fixture(scope="module")
def image(folder):
    return build(folder, "hipcc", *flags("--arch=gfx90a:xnack-,GFX1030", "--hipcc=hipcc"))


@pytest.fixture(scope="module")
def recent(tmp_path_factory, recent_hipcc):
    options = flags("--arch=gfx90a,gfx11-generic", f"--hipcc={recent_hipcc}")
    return build(tmp_path_factory.mktemp("recent"), recent_hipcc, "--offload-compress", *options)


@pytest.fixture
def builder(shared_builddir):
    return Builder(shared_builddir, Hipcc("hipcc"))


def lowered(code, arch):
    return lower_whole(parse_module(code.ir()), "pick", modelled_target(arch))


def test_the_ir_keeps_names_and_lines(image, folder, builder):
    assert sorted(architectures(image)) == ["gfx1030", "gfx90a"]
    assert read_embedded(image, "out", "gfx1030", builder).kernels["pick"].wave_size == 32
    code = read_embedded(image, "out", "gfx90a", builder)
    kernel = code.kernels["pick"]
    assert (kernel.wave_size, kernel.resources.lds_bytes) == (64, 384)
    assert [offset for _, offset in kernel.parameters] == [0, 8, 24]
    assert kernel.sizes == [8, 16, 1]
    program = lowered(code, "gfx90a")
    assert sorted(program.lds_arrays) == [("left", 256), ("right", 128)]
    assert program.stack_slots == ["local"]
    assert ((str(folder / "pick.hip"), 7),) in program.sites


def test_a_recent_compiler_keeps_lds_arrays_apart(recent, recent_hipcc, shared_builddir):
    assert recent.startswith(b"CCOB")
    assert sorted(architectures(recent)) == ["gfx11-generic", "gfx90a"]
    code = read_embedded(recent, "out", "gfx1101", Builder(shared_builddir, Hipcc(recent_hipcc)))
    program = lowered(code, "gfx1101")
    assert sorted(program.lds_arrays) == [("left", 256), ("right", 128)]
    assert program.stack_slots == ["local"]


def test_an_older_compiler_cannot_print_the_ir(recent, builder):
    code = read_embedded(recent, "out", "gfx90a", builder)
    with pytest.raises(
        SetupError, match=r"out was built by LLVM \d.*clang version.*--hipcc.*HIPCC"
    ):
        code.ir()


def test_a_warm_read_needs_no_compiler_until_it_is_pruned(image, tmp_path):
    def read(hipcc):
        with contextlib.closing(Builder(tmp_path, Hipcc(hipcc))) as builder:
            code = read_embedded(image, "out", "gfx90a", builder)
            return code.kernels, code.ir(), code.cached("own", hipcc.encode)

    assert read("hipcc") == read("no-such-hipcc")
    store = Builder(tmp_path, Hipcc()).cache.store
    assert pruning.prune(store, None, 0).removed == 1
    with pytest.raises(SetupError, match="no-such-hipcc"):
        read("no-such-hipcc")


def compressed(image, version, method):
    data = zstandard.compress(image) if method else zlib.compress(image)
    sizes = {
        1: struct.pack("<I", len(image)),
        2: struct.pack("<II", 24 + len(data), len(image)),
        3: struct.pack("<QQ", 32 + len(data), len(image)),
    }
    return b"CCOB" + struct.pack("<HH", version, method) + sizes[version] + bytes(8) + data


@pytest.mark.parametrize("method", [0, 1], ids=["zlib", "zstd"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_compressed_bundles(image, builder, tmp_path, version, method):
    # Bytes that do not compress keep the reader of names from reaching the end of the bundle.
    packed = compressed(image + os.urandom(1 << 18), version, method)
    assert "pick" in read_embedded(packed + bytes(9), "out", "gfx1030", builder).kernels
    (tmp_path / "section").write_bytes(packed + bytes(9) + image.replace(b"gfx1030", b"gfx1031"))
    command = ["objcopy", "--add-section", ".hip_fatbin=section", "/bin/true", "program"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert sorted(architectures_of(tmp_path / "program")) == ["gfx1030", "gfx1031", "gfx90a"]


def test_other_files_have_no_architectures(tmp_path):
    for name, content in {"empty": b"", "script": b"#!/bin/sh\n"}.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "native").symlink_to("/bin/true")
    assert [architectures_of(path) for path in tmp_path.iterdir()] == [[], [], []]


def test_a_bare_code_object(image, builder):
    bare = image[image.rindex(b"\x7fELF") :]
    (arch,) = architectures(bare)
    assert "pick" in read_embedded(bare, "k.co", arch, builder).kernels
    with pytest.raises(
        SetupError, match=f"k.co is built for {arch}, not for gfx908; .* --arch {arch}"
    ):
        read_embedded(bare, "k.co", "gfx908", builder)


def test_a_build_without_the_flags_has_only_machine_code(tmp_path, builder):
    plain = build(tmp_path, "hipcc", "--offload-arch=gfx90a")
    code = read_embedded(plain, "out", "gfx90a", builder)
    assert not code.has_ir
    assert "pick" in Disassembly.from_bytes(code.disassembly()).kernels


def test_truncated_images(image, builder):
    bare = image[image.rindex(b"\x7fELF") :]

    @given(
        st.sampled_from([image, bare, compressed(image, 2, 0), compressed(image, 3, 1)]), st.data()
    )
    def is_refused(whole, data):
        cut = whole[: data.draw(st.integers(0, len(whole) - 1))]
        with pytest.raises(SetupError, match="cannot read the device code of out: "):
            read_embedded(cut, "out", "gfx90a", builder)

    is_refused()


def test_an_architecture_that_is_not_emulated_is_not_suggested(image, builder):
    other = image.replace(b"gfx90a", b"gfx803").replace(b"gfx1030", b"gfx9999")
    with pytest.raises(SetupError, match=r"not for gfx908; build it with --offload-arch=gfx908"):
        read_embedded(other, "out", "gfx908", builder)


def test_damaged_metadata(image, builder):
    with pytest.raises(SetupError, match="cannot read the device code of out: its metadata is"):
        read_embedded(image.replace(b".vgpr_count", b".vgpr_cOunt"), "out", "gfx90a", builder)


def test_flags_refuses_an_unknown_architecture(capsys):
    assert cli.main(["flags", "--arch=gfx90b"]) == 1
    assert "unknown architecture `gfx90b`" in capsys.readouterr().err
