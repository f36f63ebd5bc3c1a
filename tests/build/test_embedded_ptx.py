"""PTX is read out of what NVIDIA's `fatbinary` writes."""

import contextlib
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies

from pytest_kernels.build.binary import fatbin
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.nvidia.nvcc import Nvcc
from pytest_kernels.build.embedded import read_embedded
from pytest_kernels.build.toolchain import CompileSettings
from pytest_kernels.findings import SetupError

PTX = """\
.version 8.0
.target sm_ARCH
.address_size 64
.shared .align 8 .b8 common[16];
.shared .align 4 .b8 unused[400];
.func helper()
{
  .shared .align 4 .b8 own[20];
  st.volatile.shared.u32 [own], 1;
  st.volatile.shared.u32 [common], 1;
  ret;
}
.visible .entry calls(.param .u8 a, .param .align 16 .b8 b[32], .param .u64 c) .maxntid 32, 2, 1
{
  call.uni helper, ();
  ret;
}
.visible .entry plain()
{
  ret;
}
"""


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fatbin")
    files = Nvcc().inspect(CompileSettings("sm_80", (), folder), 120).files
    tools = next(Path(file).parent for file in files if file.endswith("/ptxas"))
    for arch in ("75", "80", "90", "90a"):
        (folder / f"{arch}.ptx").write_text(PTX.replace("ARCH", arch))
    subprocess.run(
        [tools / "ptxas", "-arch=sm_80", "80.ptx", "-o", "80.elf"], cwd=folder, check=True
    )

    def pack(*names, mode="default"):
        images = [f"--image3=kind={n[-3:]},sm={n[:-4]},file={n}" for n in names]
        command = [tools / "fatbinary", "--create=out", "-64", f"--compress-mode={mode}"]
        subprocess.run([*command, "--compress-all", *images], cwd=folder, check=True)
        return (folder / "out").read_bytes()

    return pack


@pytest.fixture
def read(tmp_path):
    with contextlib.closing(Builder(tmp_path, Nvcc())) as builder:
        yield lambda image, arch: read_embedded(image, "app", arch, builder)


def test_every_compression_gives_the_same_kernels(pack, read):
    images = {pack("80.ptx", "80.elf", mode=mode) for mode in ("none", "speed", "size")}
    codes = [read(image, "sm_86") for image in images]
    assert len(codes) == 3
    assert len({code.ir() for code in codes}) == 1
    for code in codes:
        calls, plain = code.kernels["calls"], code.kernels["plain"]
        assert ([at for _, at in calls.parameters], calls.sizes) == ([0, 16, 48], [1, 32, 8])
        assert (calls.resources.lds_bytes, calls.resources.max_block) == (36, 64)
        assert (plain.resources.lds_bytes, plain.resources.max_block) == (0, 1024)
        assert calls.resources.vgprs > 0


@pytest.mark.parametrize(("arch", "taken"), [("sm_75", "75"), ("sm_89", "80"), ("sm_90", "90a")])
def test_the_newest_ptx_that_runs_is_taken(pack, read, arch, taken):
    code = read(pack("90a.ptx", "75.ptx", "90.ptx", "80.ptx"), arch)
    assert f".target sm_{taken}\n".encode() in code.ir()


@pytest.mark.parametrize(
    ("name", "said"),
    [("80.elf", "app has device code with no PTX"), ("90.ptx", "emulate that with --arch sm_90")],
)
def test_code_that_cannot_be_emulated_says_why(pack, read, name, said):
    with pytest.raises(SetupError, match=said):
        read(pack(name), "sm_80")


def test_damage_raises_only_value_errors(pack):
    image = pack("80.ptx", mode="speed")

    @settings(max_examples=300, derandomize=True, deadline=None, database=None)
    @given(strategies.integers(4, len(image) - 1), strategies.integers(0, 255))
    def change(at, byte):
        damaged = image[:at] + bytes([byte]) + image[at + 1 :]
        with contextlib.suppress(ValueError):
            for unit in fatbin.units(damaged, range(len(damaged))):
                for entry in unit:
                    assert len(fatbin.contents(damaged, entry)) <= 256 * len(image)

    change()
    with pytest.raises(ValueError, match="incomplete"):
        list(fatbin.units(image[:-8], range(len(image) - 8)))
