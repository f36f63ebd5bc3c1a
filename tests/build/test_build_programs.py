import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernels.build import link_flags
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.device.program import ProgramRequest
from pytest_kernels.findings import BuildError, SetupError

FILES = {
    "main.hip": """
        #include <cstdio>
        #ifdef __HIP_DEVICE_COMPILE__
        #include "device only.h"
        #endif
        extern "C" int from_c(), from_archive(), from_shared();
        int main() { printf("%d %d %d", from_c(), from_archive(), from_shared()); }
    """,
    "device only.h": "",
    "plain.c": "int from_c(void) { int class = VALUE; return class; }",
    "lib/a.c": "int from_archive(void) { return 2; }",
    "lib/s.c": "int from_shared(void) { return 3; }",
}


def request_in(folder, sources=("main.hip", "plain.c")):
    paths = tuple(folder / name for name in sources)
    flags = ("-L", str(folder / "lib"))
    return ProgramRequest(paths, "gfx90a", folder, flags, (("VALUE", "1"),), ("a", "lib/libs.so"))


def builder_in(folder, **options):
    return Builder(folder / "built", Hipcc("hipcc"), checks=False, checkout=folder, **options)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a program")
    (folder / "lib").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    libraries = "gcc -c -fPIC a.c s.c && ar rc liba.a a.o && gcc -shared s.o -o libs.so"
    subprocess.run(libraries, shell=True, check=True, cwd=folder / "lib")
    builder = builder_in(folder)
    builder.program(request_in(folder))
    assert len(builder.statistics.built) == 1
    return folder


@pytest.fixture
def copy(original, tmp_path):
    """The project and its build directory, without permissions, as a zip file leaves them."""
    return shutil.copytree(original, tmp_path / "moved", copy_function=shutil.copyfile)


def test_a_program_is_built_once(original):
    builder = builder_in(original)
    builder.program(request_in(original))
    assert (len(builder.statistics.built), len(builder.statistics.reused)) == (0, 1)


def test_a_moved_program_runs_with_the_libraries_beside_it(copy):
    program = builder_in(copy, compiles=False).program(request_in(copy))
    assert [path.resolve() for path in program.shared_libraries] == [copy / "lib/libs.so"]
    environment = program.environment(os.environ)
    assert subprocess.check_output([program.path], env=environment) == b"1 2 3"


@pytest.mark.parametrize(
    ("name", "change"),
    [
        *((name, "has changed") for name in ("plain.c", "device only.h")),
        *((name, "has changed") for name in ("lib/liba.a", "lib/libs.so")),
        ("lib/liba.so", "has been added"),
    ],
)
def test_every_input_makes_a_program_stale(copy, name, change):
    with (copy / name).open("ab") as file:
        file.write(b"\n")
    with pytest.raises(SetupError, match=f"main.hip, plain.c for gfx90a is stale: {name} {change}"):
        builder_in(copy, compiles=False).program(request_in(copy))


def test_a_link_error_names_what_is_missing(copy):
    with pytest.raises(BuildError, match=r"(?s)the linker failed: .*undefined .*main"):
        builder_in(copy).program(request_in(copy, ["plain.c"]))


@given(st.permutations([("-I", "x.a"), ("-L", "d"), ("-lm",), ("-DA=b.o",), ("-fPIC",), ("z.a",)]))
def test_flags_are_divided_in_any_order(options):
    flags = link_flags.split(tuple(word for option in options for word in option))
    assert sorted(flags.compiler) == ["-DA=b.o", "-I", "-fPIC", "x.a"]
    assert sorted(flags.linker) == ["-Ld", "-fPIC", "-lm", "z.a"]
