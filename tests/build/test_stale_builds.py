"""A kernel changes by a route other than its own text, and the old build must not be used."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernels.build.compilers import command_files
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.build.toolchain import CompileSettings
from pytest_kernels.cxx import header_queries
from pytest_kernels.findings import BuildError, SetupError

KERNEL = """
#ifndef SIZE
#define SIZE 10
#endif
__global__ void k() {
  __shared__ volatile char lds[SIZE];
  lds[threadIdx.x] = 1;
}
"""


@pytest.fixture
def source(shop, request):
    # The comment keeps tests from sharing instances.
    return lambda head="": shop.write("k.hip", f"// {request.node.name}\n{head}{KERNEL}")


def built(shop, *flags, **options):
    """The LDS size in a new run, and whether that run compiled."""
    builder = shop.builder(**options)
    size = builder.get(shop.request("k", flags=flags)).resources.lds_bytes
    return size, bool(builder.statistics.built)


def assert_follows(shop, change, *flags, prebuilt_says):
    """The build is reused until `change`, and is then refused or made again."""
    assert built(shop, *flags) == (10, True)
    assert built(shop, *flags) == built(shop, *flags, compiles=False) == (10, False)
    change()
    with pytest.raises(SetupError, match=prebuilt_says):
        built(shop, *flags, compiles=False)
    assert built(shop, *flags) == (20, True)


def test_a_header_whose_path_holds_unusual_spaces(shop, source):
    name = "a\u3000b\u00a0c\td #$e/c.h"
    source(f'#include "{name}"')
    shop.write(name, "#define SIZE 10")
    assert_follows(shop, lambda: shop.write(name, "#define SIZE 20"), prebuilt_says="has changed")


def test_the_compiler_behind_a_wrapper(shop, source):
    source()
    for size in 10, 20:
        script = f'#!/bin/sh\nexec hipcc -DSIZE=$(({size} + ${{EXTRA:-0}})) "$@"'
        shop.write(f"rocm-{size}/hipcc", script).chmod(0o755)
    wrapper = shop.write("wrap", f'#!/bin/sh\nexec {shop.folder}/rocm/hipcc "$@"')
    wrapper.chmod(0o755)
    shop.hipcc, link = str(wrapper), shop.folder / "rocm"
    link.symlink_to("rocm-10")
    assert built(shop) == (10, True)
    assert built(shop) == (10, False)
    link.unlink()
    link.symlink_to("rocm-20")
    assert built(shop) == (20, True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EXTRA", "1")
        assert built(shop) == (21, True)


def test_a_file_nested_in_a_configuration_file(each_shop, source):
    source()
    each_shop.write("cfg/my.cfg", "# it's the size\n@size.cfg")
    each_shop.write("cfg/size.cfg", "-DSIZE=10")
    assert_follows(
        each_shop,
        lambda: each_shop.write("cfg/size.cfg", "-DSIZE=20"),
        *("--config", "cfg/my.cfg"),
        prebuilt_says="size.cfg has changed",
    )


def test_a_forced_include_that_is_shadowed(shop, source):
    source()
    shop.write("inc/c.h", "#define SIZE 10")
    assert_follows(
        shop,
        lambda: shop.write("c.h", "#define SIZE 20"),
        *("-Iinc", "-include", "c.h"),
        prebuilt_says="c.h has been added",
    )


def test_a_query_through_macros(shop, source):
    source(
        '#define HAS(x) __has_include(x)\n#define LOCAL "local.h"\n'
        "#if HAS(LOCAL)\n#include LOCAL\n#endif"
    )
    assert_follows(
        shop, lambda: shop.write("local.h", "#define SIZE 20"), prebuilt_says="has been added"
    )


def test_a_query_by_absolute_path(shop, source, tmp_path):
    source(f'#if __has_include("{tmp_path}/far.h")\n#define SIZE 20\n#endif')
    assert_follows(shop, (tmp_path / "far.h").touch, prebuilt_says="far.h has been added")


def test_a_header_found_through_the_environment(shop, source, monkeypatch):
    source("#include <c.h>")
    shop.write("one/c.h", "#define SIZE 10")
    shop.write("two/c.h", "#define SIZE 30")
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", str(shop.folder / "one"))
    assert_follows(
        shop, lambda: shop.write("one/c.h", "#define SIZE 20"), prebuilt_says="c.h has changed"
    )
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", str(shop.folder / "two"))
    with pytest.raises(SetupError, match=r"two/c\.h has changed"):
        built(shop, compiles=False)


def test_a_header_that_the_environment_newly_supplies(shop, source, monkeypatch):
    source("#if __has_include(<c.h>)\n#define SIZE 20\n#endif")
    shop.write("inc/c.h", "")
    assert_follows(
        shop,
        lambda: monkeypatch.setenv("CPATH", str(shop.folder / "inc")),
        prebuilt_says="c.h has been added",
    )


def test_flags_from_the_environment(shop, source, monkeypatch):
    source()
    variable = "HIPCC_COMPILE_FLAGS_APPEND"
    assert_follows(shop, lambda: monkeypatch.setenv(variable, "-DSIZE=20"), prebuilt_says=variable)
    assert built(shop, compiles=False) == (20, False)


def test_device_libraries_in_the_checkout(shop, source):
    source()
    installed = Hipcc().inspect(CompileSettings("gfx90a", (), shop.folder), 60).files
    folder = next(Path(name).parent for name in installed if name.endswith("ocml.bc"))
    libraries = shutil.copytree(folder, shop.folder / "libs")
    flag, options = f"--hip-device-lib-path={libraries}", {"checkout": shop.folder}
    assert built(shop, flag, **options) == (10, True)
    assert built(shop, flag, compiles=False, **options) == (10, False)
    shutil.copy(libraries / "ockl.bc", libraries / "ocml.bc")
    with pytest.raises(SetupError, match=r"ocml\.bc has changed"):
        built(shop, flag, compiles=False, **options)


def test_a_comment_is_not_assembly(shop, source):
    source('// Do not write .include "a.s" here.')
    assert built(shop) == (10, True)
    assert built(shop, compiles=False) == (10, False)


def test_a_copied_checkout_follows_the_headers_that_it_really_uses(shop, source, monkeypatch):
    source("#include <c.h>")
    header = shop.write("inc/c.h", "#define SIZE 10")
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", str(header.parent))
    assert built(shop, checkout=shop.folder) == (10, True)
    shop.folder = shutil.copytree(shop.folder, shop.folder.with_name("copy"))
    header.write_text("#define SIZE 20")
    assert built(shop, checkout=shop.folder) == (20, True)
    shutil.rmtree(header.parent)
    monkeypatch.delenv("CPLUS_INCLUDE_PATH")
    assert built(shop, checkout=shop.folder, compiles=False) == (10, False)


def test_a_linked_library_of_bitcode(shop):
    def link(size):
        shop.write(
            "lib.hip",
            'extern "C" __attribute__((device)) void touch(int i) {'
            f" __attribute__((shared)) volatile char lds[{size}]; lds[i] = 1; }}",
        )
        options = "--offload-arch=gfx90a -O2 -fgpu-rdc --cuda-device-only -c -emit-llvm -nogpulib"
        command = ["hipcc", *options.split(), "-nogpuinc", "lib.hip", "-o", "lib.bc"]
        environment = {**os.environ, "HIP_PLATFORM": "amd"}
        subprocess.run(command, cwd=shop.folder, env=environment, check=True)

    shop.write(
        "k.hip",
        'extern "C" __device__ void touch(int);\n__global__ void k() { touch(threadIdx.x); }',
    )
    link(10)
    flags = "-Xclang -mlink-builtin-bitcode -Xclang lib.bc".split()
    assert_follows(shop, lambda: link(20), *flags, prebuilt_says="lib.bc has changed")


@pytest.mark.parametrize(
    ("head", "flags", "reason"),
    [
        ("", ["-iprefix", "./", "-iwithprefix", "inc"], "the flag `-iwithprefix`"),
        ("#define S(x) #x\n#if __has_include(S(c.h))\n#endif", [], r"k\.hip computes a header"),
        ("#include <a\\b.h>", ["-I."], "which is no file"),
    ],
    ids=["flag", "query", "backslash"],
)
def test_what_cannot_be_verified_is_built_once_a_run(shop, source, head, flags, reason):
    source(head)
    shop.write("a\\b.h", "")
    assert built(shop, *flags, run_id="first") == (10, True)
    assert built(shop, *flags, run_id="first") == (10, False)
    assert built(shop, *flags) == (10, True)
    with pytest.raises(SetupError, match=reason):
        built(shop, *flags, compiles=False)


def test_a_flag_may_name_a_file_that_the_compiler_writes(shop, source):
    flags = ["-foptimization-record-file=remarks.yaml"]
    for size in 10, 20:
        source(f"#define SIZE {size}")
        assert built(shop, *flags) == (size, True)
        assert (shop.folder / "remarks.yaml").exists()


def test_save_temps_is_dropped_or_refused(shop, source):
    source()
    shop.write("options", "-save-temps")
    before = set(shop.folder.iterdir())
    assert built(shop, "--save-temps") == (10, True)
    assert set(shop.folder.iterdir()) == before
    with pytest.raises(BuildError, match="-save-temps cannot be used"):
        built(shop, "@options")


def test_workers_of_one_run_ask_the_driver_once(shop, source, spy):
    source()
    built(shop)
    spy.reset()
    assert built(shop, run_id="run") == built(shop, run_id="run") == (10, False)
    assert spy.lines == ["call"]


def test_the_installed_libraries_can_be_verified(each_shop, source):
    source("#include <hip/hip_cooperative_groups.h>\n#include <hip/hip_fp16.h>\n#include <random>")
    assert built(each_shop) == (10, True)
    assert built(each_shop) == (10, False)


@pytest.mark.parametrize(
    ("text", "headers"),
    [
        ('#if __has_include(<a.h>) && __has_include_next ( "b.h" )', {"a.h", "b.h"}),
        ("#ifdef __has_include\n#if defined(__has_include)\n#define __has_include(x) 0", set()),
        (
            '#define A <a.h>\n#define B A\n#define A "b.h"\n#elif \\\n __has_include(B)',
            {"a.h", "b.h"},
        ),
        ("#define HAS __has_include\n#define H(...) HAS(__VA_ARGS__)\n#if H(<a.h>)", {"a.h"}),
        ('// #if __has_include(S(a.h))\n#if __has_embed("a.bin" limit(1))', {"a.bin"}),
        ("#if __has_\\\ninclude(<a.h>)", {"a.h"}),
        ("#define H(a, b) __has_include(b)", None),
        ("#define H(x) __has_include(<x.h>)", None),
        ("#define A JOIN(a, .h)\n#if __has_include(A)", None),
        ("#if APPLY(__has_include, <a.h>)", None),
    ],
)
def test_queries_are_followed_or_given_up(text, headers):
    queries = header_queries.find({"k.hip": text})
    assert (None if queries.unresolved else queries.headers) == headers


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\\\n\0"), min_size=1)))
def test_a_dependency_list_keeps_every_name(tmp_path_factory, names):
    listing = tmp_path_factory.getbasetemp() / "names.d"
    escaped = (name.replace(" ", "\\ ").replace("#", "\\#").replace("$", "$$") for name in names)
    listing.write_bytes(("x: " + " \\\n  ".join(escaped) + "\n").encode())
    assert command_files.dependencies(listing) == tuple(names)


def test_the_emulator_does_not_take_a_build_that_lacks_its_checks(shop, source):
    source()
    assert built(shop, checks=False) == (10, True)
    with pytest.raises(SetupError, match="without the emulator's checks"):
        built(shop, checks=True, compiles=False)
    assert built(shop, checks=True) == (10, True)
    assert built(shop, checks=False) == (10, False)
