"""`init` and `doctor` on a project that has its own build."""

import json

import pytest

from pytest_kernels.cli import main

SOURCE = """
#include <cuda_runtime.h>
#include <helper.h>
__device__ float scaled(float x) { return FACTOR * x; }
template <class T, T (*F)(T)> __global__ void apply(const T* x, T* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = F(x[i]);
}
"""
PATH = "samples/a/b/c/apply.cu"


@pytest.fixture
def command(project, capsys):
    project.write(".git", "")
    project.write(PATH, SOURCE)
    project.write("third party/common/helper.h", "")

    def command(*words):
        status = main([*words, f"--kernel-builddir={project.builddir}"])
        return status, "".join(capsys.readouterr())

    return command


@pytest.mark.parametrize("name", ["init", "doctor"])
def test_a_missing_header_is_found(command, name):
    status, printed = command(name, PATH)
    assert status == 1
    assert "helper.h: No such file" in printed
    assert 'flags=["-I", "../../../../third party/common"]' in printed


def test_flags_come_from_the_compilation_database(project, command):
    project.write("build/includes.rsp", '-I"../third party/common"')
    line = (
        "nvcc -forward-unknown-to-host-compiler -DFACTOR=3 --options-file includes.rsp -O3"
        " --generate-code=arch=compute_52,code=[sm_52] --fmad false -x cu -c apply.cu -o apply.o"
    )
    entry = {"directory": str(project.path / "build"), "file": f"../{PATH}", "command": line}
    project.write("build/compile_commands.json", json.dumps([entry]))
    status, printed = command("init", PATH)
    assert (status, "apply<T, F>(const T* x, T* y, int n)" in printed) == (0, True)
    spec = project.path / PATH.replace(".cu", "_kernelspec.py")
    text = spec.read_text()
    assert 'flags=["-DFACTOR=3", "-I", "../../../../third party/common", "--fmad=false"]' in text
    spec.write_text(text.replace("raise NotImplementedError", "return 3 * x  #"))
    project.run("-m", "smoke").assert_outcomes(passed=2)


@pytest.mark.parametrize(
    ("text", "words"),
    [("[{", "is not a compilation database"), ("[{}]", "no 'directory'"), ("[]", "has no command")],
)
def test_a_database_that_does_not_help(project, command, text, words):
    project.write("db.json", text)
    status, printed = command("init", PATH, "--compile-commands=db.json")
    assert (status, words in printed) == (1, True)
