import subprocess

import pytest

from pytest_kernels.findings import SourceLine
from pytest_kernels.standin import host_lines as module
from pytest_kernels.standin.host_lines import host_lines

# It prints the frames of a launch, as the stand-in would record them.
SOURCE = """\
#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include "include/hip/amd_detail/launch.h"
__attribute__((noinline)) void runtime() {
  void* frames[16];
  Dl_info in;
  for (int i = 1, n = backtrace(frames, 16); i < n && dladdr(frames[i], &in); ++i)
    printf("%s %td\\n", in.dli_fname, (char*)frames[i] - (char*)in.dli_fbase - 1);
}
__attribute__((noinline)) void __device_stub__k() { runtime(); }
__attribute__((always_inline)) inline void inlined() { launch(__device_stub__k); }
__attribute__((noinline)) void outer(int) { inlined(); }
int main() { outer(1); }
"""


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    """Builds the program with an option for debug information, and returns its frames."""
    folder = tmp_path_factory.mktemp("host lines")
    (folder / "include/hip/amd_detail").mkdir(parents=True)
    (folder / "include/hip/amd_detail/launch.h").write_text(
        "inline void launch(void (*f)()) { f(); }"
    )
    (folder / "main.cpp").write_text(SOURCE)

    def of(option):
        program = folder / f"program{option}"
        if not program.exists():
            command = ["g++", option, f"-fdebug-prefix-map={folder}=.", "-pie", "-fPIE", "main.cpp"]
            subprocess.run([*command, "-o", program, "-ldl"], cwd=folder, check=True)
        lines = subprocess.check_output([program], text=True).splitlines()
        return [(path, int(at)) for path, _, at in (line.rpartition(" ") for line in lines)]

    return of


@pytest.fixture
def tool(request, monkeypatch):
    if not module.shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    monkeypatch.setattr(module, "_tools", lambda: [request.param])
    monkeypatch.setattr(module, "_known", {})


@pytest.mark.parametrize(
    ("tool", "option"),
    [("llvm-addr2line", "-gdwarf-4"), ("llvm-addr2line", "-gdwarf-5"), ("addr2line", "-gdwarf-4")],
    indirect=["tool"],
)
def test_only_the_users_lines_are_given(frames, tool, option, tmp_path, monkeypatch):
    expected = [SourceLine(str(tmp_path / "main.cpp"), line) for line in (12, 13, 14)]
    stack = frames(option)
    assert host_lines(stack, tmp_path) == expected
    monkeypatch.setattr(module, "_tools", list)
    assert host_lines(stack, tmp_path) == expected


@pytest.mark.parametrize("tool", ["llvm-addr2line", "addr2line"], indirect=True)
def test_without_line_tables_functions_are_named(frames, tool):
    names = [str(line) for line in host_lines(frames("-g0"))]
    assert names[-2:] == ["outer(int) in program-g0", "main in program-g0"]


def test_without_a_tool_functions_are_named(frames, monkeypatch):
    stack = frames("-g0")
    monkeypatch.setattr(module, "_tools", list)
    monkeypatch.setattr(module, "_known", {})
    assert [line.function for line in host_lines(stack)] == [
        "launch(void (*)())",
        "outer(int)",
        "main",
    ]
    assert [str(line) for line in host_lines([("/no/such.so", 16)])] == ["0x10 in such.so"]
