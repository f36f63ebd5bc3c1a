"""The Perl hipcc is slow to start, so compiles go to the command that it would run."""

import shutil
from pathlib import Path

import pytest

from pytest_kernels.build.binary.sections import section
from pytest_kernels.build.compilers.amd.driver_commands import split_driver
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.build.toolchain import CompileSettings

SOURCE = """
    __device__ __attribute__((noinline)) float twice(float x) { return 2 * x; }
    __global__ void k(float* x) { x[threadIdx.x] = twice(sinf(x[threadIdx.x])); }
"""


def test_it_builds_what_hipcc_builds(shop, spy):
    if not Path(shutil.which("hipcc")).resolve().with_name("hipcc.pl").exists():
        pytest.skip("this hipcc is not written in Perl")
    settings = CompileSettings("gfx90a", (), shop.folder)
    assert Hipcc("hipcc").inspect(settings, 60).driver
    shop.write("k.hip", SOURCE)
    wrapped = shop.get("k")
    assert spy.entries == ["k"]
    shop.hipcc = "hipcc"
    direct = shop.get("k")
    assert direct.code_object != wrapped.code_object
    for name in (".text", ".rodata", ".note"):
        ours, theirs = (section(each.code_object.read_bytes(), name) for each in (direct, wrapped))
        assert ours
        assert ours == theirs


@pytest.mark.parametrize(
    ("line", "driver"),
    [
        ('/a/clang -isystem "/b c" -O3 @/f -o "x"', ["/a/clang", "-isystem", "/b c"]),
        ("/a/clang @/g -O3 @/f -o x", []),
        ("/a/clang -O2 @/f -o x", []),
        ("/a/clang -O3 @/f -o x -lm", []),
        ("/a/clang -I$HOME -O3 @/f -o x", []),
        ('/a/clang "-DX=`date`" -O3 @/f -o x', []),
    ],
)
def test_only_a_plain_command_that_ends_with_our_words_is_used(line, driver):
    output = f"before\nhipcc-cmd: {line}\nafter\n"
    assert split_driver(output, ["-O3", "-###", "-o", "x"]) == (driver, "before\nafter\n")
