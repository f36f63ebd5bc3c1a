"""What is rebuilt and what is not, and what faults do."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernels.build import batches
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.cache import compiler_slots
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.device.instance import Request
from pytest_kernels.findings import BuildError, SetupError

KERNEL = """
#include "outer.h"
template <int N> __global__ void k() {
  __shared__ volatile char lds[N + SIZE];
  lds[threadIdx.x] = 1;
}
"""


@pytest.fixture(autouse=True)
def _sources(shop, request):
    # The comment keeps tests from sharing instances.
    shop.write("k.hip", f"// {request.node.name}{KERNEL}")
    shop.write("outer.h", '#include "deep/inner.h"')
    shop.write("deep/inner.h", "#define SIZE 10")


def lds(shop, entry="k<0>", **request):
    return shop.get(entry, **request).resources.lds_bytes


def test_a_warm_run_only_asks_the_driver_whatever_it_selects(shop, spy):
    shop.batch("k<0>", "k<1>", "k<2>")
    assert spy.lines.count("unit") == 1
    spy.reset()
    (shop.folder / "outer.h").touch()
    builder = shop.builder()
    builder.plan([shop.request("k<2>"), shop.request("k<0>")])
    assert builder.get(shop.request("k<2>")).resources.lds_bytes == 12
    assert builder.get(shop.request("k<1>")).resources.lds_bytes == 11
    assert (len(builder.statistics.built), len(builder.statistics.reused)) == (0, 2)
    assert spy.lines == ["call"]
    shop.batch("k<1>", "k<3>")
    assert spy.entries == ["k<3>"]


def test_unplanned_kernels_that_are_not_templates_share_a_unit(shop, spy):
    shop.write(
        "many.hip",
        """
        __global__ void first(int*) {}
        namespace inner { static __global__ void second(int*, int) {} }
        __global__ void overloaded(int*) {}
        __global__ void overloaded(float*) {}
        template <int> __global__ void generic() {}
        #if 0
        __global__ void absent() {}
        #endif
        """,
    )
    first = shop.get("first", source="many.hip")
    assert set(spy.entries) == {"first", "inner::second", "absent"}
    spy.reset()
    second = shop.get("inner::second", source="many.hip")
    assert (second.code_object, len(second.parameters)) == (first.code_object, 2)
    assert "absent" in shop.error("absent", source="many.hip")
    assert spy.entries == []


def test_a_header_is_known_by_its_content(shop, spy):
    builder, header = shop.builder(), shop.folder / "deep/inner.h"
    assert builder.get(shop.request("k<0>")).resources.lds_bytes == 10
    times = header.stat().st_atime_ns, header.stat().st_mtime_ns
    header.write_text("#define SIZE 20")
    os.utime(header, ns=times)
    assert builder.get(shop.request("k<0>")).resources.lds_bytes == 20
    header.write_text("#define SIZE 10")
    spy.reset()
    assert (lds(shop), spy.lines) == (10, ["call"])


def test_a_new_header_that_shadows_another_is_noticed(shop):
    (shop.folder / "outer.h").unlink()
    shop.write(
        "second/outer.h",
        "#if __has_include(<extra.h>)\n#define SIZE 5\n#else\n#define SIZE 4\n#endif",
    )
    flags = ["-Ifirst", "-Isecond"]
    assert lds(shop, flags=flags) == 4
    for size, name in (5, "second/extra.h"), (6, "first/outer.h"), (7, "outer.h"):
        shop.write(name, f"#define SIZE {size}")
        assert lds(shop, flags=flags) == size


def test_a_header_edited_during_the_build(shop, spy):
    spy.reset(
        '"$hipcc" "$@"; grep -q 30 deep/inner.h || echo "#define SIZE 30" > deep/inner.h; exit'
    )
    assert lds(shop) == 30


def test_another_compiler_rebuilds(shop, tmp_path, monkeypatch):
    shop.write("deep/inner.h", "#ifndef SIZE\n#define SIZE 10\n#endif")
    assert lds(shop) == 10
    shop.hipcc = str(tmp_path / "wrapper")
    for size in 1, 2:
        (tmp_path / "wrapper").write_text(f'#!/bin/sh\nexec hipcc -DSIZE={size} "$@"')
        (tmp_path / "wrapper").chmod(0o755)
        assert lds(shop) == size
    shop.hipcc = "hipcc"
    monkeypatch.setenv("HIPCC_COMPILE_FLAGS_APPEND", "-DSIZE=3")
    assert lds(shop) == 3


@pytest.mark.parametrize("deleted", [False, True])
@pytest.mark.parametrize("name", ["record.json", "unit.co", "unit.ll.gz"])
def test_a_damaged_entry_is_a_miss(shop, name, deleted):
    first = shop.get("k<0>")
    file = first.code_object.with_name(name)
    file.unlink() if deleted else file.write_bytes(file.read_bytes()[:-1])
    second = shop.get("k<0>")
    assert second.code_object != first.code_object
    assert second.resources == first.resources


def test_derived_data(shop):
    instance = shop.get("k<0>")
    name = "any / name " * 50
    assert shop.builder().derived(instance, name, lambda: b"one\n") == b"one\n"
    assert shop.builder().derived(instance, name, lambda: b"two") == b"one\n"
    (file,) = instance.code_object.parent.glob("derived-*")
    file.write_bytes(file.read_bytes()[:-1])
    assert shop.builder().derived(instance, name, lambda: b"three") == b"three"


def test_a_moved_directory_serves_a_moved_checkout_with_no_compiler(shop, tmp_path):
    shop.builddir = tmp_path / "build"
    shop.builder(checks=True).get(shop.request("k<0>"))
    shop.folder = shop.folder.rename(tmp_path / "checkout")
    moved = shop.builddir.rename(tmp_path / "artefacts")
    # Root may write anywhere, but not below a file.
    shutil.rmtree(moved / "v1/locks")
    (moved / "v1/locks").touch()

    def builder():
        return Builder(moved, Hipcc("no-such-hipcc"), compiles=False)

    instance = builder().get(shop.request("k<0>"))
    assert instance.code_object.is_relative_to(moved)
    assert builder().derived(instance, "program", lambda: b"made") == b"made"
    assert Builder(moved, Hipcc("hipcc")).get(shop.request("k<0>")) == instance
    with pytest.raises(SetupError, match="cannot write to build directory"):
        Builder(moved, Hipcc("hipcc")).get(shop.request("k<1>"))
    shop.write("deep/inner.h", "#define SIZE 11")
    with pytest.raises(SetupError, match=r"is stale: deep/inner\.h"):
        builder().get(shop.request("k<0>"))


def test_a_killed_compiler_fails_only_the_instance_that_kills_it(shop, spy):
    spy.reset('grep -q "k<2>" "$unit" && kill -KILL $$')
    built = shop.batch("k<0>", "k<1>", "k<2>")
    assert "signal 9" in built.pop("k<2>")
    assert [instance.resources.lds_bytes for instance in built.values()] == [10, 11]
    spy.reset()
    assert lds(shop, "k<2>") == 12


def test_a_hung_compiler_is_ended_with_its_children(shop, spy):
    shop.get("k<9>")
    spy.reset("sleep 600 & echo $! >> ../sleepers; wait")
    builder, requests = shop.builder(timeout=1), [shop.request(f"k<{i}>") for i in range(6)]
    builder.plan(requests)
    for request in requests:
        with pytest.raises(BuildError, match="did not finish in 1 s"):
            builder.get(request)
    sleepers = [int(pid) for pid in (shop.folder / "../sleepers").read_text().split()]
    assert len(sleepers) == 2
    wait_until(lambda: not any(map(is_running, sleepers)))


def test_a_mutant_that_hangs_the_compiler_is_compiled_once(shop, spy):
    shop.get("k<9>")
    spy.reset("echo >> ../runs; sleep 600")
    edited = (("deep/inner.h", b"#define SIZE 11"),)
    requests = [replace(shop.request(f"k<{i}>"), edited=edited) for i in range(6)]
    builder = shop.builder(timeout=1)
    builder.plan(requests)
    for request in requests:
        with pytest.raises(BuildError, match="did not finish in 1 s"):
            builder.get(request)
    assert (shop.folder / "../runs").read_text() == "\n"


def test_a_full_disk_is_a_clear_error_and_is_not_remembered(shop, spy):
    spy.reset('exec "$hipcc" "$@" -o /dev/full')
    with pytest.raises(SetupError, match="No space left on device"):
        shop.get("k<0>")
    spy.reset()
    assert lds(shop) == 10


@pytest.fixture
def stuck_worker(shop, spy):
    """Another process, whose compiler is stuck on k<0>."""
    shop.get("k<9>")
    spy.reset('if grep -q "k<0>" "$unit"; then echo $$ > ../stuck; exec sleep 600; fi')
    code = (
        "from pathlib import *\n"
        "from pytest_kernels.build import builder\n"
        "from pytest_kernels.build.compilers.amd import hipcc\n"
        "from pytest_kernels.device.instance import Request\n"
        f"builder.Builder({shop.builddir!r}, hipcc.Hipcc({shop.hipcc!r}))"
        f".get({shop.request('k<0>')!r})"
    )
    marker = shop.folder / "../stuck"
    with subprocess.Popen([sys.executable, "-c", code]) as worker:
        try:
            wait_until(lambda: marker.exists() and marker.read_text())
            yield worker
        finally:
            worker.kill()
            with contextlib.suppress(psutil.NoSuchProcess):
                psutil.Process(int(marker.read_text())).kill()


def test_a_killed_builder_leaves_no_lock(shop, spy, stuck_worker):
    stuck_worker.kill()
    spy.reset()
    assert lds(shop) == 10


def test_a_killed_builder_leaves_no_compiler_or_temporary_file(stuck_worker):
    below = psutil.Process(stuck_worker.pid).children
    wait_until(lambda: any(each.name() == "sh" for each in below()))
    processes = below(recursive=True)
    folders = {each.environ().get("TMPDIR") for each in processes} - {os.environ.get("TMPDIR")}
    (temporary,) = map(Path, folders)
    assert temporary.is_dir()
    stuck_worker.kill()
    wait_until(
        lambda: not temporary.exists() and not any(is_running(each.pid) for each in processes)
    )


def test_a_worker_that_finds_its_unit_locked_builds_another(shop, spy, stuck_worker, monkeypatch):
    monkeypatch.setattr(compiler_slots, "limit", lambda: 64)
    # The lock is freed only once the other unit is compiled.
    spy.reset(f'grep -q "k<1>" "$unit" && kill -KILL {stuck_worker.pid}')
    builder = shop.builder()
    builder.plan([shop.request("k<0>"), shop.request("k<1>", defines={"OTHER": "1"})])
    builder.get(shop.request("k<0>"))
    assert [line for line in spy.lines if "entry" in line] == ["entry k<1>", "entry k<0>"]


def test_little_memory_means_one_compiler(monkeypatch):
    memory = psutil.virtual_memory()
    monkeypatch.setattr(compiler_slots, "cores", lambda: 64)
    for available, expected in (1, 1), (compiler_slots.COMPILER_BYTES * 2, 2):
        monkeypatch.setattr(
            psutil, "virtual_memory", lambda n=available: memory._replace(available=n)
        )
        monkeypatch.setattr(compiler_slots, "cgroup_numbers", lambda name: [])
        assert compiler_slots.limit() == expected


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 200)), max_size=400),
    st.integers(1, 64),
)
def test_batches_hold_each_request_once(pairs, cores):
    requests = [Request(source, f"k<{n}>", "gfx90a", ".") for source, n in pairs]
    split = batches.split(requests, cores)
    assert sorted((r for batch in split for r in batch), key=repr) == sorted(
        set(requests), key=repr
    )
    for batch in split:
        assert len({request.source for request in batch}) == 1
        assert len(batch) <= batches.LARGEST


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
