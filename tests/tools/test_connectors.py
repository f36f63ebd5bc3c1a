"""The makers' real libraries report to a recording profiler. The Kokkos tool is a double."""

import re
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("known_run")
RANGES = [
    "push test_it.py::test",
    "push é <step>",
    *("push copy x to device", "pop", "push gather", "pop", "pop"),
    *("push copy y to host", "pop", "pop"),
]
ROCTX_PROFILER = """
import ctypes

@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_char_p))
def record(domain, operation, message):
    print("@", f"push {message[0].decode()}" if operation == 1 else "pop")
    return 0

ctypes.CDLL("libroctx64.so").roctxRegisterTracerCallback(record)
"""


@pytest.fixture
def known_run(tests):
    tests("""
        def test(gpu):
            with gpu.region("é <step>"):
                y = gather(gpu)
            y.numpy()
    """)


def recorded(result, prefix="@"):
    result.assert_outcomes(passed=1)
    return re.findall(rf"{prefix} (.*)", result.stdout.str())


@pytest.mark.parametrize(
    ("tool", "module", "variable"),
    [("nvtx", "nvtx", "NVTX_INJECTION64_PATH"), ("vtune", "ittapi", "INTEL_LIBITTNOTIFY64")],
)
def test_nvtx_and_itt(project, library, monkeypatch, tool, module, variable):
    monkeypatch.setenv(variable, library("recording_profiler.c", "profiler.so"))
    monkeypatch.setenv("INTEL_ITTNOTIFY_GROUPS", "all")
    assert recorded(project.spawn("-s", f"--kernel-tools={tool}")) == RANGES
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setitem(sys.modules, f"{module}.native", None)
    project.run(f"--kernel-tools={tool}").stderr.fnmatch_lines([f"*cannot load*install {module}"])


def test_roctx(project, recent_hipcc, tmp_path, monkeypatch):
    real = list(Path(recent_hipcc).parent.glob("usr/lib/*/libroctx64.so.4"))
    if not real:
        pytest.skip("$RECENT_HIPCC is not from scripts/recent-hipcc, which brings libroctx64")
    (tmp_path / "libroctx64.so").symlink_to(real[0])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.delenv("ROCM_PATH", raising=False)
    project.write("conftest.py", ROCTX_PROFILER)
    assert recorded(project.spawn("-s", "--kernel-tools=roctx")) == RANGES


def test_roctx_calls_a_preloaded_library(project, library, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", library("recording_profiler.c", "profiler.so"), prepend=":")
    assert recorded(project.spawn("-s", "--kernel-tools=roctx")) == RANGES


def test_roctx_with_no_library(project, tmp_path, monkeypatch):
    (tmp_path / "libroctx64.so").write_text("no library")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    result = project.spawn("--kernel-tools=roctx")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*`roctx` cannot load: libroctx64.so is missing or unusable*"])


def test_kokkos_calls_what_each_library_has(project, library, monkeypatch):
    whole = library("recording_kokkos_tool.c", "whole tool.so")
    partial = library("recording_kokkos_tool.c", "partial.so", "-DPARTIAL")
    monkeypatch.setenv("KOKKOS_TOOLS_LIBS", f"{whole};{partial}")
    result = project.spawn("-s", "--kernel-tools=kokkos")
    assert recorded(result, "@0") == [
        *("push test_it.py::test", "push é <step>", "allocate HIP x 256"),
        *("copy x from Host to HIP 256", "copied", "allocate HIP y 256"),
        *("for gather on 0", "fence 7", "end for 41", "deallocate HIP x 256", "pop"),
        *("copy y from HIP to Host 256", "copied", "deallocate HIP y 256", "pop"),
        # The summary shows what it printed outside tests.
        *("init 20211015", "finalize"),
    ]
    assert recorded(result, "@1") == ["for gather on 0", "init 20211015"]
    assert recorded(project.spawn("-n2", "--kernel-tools=kokkos"), "@0").count("finalize") == 2


def test_kokkos_leaves_a_chained_library_to_the_one_that_loaded_it(project, library, monkeypatch):
    first = library("recording_kokkos_tool.c", "first.so", "-DCHAINS", "-DPARTIAL")
    monkeypatch.setenv("KOKKOS_TOOLS_LIBS", f"{first};{library('recording_kokkos_tool.c', 'b.so')}")
    result = project.spawn("-s", "--kernel-tools=kokkos")
    assert recorded(result, "@0") == ["for gather on 0", "init 20211015"]
    assert recorded(result, "@1") == []


@pytest.mark.parametrize(
    ("libraries", "words"),
    [("", "names no library"), ("/no/such.so", "No such file"), ("libm.so.6", "has no `kokkosp_")],
)
def test_kokkos_that_cannot_load(project, monkeypatch, libraries, words):
    monkeypatch.setenv("KOKKOS_TOOLS_LIBS", libraries)
    result = project.run("--kernel-tools=kokkos")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert words in result.stderr.str()
